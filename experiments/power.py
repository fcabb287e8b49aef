"""The power of the two-sample test at 5%, with 500 points a sample, beside two global tests."""

import jax
import numpy as np
from report import panels, save, size, table
from scipy.spatial.distance import pdist, squareform

import msjax

N, RUNS = 500, size(200, 2)


def mixture(key, third_moved=0.0, third_turned=0.0, **changes):
    data, _, component = msjax.datasets.paper_mixture(key, N, **changes)
    third = (data - [0, 1]) @ np.linalg.cholesky([[1, third_turned], [third_turned, 1]]).T
    return np.where((component == 2)[:, None], third + [0, 1] + third_moved, data)


def normal(key, d, moved=0.0, scale=1.0):
    return np.asarray(jax.random.normal(key, (N, d))) * scale + moved * np.eye(d)[0]


def with_small_cluster(key):
    data = mixture(key)
    data[:12] = 0.25 * normal(key, 2)[:12] * 0.3 + [2, 0.5]
    return data


def heavy(key, degrees):
    return np.asarray(jax.random.t(key, degrees, (N, 3)))


# Each is the first sample and the second. The test was designed on the first six only.
ALTERNATIVES = {
    "third spread 0.35": (mixture, lambda k: mixture(k, spreads=[0.2, 0.2, 0.35, 0.2])),
    "fourth spread 0.5": (mixture, lambda k: mixture(k, spreads=[0.2, 0.2, 0.2, 0.5])),
    "weights .2 .44 .2 .16": (mixture, lambda k: mixture(k, weights=(0.2, 0.44, 0.2, 0.16))),
    "third centre moved": (mixture, lambda k: mixture(k, third_moved=0.07)),
    "Gaussian, d = 2, moved": (lambda k: normal(k, 2), lambda k: normal(k, 2, 0.18)),
    "Gaussian, d = 10, moved": (lambda k: normal(k, 10), lambda k: normal(k, 10, 0.23)),
    "third correlation 0.6": (mixture, lambda k: mixture(k, third_turned=0.6)),
    "12 rows in a new cluster": (mixture, with_small_cluster),
    "Gaussian, d = 5, 8% wider": (lambda k: normal(k, 5), lambda k: normal(k, 5, scale=1.08)),
    "t, 3 against 6 degrees": (lambda k: heavy(k, 3), lambda k: heavy(k, 6)),
}


def mmd_p_value(x, y, random):
    """The best of four Gaussian widths, each standardised, calibrated together."""
    distances = pdist(np.r_[x, y]).astype(np.float32)
    signs = np.tile(np.repeat([1, -1], N).astype(np.float32), (200, 1))
    signs[1:] = random.permuted(signs[1:], axis=1)
    squares = squareform(distances / np.median(distances)) ** 2
    found = [((signs @ np.exp(-squares * w**2 / 2)) * signs).sum(1) for w in (1, 2, 4, 8)]
    best = np.max([(a - a.mean()) / a.std() for a in found], axis=0)
    return (best >= best[0]).mean()


def powers(first, second):
    p_values = []
    for run in range(RUNS):
        a, b, key = jax.random.split(jax.random.key(run), 3)
        x, y, options = first(a), second(b), dict(key=key, n_permutations=199)
        ours, energy = msjax.two_sample_test(x, y, **options), msjax.energy_test(x, y, **options)
        p_values.append(
            [ours.p_value, energy.p_value, mmd_p_value(x, y, np.random.default_rng(run))]
        )
    return (np.array(p_values) <= 0.05).mean(0).tolist()


TESTS = ["two_sample_test", "energy_test", "MMD"]
rows = table(["second sample", *TESTS], ([k, *powers(*v)] for k, v in ALTERNATIVES.items()))
(ax,) = axes = panels(1, 6.5)
for j, (test, marker) in enumerate(zip(TESTS, "osx", strict=True)):
    ax.plot([row[1 + j] for row in rows], list(ALTERNATIVES), marker, label=test, clip_on=False)
ax.set(xlabel="power", xlim=(0, 1))
ax.invert_yaxis()
ax.grid(axis="y", color="0.9")
ax.figure.legend(loc="outside upper right", ncols=3, frameon=False)
save(axes)
