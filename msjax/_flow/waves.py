"""Each start's extremum, by waves of flows that share their trails."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.loops import repeat
from .._arrays.namespace import Array, Scalar, namespace
from .._arrays.order import first_of_run
from .._arrays.rows import concatenate, marked, overwrite, select, take
from . import trails
from .extrema import Extrema, identify, same_extremum
from .landscape import Landscape
from .loop import follow, start_flows

FIRST_WAVE = 512  # Flows. Fewer starts than twice this all flow to the end.
WAVE_GROWTH = 5  # Each wave costs a loop of calls, so there are few; four fifths go in the last.
PERIOD = 4096  # Waves are drawn evenly from each run of this many starts.


class _Search(NamedTuple):
    labels: Int[Array, " n"]  # The start whose end stands for the extremum, or -1.
    ends: Extrema  # Valid where the start flowed.
    trails: trails.Trails


class Labelled(NamedTuple):
    extrema: Extrema
    labels: Int[Array, " n"]  # The row of each start's extremum, or -1.
    flowed: Bool[Array, " n"]  # The first wave, the tails and the boundaries.


def label_starts(
    rough: Landscape,
    starts: Float[Array, "n d"],
    known: Extrema | None = None,
    voters: Array | None = None,
) -> Labelled:
    """Starts in spatial order leave in growing waves, so that most find earlier ones' trails.

    If the starts are the field's own rows and only the `voters` have kernels, those leave first.
    A row whose density comes nearly all from the kernels of one basin then need not flow.
    """
    xp, n = namespace(starts), len(starts)
    everyone, width = xp.arange(n), trails.bin_width(starts)
    first = first_of_run(starts)  # Equal starts flow once, so that no pile is split.
    distinct = first == everyone
    waves, count = (xp.zeros(n, np.int8), 1) if rough.exact else _waves(distinct)
    voters, voting = None if rough.exact else voters, 0
    if voters is not None:
        early, voting = _waves(distinct & voters)
        waves = xp.where(voters, early, xp.maximum(waves, voting))
        count = xp.maximum(count, voting + 1)

    def wave(number: Array, state: _Search) -> _Search:
        labels = state.labels
        if voters is not None and (xp is not np or number == voting):
            asked = distinct & ~voters & (number == voting)
            labels = xp.maximum(labels, rough.field.votes(labels[first], starts, asked))
        leaving, last = distinct & (waves == number) & (labels < 0), number == count - 1
        return _wave(rough, starts, width, leaving, last, state._replace(labels=labels))

    heights = xp.zeros(n, starts.dtype), xp.zeros(n, starts.dtype)
    ends = Extrema(xp.zeros(starts.shape, starts.dtype), *heights, xp.zeros(n, bool))
    labels, ends, _ = repeat(count, wave, _Search(xp.full(n, -1), ends, trails.no_trails(starts)))
    rows, real = marked(labels == everyone)
    extrema, ids = identify(rough, known, take(ends.points, rows), real)
    ids = overwrite(xp.full(n + 1, -1), rows, xp.where(real, ids, -1))
    return Labelled(extrema, ids[labels][first], ends.valid)


def _wave(
    rough: Landscape, starts: Array, width: Scalar, leaving: Array, last: Array, state: _Search
) -> _Search:
    xp, n, (rows, real) = namespace(starts), len(starts), select(leaving)
    keys = trails.keys_at(take(starts, rows), width)
    verdict = trails.verdicts(state.trails, rough.course.witnesses)
    adopted = trails.adopt(verdict, keys)
    labels = overwrite(state.labels, rows, adopted)

    left, real = marked(real & (adopted < 0))
    rows = xp.where(real, take(rows, left), n)
    # Nobody follows the last wave, which a direct call can tell.
    size = 2 if xp is np and last else rough.course.trail
    flows = start_flows(take(starts, rows), trails.first_notes(take(keys, left), size))
    watch = None if rough.exact else partial(trails.watch, verdict, width)
    flows = follow(rough, flows, real, watch=watch)

    # An end joins an extremum of an earlier wave, or stands for a new one.
    reached = Extrema(rough.summits(flows.position), flows.height, flows.error, real)
    ends = overwrite(state.ends, rows, reached)
    old, kept = marked(labels == xp.arange(n))
    members, valid = concatenate((old, kept), (rows, flows.converged))
    same = same_extremum(rough, take(ends, members)._replace(valid=valid))
    found = xp.where(flows.converged, take(members, same)[len(old) :], flows.notes.adopted)
    stamped = trails.stamp(state.trails, flows.notes, found, real & xp.logical_not(last))
    return _Search(overwrite(labels, rows, found), ends, stamped)


def _waves(distinct: Bool[Array, " n"]) -> tuple[Int[Array, " n"], Array]:
    """Each start's wave, and their number. Every wave is spread evenly along the order."""
    xp = namespace(distinct)
    sizes = xp.maximum(distinct.sum(), 1) / FIRST_WAVE
    count = 1 + xp.floor(xp.log(xp.maximum(sizes, 1)) / np.log(WAVE_GROWTH) + 0.4).astype(int)
    turn = (np.arange(PERIOD) * (5**0.5 - 1) / 2) % 1
    before_last = np.floor(-np.log(turn + 0.5 / PERIOD) / np.log(WAVE_GROWTH)).clip(0).astype(int)
    table = xp.maximum(count - 1 - before_last, 0).astype(np.int8)
    return table[xp.cumsum(distinct) & (PERIOD - 1)], count
