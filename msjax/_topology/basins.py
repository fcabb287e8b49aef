"""One side of the complex, raw: the extrema that starts reach, and the passes between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.capacity import Capacity
from .._arrays.errors import refuse_if
from .._arrays.loops import search
from .._arrays.namespace import Array, Count, constant, is_traced, namespace
from .._arrays.neighbours import nearest, sites
from .._arrays.order import spatial_order
from .._arrays.pytree import Pytree, static
from .._arrays.rows import marked, renumbering, select, take, totals, unsort
from .._arrays.tiling import with_blank
from .._fields.field import Field
from .._flow.extrema import Extrema
from .._flow.landscape import Effort, Landscape
from .._flow.loop import resolution
from .._flow.waves import label_starts
from .chords import Landmarks, landmarks
from .merging import Edges
from .passes import Passes, find_passes

RAW_ROWS, RAW_PER_ROW = 4096, 16  # A traced call holds max(4096, 16 × capacity) raw extrema.
MOST_EXTREMA = 2**24  # Programs carry labels as float32.


class Basins[F: Field](Pytree):
    """Raw basins, before any merging.

    Nodes go from the highest extremum down. Those of weight 0, which no start reached,
    come last: they only carry paths between the others. Passes go from the highest down.
    """

    land: Landscape[F]
    starts: Float[Array, "n d"]  # In spatial order.
    order: Int[Array, " n"]  # The caller's row for each of `starts`.
    weighed: Count  # Starts of positive weight.
    most_nodes: int | None = static()  # That starts may reach, if they flowed under a trace.
    nodes: Extrema
    weights: Float[Array, " k"]
    passes: Passes
    marks: Landmarks
    labels: Int[Array, " n"]  # Each of the caller's rows' node, or -1.

    @property
    def edges(self) -> Edges:
        return Edges(self.passes.ends, self.passes.valid)


class _Graph(NamedTuple):
    nodes: Extrema
    weights: Float[Array, " k"]
    passes: Passes
    marks: Landmarks
    labels: Int[Array, " n"]


def find_basins[F: Field](
    lands: Sequence[Landscape[F]],
    starts: Array,
    weights: Array,
    order: Array,
    capacity: Capacity,
    voters: Array | None = None,
) -> list[Basins[F]]:
    """Follow starts that are in spatial order, and connect the extrema that they reach.

    The landscapes differ only in their direction, and share one grid.
    """
    limit = max(RAW_ROWS, RAW_PER_ROW * (capacity.rows or 0))
    most = limit if is_traced(constant((lands, starts, weights))) else None

    def run(
        lands: list[Landscape], starts: Array, weights: Array, voters: Array | None
    ) -> list[tuple[_Graph, Array]]:
        rough = roughly(max(lands, key=lambda land: land.course.cost), starts)
        sides = [rough.facing(land.direction) for land in lands]
        return [_find(side, starts, weights, voters, most) for side in sides]

    message = (
        f"A traced call holds {limit} extrema before merging, and there are more. Raise the "
        f"capacity, which allows {RAW_PER_ROW} for each of its rows, or raise the bandwidth."
    )
    found, given = [], (constant(starts), order, (weights > 0).sum(), most)
    for land, (graph, full) in zip(lands, search(run, lands, starts, weights, voters), strict=True):
        labels = refuse_if(unsort(graph.labels, order), full, message)
        found.append(Basins(land, *given, *graph._replace(labels=labels)))
    return found


def roughly(land: Landscape, starts: Array) -> Landscape:
    """Trails leave about one evaluation for each start, and fewer as they grow denser."""
    return land.for_ends(min(6 * len(starts), 4000 + len(starts)) * land.course.cost)


def _find(
    rough: Landscape, starts: Array, weights: Array, voters: Array | None, most: int | None
) -> tuple[_Graph, Array]:
    """Also says whether there were more than the `most` extrema."""
    extrema, labels, flowed = label_starts(rough, starts, voters=voters)
    if len(extrema.valid) > MOST_EXTREMA and most is None:
        raise ValueError(f"There are more than {MOST_EXTREMA:,} extrema. Raise the bandwidth.")
    rows, real = select(extrema.valid, most)
    overflow = extrema.valid.sum() > len(rows)
    labels = renumbering(rows, real, len(extrema.valid))[labels]
    extrema = with_blank(take(extrema, rows)._replace(valid=real))

    marks = landmarks(extrema, starts, labels, flowed)
    thorough = rough.course.thorough and rough.effort is not Effort.DRAFT
    nodes, passes = find_passes(rough, extrema, marks, thorough)
    masses = totals(labels, weights, len(nodes.valid))
    rows = _from_highest(rough, nodes, masses > 0)
    number = renumbering(rows, nodes.valid[rows], len(rows))
    marks = marks._replace(labels=number[marks.labels])
    passes = sorted_passes(passes._replace(ends=number[passes.ends]))
    return _Graph(take(nodes, rows), masses[rows], passes, marks, number[labels]), overflow


def sorted_passes(passes: Passes) -> Passes:
    xp, (rows, real) = namespace(passes.valid), marked(passes.valid)
    passes = with_blank(take(passes, rows)._replace(valid=real))
    return take(passes, xp.lexsort((-passes.heights, ~passes.valid)))


def _from_highest(land: Landscape, nodes: Extrema, reached: Array) -> Int[Array, " k"]:
    """The order of the nodes. Heights that are equal to rounding go by position."""
    xp = namespace(reached)
    order = xp.lexsort((-nodes.heights, ~reached, ~nodes.valid))
    (points, heights, errors, valid), reached = take((nodes, reached), order)
    kind = 1 * reached + valid
    lower = xp.roll(heights, 1) - heights > xp.roll(errors, 1) + errors
    steps = lower | (xp.roll(kind, 1) != kind)
    places = xp.floor(land.field.frame.skew(points) / resolution() + 0.37)
    return order[xp.lexsort((*places.T[::-1], xp.cumsum(steps)))]


def nodes_reached(basins: Basins, z: Float[Array, "m d"]) -> tuple[Array, Bool[Array, " m"]]:
    """The node that each new start reaches, or -1 if no old one did; and whether it converged."""

    def run(basins: Basins, z: Array) -> tuple[Array, Array]:
        xp, order = namespace(z), spatial_order(z)
        ids = label_starts(roughly(basins.land, z), take(z, order), basins.nodes).labels
        seen = (ids < len(basins.weights)) & (take(basins.weights, ids) > 0)
        return unsort((xp.where(seen, ids, -1), ids >= 0), order)

    return search(run, basins, z) if len(z) else (z[:, 0].astype(int), z[:, 0] > 0)


def or_nearest(basins: Basins, known: Array, z: Array, labels: Array, converged: Array) -> Array:
    """Where a flow arrived but has no label, take the nearest of the `known` ones."""
    xp, missing = namespace(z), converged & (labels < 0)
    if xp is np and not missing.any():
        return labels

    def run(starts: Array, known: Array, z: Array, missing: Array) -> Array:
        return take(known, nearest(sites(starts, known), z, missing))

    found = search(run, basins.starts, take(known, basins.order), z, missing)
    return xp.where(missing, found, labels)
