"""Run a compiled program over any number of rows, paying only for the rows that count."""

import math
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from . import progress
from .devices import QUERIES, axis_size, inlining, known_options, on_each_device, tuning
from .namespace import Array, float_type, namespace
from .pytree import Pytree, static
from .rows import overwrite, select, take
from .threads import available, in_threads
from .tiling import padded

LONGEST_CALL = 0.25  # Seconds, so that Ctrl-C and the progress bar get their turn.
WORTH_A_THREAD = 6e-4  # Seconds of work. Less is over before another thread wakes.


class _Layout(NamedTuple):
    """How the leaves of a tree of rows lie side by side in one matrix."""

    tree: Any
    leaves: tuple[tuple[tuple[int, ...], str], ...]  # The shape and kind of one row of each.

    @property
    def width(self) -> int:
        return sum(math.prod(shape) for shape, _ in self.leaves)

    def unpack(self, matrix: Array, *, rows_last: bool) -> Any:
        start, leaves = 0, []
        for shape, kind in self.leaves:
            columns = slice(start, start := start + math.prod(shape))
            if rows_last:
                leaf = matrix[columns].reshape(*shape, matrix.shape[1])
            else:
                leaf = matrix[:, columns].reshape(len(matrix), *shape)
            leaves.append(leaf if kind == "f" else leaf.astype(bool if kind == "b" else np.int32))
        return jax.tree.unflatten(self.tree, leaves)


def map_rows[T](
    function: Callable[..., T],
    shared: object,
    rows: tuple[object, ...],
    mask: Array,
    tile: int,
    fixed: tuple[Hashable, ...] = (),
    *,
    batch: int | None = None,
    width: int = 0,
    seconds: float = 5e-7,
    mesh: Mesh | None = None,
) -> T:
    """`function(*fixed, shared, *rows)` where `mask` holds, and zeros elsewhere.

    The function sees `tile` rows at a time, along the *last* axis, where they
    vectorise. One compilation serves any number of rows. Integers travel as floats,
    so they stay below 2**24. With a mesh, `shared` is split over its sample axis.
    `width` and `seconds` are about how many numbers a row's result has, and how long it takes.
    """
    leaves, tree = jax.tree.flatten(rows)
    xp = namespace(mask, *leaves)
    layout = _Layout(tree, tuple((a.shape[1:], a.dtype.kind) for a in leaves))
    columns = [a.reshape(len(a), math.prod(a.shape[1:])) for a in leaves]
    matrix = xp.concatenate(columns, axis=1, dtype=float_type())
    chosen, real = select(mask)
    dense = xp is np and len(chosen) == len(mask)
    matrix = matrix if dense else take(matrix, chosen)

    stride = tile * axis_size(mesh, QUERIES)
    options = tuning().compiler_options if xp is np else ()  # Only an outermost `jit` takes them.
    program = partial(_program(function, fixed, layout, tile, mesh, options), shared)
    if xp is np:
        most = tuning().numbers // max(layout.width, width)
        size = stride * max(1, min(batch or tuning().batch, most) // stride)
        limit = min(size, stride * max(1, int(LONGEST_CALL / (seconds * tile + 1e-9))))
        # The devices of a mesh must meet in the same order.
        threads = available() if mesh is None else 1
        threads = min(threads, 1 + int(len(matrix) * seconds / WORTH_A_THREAD))
        result, out = _in_batches(program, matrix, size, limit, stride, threads)
    else:
        packed = program(padded(matrix, len(matrix) + -len(matrix) % stride, None), real.sum())
        result, out = packed.matrix[: len(mask)], packed.layout
    if not dense:
        result = overwrite(xp.zeros((len(mask), out.width), result.dtype), chosen, result)
    return out.unpack(result, rows_last=False)


class _Packed(Pytree):
    matrix: Array
    layout: _Layout = static()


@cache
def _program(
    function: Callable, fixed: tuple, layout: _Layout, tile: int, mesh: Mesh | None, options: tuple
) -> Callable[..., _Packed]:
    """The compiled loop over the tiles that hold the first `count` rows of a matrix."""
    devices = axis_size(mesh, QUERIES)

    @partial(jax.jit, inline=inlining())
    def one_tile(shared: Any, rows: Array) -> _Packed:
        result = function(*fixed, shared, *layout.unpack(rows.T, rows_last=True))
        leaves, tree = jax.tree.flatten(result)
        out = _Layout(tree, tuple((a.shape[:-1], a.dtype.kind) for a in leaves))
        stacked = jnp.concatenate([a.reshape(-1, tile).astype(rows.dtype) for a in leaves])
        return _Packed(stacked.T, out)

    def run(shared: Any, matrix: Array, count: Array) -> _Packed:
        tiles = matrix.reshape(-1, devices, tile, layout.width)
        device = lax.axis_index(QUERIES) if devices > 1 else 0
        out = jax.eval_shape(one_tile, shared, tiles[0, 0]).layout

        def fill(i: Array, results: Array) -> Array:
            rows = lax.dynamic_slice_in_dim(tiles, i, 1, allow_negative_indices=False)
            new = one_tile(shared, rows[0, device]).matrix
            return lax.dynamic_update_index_in_dim(results, new, i, 0, allow_negative_indices=False)

        results = jnp.zeros((len(tiles), tile, out.width), matrix.dtype)
        results = lax.fori_loop(0, lax.div(count - 1, tile * devices) + (count > 0), fill, results)
        if devices > 1:
            results = lax.all_gather(results, QUERIES, axis=1)
        return _Packed(results.reshape(-1, out.width), out)

    return jax.jit(on_each_device(run, mesh), compiler_options=known_options(options) or None)


def _in_batches(
    program: Callable[..., _Packed], matrix: Array, size: int, limit: int, stride: int, threads: int
) -> tuple[Array, _Layout]:
    """Call `program` on pieces of at most `limit` rows, each padded to `size`, on all cores."""

    def call(piece: Array) -> tuple[Array, _Layout]:
        batch = np.zeros((size, matrix.shape[1]), matrix.dtype)
        batch[: len(piece)] = piece
        batch[len(piece) : len(piece) + -len(piece) % stride] = piece[-1:]
        packed = program(batch, len(piece))
        return np.asarray(packed.matrix)[: len(piece)], packed.layout

    count = threads * math.ceil(len(matrix) / (threads * limit))
    step = stride * math.ceil(len(matrix) / (count * stride)) if count else 1
    pieces = [matrix[start : start + step] for start in range(0, max(len(matrix), 1), step)]
    results = []
    for result in (in_threads if min(threads, len(pieces)) > 1 else map)(call, pieces):
        results.append(result)
        progress.advance()
    return np.concatenate([part for part, _ in results]), results[0][1]
