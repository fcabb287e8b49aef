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
from .._arrays.devices import tuning
from .._arrays.distances import squared_gaps
from .._arrays.loops import loop
from .._arrays.namespace import Array, epsilon
from .._arrays.precise import Precise
from .._arrays.rows import select
from .._arrays.tiling import padded
from .pairs import Pairs
from .sources import log_kernel
from .tiles import Tiles

STRIP = 64  # Sources that are kept or skipped together. Neighbours are scattered among tiles.
# The mean of a distant strip's terms over its largest. At worst 1, which the error allows for.
FULLEST = 0.1


type Adder[T] = Callable[[T, Array, Pairs], T]
"""Takes a total, the numbers of some strips and their pairs."""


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

    def ceilings(self) -> Float[jax.Array, " strips"]:
        """The log of the most that each strip adds, anywhere in the box around the queries."""
        box = self.queries.min(1)[None], self.queries.max(1)[None]

        def of_tile(tile: Tiles) -> Array:
            x = (tile.points.high - self.centre) + tile.points.low
            squares = squared_gaps(*box, x, 2 * epsilon() * abs(x))[0]
            return log_kernel(squares, tile.precisions, tile.log_weights + tile.log_peak)

        return jax.nn.logsumexp(jax.vmap(of_tile)(self.tiles).reshape(-1, STRIP), 1)

    def nearest_first[T](self, add: Adder[T], total: T, negligible: Callable[[T], Array]) -> T:
        """Add strips until the log of all that is left is `negligible` at every query."""
        ceilings = self.ceilings()
        keys, queue = lax.sort_key_val(-ceilings, jnp.arange(len(ceilings)))

        def unfinished(done: Array, total: T) -> Array:
            left = jax.nn.logsumexp(jnp.where(np.arange(len(keys)) < done, -np.inf, -keys))
            return (left > negligible(total) + self.shift).any()

        return self._fold(queue, unfinished, add, total)

    def fold[T](self, wanted: Bool[Array, " strips"], add: Adder[T], total: T) -> T:
        count = wanted.sum()
        return self._fold(select(wanted)[0], lambda done, _: done < count, add, total)

    def _fold[T](
        self, queue: Array, unfinished: Callable[[Array, T], Array], add: Adder[T], total: T
    ) -> T:
        step = tuning().strips
        queue = padded(queue, len(queue) + step, len(queue))

        def round_(state: tuple[Array, T]) -> tuple[Array, T]:
            strips = lax.dynamic_slice_in_dim(queue, state[0], step)
            return state[0] + step, add(state[1], strips, self.load(strips))

        return loop(lambda state: unfinished(*state), round_, (jnp.zeros((), int), total))[1]

    def peaks(self, wanted: Bool[Array, " strips"]) -> Float[Array, "strips m"]:
        """The largest exponent in each of these strips."""

        def add(peaks: jax.Array, strips: Array, pairs: Pairs) -> jax.Array:
            sources, queries = self.factors(pairs)
            found = matmul(queries.T, sources).reshape(-1, len(strips), STRIP).max(2)
            return peaks.at[strips].set(found.T, mode="drop")

        return self.fold(wanted, add, jnp.full((len(wanted), len(self.shift)), -np.inf))


def strips_of(tiles: Tiles, queries: Precise, shift: Array) -> Strips:
    centre = queries.high[:, len(shift) // 2, None]
    return Strips(tiles, centre, (queries.high - centre) + queries.low, shift)
