"""The pilot's boundaries and the fitted planes converge to the population's."""

import jax.numpy as jnp
import numpy as np
from curves import dense_boundary, hausdorff
from report import panels, save, size, slope, table
from scipy.spatial.distance import directed_hausdorff

import msjax

RUNS, SIZES = size(3, 1), size([1000, 4000, 16_000, 64_000, 250_000, 1_000_000], [500, 1000])
MOST_ROWS = {0: 1_000_000, 1: 64_000}  # By degree. A local plane has no grid.
BOX = ([-2.0, -1.5], [4.6, 4.6])

truth = msjax.field(lambda x: jnp.cos(x[0] + 0.2 * x[1]) + 1.3 * jnp.cos(x[1]), bounds=BOX)
# For uniform x, the population's regression is the signature.
population = msjax.signature(truth, persistence=0.02)
new = np.random.default_rng(99).uniform(*BOX, (size(3000, 300), 2))


def edges(ms):
    return np.concatenate([dense_boundary(ms, side) for side in ("descending", "ascending")])


def inside(points):
    """At least 1 from the faces, where kernel regression has a larger bias."""
    return points[((points > np.add(BOX[0], 1)) & (points < np.subtract(BOX[1], 1))).all(1)]


def errors(n, run, degree):
    random = np.random.default_rng(run)
    x = random.uniform(*BOX, (n, 2))
    y = truth(x) + 0.3 * random.normal(size=n)
    pilot = msjax.kernel_regression(x, y, 0.8 * n ** (-1 / 8), degree=degree)
    ms = msjax.morse_smale(pilot, new, persistence=0.02)
    a, b = edges(ms), edges(population.complex)
    inner = max(directed_hausdorff(inside(p), q)[0] for p, q in ((a, b), (b, a)))
    fit = msjax.fit_cells(x, y, ms.predict(x), num_cells=ms.count)
    misfit = fit.at(new, ms.labels) - population.approximation(new)
    return hausdorff(a, b), inner, np.sqrt(np.mean(misfit**2))


names, axes = (
    ["Hausdorff error", "the same, away from the faces", "RMS error of the fit"],
    panels(3),
)
for degree, most in MOST_ROWS.items():
    sizes = [n for n in SIZES if n <= most]
    found = ([n, *np.median([errors(n, run, degree) for run in range(RUNS)], 0)] for n in sizes)
    columns = np.transpose(table([f"degree {degree}: n", *names], found))[1:]
    table(["slope in n", *names], [["theory: −1/4", *(slope(sizes, a) for a in columns)]])
    for ax, name, column in zip(axes, names, columns, strict=True):
        ax.loglog(sizes, column, "o-", label=f"degree {degree}")
        ax.loglog(sizes, column[0] * (np.array(sizes) / sizes[0]) ** -0.25, "k--", linewidth=1)
        ax.set(xlabel="n (dashed: slope −1/4)", ylabel=name)
axes[0].legend(frameon=False)
save(axes)
