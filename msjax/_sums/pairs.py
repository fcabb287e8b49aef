"""The exact sum: one tile of queries against every tile of the sample that matters."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from .._arrays.devices import max_over_sample, sum_over_sample
from .._arrays.namespace import Array, epsilon, matmul
from .moments import LogSum, factors, from_moments
from .tiles import Tiles

# Moments about a tile's centre lose eps × width² to cancellation. A wider tile than
# this is summed about each query instead, which takes up to ten times as long.
WIDEST = 48.0
WRITTEN_OUT = 24  # Up to this dimension, a sum over columns is written out, and fuses.
FEW_MOMENTS = 6  # Up to so many, a sum for each is faster than one product for each query.
EXPONENT_RANGE = 55.0  # Sums scaled by a bound this loose still fit in float32.
LARGEST_SHARE = 0.1  # Of the error allowed, for one tile that is skipped.
# The mean of a distant tile's terms over its largest. At worst it is 1, which the error allows for.
FULLEST = 0.1
LARGEST_PASS = 2**28  # Numbers that one pass may hold in memory.


class Pairs(NamedTuple):
    """A tile of sources and one of queries. Each is a sum of parts, from large to small."""

    sources: tuple[Float[Array, "d size"], ...]
    queries: tuple[Float[Array, "d m"], ...]
    log_weights: Float[Array, " size"] | Float[Array, "size m"]
    responses: Float[Array, " size"] | None = None

    def offsets(self, columns: Any = slice(None)) -> Float[Array, "... size m"]:
        """From each query to each source."""
        parts = zip(self.sources, self.queries, strict=True)
        return sum(x[columns, :, None] - q[columns, None, :] for x, q in parts)

    def exponents(self) -> Float[Array, "size m"]:
        log_weights = self.log_weights.reshape(len(self.log_weights), -1)
        return log_weights - sum_of_squares(self.offsets, len(self.sources[0])) / 2


def sum_of_squares(offset: Callable[[Any], Array], d: int) -> Array:
    """The sum of `offset(j)²` over the columns j."""
    if d <= WRITTEN_OUT:
        return sum(jnp.square(offset(j)) for j in range(d))
    return lax.fori_loop(1, d, lambda j, total: total + offset(j) ** 2, offset(0) ** 2)


def squared_gaps(
    lower: Array, upper: Array, queries: Array, slack: Array
) -> Float[Array, "tiles m"]:
    """From each query, give or take its slack, to each box."""

    def gap(j: Any) -> Array:
        outside = jnp.maximum(lower[:, j, None] - queries[j], queries[j] - upper[:, j, None])
        return jnp.maximum(outside - slack[j], 0)

    return sum_of_squares(gap, len(queries))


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
    members: Int[Array, " m"] | None,
) -> LogSum:
    """Skips tiles that together add less than exp(-cutoff) of the sum to every query."""
    (d, m), tuning = high.shape, tiles.tuning
    group = max(1, min(tuning.group, LARGEST_PASS // (m * tiles.high.shape[2])))
    most, floor = _bounds(tiles, high)
    if tiles.levels is not None:
        most, floor = _screened(tiles, high, most, floor)

    def log_weights(tile: Tiles) -> Array:
        if tile.log_draws is None:
            return tile.log_weights
        return (
            tile.log_weights[:, None] + tile.log_draws.at[members].get(mode="promise_in_bounds").T
        )

    def whole(tile: Tiles) -> Pairs:
        return Pairs((tile.high, tile.low), (high, low), log_weights(tile), tile.responses)

    def centred(tile: Tiles) -> Pairs:
        centre = tile.centre[:, None]
        sources, queries = (tile.high - centre) + tile.low, (high - centre) + low
        return Pairs((sources,), (queries,), log_weights(tile), tile.responses)

    def shares(floor: Array) -> Float[Array, "tiles m"]:
        """The log of the most that each tile adds, over the error allowed."""
        allowed = jnp.maximum(floor - cutoff - 8 * epsilon() * abs(floor), -1e37)
        return most + tiles.log_peak[:, None] - allowed

    # Far from the data the bounds say too little to scale by: find the largest term.
    loose = max_over_sample(most.max(0), tiles.mesh) - floor > EXPONENT_RANGE
    doubtful = lax.cond(
        loose.any(),
        lambda: jnp.where(loose, shares(floor), -1).max(1) > 0,
        lambda: jnp.zeros(len(most), bool),
    )
    floor = _fold(tiles, doubtful, whole, _largest_term, jnp.maximum, group, floor)
    floor = max_over_sample(floor, tiles.mesh)

    wanted = (shares(floor) + _crowding(shares(floor), tiles.mesh)).max(1) > 0
    wide = ((tiles.upper - tiles.lower).max(1) > WIDEST) | (epsilon() * floor < -1).any()
    channels = 1 + (tiles.responses is not None)
    sums = jnp.zeros((channels, len(factors(d, order)[0]), m), high.dtype)
    form = partial(_product, order, floor)
    sums = _fold(tiles, wanted & ~wide, centred, form, jnp.add, group, sums)
    form = partial(_about_queries, order, floor)
    sums = _fold(tiles, wanted & wide, whole, form, jnp.add, max(1, group // (4 * d)), sums)
    return from_moments(floor, sum_over_sample(sums, tiles.mesh), d)


def _bounds(tiles: Tiles, queries: Float[Array, "d m"]) -> tuple[Array, Array]:
    """The log of the most that each tile adds to each query, and of the least that one does."""
    slack = 2 * epsilon() * abs(queries)
    most = tiles.log_mass[:, None] - squared_gaps(tiles.lower, tiles.upper, queries, slack) / 2
    # By Jensen's inequality, from the mean squared distance.
    distance = squared_gaps(tiles.centre, tiles.centre, queries, -slack)
    least = (tiles.log_mass - tiles.variance / 2)[:, None] - distance / 2
    return most, max_over_sample(least.max(0), tiles.mesh)


def _screened(tiles: Tiles, queries: Array, most: Array, least: Array) -> tuple[Array, Array]:
    """Tighter `_bounds`, from each tile's largest term. In many dimensions a box says little.

    The product form finds that term in a fifth of the time of the moments, though it cancels.
    """
    count, _, size = tiles.high.shape
    levels: Array = tiles.levels

    def one(tile: Array, tops: Array) -> Array:
        return tops.at[tile].set((matmul(queries.T, tiles.high[tile]) + levels[tile]).max(1))

    real = jnp.where(jnp.isfinite(tiles.log_mass), jnp.arange(count) + 1, 0).max()
    half = (queries * queries).sum(0) / 2
    tops = lax.fori_loop(0, real, one, jnp.full_like(most, -np.inf)) - half
    rounding = 16 * epsilon() * (half + jnp.maximum(tiles.lower**2, tiles.upper**2).sum(1)[:, None])
    least = jnp.maximum(least, max_over_sample(jax.nn.logsumexp(tops - rounding, 0), tiles.mesh))
    return jnp.minimum(most, tops + rounding + np.log(size * FULLEST)), least


def _crowding(shares: Float[Array, "tiles m"], mesh: Any) -> Float[Array, " m"]:
    """How much further to lower the log of the cutoff, so that many small tiles do not add up.

    If the roots of their shares of the error sum to s, all those below 1 / s² sum to 1 at most.
    """
    roots = jnp.where(shares < np.log(LARGEST_SHARE), jnp.exp(shares / 2), 0).sum(0)
    return jnp.log(jnp.maximum(sum_over_sample(roots, mesh) ** 2, 1 / LARGEST_SHARE))


def _fold(
    tiles: Tiles,
    needed: Array,
    load: Callable[[Tiles], Pairs],
    function: Callable[[Pairs], Array],
    combine: Array,
    group: int,
    total: Array,
) -> Array:
    """Combine `function` of the `needed` tiles into `total`, `group` tiles at a time."""
    group = min(group, len(needed))
    stop, number = needed.sum(), jnp.arange(len(needed), dtype=np.int32)
    pick = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def one(tile: Array, real: Array) -> Pairs:
        pairs = load(jax.tree.map(partial(pick, index=tile), tiles))
        return pairs._replace(log_weights=jnp.where(real, pairs.log_weights, -np.inf))

    def fetch(at: Array, last: Array) -> tuple[Array, Array, Pairs]:
        if group == 1:  # Looking for the next is far cheaper than sorting all.
            tile = jnp.where(needed & (number > last), number, len(needed) - 1).min()
            return at, tile, one(tile, at < stop)
        places = at + np.arange(group)
        return at, last, jax.vmap(one)(jnp.argsort(~needed)[places], places < stop)

    # Tiles are loaded a round ahead. Loaded in their own round, their slicing would be
    # fused into the loop over pairs, which then does not vectorise.
    def round_(state: tuple[Array, ...]) -> tuple[Array, ...]:
        at, last, pairs, total = state
        new = function(pairs) if group == 1 else combine.reduce(jax.vmap(function)(pairs), axis=0)
        return *fetch(at + group, last), combine(total, new)

    return lax.while_loop(lambda s: s[0] < stop, round_, (*fetch(0 * stop, np.int32(-1)), total))[3]


def _largest_term(pairs: Pairs) -> Float[Array, " m"]:
    return pairs.exponents().max(0)


def _product(order: int, shift: Array, pairs: Pairs) -> Float[Array, "c k m"]:
    """Moments about the tile's centre by one matrix product, then moved to each query."""
    (sources,), (queries,) = pairs.sources, pairs.queries
    i, j = factors(len(queries), max(order, 1))  # A product with one row is slower than this.
    y = jnp.pad(sources, ((1, 0), (0, 0)), constant_values=1)
    features = y[i] * y[j]
    if pairs.responses is not None:
        features = jnp.concatenate([features, features * pairs.responses])
    sums = matmul(features, jnp.exp(pairs.exponents() - shift)).reshape(-1, len(i), len(shift))
    if not order:
        return sums[:, :1]
    u = jnp.pad(-queries, ((1, 0), (0, 0)))
    return sums + u[i] * sums[:, j] + u[j] * (sums[:, i] + u[i] * sums[:, :1])


def _about_queries(order: int, shift: Array, pairs: Pairs) -> Float[Array, "c k m"]:
    """Moments about each query, with no cancellation however wide the tile is."""
    (d, size), m = pairs.sources[0].shape, len(shift)
    i, j = factors(d, order)

    # Sources come last here, from the start, since a transposed factor is several times slower.
    pad = partial(jnp.pad, pad_width=((1, 0), (0, 0)))
    parts = zip(pairs.sources, pairs.queries, (1, 0), strict=True)
    y: Array = sum(pad(x, constant_values=one) - pad(q).T[..., None] for x, q, one in parts)
    flipped = Pairs(pairs.queries, pairs.sources, -shift)
    exponents = flipped.exponents() + pairs.log_weights.T
    # Thousands of bandwidths out, rounding alone moves an exponent by more than its
    # range. That is divided away, so that the largest term neither overflows nor vanishes.
    terms = jnp.exp(exponents / jnp.maximum(1, epsilon() * abs(shift))[:, None])
    channels = [terms] if pairs.responses is None else [terms, terms * pairs.responses]
    if len(i) <= FEW_MOMENTS:
        y = [1, *(-flipped.offsets(a) for a in range(d))]
        sums = [(w * y[a] * y[b]).sum(1) for w in channels for a, b in zip(i, j, strict=True)]
        return jnp.stack(sums).reshape(len(channels), len(i), m)
    left = jnp.stack(channels, 1)[:, :, None] * y[:, None, : i.max() + 1]
    sums = jnp.einsum("mis,mjs->ijm", left.reshape(m, -1, size), y, precision="highest")
    return sums.reshape(len(channels), -1, d + 1, m)[:, i, j]
