"""The density that `mode_clustering` chooses for itself."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import length, ratio
from .._arrays.capacity import Capacity
from .._arrays.errors import refuse_if
from .._arrays.keys import mix
from .._arrays.loops import loop, search
from .._arrays.namespace import Array, Count, constant, for_call, namespace
from .._arrays.neighbours import nearest_few, sites
from .._arrays.order import first_of_run
from .._arrays.rows import scatter, select, take, totals
from .._fields.density import Density
from .._fields.domains import Support
from .._fields.fine_bandwidth import leading_axes, most_centres
from .._fields.placing import centred
from .._fields.survey import MOST_ROWS, Texture, distinct_rows, lightest
from .._flow.landscape import landscape
from .._inputs.arguments import Sample, as_lengths, as_weights
from .._inputs.types import Data, Method
from .._topology.basins import Basins
from .tree import Tree, basins_of, grow

NEIGHBOURS = 5  # A kernel is widened until it covers about so many other observations.
COVER = 1.1  # Times the spread of a ball that just holds them.
WIDEST = 16.0  # Bandwidths. A row that lies farther out stays apart, and costs the others nothing.
SCOUTS = 768  # Rows of a draw that shows which others are remote.
REMOTE = 512  # The most remote rows all keep their kernels, so that no small far group is lost.
NARROWER, MOST_TRIES = 0.7, 8  # Each try halves the rows under a kernel in the plane.
DRAWN, KEPT, LEFT_OUT = 0, 1, -1  # The roles of rows. The search for neighbours ignores group -1.


def default_density(
    sample: Sample, weights: Data | None, domain: Support, method: Method, mesh: Mesh | None
) -> tuple[Density, Texture]:
    (n, d), shares = sample.values.shape, as_weights(weights, len(sample.values))
    rows = centred(sample, shares, domain)
    bandwidth, texture = rows.fine()
    axes = None if domain else leading_axes((rows.values - rows.spans.median) / bandwidth, shares)
    placed = rows.placed(as_lengths(bandwidth, d, "bandwidth"), axes)
    density = Density.of(placed, method, mesh)
    if (most := most_centres(n, rows.chart.rank)) >= n > MOST_ROWS:
        return density, texture  # Its kernels are well filled, and one width allows a grid.

    density, texture = for_call((density, texture))
    xp, z, first = namespace(density.points), density.points, first_of_run(density.points)
    merged = totals(first, density.weights, n)
    roles, chances = xp.where(merged > 0, DRAWN, LEFT_OUT), xp.ones(n)
    if most < n:
        chances = xp.clip(most * merged / merged.sum(), 1e-30, 1)
        roles = search(_roles, density, chances, most, take(rows.values[:, 0], density.order))
        chances = xp.where(roles == DRAWN, chances, 1)
        density = replace(density, most_kernels=_at_most(most) + REMOTE)
        # All copies of a row are drawn together, so they vary together.
        usual = constant(ratio((merged * (chances < 1)).sum(), (chances < 1).sum()))
        texture = texture._replace(observation=xp.maximum(texture.observation, usual))

    m, unit = texture.dimension, xp.maximum(texture.observation, lightest(density.weights))
    radii = length(z - take(z, search(_enclosing, z, merged / unit, roles, density.most_kernels)))
    widths = xp.clip(COVER * radii / (m + 2) ** 0.5, 1, WIDEST)
    return density.widened(widths[first], m, ((roles != LEFT_OUT) / chances)[first]), texture


class _Attempt(NamedTuple):
    tries: Count
    basins: Basins[Density]
    tree: Tree


def with_enough_modes(
    density: Density, texture: Texture, wanted: Array, capacity: Capacity
) -> tuple[Basins[Density], Tree]:
    """The basins and their tree, of the density or else of the first narrower one that will do."""

    def run(density: Density, texture: Texture, wanted: Array) -> _Attempt:
        def attempt(tries: Count) -> _Attempt:
            basins = basins_of(density.narrowed(NARROWER**tries), capacity)
            return _Attempt(tries + 1, basins, grow(basins, texture))

        def too_few(last: _Attempt) -> Array:
            return (last.tree.leaf_count < wanted) & (last.tries < MOST_TRIES) | (last.tries == 0)

        if namespace(wanted) is np:
            first = attempt(0)
        else:  # From a blank start, an attempt is compiled only once.
            first = jax.tree.map(jnp.zeros_like, jax.eval_shape(attempt, 0))
        return loop(too_few, lambda last: attempt(last.tries), first)

    n = len(density.weights)
    message = f"`n_clusters` is too high: {n:,} rows make at most {n:,} clusters. Ask for fewer."
    tries, basins, tree = search(run, density, texture, refuse_if(wanted, wanted > n, message))
    if namespace(tries) is not np:  # Derivatives do not pass through a search.
        basins = replace(basins, land=landscape(density.narrowed(NARROWER ** (tries - 1))))
    return basins, tree


def _roles(
    density: Density, chances: Float[Array, " n"], most: int, keys: Array
) -> Int[Array, " n"]:
    """Which rows are centres: a draw by weight, in no order of theirs, and remote ones."""
    xp, n = namespace(chances), len(chances)
    rows, masses = distinct_rows(density.points, density.weights, keys)
    lots = mix(np.arange(1, len(rows) + 1, dtype=np.uint32)) / 2**32
    rows = take(first_of_run(density.points), rows)
    lots = scatter(xp.full(n, np.inf), rows, lots, where=masses > 0)
    turns = lots / chances * (most / SCOUTS)

    def seen_by(scouts: Bool[Array, " n"]) -> Float[Array, " n"]:
        scouts = scouts | (turns == turns.min())
        few = replace(density, most_kernels=_at_most(SCOUTS))
        return few.reweighted(1.0 * scouts).heights_at(density.points)

    # A far group may hold a scout of one draw, but hardly of both.
    heights = xp.minimum(seen_by(turns < 1), seen_by((turns >= 1) & (turns < 2)))
    heights = xp.where(lots < 1, heights, np.inf)
    remote = heights < xp.sort(heights)[REMOTE]
    return xp.where(remote, KEPT, xp.where(lots < chances, DRAWN, LEFT_OUT))


def _at_most(expected: int) -> int:
    """Rows of a draw. It has more, ten standard deviations out, less than once in 10**20."""
    return expected + int(10 * expected**0.5)


def _enclosing(
    z: Float[Array, "n d"], counts: Array, roles: Int[Array, " n"], most: int | None
) -> Int[Array, " n"]:
    """For each centre, the neighbour within which it has enough observations, its own included."""
    xp = namespace(z)
    # A drawn row stands for many, so the kept ones beside it do not count.
    ignored = xp.where(roles == DRAWN, KEPT, LEFT_OUT)
    rows, real = select(roles != LEFT_OUT, most)
    centres, ignored, counts = take((z, ignored, counts), rows)
    among = sites(centres, xp.where(real, take(roles, rows), LEFT_OUT))
    near = nearest_few(among, centres, real, NEIGHBOURS + 1, ignored)
    short = xp.cumsum(take(counts, near), axis=1) < NEIGHBOURS + 0.99
    last = xp.clip(short.sum(1), 0, xp.maximum((near >= 0).sum(1) - 1, 0))
    found = take(rows, xp.take_along_axis(near, last[:, None], 1)[:, 0])
    return scatter(xp.arange(len(z)), rows, found, where=real)
