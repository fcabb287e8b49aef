"""Mode clustering converges to the true partition, within h² + √(log n / (n h^(d+2)))."""

import jax.numpy as jnp
import numpy as np
from curves import hausdorff
from report import panels, save, size, slope, table
from scipy.stats import qmc
from sklearn.metrics import rand_score

import msjax

# Unequal weights and spreads, since symmetry would hide the bias.
WEIGHTS, CENTRES, SPREADS = np.array([0.6, 0.4]), np.array([0.0, 3.0]), np.array([1.0, 0.7])
RUNS, SIZES = size(3, 1), size([1000, 10_000, 100_000, 1_000_000], [1000, 3000])


def box(d):
    """The density stays above a tenth of its maximum here."""
    return np.r_[-0.7, [-0.7] * (d - 1)], np.r_[3.5, [0.7] * (d - 1)]


def density(x, spreads):
    squares = (x[0] - CENTRES) ** 2 + (x[1:] ** 2).sum()
    return (WEIGHTS / spreads ** len(x) * jnp.exp(-squares / spreads**2 / 2)).sum()


def true_field(d, smoothed_by=0.0):
    return msjax.field(density, np.hypot(SPREADS, smoothed_by), bounds=box(d), scale=0.5)


def draw(n, d, seed):
    random = np.random.default_rng(seed)
    k = random.choice(2, n, p=WEIGHTS)
    return random.normal(size=(n, d)) * SPREADS[k, None] + CENTRES[k, None] * np.eye(d)[0]


def labels(f, points):
    return msjax.flow(f, points, bounds=box(points.shape[1])).destinations[:, 0] > 1.7


def crossings(f, d):
    """The boundary on 32 lines across it. Every field gets the same, so their spacing cancels."""
    points = qmc.scale(qmc.Sobol(d, rng=0).random(32), *box(d))
    points[:, 0] = 1.7
    for step in 0.5 ** np.arange(1, size(13, 3)):
        points[:, 0] += np.where(labels(f, points), -step, step)
    return points


def errors(n, d):
    h, true = 1.1 * n ** (-1 / (d + 6)), true_field(d)
    points = draw(40_000, d, 99)
    points = points[((points > box(d)[0]) & (points < box(d)[1])).all(1)][:2000]
    edge, partition = crossings(true, d), labels(true, points)
    fields = (msjax.kde(draw(n, d, run), h) for run in range(RUNS))
    found = [
        [hausdorff(crossings(p, d), edge), 1 - rand_score(partition, labels(p, points))]
        for p in fields
    ]
    return [d, n, h, *np.mean(found, 0), h**2 + np.sqrt(np.log(n) / (n * h ** (d + 2)))]


def terms(h):
    smoothed, fields = (
        crossings(true_field(2, h), 2),
        (msjax.kde(draw(size(100_000, 3000), 2, run), h) for run in range(2 * RUNS)),
    )
    noise = np.mean([hausdorff(crossings(p, 2), smoothed) for p in fields])
    return [h, hausdorff(smoothed, crossings(true_field(2), 2)), noise]


dimensions, names = size([2, 3, 4], [2]), ["Hausdorff error", "1 − Rand index", "bound"]
rows = np.array(table(["d", "n", "h", *names], (errors(n, d) for d in dimensions for n in SIZES)))
rates = ([d, *(slope(SIZES, a + 1e-9) for a in rows[rows[:, 0] == d].T[3:])] for d in dimensions)
table(["d", *(f"{name}: slope in n" for name in names)], rates)
h, bias, noise = np.transpose(
    table(["h", "bias", "noise"], map(terms, np.geomspace(0.12, 0.48, size(5, 2))))
)
table(
    ["slope in h of the bias (theory: 2)", "of the noise (theory: −2)"],
    [[slope(h, bias + 1e-9), slope(h, noise + 1e-9)]],
)

axes = panels(3)
for j, ax in enumerate(axes[:2]):
    for d in dimensions:
        mine = rows[rows[:, 0] == d]
        ax.loglog(SIZES, mine[:, 3 + j] + 1e-9, "o-", color=f"C{d - 2}", label=f"d = {d}")
        ax.loglog(SIZES, mine[:, 5], "--", color=f"C{d - 2}", linewidth=1)
    ax.set(xlabel="n", ylabel=f"{names[j]} (dashed: the bound)")
axes[2].loglog(h, bias + 1e-9, "o-", label="bias")
axes[2].loglog(h, noise + 1e-9, "s-", label="noise")
axes[2].set(xlabel="h, at n = 100,000 and d = 2", ylabel="Hausdorff error")
axes[2].set_xticks(h, [f"{a:.2f}" for a in h])
for ax in axes[::2]:
    ax.legend(frameon=False)
save(axes)
