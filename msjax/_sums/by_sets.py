"""Sums over the same sources under many sets of weights, such as resamples."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import matmul
from .._arrays.devices import tuning
from .._arrays.distances import offsets, squared_distances
from .._arrays.loops import scan, sum_over
from .._arrays.namespace import Array, namespace
from .._arrays.precise import Precise, split
from .._arrays.tiling import padded, tiled, tiled_points
from .by_tiles import ByTiles
from .gaussian_sum import Accuracy
from .sources import Kernels, Sources, log_kernel
from .tiles import cut_into_tiles

LEAST_DRAW = 1e-3  # A source that is not drawn keeps this weight, so that the bounds on tiles hold.


class BySets(ByTiles):
    """Each query reads the set of positive weights that `sets` names for it."""

    sets: Int[Array, " m"] | None

    def _sets(self) -> Int[Array, " m"] | None:
        return self.sets


def by_sets(sources: Sources, drawn: Float[np.ndarray, "n sets"]) -> BySets:
    """All sets share the tiles of the sources' own weights."""
    tiles = cut_into_tiles(sources, tuning().sources, None, False)
    count, size = tiles.log_weights.shape
    logs = np.log(np.maximum(drawn / sources.weights[:, None].astype(np.float32), LEAST_DRAW))
    log_draws = jax.device_put(tiled_points(padded(logs, count * size), size))
    return BySets(replace(tiles, log_draws=log_draws), Accuracy.VALUE, False, 0, None)


class WeightSets(NamedTuple):
    """Weights of any sign, which are made a tile at a time, since all of them may not fit.

    A source of kind k that is drawn c times in a set weighs c × each[k, set] − usual[k].
    """

    counts: Float[Array, "tiles size sets"]
    kinds: Bool[Array, "tiles size k"]
    each: Float[Array, "k sets"]
    usual: Float[Array, " k"]

    def everywhere(self, z: Float[Array, "m d"], sources: Sources) -> Float[Array, "m sets"]:
        """Every set's sum at every point: one matrix product for each pair of tiles."""
        xp, queries = namespace(z, sources.points), split(tiled_points(z))

        def part(points: Precise, kernels: Kernels | None, counts: Array, kinds: Array) -> Array:
            given = points, kernels, _weights(counts, kinds, self.each, self.usual)
            return scan(lambda _, tile: (None, _product(tile, *given)), None, queries)[1]

        zeros = xp.zeros((len(queries.high), *self.counts.shape[1:]))
        tiles = split(tiled_points(sources.points)), jax.tree.map(tiled, sources.kernels)
        total = sum_over(part, zeros, *tiles, self.counts, self.kinds)
        return total.reshape(-1, total.shape[2])[: len(z)]

    def each_at(self, z: Float[Array, "sets d"], points: Array) -> Float[Array, "1+d sets"]:
        """Each set's sum of unit Gaussians at a point of its own, and below it the gradient."""

        def part(tile: Precise, counts: Array, kinds: Array) -> Array:
            return _with_slope(queries, tile, _weights(counts, kinds, self.each, self.usual))

        queries, zeros = split(z.T), namespace(z).zeros((1 + z.shape[1], len(z)))
        return sum_over(part, zeros, split(tiled_points(points)), self.counts, self.kinds)


@jax.jit
def _weights(counts: Array, kinds: Array, each: Array, usual: Array) -> Float[Array, "size sets"]:
    kinds = kinds.astype(each.dtype)
    return counts * matmul(kinds, each) - matmul(kinds, usual)[:, None]


@jax.jit
def _product(queries: Precise, sources: Precise, kernels: Kernels | None, weights: Array) -> Array:
    return matmul(jnp.exp(log_kernel(squared_distances(queries, sources), *kernels or ())), weights)


@jax.jit
def _with_slope(queries: Precise, sources: Precise, weights: Array) -> Float[Array, "1+d sets"]:
    terms = weights * jnp.exp(log_kernel(squared_distances(sources, queries)))
    return jnp.concatenate([terms.sum(0)[None], (terms * offsets(sources, queries)).sum(1)])
