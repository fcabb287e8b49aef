"""Five-fold test RMSE of the default regression, beside one plane, Cubist and LightGBM.

A peer that is not installed is left out. The last columns are kernel regressions of degree 0
and 1, at the pilot's bandwidth. The figure has the trade between cells and error in the last fold.
"""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from report import options, panels, save, size, table

import msjax

# Each real sample's file, its response, and a column that would give the response away.
REAL = [
    ("concrete", "CompressiveStrength", []),
    ("airfoil", "sound_pressure_db", []),
    ("diabetes", "progression", []),
    ("quakes", "depth", []),
    ("quakes", "stations", []),
    ("olive_oil", "linoleic", ["oleic"]),
]


def generated(n, d, function):
    random = np.random.default_rng(11)
    x = pd.DataFrame(random.uniform(size=(size(n, 100), d))).add_prefix("x")
    return x, pd.Series(function(x.to_numpy()) + 0.1 * random.normal(size=len(x)))


def peaks(x):
    centres = np.random.default_rng(12).uniform(0.15, 0.85, (5, x.shape[1]))
    return np.exp(-((x[:, None] - centres) ** 2).mean(2) / 0.02).sum(1)


def samples():
    yield "five peaks, d = 2", *generated(1000, 2, peaks)
    if not options.quick:
        yield "pure noise, d = 4", *generated(1000, 4, lambda x: 0)
    for name, response, dropped in REAL if options.data else ():
        frame = pd.read_csv(options.data / f"{name}.csv").select_dtypes("number").astype(float)
        yield f"{name}: {response}", frame.drop(columns=[response, *dropped]), frame[response]


def peers():
    if find_spec("cubist"):
        from cubist import Cubist

        yield "Cubist", Cubist
    if find_spec("lightgbm"):
        from lightgbm import LGBMRegressor

        yield "LightGBM", lambda: LGBMRegressor(verbose=-1)


def scores(name, x, y):
    fold, errors, cells, inside = np.random.default_rng(7).permutation(len(x)) % 5, [], [], []
    for held in (fold == k for k in range(size(5, 1))):
        train, new = (x[~held], y[~held]), x[held]
        reg = msjax.morse_smale_regression(*train)
        guesses = [
            reg.predict(new),
            msjax.fit_cells(*train, 0 * fold[~held]).at(new, 0 * fold[held]),
        ]
        guesses += [make().fit(*train).predict(new) for _, make in peers()]
        guesses += [
            msjax.kernel_regression(*train, reg.pilot.bandwidth, degree=k)(new) for k in (0, 1)
        ]
        errors.append(((np.array(guesses) - y[held].to_numpy()) ** 2).mean(1))
        inside.append(y[held].between(*reg.predict_interval(new, 0.1).T).mean())
        cells.append(len(reg.slopes))
    trades[name] = reg.trade, len(reg.slopes)
    return name, f"{min(cells)} to {max(cells)}", np.mean(inside), *np.sqrt(np.mean(errors, 0))


trades = {}
methods = ["msjax", "one plane", *dict(peers()), "local mean", "local plane"]
table(["sample", "cells", "90% intervals cover", *methods], (scores(*s) for s in samples()))
shown = [name for name in trades if name.startswith(("five", "concrete", "airfoil"))]
for ax, name in zip(axes := panels(len(shown)), shown, strict=True):
    trade, chosen = trades[name]
    ax.errorbar(trade.cells, trade.errors, trade.standard_errors, fmt=".-", linewidth=1)
    ax.axvline(chosen, color="0.5", linestyle="--")
    ax.set(xlabel="cells (dashed: the default)", ylabel="held-out RMSE", title=name)
save(axes)
