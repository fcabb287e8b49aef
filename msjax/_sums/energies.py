"""The energy distance under many permutations at once, as matrix products of tiles of distances."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import matmul, ratio, root
from .._arrays.distances import squared_distances
from .._arrays.draws import Deals
from .._arrays.loops import sum_over
from .._arrays.namespace import Array, constant, float_type, namespace
from .._arrays.order import first_of_run
from .._arrays.precise import Precise, split
from .._arrays.rows import scatter, take, totals
from .._arrays.tiling import tiled, tiled_points

FEWEST_STRATA = 64  # Several strata are padded to this many, so that other cells compile nothing.
MOST_EXACT = 2**14  # Rows, whose pairs take a second or two. Past that, runs stand for them.
RUNS, RUNS_PER_STRATUM = 4096, 64  # They resolve finer differences than a distance can feel.


class _Tile(NamedTuple):
    points: Precise
    strata: Int[Array, " size"]
    weights: Float[Array, "size deals"] | tuple[Array, Array]  # Or the bits and shares of deals.

    def contrast(self) -> Float[Array, "size deals"]:
        """Weights that sum to 0 in each stratum: in proportion to 1/n for x, and -1/m for y."""
        if not isinstance(self.weights, tuple):
            return self.weights
        in_x, shares = self.weights
        return (jnp.unpackbits(in_x, axis=1) - shares[:, None]) * (self.strata >= 0)[:, None]


def energies(deals: Deals, points: Float[Array, "n d"]) -> Float[Array, "k deals"]:
    """The energy distance between the samples within each stratum, under each deal."""
    points = take(points, deals.rows.ravel())
    return _energies(deals, points, deals.strata, (deals.in_x, deals.shares))


def coarse_energies(deals: Deals, points: Float[Array, "n d"]) -> Float[Array, "k deals"]:
    """`energies` in linear time, for points in spatial order: a run of them lies at its mean.

    The runs do not depend on the samples, so a permutation test stays exact.
    """
    xp, n, k = namespace(points, deals.rows), len(points), len(deals.sizes)
    if n <= MOST_EXACT:
        return energies(deals, points)
    rows, strata, sizes = deals.rows.ravel(), deals.strata.ravel(), deals.sizes
    each = xp.minimum(sizes, (sizes * (RUNS / n)).astype(int) + RUNS_PER_STRATUM)
    # Equal rows share a run, since their order may tell their sample.
    rank = first_of_run(take(points, rows)) - take(xp.cumsum(sizes) - sizes, strata)
    within = (rank * take(ratio(each, sizes), strata)).astype(int).clip(0, take(each, strata) - 1)
    runs, count = take(xp.cumsum(each) - each, strata) + within, RUNS + RUNS_PER_STRATUM * k
    owners = scatter(xp.full(count, -1), runs, strata, where=strata >= 0)
    runs = scatter(xp.full(n, -1), rows, runs, where=strata >= 0)
    centres = ratio(totals(runs, points, count), totals(runs, 1, count)[:, None])
    weights = deals.sums(xp.ones((n, 1)), runs, count)[:, 0].astype(float_type())
    return _energies(deals, centres, tiled(owners, fill=-1), tiled(weights))


def _energies(deals: Deals, points: Array, strata: Array, weights: Any) -> Float[Array, "k deals"]:
    xp = namespace(points, strata)
    points = points - constant(points[0] + xp.median(points - points[0], axis=0))
    unit = constant(abs(points).max())
    whole = _Tile(split(tiled_points(ratio(points, unit))), strata.astype(np.int32), weights)

    # Distances are symmetric, and strata are runs of rows: most pairs of tiles are skipped.
    first, second = np.triu_indices(len(strata))
    least = xp.where(strata < 0, len(deals.sizes), strata).min(1)
    shared = strata.max(1)[first] >= least[second]
    first, second = (xp.asarray(a)[shared if xp is np else slice(None)] for a in (first, second))
    k = 1 << (len(deals.sizes) - 1).bit_length()
    k = 1 if k == 1 else max(k, FEWEST_STRATA)

    def part(i: Array, j: Array) -> Array:
        a, b = (jax.tree.map(lambda leaf, at=at: leaf[at], whole) for at in (i, j))
        return (1 + (i != j)) * xp.asarray(_quadratic(a, b, k))[:, : deals.number]

    total = xp.zeros((k, deals.number))
    total = sum_over(part, total, first, second) if len(first) else total
    x_share = ratio(deals.x_sizes, deals.sizes)
    scale = deals.sizes * x_share * (1 - x_share)
    return -unit * ratio(total[: len(scale)], (scale * scale)[:, None])


@partial(jax.jit, static_argnames="k")
@partial(jax.checkpoint, static_argnums=2)  # pyright: ignore
def _quadratic(a: _Tile, b: _Tile, k: int) -> Float[Array, "k deals"]:
    distances = root(squared_distances(a.points, b.points)) * (a.strata[:, None] == b.strata)
    each_row = a.contrast() * matmul(distances, b.contrast())
    return matmul((jnp.arange(k)[:, None] == a.strata).astype(each_row.dtype), each_row)
