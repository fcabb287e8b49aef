"""The energy distance under many permutations at once, as matrix products of tiles of distances."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import matmul, ratio, root
from .._arrays.distances import squared_distances
from .._arrays.draws import Deals, contrast
from .._arrays.loops import sum_over
from .._arrays.namespace import Array, constant, namespace
from .._arrays.precise import Precise, split
from .._arrays.rows import take
from .._arrays.tiling import tiled_points

FEWEST_STRATA = 64  # Several strata are padded to this many, so that other cells compile nothing.


class _Tile(NamedTuple):
    points: Precise
    strata: Int[Array, " size"]
    in_x: Bool[Array, "size deals"]
    shares: Float[Array, " size"]


def energies(deals: Deals, points: Float[Array, "n d"]) -> Float[Array, "k deals"]:
    """The energy distance between the samples within each stratum, under each deal."""
    xp, (tiles, _, count) = namespace(points, deals.rows), deals.in_x.shape
    points = points - constant(points[0] + xp.median(points - points[0], axis=0))
    unit, strata = constant(abs(points).max()), deals.strata
    places = split(tiled_points(ratio(take(points, deals.rows.ravel()), unit)))
    whole = _Tile(places, strata.astype(np.int32), deals.in_x, deals.shares)

    # Distances are symmetric, and strata are runs of rows: most pairs of tiles are skipped.
    first, second = np.triu_indices(tiles)
    shared = (strata[first].max(1) >= strata[second, 0]) & (strata[second, 0] >= 0)
    first, second = (xp.asarray(a)[shared if xp is np else slice(None)] for a in (first, second))
    k = 1 << (len(deals.sizes) - 1).bit_length()
    k = 1 if k == 1 else max(k, FEWEST_STRATA)

    def part(i: Array, j: Array) -> Array:
        a, b = (jax.tree.map(lambda leaf, at=at: leaf[at], whole) for at in (i, j))
        return (1 + (i != j)) * xp.asarray(_quadratic(a, b, k))

    total = xp.zeros((k, count))
    total = sum_over(part, total, first, second) if len(first) else total
    x_share = ratio(deals.x_sizes, deals.sizes)
    scale = deals.sizes * x_share * (1 - x_share)
    return -unit * ratio(total[: len(scale)], (scale * scale)[:, None])


@partial(jax.jit, static_argnames="k")
@partial(jax.checkpoint, static_argnums=2)  # pyright: ignore
def _quadratic(a: _Tile, b: _Tile, k: int) -> Float[Array, "k deals"]:
    distances = root(squared_distances(a.points, b.points)) * (a.strata[:, None] == b.strata)
    each_row = contrast(*a[1:]) * matmul(distances, contrast(*b[1:]))
    return matmul((jnp.arange(k)[:, None] == a.strata).astype(each_row.dtype), each_row)
