"""How often each test rejects at 5%, when both samples come from one distribution."""

import jax
import numpy as np
from report import panels, save, size, table

import msjax
from msjax._flow.landscape import landscape
from msjax._statistics.error_band import error_band

RUNS = size(2000, 2)


def mixture(key, n):
    return msjax.datasets.paper_mixture(key, n).data


def tied(key, n):
    return np.round(1.5 * mixture(key, n))


def ten(key, n):
    return np.asarray(jax.random.normal(key, (n, 10)))


def pooled(x, y, key):
    return msjax.two_sample_test(x, y, key=key, n_permutations=199).p_value <= 0.05


def split(x, y, key):
    return msjax.two_sample_test(x, y, key=key, procedure="split").p_value <= 0.05


def marked(x, y, key):
    """Any place on a fine grid counts. This is `density_difference` without its cells."""
    both, in_x = msjax.kde(np.r_[x, y]), np.arange(len(x) + len(y)) < len(x)
    threshold = error_band(landscape(both), in_x, key, np.array(0.05), 500)
    difference = msjax.kde(x, both.bandwidth) - msjax.kde(y, both.bandwidth)
    grid = np.stack(np.meshgrid(*np.linspace(*both.bounds, 80).T), axis=2)
    return (abs(difference(grid.reshape(-1, 2))) > threshold).any()


CASES = [
    ("two_sample_test", pooled, mixture, 500, 500, RUNS),
    ("two_sample_test", pooled, tied, 200, 200, RUNS),
    ("two_sample_test", pooled, mixture, 30, 500, RUNS),
    ("two_sample_test", pooled, ten, 100, 100, RUNS),
    ("split", split, mixture, 200, 200, size(200, 1)),
    ("density_difference", marked, mixture, 250, 250, RUNS),
    ("density_difference", marked, mixture, 30, 500, RUNS),
]


def level(name, test, draw, n, m, runs):
    keys = (jax.random.split(jax.random.key(run), 3) for run in range(runs))
    rate = np.mean([test(draw(a, n), draw(b, m), key) for a, b, key in keys])
    return [name, draw.__name__, f"{n} + {m}", runs, float(rate)]


rows = table(["test", "sample", "rows", "runs", "rejects"], (level(*case) for case in CASES))
(ax,) = axes = panels(1, 6.5)
rates, runs = np.array([[row[4], row[3]] for row in rows]).T
names = [", ".join(row[:3]) for row in rows]
ax.errorbar(rates, names, xerr=2 * np.sqrt(rates * (1 - rates) / runs), fmt="o")
ax.axvline(0.05, color="0.5", linestyle="--")
ax.set(xlabel="share rejected, ± 2 standard errors", xlim=(0, 0.1))
ax.invert_yaxis()
save(axes)
