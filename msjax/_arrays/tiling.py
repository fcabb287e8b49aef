"""Rows in tiles of one size, so that one compilation serves any number of them."""

from typing import Any

import jax
from jaxtyping import Float

from .devices import tuning
from .namespace import Array, namespace


def padded_size(n: int) -> int:
    """A few sizes for any n: steps of 2.5 and 4, with no edge at a round number."""
    sizes = (step * 10**power for power in range(12) for step in (3584, 14336))
    return next(size for size in sizes if size >= n)


def padded(rows: Array, n: int, fill: float | None = 0) -> Array:
    """Filled up to n rows. A `fill` of None repeats the last."""
    padding = [(0, n - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    how: Any = dict(mode="edge") if fill is None else dict(constant_values=fill)
    return namespace(rows).pad(rows, padding, **how)


def with_blank[T](rows: T) -> T:
    """One more row, which is not valid, so that there is always a row to index."""
    return jax.tree.map(lambda a: padded(a, len(a) + 1), rows)


def tiled(rows: Array, size: int | None = None, fill: float | None = 0) -> Array:
    """With a first axis for the tiles, which by default suit a matrix product."""
    size = size or tuning().square
    return padded(rows, len(rows) + -len(rows) % size, fill).reshape(-1, size, *rows.shape[1:])


def tiled_points(
    points: Float[Array, "n d"], size: int | None = None, fill: float | None = 0
) -> Float[Array, "tiles d size"]:
    """Within a tile the points lie along the last axis, where they vectorise."""
    return tiled(points, size, fill).swapaxes(1, 2).copy()
