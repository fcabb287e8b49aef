"""The paper's analysis of the GvHD samples. Without `--data`, generated ones stand in."""

import time

import jax
import numpy as np
from report import options, panels, real, save, size, table

import msjax

key = jax.random.key(0)
if options.data:
    control, positive = (real(f"gvhd_{name}")[:: size(1, 10)] for name in ("control", "pos"))
else:
    control, positive = (
        60 * msjax.datasets.bent_mixture(k, 600, 2).data for k in jax.random.split(key)
    )
box = np.quantile(np.r_[control, positive], [0.1, 0.9], axis=0)

start = time.perf_counter()
found = msjax.density_difference(control, positive, 50, key=key, bounds=box)
pooled = msjax.two_sample_test(control, positive, 50, key=key)
seconds = time.perf_counter() - start
split = msjax.two_sample_test(control, positive, 50, key=key, procedure="split")

ms, marked = found.signature.complex, (found.positive + found.negative > 0).sum()
table(
    ["", "msjax", "the authors' code"],
    [
        ["maxima, minima, cells", f"{ms.max_count}, {ms.min_count}, {ms.count}", "3, 2, 6"],
        ["5% threshold", float(found.threshold), 2.6e-11],
        ["cells with a significant region", marked, 5],
        ["p-value, pooled", float(pooled.p_value), ""],
        ["p-value, split", float(split.p_value), "0.001 in each cell"],
        ["seconds for the picture and the pooled test, first call", seconds, ""],
    ],
)
axes = panels(2, 5.2)
msjax.plot.signature(found, axes[0]).set_title("Signature of control − positive")
msjax.plot.difference(found, axes[1]).set_title("Cells: x is the control, y the patient")
save(axes)
