"""From the ends of many flows to the distinct extrema, and each start's label."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.keys import cell_keys, first_in_slot, first_of_run, generic_directions
from .._arrays.namespace import (
    Array,
    concatenate,
    matmul,
    namespace,
    repeat,
    roots,
    scatter,
    select,
    squared_norm,
    take,
)
from . import trails
from .landscape import Landscape
from .loop import follow, resolution, start_flows

GROUPING_ROUNDS = 6  # Each misses a pair with a chance of a third at most.
FIRST_WAVE = 512  # Flows. Fewer starts than twice this all flow to the end.
WAVE_GROWTH = 5
PERIOD = 4096  # Waves are drawn evenly from each run of this many starts.


class Extrema(NamedTuple):
    points: Float[Array, "k d"]
    heights: Float[Array, " k"]
    errors: Float[Array, " k"]
    valid: Bool[Array, " k"]


def group(points: Float[Array, "n d"], valid: Bool[Array, " n"]) -> Int[Array, " n"]:
    """For each point, the first one that is the same up to the resolution."""
    xp, (n, d) = namespace(points), points.shape
    flat = points if d <= 3 else matmul(points, generic_directions(d, 3))

    def round_(k: Array, leader: Array) -> Array:
        rows, real = select(valid & (leader == xp.arange(n)))
        # Cells shrink from round to round, to part neighbours that are not the same.
        keys = cell_keys(take(flat, rows), resolution() * 8 / 1.4**k, k)
        first = take(rows, first_in_slot(keys, real))
        same = squared_norm(take(points, rows) - take(points, first)) <= resolution() ** 2
        return scatter(leader, rows, first, where=real & same)

    return roots(repeat(GROUPING_ROUNDS, round_, xp.arange(n)))


def identify(
    land: Landscape, known: Extrema | None, ends: Float[Array, "n d"], valid: Bool[Array, " n"]
) -> tuple[Extrema, Int[Array, " n"]]:
    """Add the new extrema among `ends`, polished, to the known ones. Give each end's row, or -1."""
    xp = namespace(ends)
    blank = xp.zeros(0, ends.dtype)
    known = known or Extrema(ends[:0], blank, blank, valid[:0])
    k = len(known.valid)
    leader = group(*concatenate((known.points, known.valid), (ends, valid)))[k:]
    rows, real = select(valid & (leader == k + xp.arange(len(ends))))
    polished = follow(land.precise(), start_flows(take(ends, rows)), real, polish=True)
    new = Extrema(polished.position, polished.height, polished.error, polished.converged)

    # Polishing can bring together what a rough field kept apart.
    both = concatenate(known, new)
    same = group(both.points, both.valid)
    same = xp.where(xp.arange(len(same)) < k, xp.arange(len(same)), same)
    row = scatter(xp.arange(k + len(ends)), k + rows, k + xp.arange(len(rows)))[leader]
    ids = xp.where(valid & take(both.valid, row), take(same, row), -1) if len(same) else row * 0 - 1
    return both._replace(valid=both.valid & (same == xp.arange(len(same)))), ids


class _Search(NamedTuple):
    labels: Int[Array, " n"]  # The start whose end stands for the extremum, or -1.
    ends: Float[Array, "n d"]
    flowed: Bool[Array, " n"]
    trails: trails.Trails


def label_starts(
    rough: Landscape, starts: Float[Array, "n d"], known: Extrema | None = None
) -> tuple[Extrema, Int[Array, " n"], Bool[Array, " n"]]:
    """The extrema that starts in spatial order reach, the row of each one's or -1, and who flowed.

    The starts leave in growing waves, so that most find the trails of earlier ones.
    Those that still had to flow are the first wave, the tails and the boundaries.
    """
    xp, n = namespace(starts), len(starts)
    everyone, side = xp.arange(n), trails.cell_side(*starts.shape)
    first = first_of_run(starts)  # Equal starts flow once, so that no pile is split.
    distinct, converging = first == everyone, rough.toward_mass > 0
    waves, count = (xp.zeros(n, np.int8), 1) if rough.exact else _waves(distinct)

    def wave(number: Array, state: _Search) -> _Search:
        rows, real = select(distinct & (waves == number))
        keys = trails.keys_at(take(starts, rows), side)
        verdict = trails.verdicts(state.trails, converging)
        adopted = trails.adopt(verdict, keys)
        labels = scatter(state.labels, rows, adopted)

        left, real = select(real & (adopted < 0))
        rows = xp.where(real, take(rows, left), n)
        # Nobody follows the last wave, which a direct call can tell.
        length = 2 if xp is np and number == count - 1 else trails.LENGTH[converging]
        flows = start_flows(take(starts, rows), trails.first_notes(take(keys, left), length))
        watch = None if rough.exact else partial(trails.watch, verdict, side)
        flows = follow(rough, flows, real, watch=watch)

        # An end joins an extremum of an earlier wave, or stands for a new one.
        ends = scatter(state.ends, rows, flows.position, where=flows.converged)
        old, kept = select(labels == everyone)
        members, valid = concatenate((old, kept), (rows, flows.converged))
        found = take(members, group(take(ends, members), valid))[len(old) :]
        found = xp.where(flows.converged, found, flows.notes.adopted)
        stamped = trails.stamp(state.trails, flows, found, real & (number < count - 1))
        return _Search(
            scatter(labels, rows, found), ends, scatter(state.flowed, rows, True), stamped
        )

    state = _Search(
        xp.full(n, -1), xp.zeros_like(starts), xp.zeros(n, bool), trails.no_trails(starts)
    )
    labels, ends, flowed, _ = repeat(count, wave, state)
    rows, real = select(labels == everyone)
    extrema, ids = identify(rough, known, take(ends, rows), real)
    ids = scatter(xp.full(n + 1, -1), rows, xp.where(real, ids, -1))
    return extrema, ids[labels][first], flowed


def _waves(distinct: Bool[Array, " n"]) -> tuple[Int[Array, " n"], Array]:
    """Each start's wave, and their number. Every wave is spread evenly along the order."""
    xp = namespace(distinct)
    sizes = xp.maximum(distinct.sum(), 1) / FIRST_WAVE
    count = 1 + xp.floor(xp.log(xp.maximum(sizes, 1)) / np.log(WAVE_GROWTH) + 0.4).astype(int)
    turn = (np.arange(PERIOD) * (5**0.5 - 1) / 2) % 1
    before_last = np.floor(-np.log(turn + 0.5 / PERIOD) / np.log(WAVE_GROWTH)).clip(0).astype(int)
    table = xp.maximum(count - 1 - before_last, 0).astype(np.int8)
    return table[xp.cumsum(distinct) & (PERIOD - 1)], count
