"""Whether the bootstrap finds the true modes, invents none, and covers their positions."""

import jax
import numpy as np
from report import panels, save, size, table
from scipy.stats import chi2

import msjax

RUNS, H = size(100, 1), 0.14
CENTRES = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])


def resampled(data, bandwidth, run):
    clustering = msjax.mode_clustering(data, bandwidth, min_size=1)
    return msjax.bootstrap(clustering, key=jax.random.key(run), n_resamples=size(200, 20))


def mixture(n):
    # Smoothing a Gaussian mixture widens each component.
    smoothed = msjax.datasets.paper_mixture(jax.random.key(0), 1, spreads=np.hypot(0.2, H)).field
    truth, found, covered = msjax.flow(smoothed, CENTRES).destinations, [], []
    for run in range(RUNS):
        u = resampled(msjax.datasets.paper_mixture(jax.random.key(10_000 + run), n).data, H, run)
        k = u.clustering.predict(truth)
        errors = (u.clustering.modes[k] - truth)[..., None]
        distances = (errors * np.linalg.solve(u.mode_covariances[k], errors)).sum((1, 2))
        found.append(len(set(k)) == 4 and u.significant[k].all())
        covered.append(distances <= chi2.ppf(0.95, 2))
    return [n, RUNS, float(np.mean(found)), *np.mean(covered, 0).tolist()]


def ring(random):
    angle = random.uniform(0, 2 * np.pi, 500)
    return np.c_[np.cos(angle), np.sin(angle)] + 0.1 * random.normal(size=(500, 2))


ONE_MODE = {
    "Gaussian": (lambda random: random.normal(size=(500, 2)), 0.25),
    "skewed": (lambda random: random.gamma(2, size=(500, 2)), None),
    "heavy-tailed": (lambda random: random.standard_t(3, (500, 2)), None),
    "ring": (ring, 0.2),
    "uniform on a line, undersmoothed": (lambda random: random.uniform(size=500), 0.015),
}


def false_modes(name, draw, bandwidth):
    found = [resampled(draw(np.random.default_rng(run)), bandwidth, run) for run in range(RUNS)]
    raw = float(np.mean([u.clustering.count for u in found]))
    return [name, RUNS, raw, float(np.mean([u.significant.sum() > 1 for u in found]))]


covering = [f"ellipse covers {centre}" for centre in CENTRES.astype(int).tolist()]
table(["rows", "runs", "all four significant", *covering], map(mixture, size([4000, 2000], [1000])))
table(
    ["sample", "runs", "raw modes", "a second significant mode"],
    (false_modes(name, *case) for name, case in list(ONE_MODE.items())[: size(5, 1)]),
)
u = resampled(msjax.datasets.paper_mixture(jax.random.key(0), 1000).data, 0.09, 0)
axes = panels(2, 4.4)
msjax.plot.clusters(u, axes[0])
msjax.plot.persistence(u, axes[1])
save(axes)
