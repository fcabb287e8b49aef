"""Short chords that cross from one basin to another: the places to look for a pass."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import squared_norm
from .._arrays.keys import bin_keys, mix, rank_among_equals, representatives
from .._arrays.loops import loop
from .._arrays.namespace import Array, Flag, namespace
from .._arrays.neighbours import nearest, sites
from .._arrays.order import spatial_order
from .._arrays.rows import concatenate, marked, scatter, select, take, totals
from .._flow.extrema import Extrema
from .merging import Edges, always, merge

SPACING = 1.0  # Bandwidths between landmarks: a field has no finer feature.
MARKS, MARKS_PER_BASIN = 4096, 4  # Landmarks, at most. A search strays farther than they lie apart.
SCOUTS, SCOUTS_PER_BASIN = 1024, 16  # Landmarks that look for a boundary, at most.
SHORT = 2.0  # Bandwidths. A shorter chord has no room for a second dip.
# A direct chord is short, or goes to the nearest other basin. The spanning ones connect all basins.
INDIRECT, DIRECT, SPANNING = range(3)


class Landmarks(NamedTuple):
    """The extrema and a thinned set of labelled points, in spatial order."""

    points: Float[Array, "l d"]
    labels: Int[Array, " l"]  # -1 is padding.
    is_extremum: Bool[Array, " l"]


class Chords(NamedTuple):
    start: Int[Array, " c"]  # Rows of the landmarks.
    end: Int[Array, " c"]  # -1 is padding.
    kind: Int[Array, " c"]


def landmarks(
    extrema: Extrema, points: Float[Array, "n d"], labels: Int[Array, " n"], mask: Bool[Array, " n"]
) -> Landmarks:
    """Keep one of the points for each bin of a lattice and each label."""
    xp, k = namespace(points), len(extrema.valid)
    rows, real = marked(mask & (labels >= 0))
    own = (extrema.points, xp.arange(k), extrema.valid)
    points, labels, valid = concatenate(own, (*take((points, labels), rows), real))
    keys = bin_keys(points, SPACING) ^ mix(labels.astype(np.uint32))
    valid = valid & (representatives(keys, valid) == xp.arange(len(keys)))
    # In many columns each point has its own bin, and searches among all would take n² steps.
    share = (MARKS + MARKS_PER_BASIN * extrema.valid.sum()) / valid.sum()
    drawn = (mix(keys) / 2.0**32 < share) | (xp.arange(len(keys)) < k)
    rows, real = select(valid & drawn, k + 2 * (MARKS + MARKS_PER_BASIN * k))  # Twice the mean.
    marks = Landmarks(take(points, rows), xp.where(real, take(labels, rows), -1), real & (rows < k))
    order = spatial_order(marks.points)
    return take(marks, order[xp.argsort(marks.labels[order] < 0, stable=True)])


def distinct_chords(marks: Landmarks, basins: int) -> tuple[Chords, Array]:
    """Also says which are real."""
    xp, chords = namespace(marks.points), _chords(marks, basins)
    low, high = xp.minimum(chords.start, chords.end), xp.maximum(chords.start, chords.end)
    rows, real = marked(rank_among_equals([low, high], chords.kind, chords.end >= 0) == 0)
    return take(Chords(low, high, chords.kind), rows), real


def _chords(marks: Landmarks, basins: int) -> Chords:
    xp, valid = namespace(marks.points), marks.labels >= 0
    everyone = sites(marks.points, marks.labels)
    scouts = SCOUTS + SCOUTS_PER_BASIN * marks.is_extremum.sum()
    scouting = valid & (xp.arange(len(valid)) % (1 + valid.sum() // scouts) == 0)
    # A landmark that is the nearest for someone in another basin lies by the boundary.
    seen = nearest(everyone, marks.points, scouting, marks.labels)
    wanted = scatter(marks.is_extremum, seen, True, where=seen >= 0)
    across = nearest(everyone, marks.points, wanted, marks.labels)
    rows, real = select(wanted, SCOUTS + (SCOUTS_PER_BASIN + 1) * basins)
    kinds = xp.where(take(marks.is_extremum, rows), SPANNING, DIRECT)
    chords = [Chords(rows, xp.where(real, take(across, rows), -1), kinds)]

    # A pass may lie far from all starts, and the nearest basin need not have the highest.
    rows, real = select(marks.is_extremum, basins)
    points, label = take((marks.points, marks.labels), rows)
    extrema = sites(marks.points, xp.where(marks.is_extremum, marks.labels, -1))
    closest = xp.where(real, take(across, rows), -1)
    for among, passed in ((everyone, [closest]), (extrema, [])):
        while len(passed) < 3:
            outside = [take(marks.labels, end) for end in passed]
            passed.append(nearest(among, points, real, label, *outside))
            short = squared_norm(points - take(marks.points, passed[-1])) < SHORT**2
            chords.append(Chords(rows, passed[-1], xp.where(short, DIRECT, INDIRECT)))
    return concatenate(*chords, _bridges(marks, Chords(rows, closest, 0 * rows), basins))


def _bridges(marks: Landmarks, first: Chords, basins: int) -> Chords:
    """The shortest chords that connect what `first` leaves apart, by Borůvka's method."""
    xp, valid = namespace(marks.points), marks.labels >= 0

    def join(part: Array, chords: Chords) -> Array:
        ends = xp.stack([take(marks.labels, rows) for rows in (chords.start, chords.end)], axis=1)
        return merge(Edges(ends, chords.end >= 0), part, always).owner

    def groups(part: Array) -> Array:
        return xp.where(valid, take(part, marks.labels), -1)

    def round_(state: tuple[Array, Chords, Array]) -> tuple[Array, Chords, Array]:
        part, bridges, count = state
        group = groups(part)
        largest = totals(group, 1, basins).argmax()
        end = nearest(sites(marks.points, group), marks.points, valid & (group != largest), group)
        squares = squared_norm(marks.points - take(marks.points, end))
        rows, real = select(rank_among_equals([group], -squares, end >= 0) == 0, basins)
        new = Chords(rows, xp.where(real, take(end, rows), -1), xp.full(len(rows), SPANNING))
        bridges = scatter(bridges, count + xp.arange(len(rows)), new, where=real)
        return join(part, new), bridges, count + real.sum()

    def apart(state: tuple[Array, Chords, Array]) -> Flag:
        return (valid & (groups(state[0]) != groups(state[0])[:1])).any()

    # Each round takes one chord for each part, and at least halves their number.
    blank = Chords(xp.zeros(2 * basins, int), xp.full(2 * basins, -1), xp.zeros(2 * basins, int))
    return loop(apart, round_, (join(xp.arange(basins), first), blank, xp.zeros((), int)))[1]
