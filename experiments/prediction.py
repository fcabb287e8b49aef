"""Five-fold test RMSE of the default regression, as a ratio to that of one plane.

If topopy is installed, its cells get a plane each, at the persistence that does best on the
test folds themselves, which favours it.
"""

from importlib.util import find_spec

import numpy as np
from benchmarks.peers import topopy_complex
from report import options, panels, real, save, size, table
from scipy.spatial import KDTree

import msjax


def generated(n, d, function):
    random = np.random.default_rng(11)
    x = random.uniform(size=(size(n, 100), d))
    return x, function(x) + 0.1 * random.normal(size=len(x))


def peaks(x):
    centres = np.random.default_rng(12).uniform(0.15, 0.85, (5, x.shape[1]))
    return np.exp(-((x[:, None] - centres) ** 2).mean(2) / 0.02).sum(1)


def planes(x, y, labels, new, new_labels):
    fit = msjax.fit_cells(x, y, labels)
    return fit.intercepts[new_labels] + (fit.slopes[new_labels] * new).sum(1)


def by_topopy(x, y, new):
    # It refuses repeated rows.
    x, place = np.unique(x, axis=0, return_inverse=True)
    y, sides = np.bincount(place, y) / np.bincount(place), np.ptp(x, axis=0)
    found = topopy_complex(x, y)
    nearest = KDTree(found.get_x() / sides).query(new / sides)[1]
    for level in (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.01):
        labels = np.zeros(len(x), int)
        for k, rows in enumerate(found.get_partitions(level * np.ptp(y)).values()):
            labels[rows] = k
        yield planes(found.get_x(), found.get_y().ravel(), labels, new, labels[nearest])


def ratios(x, y):
    fold, errors = np.random.default_rng(7).permutation(len(x)) % 5, []
    for held in (fold == k for k in range(size(5, 1))):
        train, new = (x[~held], y[~held]), x[held]
        guesses = [planes(*train, 0 * fold[~held], new, 0 * fold[held])]
        guesses.append(msjax.morse_smale_regression(*train).predict(new))
        guesses += by_topopy(*train, new) if find_spec("topopy") else [np.full(len(new), np.nan)]
        errors.append(((guesses - y[held]) ** 2).sum(1))
    plane, ours, *theirs = np.sqrt(np.sum(errors, 0))
    return ours / plane, min(theirs) / plane


samples = {
    "five peaks, d = 2": generated(1000, 2, peaks),
    "five peaks, d = 4": generated(2000, 4, peaks),
    "pure noise, d = 4": generated(1000, 4, lambda x: 0),
    "linear, d = 4": generated(1000, 4, lambda x: x.sum(1)),
}
for name in ("concrete", "airfoil", "diabetes") if options.data else ():
    samples[name] = real(name)[:, :-1], real(name)[:, -1]
names = list(samples)[: size(None, 1)]
rows = table(["sample", "msjax", "topopy"], ([name, *ratios(*samples[name])] for name in names))
(ax,) = axes = panels(1, 6)
for j, (label, marker) in enumerate([("msjax", "o"), ("topopy", "x")]):
    ax.plot([row[1 + j] for row in rows], names, marker, label=label)
ax.axvline(1, color="0.5", linestyle="--")
ax.set(xlabel="test RMSE / one plane's")
ax.legend(frameon=False)
save(axes)
