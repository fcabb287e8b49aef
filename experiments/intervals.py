"""How often a regression's intervals hold what they should, in cells that were chosen from y.

A slope's target is the true slope where the truth is made of planes. Where it is curved, it is that
of the population's best plane in the cell that was found.
"""

import numpy as np
from report import panels, save, size, table

import msjax

RUNS, NEW = size(50, 1), size(5000, 500)


def kink(x):
    return x[:, 0] + 2 * np.maximum(x[:, 0] - 0.2, 0) + 0.5 * x[:, -1] * (x.shape[1] > 1)


# The rows, the columns, the truth, the noise's spread, and whether the truth is made of planes.
DESIGNS = {
    "a plane": (300, 4, lambda x: x[:, 0] - x[:, 1], lambda x: 0.5, True),
    "a kink on a line": (300, 1, kink, lambda x: 0.1, True),
    "a kink, and two idle columns": (500, 4, kink, lambda x: 0.15, True),
    "a valley, with uneven noise": (
        400,
        2,
        lambda x: abs(x[:, 0]),
        lambda x: 0.2 + 0.15 * x[:, 1],
        True,
    ),
    "a slanted valley": (600, 2, lambda x: abs(x.sum(1)), lambda x: 0.2, False),
    "waves": (500, 2, lambda x: np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1]), lambda x: 0.4, False),
}


def one_run(run, n, d, truth, noise, flat):
    random = np.random.default_rng(run)
    x = random.uniform(-1, 1, (n + NEW, d))
    y = truth(x) + noise(x) * random.normal(size=len(x))
    reg, x, y = msjax.morse_smale_regression(x[:n], y[:n]), x[n:], y[n:]
    if flat:
        centres = reg.fit.centres
        slopes = (
            np.transpose([truth(centres + 1e-6 * e) - truth(centres) for e in np.eye(d)]) / 1e-6
        )
    else:
        slopes = msjax.fit_cells(
            x, truth(x), reg.complex.predict(x), num_cells=len(reg.slopes)
        ).slopes
    scores = abs(reg.slopes - slopes) / reg.fit.standard_errors
    low, high = reg.predict_interval(x[:2000], 0.1).T
    return (
        len(slopes),
        (scores < 1.96).sum(),
        scores.size,
        ((low < y[:2000]) & (y[:2000] < high)).mean(),
        np.median(scores),
    )


def summary(name, design):
    cells, hits, slopes, inside, scores = np.transpose(
        [one_run(run, *design) for run in range(RUNS)]
    )
    return name, cells.mean(), hits.sum() / slopes.sum(), np.median(scores) / 0.674, inside.mean()


header = [
    "truth",
    "cells",
    "95% intervals of slopes",
    "true error / stated error",
    "90% intervals of y",
]
rows = table(header, (summary(*item) for item in list(DESIGNS.items())[: size(None, 1)]))
(ax,) = axes = panels(1, 7)
for column, level, colour in ((2, 0.95, "C0"), (4, 0.9, "C1")):
    ax.plot([row[column] for row in rows], [row[0] for row in rows], "o", label=header[column])
    ax.axvline(level, color=colour, linestyle="--")
ax.set(xlabel="coverage")
ax.legend(frameon=False)
save(axes)
