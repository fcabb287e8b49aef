"""The exact sum: one tile of queries against every tile of the sample that matters."""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from .._arrays.devices import max_over_sample, sum_over_sample
from .._arrays.namespace import Array, epsilon, matmul
from .moments import LogSum, factors, from_moments
from .tiles import Tiles

# Moments about a tile's centre lose eps × width² to cancellation, and offsets from
# it lose eps × width. A wider tile is summed about each query instead.
WIDEST_FOR_PRODUCT, WIDEST_FOR_FUSED = 48.0, 512.0
EXPONENT_RANGE = 55.0  # Sums scaled by a bound this loose still fit in float32.
LARGEST_PASS = 2**26  # Numbers that one pass may hold in memory.


@cache
def kernel(order: int) -> Callable[..., LogSum]:
    """The kernel that gives a sum and its derivatives up to `order`."""
    return partial(_log_sum, order)


def _log_sum(
    order: int,
    tiles: Tiles,
    high: Float[Array, "d m"],
    low: Float[Array, "d m"],
    cutoff: Float[Array, " m"],
) -> LogSum:
    """Skips the tiles that add less than exp(-cutoff) of the sum to every query."""
    d, m = high.shape
    fused = d <= tiles.tuning.fused_columns
    stored = max(1, min(tiles.tuning.group, LARGEST_PASS // (m * tiles.tuning.sources)))
    most, floor = _bounds(tiles, high)
    loose = max_over_sample(most.max(0), tiles.mesh) - floor > EXPONENT_RANGE

    def queue(floor: Array) -> tuple[Array, Array, Array]:
        """The tiles to sum, the narrow ones first, and where each kind ends."""
        needed = (most > floor - cutoff - 1e-5 * abs(floor)).any(1)
        widest = WIDEST_FOR_FUSED if fused else WIDEST_FOR_PRODUCT
        narrow = needed & ((tiles.upper - tiles.lower).max(1) <= widest)
        return jnp.argsort(-(needed.astype(np.int32) + narrow)), narrow.sum(), needed.sum()

    # Far from the data the bounds say too little to scale by: find the largest term.
    order_, _, end = queue(floor)
    largest = partial(_largest_term, high, low)
    end = jnp.where(loose.any(), end, 0)
    floor = _fold(largest, jnp.max, tiles, order_, 0, end, tiles.tuning.group, floor)
    floor = max_over_sample(floor, tiles.mesh)

    order_, middle, end = queue(floor)
    sums = jnp.zeros((len(factors(d, order)[0]), m), high.dtype)
    narrow = partial(_fused if fused else _product, order, high, low, floor)
    group = tiles.tuning.group if fused else stored
    sums = _fold(narrow, jnp.sum, tiles, order_, 0, middle, group, sums)
    wide = partial(_about_queries, order, high, low, floor)
    sums = _fold(wide, jnp.sum, tiles, order_, middle, end, max(1, stored // d), sums)
    return from_moments(floor, sum_over_sample(sums, tiles.mesh), d)


def _bounds(tiles: Tiles, queries: Float[Array, "d m"]) -> tuple[Array, Array]:
    """The log of the most that each tile adds to each query, and of the least that one does."""
    slack = 2 * epsilon() * abs(queries)
    outside = jnp.maximum(tiles.lower[..., None] - queries, queries - tiles.upper[..., None])
    most = tiles.log_mass[:, None] - squared_length(jnp.maximum(outside - slack, 0).swapaxes(0, 1)) / 2
    # By Jensen's inequality, from the mean squared distance.
    distance = squared_length((abs(tiles.centre[..., None] - queries) + slack).swapaxes(0, 1))
    least = (tiles.log_mass - tiles.variance / 2)[:, None] - distance / 2
    return most, max_over_sample(least.max(0), tiles.mesh)


def _fold(
    function: Callable[[Tiles], Array],
    combine: Callable[..., Array],
    tiles: Tiles,
    order: Array,
    start: Array,
    stop: Array,
    group: int,
    total: Array,
) -> Array:
    """Combine `function` of the tiles `order[start:stop]` into `total`, `group` at a time."""
    group = min(group, len(order))
    pair = jnp.maximum if combine is jnp.max else jnp.add

    def one(at: Array) -> Array:
        pick = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
        tile = jax.tree.map(partial(pick, index=pick(order, at)), tiles)
        return function(tile, jnp.where(at < stop, tile.log_weights, -np.inf))  # pyright: ignore

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        at, total = state
        new = one(at) if group == 1 else combine(jax.vmap(one)(at + np.arange(group)), axis=0)
        return at + group, pair(total, new)

    return lax.while_loop(lambda state: state[0] < stop, add, (start, total))[1]


def squared_length(offsets: Array) -> Array:
    """The squared length over the first axis. Written out, it fuses into one vector loop."""
    return sum(row * row for row in offsets) if len(offsets) <= 24 else (offsets**2).sum(0)


def _offsets(high: Array, low: Array, tile: Tiles) -> Float[Array, "d size m"]:
    """From each query to each source, with all the digits of both."""
    return (tile.high[..., None] - high[:, None]) + (tile.low[..., None] - low[:, None])


def _largest_term(high: Array, low: Array, tile: Tiles, log_weights: Array) -> Array:
    return (log_weights[:, None] - squared_length(_offsets(high, low, tile)) / 2).max(0)


def _terms(offsets: Array, log_weights: Array, shift: Array) -> Array:
    # Thousands of bandwidths out, rounding alone moves an exponent by more than its
    # range. It is taken up here, so that the largest term neither overflows nor vanishes.
    exponent = log_weights - squared_length(offsets) / 2 - shift
    return jnp.exp(exponent / jnp.maximum(1, 0.1 * epsilon() * abs(shift)))


def _centred(high: Array, low: Array, tile: Tiles) -> tuple[Array, Array]:
    """The sources and the queries, measured from the tile's centre."""
    centre = tile.centre[:, None]
    return (tile.high - centre) + tile.low, (high - centre) + low


def _product(
    order: int, high: Array, low: Array, shift: Array, tile: Tiles, log_weights: Array
) -> Float[Array, "k m"]:
    """Moments about the tile's centre by one matrix product, then moved to each query."""
    sources, queries = _centred(high, low, tile)
    terms = _terms(sources[..., None] - queries[:, None], log_weights[:, None], shift)
    i, j = factors(len(high), order)
    y = jnp.pad(sources, ((1, 0), (0, 0)), constant_values=1)
    sums = matmul(y[i] * y[j], terms)
    u = jnp.pad(-queries, ((1, 0), (0, 0)))
    return sums + u[i] * sums[j] + u[j] * (sums[i] + u[i] * sums[0])


def _fused(
    order: int, high: Array, low: Array, shift: Array, tile: Tiles, log_weights: Array
) -> Float[Array, "k m"]:
    """Moments about each query in one reduction, which a GPU keeps in registers."""
    sources, queries = lax.optimization_barrier(_centred(high, low, tile))
    y = [x[:, None] - q for x, q in zip(sources, queries, strict=True)]
    terms = [_terms(y, log_weights[:, None], shift)]
    for i, j in list(zip(*factors(len(high), order), strict=True))[1:]:
        terms.append(terms[i] * y[j - 1])
    zeros = [np.zeros((), high.dtype)] * len(terms)
    return jnp.stack(lax.reduce(terms, zeros, partial(jax.tree.map, jnp.add), (0,)))


def _about_queries(
    order: int, high: Array, low: Array, shift: Array, tile: Tiles, log_weights: Array
) -> Float[Array, "k m"]:
    """Moments about each query, with no cancellation however wide the tile is."""
    offsets = _offsets(high, low, tile)
    terms = _terms(offsets, log_weights[:, None], shift)
    y = jnp.pad(offsets, ((1, 0), (0, 0), (0, 0)), constant_values=1)
    i, j = factors(len(high), order)
    left, right = y[: i.max() + 1], y[: j.max() + 1]
    return jnp.einsum("ism,jsm->ijm", terms * left, right, precision="highest")[i, j]
