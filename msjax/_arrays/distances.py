"""Distances between two tiles of points. They are taken directly: the product form cancels."""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from .namespace import Array
from .precise import Precise

WRITTEN_OUT = 24  # Up to this dimension, a sum over columns is written out, and fuses.

type Points = Float[Array, "d m"] | Precise
type Column = int | slice | Array


def offsets(a: Points, b: Points, column: Column = slice(None)) -> Float[Array, "... a b"]:
    """a - b for each pair. Precise points are subtracted part by part."""
    parts = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return reduce(jnp.add, [x[column, :, None] - y[column, None, :] for x, y in parts])


def squared_distances(a: Points, b: Points) -> Float[Array, "a b"]:
    return _sum_of_squares(partial(offsets, a, b), len(jax.tree.leaves(a)[0]))


def squared_gaps(
    lower: Array, upper: Array, queries: Array, slack: Array
) -> Float[Array, "boxes m"]:
    """From each query, give or take its slack, to each box."""

    def gap(j: Column) -> Array:
        outside = jnp.maximum(lower[:, j, None] - queries[j], queries[j] - upper[:, j, None])
        return jnp.maximum(outside - slack[j], 0)

    return _sum_of_squares(gap, len(queries))


def _sum_of_squares(offset: Callable[[Column], Array], d: int) -> Array:
    if d <= WRITTEN_OUT:
        return reduce(jnp.add, [jnp.square(offset(j)) for j in range(d)])
    return lax.fori_loop(1, d, lambda j, total: total + offset(j) ** 2, offset(0) ** 2)
