"""Terms by the product form, -|x|²/2 + x·z - |z|²/2: several times as fast, but it cancels.

Coordinates are measured from one of the queries, so only a query far from that one loses digits.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import matmul
from .._arrays.namespace import Array, epsilon
from .._arrays.precise import Precise
from .._arrays.rows import select
from .._arrays.tiling import padded
from .pairs import Pairs
from .sources import log_kernel
from .tiles import Tiles

STRIP = 64  # Sources that are kept or skipped together. Neighbours are scattered among tiles.
STRIPS = 8  # In one matrix product, whose terms then stay in the cache.
# The mean of a distant strip's terms over its largest. At worst 1, which the error allows for.
FULLEST = 0.1


class Strips(NamedTuple):
    """The sources in short runs, seen from a tile of queries."""

    tiles: Tiles
    centre: Float[Array, "d 1"]
    queries: Float[Array, "d m"]
    shift: Float[Array, " m"]  # Is taken off every exponent.

    @property
    def rounding(self) -> Float[Array, " m"]:
        """About what cancellation adds to the log of each query's sum."""
        return epsilon() * ((self.queries**2).sum(0) + abs(self.shift))

    def each(self, of_tiles: Array) -> Array:
        return jnp.repeat(of_tiles, self.tiles.log_weights.shape[1] // STRIP, axis=0)

    def load(self, strips: Int[Array, " g"]) -> Pairs:
        """A number past the last strip stands for one with no weight."""
        tiles, (count, _, size) = self.tiles, self.tiles.points.high.shape
        tile, part = jnp.divmod(jnp.minimum(strips, count * size // STRIP - 1), size // STRIP)

        def read(a: Array) -> Array:
            chosen = a.reshape(count, -1, size // STRIP, STRIP)[tile, :, part]
            return chosen.swapaxes(0, 1).reshape(*a.shape[1:-1], -1)

        given = tiles.points, tiles.log_weights, tiles.responses, tiles.precisions
        x, log_weights, *rest = jax.tree.map(read, given)
        real = jnp.repeat(strips < count * size // STRIP, STRIP)
        log_weights = jnp.maximum(jnp.where(real, log_weights, -np.inf), -1e30)
        return Pairs((x.high - self.centre) + x.low, self.queries, log_weights, *rest)

    def factors(self, pairs: Pairs) -> tuple[Float[Array, "d+3 size"], Float[Array, "d+3 m"]]:
        """The product of the first's transpose and the second is each pair's exponent."""
        x, z, ones = cast(Array, pairs.sources), self.queries, jnp.ones_like(pairs.log_weights)
        a = ones if pairs.precisions is None else pairs.precisions
        at_centre = log_kernel((x * x).sum(0), a, pairs.log_weights)
        of_queries = jnp.stack([jnp.ones_like(z[0]), (z * z).sum(0), self.shift])
        of_sources = jnp.stack([at_centre, -a / 2, -ones])
        return jnp.concatenate([a * x, of_sources]), jnp.concatenate([z, of_queries])

    def fold[T](
        self, wanted: Bool[Array, " strips"], add: Callable[[T, Array, Pairs], T], total: T
    ) -> T:
        queue = padded(select(wanted)[0], len(wanted) + STRIPS, len(wanted))

        def round_(turn: Array, total: T) -> T:
            strips = lax.dynamic_slice_in_dim(queue, turn * STRIPS, STRIPS)
            return add(total, strips, self.load(strips))

        return lax.fori_loop(0, (wanted.sum() + STRIPS - 1) // STRIPS, round_, total)

    def peaks(self, wanted: Bool[Array, " strips"]) -> Float[Array, "strips m"]:
        """The largest exponent in each of these strips."""

        def add(peaks: jax.Array, strips: Array, pairs: Pairs) -> jax.Array:
            sources, queries = self.factors(pairs)
            found = matmul(queries.T, sources).reshape(-1, STRIPS, STRIP).max(2)
            return peaks.at[strips].set(found.T, mode="drop")

        return self.fold(wanted, add, jnp.full((len(wanted), len(self.shift)), -np.inf))


def strips_of(tiles: Tiles, queries: Precise, shift: Array) -> Strips:
    centre = queries.high[:, len(shift) // 2, None]
    return Strips(tiles, centre, (queries.high - centre) + queries.low, shift)
