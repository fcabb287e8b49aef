"""The exact sum: one tile of queries against every tile of sources that matters."""

import abc
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from .._arrays.batches import map_rows
from .._arrays.devices import max_over_sample, sum_over_sample, tuning
from .._arrays.namespace import Array, epsilon, namespace
from .._arrays.order import z_order
from .._arrays.precise import Precise, split
from .._arrays.rows import marked, overwrite, take
from .gaussian_sum import GaussianSum
from .moments import LogSum, factors, from_moments
from .pairs import Pairs, about_queries, largest_term, product
from .skipping import bounds, needed, screened
from .tiles import Tiles

# Moments about a tile's centre lose eps × width² to cancellation. A wider tile than
# this is summed about each query instead, which takes up to ten times as long.
WIDEST = 48.0
ROUGH = 3e-5  # A sum that may err by more than this takes wider tiles, by the root of the ratio.
EXPONENT_RANGE = 55.0  # Sums scaled by a bound this loose still fit in float32.
LARGEST_ROUND = 2**28  # Numbers that one round may hold in memory: a gigabyte.
MOMENTS_PER_TERM = 30  # So many moments of a pair cost as much as its exponential.
FEWEST_TO_SORT = 256  # Queries left to the tiles. Fewer are summed sooner than sorted.


class ByTiles(GaussianSum):
    def _sets(self) -> Int[Array, " m"] | None:
        """If the tiles hold many sets of weights, the one that each query reads."""

    def __call__(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int) -> LogSum:
        xp, tiles, rates = namespace(z, mask), self.tiles, tuning()
        error = max(self.accuracy.value / 10, 10 * epsilon())  # Of all skipped tiles together.
        cutoff = xp.full(len(z), np.inf if self.every_pair else -math.log(error))
        # Screening loads more for each tile of queries, so those are larger.
        fewest = rates.queries * (1 + tiles.screened) * tiles.log_weights.shape[1] // rates.sources
        tile = min(max(fewest, 2 ** (rates.pairs // self.size).bit_length() // 2), rates.batch)
        tile = min(
            tile, 2 ** (LARGEST_ROUND // math.prod(tiles.points.high.shape[1:])).bit_length() // 4
        )
        rows, cost = (split(z), cutoff, self._sets()), self._cost(derivatives)
        return map_rows(_log_sum, tiles, rows, mask, tile, (derivatives,), **cost, mesh=tiles.mesh)

    def _cost(self, derivatives: int) -> Any:
        d = self.tiles.lower.shape[1]
        work = self.size * (1 + len(factors(d, derivatives)[0]) / MOMENTS_PER_TERM)
        return dict(width=d**derivatives, seconds=work / tuning().pairs_per_second)


class Rough(ByTiles):
    """A faster way that knows where it is not good enough, and leaves those queries to tiles."""

    @abc.abstractmethod
    def _rough(self, z: Array, mask: Array, derivatives: int) -> tuple[LogSum, Bool[Array, " m"]]:
        """The sum, and whether it is within the tolerance."""

    def __call__(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int) -> LogSum:
        fast, good = self._rough(z, mask, derivatives)
        rows, real = marked(mask & ~good)
        if not len(rows):
            return fast
        if namespace(rows) is np and len(rows) > FEWEST_TO_SORT:
            rows = rows[z_order(z[rows])]  # Flows have parted, and neighbours skip alike.
        return overwrite(fast, rows, super().__call__(take(z, rows), real, derivatives))


def _log_sum(
    derivatives: int, tiles: Tiles, queries: Precise, cutoff: Array, sets: Array | None
) -> LogSum:
    """Skips tiles that together add less than exp(-cutoff) of the sum to every query."""
    (d, m), size = queries.high.shape, tiles.log_weights.shape[1]
    adaptive = tiles.precisions is not None and derivatives > 0
    shape = 1 + (tiles.responses is not None), len(factors(d, derivatives)[0]) + adaptive, m
    held = m * size + (m + size) * shape[0] * shape[1]  # A tile's terms, features and moments.
    group = max(1, min(tuning().group, LARGEST_ROUND // held))
    whole, centred = partial(whole_pairs, queries, sets), partial(_centred_pairs, queries, sets)
    most, floor = bounds(tiles, queries.high)
    if tiles.screened:
        most, floor = screened(tiles, queries, most, floor, cutoff)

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
    floor = fold(tiles, doubtful, whole, largest_term, jnp.maximum, group, floor)
    floor = max_over_sample(floor, tiles.mesh)

    wanted = needed(shares(floor), tiles.mesh)
    widest = WIDEST * jnp.maximum(1, jnp.exp(-cutoff.max() / 2) / ROUGH**0.5)
    wide = ((tiles.upper - tiles.lower).max(1) > widest) | (epsilon() * floor < -1).any()
    form = partial(product, derivatives, floor)
    sums = fold(tiles, wanted & ~wide, centred, form, jnp.add, group, jnp.zeros(shape))
    form = partial(about_queries, derivatives, floor)
    sums = fold(tiles, wanted & wide, whole, form, jnp.add, max(1, group // (4 * d)), sums)
    return from_moments(floor, sum_over_sample(sums, tiles.mesh), d, adaptive)


def whole_pairs(queries: Precise, sets: Array | None, tile: Tiles) -> Pairs:
    log_weights = tile.log_weights
    if tile.log_draws is not None:
        draws = jnp.asarray(tile.log_draws).at[sets].get(mode="promise_in_bounds")
        log_weights = log_weights[:, None] + draws.T
    return Pairs(tile.points, queries, log_weights, tile.responses, tile.precisions)


def _centred_pairs(queries: Precise, sets: Array | None, tile: Tiles) -> Pairs:
    sources, moved = ((x.high - tile.centre[:, None]) + x.low for x in (tile.points, queries))
    return whole_pairs(queries, sets, tile)._replace(sources=sources, queries=moved)


class _Load(NamedTuple):
    done: Int[Array, ""]  # Tiles that were needed before these.
    last: Int[Array, ""]  # The number of the latest.
    pairs: Pairs


def fold(
    tiles: Tiles,
    wanted: Array,
    load: Callable[[Tiles], Pairs],
    function: Callable[[Pairs], Array],
    combine: Any,
    group: int,
    total: Array,
) -> Array:
    """Combine `function` of the `wanted` tiles into `total`, `group` tiles at a time."""
    group = min(group, len(wanted))
    stop, number = wanted.sum(), jnp.arange(len(wanted), dtype=np.int32)
    pick = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def one(tile: Array, real: Array) -> Pairs:
        pairs = load(jax.tree.map(partial(pick, index=tile), tiles))
        return pairs._replace(log_weights=jnp.where(real, pairs.log_weights, -np.inf))

    def fetch(at: Array, last: Array) -> _Load:
        if group == 1:  # Looking for the next is far cheaper than sorting all.
            tile = jnp.where(wanted & (number > last), number, len(wanted) - 1).min()
            return _Load(at, tile, one(tile, at < stop))
        places = at + np.arange(group)
        return _Load(at, last, jax.vmap(one)(jnp.argsort(~wanted)[places], places < stop))

    # Tiles are loaded a round ahead. Loaded in their own round, their slicing would be
    # fused into the loop over pairs, which then does not vectorise.
    def round_(state: tuple[_Load, Array]) -> tuple[_Load, Array]:
        (at, last, pairs), total = state
        new = function(pairs) if group == 1 else combine.reduce(jax.vmap(function)(pairs), axis=0)
        return fetch(at + group, last), combine(total, new)

    start = fetch(0 * stop, np.array(-1, np.int32)), total
    return lax.while_loop(lambda state: state[0].done < stop, round_, start)[1]
