"""Derivatives of what is found by a faster way than its formula."""

from collections.abc import Callable

import jax
from jax import lax

from .namespace import Array

PLAIN_BATCH = 32  # Points whose plain sums are in memory at once, under differentiation.


def map_plainly[T](function: Callable[[Array], T], rows: Array) -> T:
    """`vmap`, in batches that a reverse pass computes again, so that no pair matrix is kept."""
    batch = PLAIN_BATCH if len(rows) else None
    return lax.map(jax.checkpoint(function), rows, batch_size=batch)  # pyright: ignore


def with_tangents_of[T](plain: Callable[..., T], fast: Callable[..., T], *args: object) -> T:
    """`fast(*args)`, differentiated as the equal `plain(*args)`, which costs nothing until then."""
    function = jax.custom_jvp(fast)
    function.defjvp(lambda primals, dots: (function(*primals), jax.jvp(plain, primals, dots)[1]))
    return function(*jax.tree.map(jax.numpy.asarray, args))
