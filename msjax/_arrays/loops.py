"""Loops that run from Python in a direct call, and as JAX's own under a trace."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import progress
from .devices import tuning
from .namespace import Array, Flag, for_call, is_traced, namespace, on_host
from .rows import copied, overwrite, select, take

HOST_BLOCK = 2**23  # Numbers in a block of a direct call: 64 MiB, of which a round holds a few.


def loop[T](unfinished: Callable[[T], Flag], round_: Callable[[T], T], state: T) -> T:
    """Repeat `round_`: from Python in a direct call, in `lax.while_loop` under a trace."""
    if not on_host(state):
        return lax.while_loop(unfinished, round_, state)
    while unfinished(state):
        state = round_(state)
    return state


def repeat[T](times: int | Array, round_: Callable[[Array, T], T], state: T) -> T:
    """`loop` for a known number of rounds, each of which is told its number."""
    start = cast(Array, 0), state
    return loop(lambda s: s[0] < times, lambda s: (s[0] + 1, round_(*s)), start)[1]


def roots(parent: Array) -> Array:
    """The root of each node of a forest, in which a root is its own parent."""
    return loop(lambda p: (p[p] != p).any(), lambda p: p[p], parent)


def over_blocks[T](function: Callable[[T, Array], T], state: T, mask: Array, width: int) -> T:
    """Fold `function(state, rows)` over blocks of the indices at which `mask` holds.

    This bounds the memory, at `width` numbers a row, and spares a traced call its padding.
    """
    xp, (chosen, real), size = namespace(mask), select(mask), max(1, HOST_BLOCK // width)
    if xp is jnp:
        # In few sizes, so that the loops of a program share their code.
        size = min(size, tuning().block, 4 ** ((len(mask) - 1).bit_length() + 1 >> 1))
        chosen = jnp.pad(chosen, (0, size), constant_values=len(mask))

    def round_(i: Array, state: T) -> T:
        block = chosen[i * size :][:size] if xp is np else chosen[i * size + np.arange(size)]
        return function(state, block)

    return repeat((real.sum() + size - 1) // size, round_, state)


def in_blocks[T](function: Callable[[T, Array], T], rows: T, mask: Array, width: int) -> T:
    """Replace the rows where `mask` holds by `function(rows, real)`, a block at a time."""

    def round_(rows: T, block: Array) -> T:
        return overwrite(rows, block, function(take(rows, block), block < len(mask)))

    return over_blocks(round_, copied(rows), mask, width)


def changed[T](function: Callable[[T, Array], T], rows: T, mask: Array) -> T:
    """`in_blocks` for a single block, which is given up. A trace then moves no row."""
    if namespace(mask) is np:
        chosen, real = select(mask)
        return overwrite(rows, chosen, function(take(rows, chosen), real))

    def either(new: Array, old: Array) -> Array:
        return jnp.where(jnp.expand_dims(mask, range(1, old.ndim)), new, old).astype(old.dtype)

    return jax.tree.map(either, function(rows, mask), rows)


def scan[T, R](round_: Callable[..., tuple[T, R]], state: T, *tiles: object) -> tuple[T, R]:
    """`lax.scan` over tiles, from Python in a direct call."""
    if not on_host(tiles):
        return lax.scan(lambda state, tile: round_(state, *tile), state, tiles)
    results = []
    for i in range(len(jax.tree.leaves(tiles)[0])):
        state, result = round_(state, *jax.tree.map(lambda a, i=i: a[i], tiles))
        results.append(result)
        progress.advance()
    return state, jax.tree.map(lambda *parts: np.stack(parts), *results)


def sum_over(part: Callable[..., Array], total: Array, *tiles: object) -> Array:
    """`total`, plus `part` of each tile."""
    xp = namespace(total)
    return scan(lambda total, *tile: (total + xp.asarray(part(*tile)), None), total, *tiles)[0]


def search[T](function: Callable[..., T], *args: object) -> T:
    """Run a search, whose loops last as long as its input needs.

    Derivatives never pass through it. Under `vmap` it runs once for each member,
    so that none waits for the slowest and skipped work stays skipped. Python integers stay static.
    """
    if not is_traced(args):
        return function(*args)
    leaves, tree = jax.tree.flatten(args)
    arrays = {i: jnp.asarray(a) for i, a in enumerate(leaves) if not isinstance(a, int)}

    def arguments(arrays: dict[int, jax.Array]) -> tuple[Any, ...]:
        return tree.unflatten([arrays.get(i, a) for i, a in enumerate(leaves)])

    arrays = lax.stop_gradient(arrays)
    if not is_traced(arrays):  # Under `grad` alone the values are known, as in a direct call.
        return jax.tree.map(jnp.asarray, function(*for_call(arguments(arrays))))
    return jax.custom_batching.sequential_vmap(lambda arrays: function(*arguments(arrays)))(arrays)
