"""From the ends of many flows to the distinct extrema."""

from typing import NamedTuple

from jaxtyping import Bool, Float, Int

from .._arrays.algebra import length, matmul, squared_norm
from .._arrays.keys import bin_keys, first_in_slot, generic_directions
from .._arrays.loops import loop, repeat, roots
from .._arrays.namespace import Array, namespace
from .._arrays.rows import concatenate, marked, scatter, take, unsort
from .landscape import Landscape
from .loop import follow, resolution, start_flows

GROUPING_ROUNDS = 6  # Each misses a pair with a chance of a third at most.
MOST_PLATEAUS = 64  # Of one height. Any more are left to the merging by persistence.
PROBE_SPACING = 0.4  # Bandwidths, along a chord that is to lie on a plateau.
PROBE_SHARES = (0.0618, 0.382)  # Of the chord, at least and at most. No period divides these.


class Extrema(NamedTuple):
    points: Float[Array, "k d"]
    heights: Float[Array, " k"]
    errors: Float[Array, " k"]
    valid: Bool[Array, " k"]


def same_place(points: Float[Array, "n d"], valid: Bool[Array, " n"]) -> Int[Array, " n"]:
    """For each point, the first one that is the same up to the resolution."""
    xp, (n, d) = namespace(points), points.shape
    flat = points if d <= 3 else matmul(points, generic_directions(d, 3))

    def round_(k: Array, leader: Array) -> Array:
        rows, real = marked(valid & (leader == xp.arange(n)))
        # Bins shrink from round to round, to part neighbours that are not the same.
        keys = bin_keys(take(flat, rows), resolution() * 8 / 1.4**k, k)
        first = take(rows, first_in_slot(keys, real))
        same = squared_norm(take(points, rows) - take(points, first)) <= resolution() ** 2
        return scatter(leader, rows, first, where=real & same)

    return roots(repeat(GROUPING_ROUNDS, round_, xp.arange(n)))


def same_extremum(land: Landscape, ends: Extrema) -> Int[Array, " n"]:
    """For each end, the first one at the same place or on the same plateau."""
    leader = same_place(ends.points, ends.valid)
    if not land.course.plateaus or not len(leader):
        return leader
    xp, everyone = namespace(leader), namespace(leader).arange(len(leader))
    distinct = ends.valid & (leader == everyone)
    order = xp.lexsort((ends.heights, ~distinct))
    heights, errors = take((ends.heights, ends.errors), order)
    tier = unsort(xp.cumsum(heights - xp.roll(heights, 1) > errors), order)

    def firsts(left: Array) -> Array:
        return scatter(xp.full(len(order) + 1, len(order)), tier, everyone, "min", left)[tier]

    # Each round gathers one plateau of each height. Peaks of one height gather nothing.
    def gather(state: tuple[Array, ...]) -> tuple[Array, ...]:
        head, left, rounds = state
        first = firsts(left)
        left = left & (first < everyone)
        flat = _is_flat(land, ends, take(ends.points, first), left)
        return xp.where(flat, first, head), left & ~flat, rounds + 1

    def promising(state: tuple[Array, ...]) -> Array:
        head, left, rounds = state
        patience = xp.minimum(2 + (head != everyone).sum(), MOST_PLATEAUS)
        return (left & (firsts(left) < everyone)).any() & (rounds < patience)

    return loop(promising, gather, (everyone, distinct, xp.zeros((), int)))[0][leader]


def _is_flat(land: Landscape, ends: Extrema, others: Array, mask: Array) -> Bool[Array, " n"]:
    """Whether the height stays the same all the way from each end to another point."""
    xp, chord = namespace(mask), land.domain.chord(ends.points, others)
    share = xp.clip(PROBE_SPACING / xp.maximum(length(chord), PROBE_SPACING), *PROBE_SHARES)

    def probe(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, flat = state
        along, going = xp.minimum(done + share, 1), flat & (done < 1)
        height, error = land.heights(
            land.field.frame.between(ends.points, others, along[:, None]), going
        )
        return along, flat & (~going | (abs(height - ends.heights) <= error + ends.errors))

    return loop(lambda state: (state[1] & (state[0] < 1)).any(), probe, (0 * share, mask))[1]


def identify(
    land: Landscape, known: Extrema | None, ends: Float[Array, "n d"], valid: Bool[Array, " n"]
) -> tuple[Extrema, Int[Array, " n"]]:
    """Add the new extrema among `ends`, polished, to the known ones. Give each end's row, or -1."""
    xp, ends = namespace(ends), land.summits(ends)
    blank = xp.zeros(0, ends.dtype)
    known = known or Extrema(ends[:0], blank, blank, valid[:0])
    k = len(known.valid)
    leader = same_place(*concatenate((known.points, known.valid), (ends, valid)))[k:]
    rows, real = marked(valid & (leader == k + xp.arange(len(ends))))
    polished = follow(land.for_polishing(), start_flows(take(ends, rows)), real, polish=True)
    new = Extrema(polished.position, polished.height, polished.error, polished.converged)

    # Polishing can bring together what a rough field kept apart.
    both = concatenate(known, new)
    same = same_extremum(land.for_polishing(), both)
    same = xp.where(xp.arange(len(same)) < k, xp.arange(len(same)), same)
    row = scatter(xp.arange(k + len(ends)), k + rows, k + xp.arange(len(rows)))[leader]
    ids = xp.where(valid & take(both.valid, row), take(same, row), -1) if len(same) else row * 0 - 1
    return both._replace(valid=both.valid & (same == xp.arange(len(same)))), ids
