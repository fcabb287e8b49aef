"""Boundaries of f + εg move in proportion to sup ‖∇(εg)‖, and more as the Hessian flattens."""

import jax.numpy as jnp
import numpy as np
from curves import dense_boundary, hausdorff
from report import panels, save, size, slope, table

import msjax

SIDES = ("descending", "ascending")


def waves(x, curvature, epsilon):
    """g is a sine along (0.8, 0.6), so sup ‖∇(εg)‖ is ε."""
    return (
        curvature * jnp.cos(x[0]) + jnp.cos(x[1]) + epsilon * jnp.sin(0.8 * x[0] + 0.6 * x[1] + 1)
    )


def complex_of(curvature, epsilon):
    f = msjax.field(waves, curvature, epsilon, bounds=([-1.5, -1.5], [7.5, 7.5]), scale=0.3)
    return msjax.morse_smale(f, np.random.default_rng(0).uniform(-1.5, 7.5, (1000, 2)))


def distances(curvature, epsilon):
    pair = complex_of(curvature, 0.0), complex_of(curvature, epsilon)
    a, b = ([dense_boundary(ms, side) for side in SIDES] for ms in pair)
    return [*map(hausdorff, a, b), hausdorff(np.concatenate(a), np.concatenate(b))]


names, epsilons = [*SIDES, "cells"], np.geomspace(0.02, 0.32, size(5, 2))
rows = np.array(table(["sup ‖∇(εg)‖", *names], ([e, *distances(1.0, e)] for e in epsilons)))
table(["log-log slope", *names], [["theory: 1", *(slope(epsilons, a) for a in rows.T[1:])]])
flat = table(
    ["H_min", "distance at ε = 0.02"],
    (
        [float(msjax.stability(complex_of(c, 0.0)).h_min), distances(c, 0.02)[0]]
        for c in np.geomspace(0.5, 1 / 32, size(5, 1))
    ),
)

left, right = axes = panels(2)
for name, marker, column in zip(names, "os+", rows.T[1:], strict=True):
    left.loglog(epsilons, column, marker, fillstyle="none", label=name)
left.loglog(epsilons, epsilons * 0.7, "k--", linewidth=1, label="slope 1")
left.set(xlabel="sup ‖∇(εg)‖", ylabel="Hausdorff distance")
h_min, moved = np.transpose(flat)
right.loglog(h_min, moved, "o", label="descending, ε = 0.02")
right.loglog(h_min, 0.02 / h_min, "k--", linewidth=1, label="ε / H_min")
right.set(xlabel="H_min")
for ax, ticks in ((left, epsilons), (right, h_min)):
    ax.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
for ax in axes:
    ax.legend(frameon=False)
save(axes)
