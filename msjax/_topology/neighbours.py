"""Each query's nearest point outside some groups, by tiles that are visited nearest first."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from .._arrays.batches import capacity, map_rows
from .._arrays.devices import place, tuning
from .._arrays.namespace import Array, float_type, namespace
from .._sums.pairs import squared_length

EXCLUDED = 3  # Groups that a query can rule out.


class Sites(NamedTuple):
    """Points in tiles. Group -1 is padding."""

    points: Float[Array, "tiles d size"]
    groups: Int[Array, "tiles size"]
    lower: Float[Array, "tiles d"]
    upper: Float[Array, "tiles d"]
    least_group: Int[Array, " tiles"]
    most_group: Int[Array, " tiles"]


def sites(points: Float[Array, "n d"], groups: Int[Array, " n"]) -> Sites:
    """Prepare points, best in spatial order, for `nearest`. Those of group -1 are left out."""
    xp, (n, d), size = namespace(points, groups), points.shape, tuning().sources
    padding = (capacity(n) if xp is np else n) - n
    padding += -(n + padding) % size
    tiles = xp.pad(points.astype(float_type()), ((0, padding), (0, 0))).reshape(-1, size, d)
    tiles = tiles.transpose(0, 2, 1).copy()
    groups = xp.pad(groups.astype(np.int32), (0, padding), constant_values=-1).reshape(-1, size)
    real = groups >= 0
    lower = xp.where(real[:, None], tiles, np.inf).min(2)
    upper = xp.where(real[:, None], tiles, -np.inf).max(2)
    least = xp.where(real, groups, np.iinfo(np.int32).max).min(1)
    return place(Sites(tiles, groups, lower, upper, least, groups.max(1)), None)


def nearest(
    among: Sites, queries: Float[Array, "m d"], mask: Bool[Array, " m"], *outside: Int[Array, " m"]
) -> Int[Array, " m"]:
    """The row of the nearest site that is in none of a query's groups `outside`, or -1."""
    xp = namespace(queries, mask)
    unused = [xp.full(len(queries), -1)] * (EXCLUDED - len(outside))
    rows = (queries, xp.stack([*outside, *unused], axis=1))
    tile, row, found = map_rows(_nearest, among, rows, mask, tile=tuning().queries)
    return xp.where(found, tile * among.groups.shape[1] + row, -1)


def _nearest(among: Sites, queries: Float[Array, "d m"], outside: Int[Array, "3 m"]) -> tuple:
    gap = jnp.maximum(among.lower.T[..., None] - queries[:, None], queries[:, None] - among.upper.T[..., None])
    useless = (among.least_group == among.most_group)[:, None] & _among(among.most_group[:, None], outside)
    bound = jnp.where(useless, np.inf, squared_length(jnp.maximum(gap, 0)))

    def hope(best: Array, visited: Array) -> Array:
        return jnp.where(visited, np.inf, jnp.where(bound < best, bound, np.inf).min(1))

    def visit(state: tuple[Array, ...]) -> tuple[Array, ...]:
        best, best_tile, best_row, visited, hopes = state
        tile = hopes.argmin()
        groups = among.groups[tile][:, None]
        distance = squared_length(among.points[tile][..., None] - queries[:, None])
        distance = jnp.where((groups < 0) | _among(groups, outside), np.inf, distance)
        least = distance.min(0)
        row = jnp.where(distance <= least, jnp.arange(len(groups))[:, None], len(groups)).min(0)
        better, visited = least < best, visited | (jnp.arange(len(visited)) == tile)
        best = jnp.minimum(best, least)
        kept = jnp.where(better, tile, best_tile), jnp.where(better, row, best_row)
        return best, *kept, visited, hope(best, visited)

    best, visited = jnp.full_like(queries[0], np.inf), jnp.zeros(len(bound), bool)
    nowhere = jnp.zeros(len(best), int)
    state = best, nowhere, nowhere, visited, hope(best, visited)
    best, tile, row, *_ = lax.while_loop(lambda state: state[-1].min() < np.inf, visit, state)
    return tile, row, best < np.inf


def _among(groups: Array, outside: Array) -> Array:
    return (groups == outside[0]) | (groups == outside[1]) | (groups == outside[2])
