"""Shared trails: a point adopts a label where the flows that passed before all agree.

Finished flows stamp their label on the bins that they visited, in several lattices that
are shifted against each other. A point is well inside its bin in at least one of them, so
it sees trails on all its sides. Near a boundary the stamps differ, and it flows on.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt32

from .._arrays.algebra import length, squared_norm
from .._arrays.keys import bin_keys, table_size
from .._arrays.loops import over_blocks
from .._arrays.namespace import Array, Scalar, namespace
from .._arrays.rows import marked, overwrite, take
from .loop import Flows

LATTICES = 3  # Shifted by thirds, the fewest that put a point of the plane well inside a bin.
LONGEST_STEP = 1.0  # The end of a longer step is too uncertain to adopt from, until it is checked.
USUAL_STARTS = 10_000  # With more than these, bins can shrink.
NEIGHBOURS = 16  # A bin is wider than a typical run of so many starts.
LARGEST_TABLE = 2**22  # Slots, or 48 MiB. A fuller table only lets fewer flows stop early.
NOBODY = np.int32(-1)  # The label of a flow that has adopted none.


def bin_width(starts: Float[Array, "n d"]) -> Scalar:
    """In bandwidths. Small bins stay empty if starts are sparse; large ones hold boundaries."""
    xp, (n, d) = namespace(starts), starts.shape
    widest = min(0.75 * d**0.5, 2.5)
    if n <= USUAL_STARTS:
        return widest
    # Under a small bandwidth even many starts are sparse. Rounding must not reach the width.
    apart = (starts[NEIGHBOURS :: n // 256][:255], starts[:: n // 256][:255])
    spacing = xp.maximum(xp.median(length(apart[0] - apart[1])), 1e-3)
    width = xp.exp2(xp.round(2 * xp.log2(1.8 * spacing)) / 2)
    return xp.clip(width, widest * (USUAL_STARTS / n) ** (0.5 / d), widest)


class Trails(NamedTuple):
    """A hash table. A stamp is a label xor its bin's key, so a stranger's reads as nonsense."""

    least: Int[Array, " size"]
    most: Int[Array, " size"]
    stamps: Int[Array, " size"]


class Notes(NamedTuple):
    keys: UInt32[Array, "m length lattices"]
    moves: Int[Array, " m"]  # How often it has entered a new bin.
    adopted: Int[Array, " m"]


def no_trails(starts: Float[Array, "n d"]) -> Trails:
    xp, n = namespace(starts), len(starts)
    size = min(table_size(max(n // 2, min(2 * n, 2**16))), LARGEST_TABLE)
    return Trails(*(xp.full(size, fill, np.int32) for fill in (2**31 - 1, -1, 0)))


def keys_at(z: Float[Array, "m d"], width: Scalar) -> UInt32[Array, "m lattices"]:
    return bin_keys(z, width, np.arange(LATTICES)[:, None]).T


def _slots(table: Array, keys: Array) -> tuple[Array, Array]:
    return (keys & np.uint32(len(table) - 1)).astype(int), (keys >> 1).astype(np.int32)


def verdicts(trails: Trails, witnesses: int) -> Int[Array, " size"]:
    """The stamp on which each slot agrees, or -1."""
    agreed = (trails.least == trails.most) & (trails.stamps >= witnesses)
    return namespace(agreed).where(agreed, trails.least, NOBODY)


def adopt(verdict: Int[Array, " size"], keys: UInt32[Array, "m lattices"]) -> Int[Array, " m"]:
    """The label on which all of a point's bins agree, or -1."""
    xp = namespace(verdict, keys)
    slots, masks = _slots(verdict, keys)
    labels = (xp.take(verdict, slots) ^ masks).T  # An empty slot gives a negative number.
    agreed = labels[0] >= 0
    for other in labels[1:]:
        agreed = agreed & (other == labels[0])
    return xp.where(agreed, labels[0], NOBODY)


def first_notes(keys: UInt32[Array, "m lattices"], size: int) -> Notes:
    xp = namespace(keys)
    trail = xp.repeat(keys[:, None], size, axis=1)
    return Notes(trail, xp.zeros(len(keys), np.int32), xp.full(len(keys), NOBODY))


def watch(
    verdict: Int[Array, " size"], width: Scalar, flows: Flows, accepted: Array, _: object
) -> tuple[Flows, Array]:
    """Remember where each flow is, and stop those that have joined a trail."""
    xp = namespace(accepted)
    keys = keys_at(flows.position, width)
    short = squared_norm(flows.memory.last) <= (1.01 * LONGEST_STEP) ** 2
    adopted = xp.where(accepted & short & ~flows.converged, adopt(verdict, keys), NOBODY)
    # The start is kept. Once the trail is full, each new bin replaces an old one.
    trail, moves, _ = flows.notes
    first, bins = xp.arange(len(keys)) * trail.shape[1], trail.reshape(-1, LATTICES)

    def row(moves: Array) -> Array:
        return first + xp.minimum(moves, 1 + (moves - 1) % (trail.shape[1] - 1))

    differs = take(bins, row(moves)) != keys
    moved = short & (differs[:, 0] | differs[:, 1] | differs[:, 2])
    bins = overwrite(bins, row(moves + moved), keys, where=moved)
    notes = Notes(bins.reshape(trail.shape), moves + moved, adopted)
    return flows._replace(notes=notes), adopted >= 0


def stamp(trails: Trails, notes: Notes, labels: Array, real: Array) -> Trails:
    """Add flows to trails that are given up. Each counts once in a bin."""

    def add(trails: Trails, rows: Array) -> Trails:
        return _stamped(trails, *take((notes.keys, labels), rows), rows < len(labels))

    return over_blocks(add, trails, real & (labels >= 0), 4 * notes.keys.shape[1] * LATTICES)


def _stamped(trails: Trails, keys: Array, labels: Array, real: Array) -> Trails:
    xp, size = namespace(real), keys.shape[1]
    moved_on = (keys != xp.roll(keys, 1, axis=1)) & (keys != keys[:, :1])
    fresh = (moved_on | (xp.arange(size) == 0)[:, None]) & real[:, None, None]
    entries, valid = marked(fresh.ravel())
    slots, masks = _slots(trails.least, take(keys.ravel(), entries))
    stamps = take(labels, entries // (size * LATTICES)).astype(np.int32) ^ masks
    return Trails(
        overwrite(trails.least, slots, stamps, "min", valid),
        overwrite(trails.most, slots, stamps, "max", valid),
        overwrite(trails.stamps, slots, xp.ones_like(stamps), "add", valid),
    )
