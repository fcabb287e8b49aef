"""The level, power and coverage of `compare_groups`, in studies whose donors differ.

Given real samples, six lymphoma patients are also split into two groups in every way.
"""

from itertools import combinations

import jax
import numpy as np
from report import options, panels, save, size, table
from scipy import signal, stats
from scipy.special import logit

import msjax

RUNS, KEY = size(1000, 1), jax.random.key(0)
CENTRES = np.array([[0, 0], [7, 0], [0, 7], [7, 7], [14, 3.5]])
SHARES = np.array([0.35, 0.3, 0.2, 0.1, 0.05])
CONCENTRATION, DRIFT = 60, 0.15  # How alike the donors are, in shares and in position.


def donors(random, sizes, paired, fold=1.0, spread=1.0):
    """In the second group, population 2 is `fold` times as common and `spread` times as wide."""
    groups = np.repeat([0, 1], sizes)
    names = np.tile(np.arange(sizes[0]), 2) if paired else np.arange(len(groups))
    means = SHARES * np.where(np.arange(5) == 2, [[1], [fold]], 1)
    means /= means.sum(1, keepdims=True)
    own = random.normal(0, 0.3 * paired, (len(groups), 5))[names]
    shifts = random.normal(0, DRIFT * paired, (len(groups), 5, 2))[names]
    rows = []
    for group, name, factors, shift in zip(groups, names, np.exp(own), shifts, strict=True):
        shares = random.dirichlet(CONCENTRATION * means[group]) * factors
        labels = random.choice(5, n := random.integers(100, 400), p=shares / shares.sum())
        widths = np.where(labels == 2, spread**group, 1)[:, None]
        centres = CENTRES + shift + random.normal(0, DRIFT, (5, 2))
        points = centres[labels] + widths * random.normal(size=(n, 2))
        rows.append(np.c_[points, labels, np.full((n, 2), [group, name])])
    rows = np.concatenate(rows)
    return rows[:, :2], *rows[:, 2:].T.astype(int)


def chains(random, *_):
    """Two AR(1) chains with coefficient 0.95, in blocks of 100."""
    noise = random.normal(size=(2, 2200, 2))
    points = signal.lfilter([1], [1, -0.95], noise, axis=1)[:, 200:].reshape(-1, 2)
    return points, None, np.arange(4000) // 2000, np.arange(4000) // 100


def compared(points, groups, names):
    """Every study finds its own cells. The bandwidth is given only to save time."""
    return msjax.compare_groups(points, groups, replicates=names, bandwidth=1.0, key=KEY)


def t_test(labels, groups, names, paired):
    """Bonferroni's, on the logit shares of the true clusters."""
    _, first, units = np.unique(groups * 1000 + names, return_index=True, return_inverse=True)
    counts = np.stack([np.bincount(units, labels == j) for j in range(5)], axis=1)
    logits = logit((counts + 0.5) / (counts.sum(1, keepdims=True) + 1))
    test = stats.ttest_rel if paired else stats.ttest_ind
    return 5 * test(*(logits[groups[first] == g] for g in (0, 1))).pvalue.min()


def rates(name, draw, sizes, paired, fold):
    found = []
    for run in range(RUNS):
        random = np.random.default_rng([run, len(name), *sizes])
        points, _, groups, names = draw(random, sizes, paired)
        g = compared(points, groups, names)
        covered = ((g.intervals[1, :, 0] <= 0) & (g.intervals[1, :, 1] >= 0)).mean()
        p = [g.p_value, g.mass_p_values.min(), g.shape_p_values.min()]
        if draw is donors:
            points, labels, groups, names = draw(random, sizes, paired, fold)
            g = compared(points, groups, names)
            p += [g.p_value, g.mass_p_values.min(), t_test(labels, groups, names, paired)]
            points, _, groups, names = draw(random, sizes, paired, spread=1.4)
            p += [compared(points, groups, names).p_value]
        found.append([covered, *(np.array(p) <= 0.05), *[np.nan] * (7 - len(p))])
    return [name, *np.mean(found, 0).tolist()]


DESIGNS = [
    ("3 + 3", donors, (3, 3), False, 3.0),
    ("5 + 5", donors, (5, 5), False, 2.2),
    ("4 + 12", donors, (4, 12), False, 2.0),
    ("5 pairs", donors, (5, 5), True, 2.6),
    ("chains", chains, (), False, 1.0),
]
header = ["design", "cover", "level", "of mass", "of shape", "power", "of mass", "t test", "shape"]
rows = table(header, (rates(*design) for design in DESIGNS))

if options.data:
    paths = sorted(options.data.glob("labelled/cytometry/flowcap_lymph_*.csv.gz"))
    patients = [np.loadtxt(path, delimiter=",", skiprows=1)[:, :-1] for path in paths]
    data, names = np.concatenate(patients), np.repeat(range(6), [*map(len, patients)])
    whole = msjax.mode_clustering(data)
    steadiest = np.std(
        [
            np.log((whole.labels[names == i, None] == range(whole.count)).mean(0) + 1e-5)
            for i in range(6)
        ],
        axis=0,
    ).argmin()
    lots = np.random.default_rng(0).random(len(data))

    def splits(kept):
        found = []
        for others in combinations(range(1, 6), 3):
            groups = np.isin(names, others)
            rows = ~groups | (whole.labels != steadiest) | (lots < kept)
            given = dict(replicates=names[rows], clustering=whole.labels[rows], key=KEY)
            g = msjax.compare_groups(data[rows], groups[rows], **given)
            found.append([g.p_value <= 0.05, g.cell_p_values[steadiest] <= 0.05])
        return [kept, *np.sum(found, 0).tolist()]

    header = ["share of one population kept", "of 10 splits, rejected", "that cell named"]
    table(header, map(splits, [1.0, 0.2, 0.05, 0.01]))

(ax,) = axes = panels(1, 6)
for column, label in [
    (2, "no change"),
    (5, "a change of mass"),
    (7, "the t test"),
    (8, "of shape"),
]:
    ax.plot([row[column] for row in rows], [row[0] for row in rows], "o", label=label)
ax.axvline(0.05, color="0.5", linestyle="--")
ax.set(xlabel="share rejected at 5%", xlim=(0, 1))
ax.legend(frameon=False)
save(axes)
