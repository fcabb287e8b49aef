"""The passes between basins: true saddles, each checked by flowing off both its sides."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.keys import rank_among_equals
from .._arrays.namespace import (
    Array,
    concatenate,
    in_blocks,
    namespace,
    repeat,
    select,
    squared_norm,
    take,
)
from .._flow.extrema import Extrema, group, identify
from .._flow.landscape import Landscape
from .._flow.loop import follow, resolution, start_flows
from .chords import Landmarks, find_chords

TRIES = 2  # Searches for each pair of neighbouring basins.
SEARCH_STEPS = 40  # A search that takes longer has lost its way.
BISECTIONS = 8


class Passes(NamedTuple):
    """Where a search fails, as on a plateau, the lowest point of a chord stands in for the pass."""

    ends: Int[Array, "e 2"]
    points: Float[Array, "e d"]
    across: Float[Array, "e d"]  # A unit vector, toward the second end.
    heights: Float[Array, " e"]
    errors: Float[Array, " e"]
    is_saddle: Bool[Array, " e"]
    valid: Bool[Array, " e"]


def find_passes(
    rough: Landscape, extrema: Extrema, marks: Landmarks, tries: int = TRIES
) -> tuple[Extrema, Passes]:
    """Passes that connect all the extrema, and any new extrema that they lead to."""
    xp = namespace(marks.points)
    chords = find_chords(marks, len(extrema.valid))
    low, high = xp.minimum(chords.start, chords.end), xp.maximum(chords.start, chords.end)
    rows, real = select(rank_among_equals([low, high], 1 * chords.spans, chords.end >= 0) == 0)
    low, high, spans = take((low, high, chords.spans), rows)
    a, b = take(marks.points, low), take(marks.points, high)
    ends = xp.stack([take(marks.labels, low), take(marks.labels, high)], axis=1)

    best = rank_among_equals(_pair(ends), rough.heights((a + b) / 2, real)[0], real) < tries
    rows, chosen = select(best)
    extrema, saddles = saddles_near(rough, extrema, *take(((a + b) / 2, b - a), rows), chosen)

    joined, valid = concatenate((saddles.ends, saddles.valid), (ends, real & spans))
    score = -xp.arange(len(valid))
    rows, real = select(rank_among_equals(_pair(joined), score, valid)[len(saddles.valid) :] == 0)
    return extrema, concatenate(saddles, _lowest_points(rough, *take((a, b, ends), rows), real))


def _pair(ends: Int[Array, "e 2"]) -> list[Array]:
    xp = namespace(ends)
    return [xp.minimum(*ends.T), xp.maximum(*ends.T)]


def _unit(vectors: Array) -> tuple[Array, Array]:
    xp = namespace(vectors)
    length = xp.maximum(xp.sqrt(squared_norm(vectors)), 1e-30)
    return vectors / length[:, None], length


def saddles_near(
    rough: Landscape,
    extrema: Extrema,
    starts: Float[Array, "c d"],
    chords: Float[Array, "c d"],
    mask: Bool[Array, " c"],
) -> tuple[Extrema, Passes]:
    """The distinct saddles that searches find from the middles of chords."""
    xp = namespace(starts)
    across, length = _unit(chords)
    flows = start_flows(starts, across=across, radius=xp.maximum(length / 4, 0.25))
    for land, polish in ((rough, False), (rough.precise(), True)):
        flows = follow(land, flows, mask, polish=polish, most_steps=SEARCH_STEPS)
        mask = flows.converged & (flows.rising == 1)
        rows, mask = select(mask & (group(flows.position, mask) == xp.arange(len(mask))))
        found = take(flows, rows)
        flows = start_flows(found.position, across=found.memory.across, radius=found.memory.radius)

    points, across = found.position, found.memory.across.astype(starts.dtype)
    sides = [rough.clip(points + sign * 4 * resolution() * across) for sign in (-1, 1)]
    flows = follow(rough, start_flows(xp.concatenate(sides)), xp.tile(mask, 2))
    extrema, ids = identify(rough, extrema, flows.position, flows.converged)
    ends = ids.reshape(2, -1).T
    valid = mask & (ends >= 0).all(1) & (ends[:, 0] != ends[:, 1])
    return extrema, Passes(ends, points, across, found.height, found.error, valid, valid)


def _lowest_points(rough: Landscape, a: Array, b: Array, ends: Array, mask: Array) -> Passes:
    """The pass is at least as high as the lowest point of a chord, found by bisection."""
    xp = namespace(a)

    def bisect(rows: tuple[Array, Array], real: Array) -> tuple[Array, Array]:
        def halve(_: Array, rows: tuple[Array, Array]) -> tuple[Array, Array]:
            a, b = rows
            middle = (a + b) / 2
            slope = rough.sign * (rough.field.jet(middle, real).gradient * (b - a)).sum(1)
            return xp.where(slope[:, None] > 0, a, middle), xp.where(slope[:, None] > 0, middle, b)

        return repeat(BISECTIONS, halve, rows)

    left, right = in_blocks(bisect, (a.copy(), b.copy()), mask, a.shape[1] ** 2)
    heights, errors = rough.precise().heights((left + right) / 2, mask)
    heights = xp.where(xp.isnan(heights), -np.inf, heights)
    return Passes(ends, (left + right) / 2, _unit(b - a)[0], heights, errors, mask & False, mask)
