"""The pilot's boundaries and the fitted planes converge to the population's."""

import jax.numpy as jnp
import numpy as np
from curves import dense_boundary, hausdorff
from report import panels, save, size, slope, table

import msjax

RUNS, SIZES = size(3, 1), size([1000, 10_000, 100_000, 1_000_000], [1000, 3000])
BOX = ([-2.0, -1.5], [4.6, 4.6])

truth = msjax.field(lambda x: jnp.cos(x[0] + 0.2 * x[1]) + 1.3 * jnp.cos(x[1]), bounds=BOX)
population = msjax.signature(
    truth, persistence=0.02
)  # For uniform x, it is the population's regression.
new = np.random.default_rng(99).uniform(*BOX, (size(20_000, 500), 2))


def edges(ms):
    return np.concatenate([dense_boundary(ms, side) for side in ("descending", "ascending")])


def errors(n, run):
    random = np.random.default_rng(run)
    x = random.uniform(*BOX, (n, 2))
    y = truth(x) + 0.3 * random.normal(size=n)
    reg = msjax.morse_smale_regression(x, y, 0.8 * n ** (-1 / 8), persistence=0.02, ridge=0)
    misfit = np.sqrt(np.mean((reg.predict(new) - population.approximation(new)) ** 2))
    return hausdorff(edges(reg.complex), edges(population.complex)), misfit


names = ["Hausdorff error of the cells", "RMS distance from the population's fit"]
found = ([n, *np.median([errors(n, run) for run in range(RUNS)], 0)] for n in SIZES)
columns = np.transpose(table(["n", *names], found))[1:]
table(["slope in n", *names], [["theory: −1/4 for the cells", *(slope(SIZES, a) for a in columns)]])
axes = panels(2)
for ax, name, column in zip(axes, names, columns, strict=True):
    ax.loglog(SIZES, column, "o-")
    ax.loglog(SIZES, column[0] * (np.array(SIZES) / SIZES[0]) ** -0.25, "k--", linewidth=1)
    ax.set(xlabel="n (dashed: slope −1/4)", ylabel=name)
save(axes)
