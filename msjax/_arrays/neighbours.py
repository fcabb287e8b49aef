"""Each query's nearest point outside some groups, by tiles that are visited nearest first."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from .batches import map_rows
from .devices import place, tuning
from .distances import squared_distances, squared_gaps
from .namespace import Array, epsilon, namespace
from .precise import Precise, split
from .tiling import padded, padded_size, tiled, tiled_points

FAR = 1e37  # The squared distance of a site that is ruled out. Infinity has no bits to spare.
EXCLUDED = 3  # Groups that a query can rule out.


class Sites(NamedTuple):
    """Points in tiles. Group -1 is padding."""

    points: Precise  # Of shape (tiles, d, size).
    groups: Int[Array, "tiles size"]
    lower: Float[Array, "tiles d"]
    upper: Float[Array, "tiles d"]
    least_group: Int[Array, " tiles"]
    most_group: Int[Array, " tiles"]


class _Visit(NamedTuple):
    """The tile that is next, loaded a round ahead so that its slicing is not fused."""

    turn: Int[Array, ""]
    bound: Float[Array, ""]  # No query is nearer to it than this.
    points: Precise
    groups: Int[Array, " size"]


def sites(points: Float[Array, "n d"], groups: Int[Array, " n"]) -> Sites:
    """Prepare points, best in spatial order, for `nearest`. Those of group -1 are left out."""
    xp, size = namespace(points, groups), tuning().sources
    n = padded_size(len(points)) if xp is np else len(points)
    tiles = split(tiled_points(padded(points, n), size))
    groups = tiled(padded(groups.astype(np.int32), n, -1), size, -1)
    real = groups >= 0
    lower = xp.where(real[:, None], tiles.high, np.inf).min(2)
    upper = xp.where(real[:, None], tiles.high, -np.inf).max(2)
    least = xp.where(real, groups, np.iinfo(np.int32).max).min(1)
    return place(Sites(tiles, groups, lower, upper, least, groups.max(1)), None)


def nearest(
    among: Sites, queries: Float[Array, "m d"], mask: Bool[Array, " m"], *outside: Int[Array, " m"]
) -> Int[Array, " m"]:
    """The row of the nearest site that is in none of a query's groups `outside`, or -1."""
    return nearest_few(among, queries, mask, 1, *outside)[:, 0]


def nearest_few(
    among: Sites, queries: Array, mask: Bool[Array, " m"], count: int, *outside: Int[Array, " m"]
) -> Int[Array, "m count"]:
    """`nearest`, for so many sites, in order."""
    xp, tile = namespace(queries, mask), tuning().neighbours
    unused = [xp.full(len(queries), -1)] * (EXCLUDED - len(outside))
    rows = split(queries), xp.stack([*outside, *unused], axis=1)
    tiles, places = map_rows(_nearest, among, rows, mask, tile, (count,), seconds=4e-6 * count)
    return xp.where(places > 0, tiles * among.groups.shape[1] + places - 1, -1)


def _nearest(
    count: int, among: Sites, queries: Precise, outside: Int[Array, "3 m"]
) -> tuple[Array, Array]:
    """The tile of each site that is found, and its place there from 1, or 0 if there is none."""

    def ruled_out(groups: Array) -> Array:
        return reduce(jnp.logical_or, [groups[:, None] == group for group in outside])

    gaps = squared_gaps(among.lower, among.upper, queries.high, 2 * epsilon() * abs(queries.high))
    useless = (among.least_group == among.most_group)[:, None] & ruled_out(among.most_group)
    bounds = jnp.where(useless, np.inf, gaps).min(1)
    bounds, queue = lax.sort_key_val(bounds, jnp.arange(len(bounds), dtype=np.int32))
    size, shape = among.groups.shape[1], (count, outside.shape[1])

    def fetch(turn: Array) -> _Visit:
        tile = jax.tree.map(lambda a: a[queue[turn]], (among.points, among.groups))
        return _Visit(turn, jnp.where(turn < len(queue), bounds[turn], np.inf), *tile)

    def visit(state: tuple[Array, Array, _Visit]) -> tuple[Array, Array, _Visit]:
        best, turns, tile = state
        squares = squared_distances(tile.points, queries) + 1e-30
        squares = jnp.where((tile.groups < 0)[:, None] | ruled_out(tile.groups), FAR, squares)
        # The row rides in the last bits of the distance, so that one minimum finds both.
        rounded = squares.astype(np.float32).view(np.int32) & -size
        marked, least = (rounded | np.arange(size, dtype=np.int32)[:, None]).view(np.float32), 0
        for _ in range(count):  # Each goes into its place, and moves the later ones down.
            least = jnp.where(marked > least, marked, FAR).min(0)
            before = jnp.pad(best[:-1], ((1, 0), (0, 0)))
            moved = jnp.where(least < before, jnp.roll(turns, 1, 0), tile.turn)
            turns = jnp.where(least < best, moved, turns)
            best = jnp.minimum(best, jnp.maximum(before, least))
        return best, turns, fetch(tile.turn + 1)

    state = jnp.full(shape, FAR, np.float32), jnp.zeros(shape, int), fetch(jnp.zeros((), int))
    best, turns, _ = lax.while_loop(lambda state: state[2].bound < state[0].max(), visit, state)
    return queue[turns], jnp.where(best < FAR / 2, 1 + (best.view(np.int32) & (size - 1)), 0)
