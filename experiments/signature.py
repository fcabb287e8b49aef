"""The signature of a density estimate converges to that of the true density."""

import jax
import numpy as np
from report import panels, save, size, slope, table
from scipy.spatial.distance import cdist

import msjax

RUNS, SIZES = size(5, 1), size([1000, 10_000, 100_000, 1_000_000], [1000, 3000])
OPTIONS = dict(bounds=([-0.25, -0.2], [1.3, 1.25]), persistence=0.02)


def draw(seed, n):
    weights = (0.25, 0.35, 0.22, 0.18)
    return msjax.datasets.paper_mixture(jax.random.key(seed), n, spreads=0.27, weights=weights)


true = msjax.signature(draw(0, 1).field, **OPTIONS)


def errors(n, run):
    """Whether the graphs agree, with extrema matched by position, and the slopes' error."""
    sig = msjax.signature(msjax.kde(draw(run, n).data, 0.25 * n ** (-1 / 8)), **OPTIONS)
    a, b = sig.complex, true.complex
    up, down = cdist(a.maxima, b.maxima).argmin(1), cdist(a.minima, b.minima).argmin(1)
    same = sorted(zip(up[a.cells[:, 0]], down[a.cells[:, 1]], strict=True)) == [
        *map(tuple, b.cells)
    ]
    gaps = np.linalg.norm(sig.slopes[a.labels] - true.slopes[b.labels], axis=1)
    return same, np.median(gaps) / np.median(true.strengths[b.labels])


found = ([n, *np.mean([errors(n, run) for run in range(RUNS)], 0)] for n in SIZES)
_, _, error = np.transpose(table(["n", "same graph", "relative error of the slopes"], found))
table(["slope in n (theory: −1/4)"], [[slope(SIZES, error)]])
axes = panels(2, 4.6)
msjax.plot.cells(true, axes[0])
axes[1].loglog(SIZES, error, "o-")
axes[1].loglog(SIZES, error[0] * (np.array(SIZES) / SIZES[0]) ** -0.25, "k--", linewidth=1)
axes[1].set(xlabel="n (dashed: slope −1/4)", ylabel="relative error of the slopes")
save(axes)
