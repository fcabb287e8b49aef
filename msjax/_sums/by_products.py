"""The sum by the product form, in more columns than a grid can hold."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from .._arrays.algebra import matmul
from .._arrays.batches import map_rows
from .._arrays.devices import tuning
from .._arrays.namespace import Array, namespace
from .._arrays.order import in_boxes
from .._arrays.precise import Precise, split
from .._arrays.rows import unsort
from .by_tiles import Rough
from .moments import LogSum, factors, from_moments
from .pairs import Pairs, about_centre, moved
from .product_form import FULLEST, STRIP, strips_of
from .skipping import bounds, needed
from .tiles import Tiles

QUERIES = 128  # In a tile. With fewer, a matrix product runs at half of its speed.
MANY_MOMENTS = 64  # Past this, it pays to find the strips that matter first.


class ByProducts(Rough):
    def _rough(self, z: Array, mask: Array, derivatives: int) -> tuple[LogSum, Array]:
        shared, cost = (self.tiles, self.accuracy.value), self._cost(derivatives)
        run = partial(map_rows, _rough_sum, shared, tile=QUERIES, fixed=(derivatives,), **cost)
        if namespace(z, mask) is not np or not derivatives:
            return run((split(z),), mask)
        # Flows leave the order in which they started, and a small box needs few strips.
        order = np.r_[in_boxes(np.asarray(z), np.flatnonzero(mask), QUERIES), np.flatnonzero(~mask)]
        return unsort(run((split(z[order]),), mask[order]), order)


def suits_products(tiles: Tiles) -> bool:
    return tiles.lower.shape[1] > tuning().screened and tiles.mesh is None


def _rough_sum(
    derivatives: int, shared: tuple[Tiles, float], queries: Precise
) -> tuple[LogSum, Bool[Array, " m"]]:
    """The sum at each query, and whether it is within the tolerance there."""
    (tiles, tolerance), d = shared, len(queries.high)
    most, least = bounds(tiles, queries.high)
    strips = strips_of(tiles, queries, most.max(0))
    allowed = jnp.log(tolerance / 10)

    def add(sums: Array, _: Array, pairs: Pairs) -> Array:
        sources, queries = strips.factors(pairs)
        return sums + about_centre(derivatives, pairs, jnp.exp(matmul(sources.T, queries)))

    zeros = jnp.zeros_like(jax.eval_shape(add, 0.0, 0, strips.load(np.arange(1))))
    if len(factors(d, derivatives)[0]) > MANY_MOMENTS:
        slack = tiles.log_peak[:, None] - allowed
        peaks = strips.peaks(strips.each(needed(most + slack - least, None)))
        least, slack = jax.nn.logsumexp(peaks, 0), slack + np.log(STRIP * FULLEST)
        strips = strips._replace(shift=strips.shift + least)
        sums = strips.fold(needed(peaks - least + strips.each(slack), None), add, zeros)
    else:
        sums = strips.nearest_first(add, zeros, lambda sums: jnp.log(sums[0, 0]) + allowed)
    adaptive = tiles.precisions is not None and derivatives > 0
    good = (4 * strips.rounding < tolerance) & (sums[0, 0] > 1e-25) & (sums[0, 0] < np.inf)
    sums = jnp.where(good, moved(derivatives, sums, strips.queries, adaptive), 1)
    return from_moments(strips.shift, sums, d, adaptive), good
