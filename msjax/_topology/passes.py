"""The passes between basins: true saddles, each checked by flowing off both its sides."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import length, normalised, squared_norm
from .._arrays.keys import bin_keys, rank_among_equals
from .._arrays.loops import in_blocks, repeat
from .._arrays.namespace import Array, namespace
from .._arrays.neighbours import nearest, sites
from .._arrays.rows import concatenate, marked, scatter, take, unsort
from .._flow.extrema import Extrema, identify, same_place
from .._flow.goals import Goal
from .._flow.landscape import Landscape
from .._flow.loop import follow, resolution, start_flows
from .chords import DIRECT, SPANNING, Landmarks, distinct_chords
from .merging import Edges, merge, to_higher

TRIES = 2  # Searches for each pair of neighbouring basins, since one may lose its way.
STRETCH = 4.0  # Or, in a thorough search, for each stretch of so many bandwidths between them.
WAYS_OUT = 3  # Axes along which searches leave an extremum. The gentlest lead to passes.
SEARCH_STEPS = 20  # A search that takes longer has lost its way. A thorough one gets twice this.
BISECTIONS = 8  # A chord is flat at its lowest, so that is then right to 1e-5 of its dip.
LONG = 16.0  # Bandwidths. Bisection may miss the dip in a chord that is longer.


class Passes(NamedTuple):
    """Where a search fails, as on a plateau, the lowest point of a chord stands in for the pass."""

    ends: Int[Array, "e 2"]
    points: Float[Array, "e d"]
    across: Float[Array, "e d"]  # A unit vector, toward the second end.
    heights: Float[Array, " e"]
    errors: Float[Array, " e"]
    is_saddle: Bool[Array, " e"]
    valid: Bool[Array, " e"]


class _Spans(NamedTuple):
    """Chords between two basins."""

    a: Float[Array, "c d"]
    b: Float[Array, "c d"]
    ends: Int[Array, "c 2"]
    near: Bool[Array, " c"]  # Whether the field has not vanished at the middle.
    valid: Bool[Array, " c"]


class _Searches(NamedTuple):
    starts: Float[Array, "c d"]
    ways: Float[Array, "c d"]  # Across the saddle, and as long as the region to search.
    valid: Bool[Array, " c"]


def find_passes(
    rough: Landscape, extrema: Extrema, marks: Landmarks, thorough: bool
) -> tuple[Extrema, Passes]:
    """Passes that connect all the extrema, and any new extrema that they lead to.

    The passes between a density's modes lie among its data, and the highest chords find
    them. A `thorough` search also tries chords all along each boundary, and sets out from
    each extremum.
    """
    xp = namespace(marks.points)
    (low, high, kind), real = distinct_chords(marks, len(extrema.valid))
    a, b = take(marks.points, low), take(marks.points, high)
    ends = xp.stack([take(marks.labels, low), take(marks.labels, high)], axis=1)

    middles = rough.domain.middle(a, b)
    keys = _pair(ends) + [bin_keys(middles, STRETCH)] * thorough
    jet = rough.field.jet(middles, real)
    near = real & (jet.reach < rough.course.farthest)
    heights = rough.direction * rough.field.heights(jet)[0]
    rows, chosen = marked(rank_among_equals(keys, heights, near) < TRIES)
    searches = _Searches(*take((middles, rough.domain.chord(a, b)), rows), chosen)
    if thorough:
        searches = concatenate(searches, _ways_out(rough, extrema))
    k = len(extrema.valid)
    extrema, saddles = _saddles_near(rough, extrema, searches, SEARCH_STEPS * (1 + thorough))

    # Chords stand in between basins that no saddle joins. On a plateau, the highest ones matter.
    highest = _spanning(Edges(ends, near & (kind >= DIRECT)), heights, k)
    needed = real & (kind == SPANNING) | highest
    joined, valid = concatenate((saddles.ends, saddles.valid), (ends, needed))
    score = xp.concatenate([xp.full(len(saddles.valid), np.inf), xp.nan_to_num(heights)])
    rows, real = marked(rank_among_equals(_pair(joined), score, valid)[len(saddles.valid) :] == 0)
    stand_ins = _Spans(*take((a, b, ends, near), rows), real)
    if rough.course.plateaus:
        stand_ins = concatenate(stand_ins, _anchors(extrema, k, marks))
    return extrema, concatenate(saddles, _lowest_points(rough, stand_ins))


def _spanning(edges: Edges, heights: Float[Array, " e"], nodes: int) -> Bool[Array, " e"]:
    """The highest edges that connect what all of them do."""
    xp = namespace(heights)
    order = xp.argsort(-heights, stable=True)
    exits = merge(take(edges, order), xp.arange(nodes), to_higher).exits
    return unsort(scatter(xp.zeros(len(order), bool), exits, True, where=exits >= 0), order)


def _anchors(extrema: Extrema, known: int, marks: Landmarks) -> _Spans:
    """A chord from each new extremum to a landmark, since it may be part of a known plateau."""
    xp = namespace(marks.points)
    rows, real = marked(extrema.valid & (xp.arange(len(extrema.valid)) >= known))
    points = take(extrema.points, rows)
    near = nearest(sites(marks.points, marks.labels), points, real)
    others, labels = take((marks.points, marks.labels), near)
    return _Spans(points, others, xp.stack([rows, labels], axis=1), real, real)


def _ways_out(land: Landscape, extrema: Extrema) -> _Searches:
    """Starts beside each extremum, both ways along the axes on which it falls most gently."""
    xp, d = namespace(extrema.points), extrema.points.shape[1]
    jet = land.field.jet(extrema.points, extrema.valid)
    # Off a face, the way out is along its normal.
    held = land.domain.touching(extrema.points)
    curvature = xp.nan_to_num(land.direction * jet.curvature * (~held[:, None] & ~held[..., None]))
    steepness = xp.nan_to_num(abs(jet.gradient) * held)
    curvature = land.field.frame.held(
        curvature - xp.eye(d) * steepness[:, None], extrema.points, -1
    )
    axes = xp.linalg.eigh(curvature)[1][..., -WAYS_OUT:]
    ways = xp.concatenate([axes, -axes], axis=2).swapaxes(1, 2)
    starts = (extrema.points[:, None] + ways / 4).reshape(-1, d)
    inside = land.domain.clip(starts)
    usable = xp.repeat(extrema.valid, ways.shape[1]) & (squared_norm(inside - starts) < 0.2**2)
    return _Searches(inside, ways.reshape(-1, d).astype(starts.dtype), usable)


def _pair(ends: Int[Array, "e 2"]) -> list[Array]:
    xp = namespace(ends)
    return [xp.minimum(*ends.T), xp.maximum(*ends.T)]


def _saddles_near(
    rough: Landscape, extrema: Extrema, searches: _Searches, most_steps: int
) -> tuple[Extrema, Passes]:
    """The distinct saddles that searches find."""
    xp, (starts, ways, mask) = namespace(searches.starts), searches
    found = flows = start_flows(starts, None, normalised(ways), xp.maximum(length(ways) / 4, 0.25))
    for land, polish in ((rough, False), (rough.for_polishing(), True)):
        flows = follow(land, flows, mask, polish=polish, most_steps=most_steps, goal=Goal.SADDLE)
        mask = flows.converged & (flows.rising == 1)
        rows, mask = marked(mask & (same_place(flows.position, mask) == xp.arange(len(mask))))
        found = take(flows, rows)
        flows = start_flows(found.position, across=found.memory.across, radius=found.memory.radius)

    points, across = found.position, found.memory.across.astype(starts.dtype)
    sides = [rough.domain.move(points, sign * 4 * resolution() * across) for sign in (-1, 1)]
    error = rough.effort.scaled(rough.course.exit_error)
    flows = follow(rough, start_flows(xp.concatenate(sides)), xp.tile(mask, 2), step_error=error)
    extrema, ids = identify(rough, extrema, flows.position, flows.converged)
    ends = ids.reshape(2, -1).T
    valid = mask & (ends >= 0).all(1) & (ends[:, 0] != ends[:, 1])
    return extrema, Passes(ends, points, across, found.height, found.error, valid, valid)


def _lowest_points(rough: Landscape, spans: _Spans) -> Passes:
    """The pass is at least as high as the lowest point of a chord, found by bisection."""
    xp, domain, (a, b, ends, near, mask) = namespace(spans.a), rough.domain, spans

    def bisect(rows: tuple[Array, Array], real: Array) -> tuple[Array, Array]:
        def halve(_: Array, rows: tuple[Array, Array]) -> tuple[Array, Array]:
            a, b = rows
            middle, chord = domain.middle(a, b), domain.chord(a, b)
            slope = rough.direction * (rough.field.jet(middle, real).gradient * chord).sum(1)
            return xp.where(slope[:, None] > 0, a, middle), xp.where(slope[:, None] > 0, middle, b)

        return repeat(BISECTIONS, halve, rows)

    points = domain.middle(*in_blocks(bisect, (a, b), mask & near, a.shape[1] ** 2))
    if rough.course.hidden_dips:
        points = _or_lower_by_the_ends(rough, a, b, points, mask)
    heights, errors = rough.for_polishing().heights(points, mask)
    heights = xp.where(xp.isnan(heights), -np.inf, heights)
    return Passes(ends, points, normalised(domain.chord(a, b)), heights, errors, mask & False, mask)


def _or_lower_by_the_ends(
    rough: Landscape, a: Array, b: Array, points: Array, mask: Array
) -> Array:
    """Far from its data a regression is flat, so a long chord may dip only near its ends.

    Probes move in from each end in turn, and double their distance.
    """
    xp, chords = namespace(a), rough.domain.chord(a, b)
    ways, lengths = normalised(chords), length(chords)
    mask = mask & (lengths > LONG)

    def probe(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        lowest, least = state
        distance = 2.0 ** (turn // 2)
        here = xp.where(turn % 2, a + distance * ways, b - distance * ways)
        going = mask & (distance < lengths / 2)
        height = rough.heights(here, going)[0]
        lower = going & (height < least)
        return xp.where(lower[:, None], here, lowest), xp.where(lower, height, least)

    turns = 2 * xp.log2(xp.where(mask, lengths, 1).max(initial=1)).astype(int)
    return repeat(turns, probe, (points, rough.heights(points, mask)[0]))[0]
