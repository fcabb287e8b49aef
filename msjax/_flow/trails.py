"""Shared trails: a point adopts a label where the flows that passed before all agree.

Finished flows stamp their label on the cells that they visited, in several lattices that
are shifted against each other. A point is well inside its cell in at least one of them, so
it sees trails on all its sides. Near a boundary the stamps differ, and it flows on.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from .._arrays.keys import cell_keys, table_size
from .._arrays.namespace import Array, length, namespace, scatter, select, squared_norm, take
from .loop import Flows

LATTICES = 3
LENGTH = {True: 6, False: 24}  # Cells that a flow remembers, if flows converge and if they fan out.
# Stamps that a cell needs. Flows that fan out can run beside a boundary for a long way,
# with a chance to adopt the wrong label at every step, so they need more.
WITNESSES = {True: 2, False: 6}
LONGEST_STEP = 1.0  # The end of a longer step is too uncertain to adopt from, until it is checked.
USUAL_STARTS = 10_000  # With more than these, cells can shrink.
NEIGHBOURS = 16  # A cell is wider than a typical run of so many starts.
LARGEST_TABLE = 2**22
NOBODY = np.int32(-1)


def cell_side(starts: Float[Array, "n d"]) -> Array:
    """In bandwidths. Small cells stay empty if starts are sparse; large ones hold boundaries."""
    xp, (n, d) = namespace(starts), starts.shape
    widest = min(0.75 * d**0.5, 2.5)
    if n <= USUAL_STARTS:
        return widest
    # Under a small bandwidth even many starts are sparse. Rounding must not reach the side.
    apart = (starts[NEIGHBOURS :: n // 256][:255], starts[:: n // 256][:255])
    spacing = xp.maximum(xp.median(length(apart[0] - apart[1])), 1e-3)
    side = xp.exp2(xp.round(2 * xp.log2(1.8 * spacing)) / 2)
    return xp.clip(side, widest * (USUAL_STARTS / n) ** (0.5 / d), widest)


class Trails(NamedTuple):
    """A hash table. A stamp is a label xor its cell's key, so a stranger's reads as nonsense."""

    least: Int[Array, " size"]
    most: Int[Array, " size"]
    count: Int[Array, " size"]  # pyright: ignore[reportIncompatibleMethodOverride]


class Notes(NamedTuple):
    keys: UInt32[Array, "m length lattices"]
    moves: Int[Array, " m"]  # How often it has entered a new cell.
    adopted: Int[Array, " m"]


def no_trails(starts: Float[Array, "n d"]) -> Trails:
    xp, size = (
        namespace(starts),
        min(table_size(max(len(starts) // 2, min(2 * len(starts), 2**16))), LARGEST_TABLE),
    )
    return Trails(*(xp.full(size, fill, np.int32) for fill in (2**31 - 1, -1, 0)))


def keys_at(z: Float[Array, "m d"], side: Array) -> UInt32[Array, "m lattices"]:
    return cell_keys(z, side, np.arange(LATTICES)[:, None]).T


def _slots(trails: Trails, keys: Array) -> tuple[Array, Array]:
    return (keys & np.uint32(len(trails.least) - 1)).astype(int), (keys >> 1).astype(np.int32)


def verdicts(trails: Trails, converging: bool) -> Int[Array, " size"]:
    """The stamp on which each slot agrees, or -1."""
    agreed = (trails.least == trails.most) & (trails.count >= WITNESSES[converging])
    return namespace(agreed).where(agreed, trails.least, NOBODY)


def adopt(verdict: Int[Array, " size"], keys: UInt32[Array, "m lattices"]) -> Int[Array, " m"]:
    """The label on which all of a point's cells agree, or -1."""
    xp = namespace(verdict, keys)
    slots, masks = _slots(Trails(verdict, verdict, verdict), keys)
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
    verdict: Int[Array, " size"], side: Array, flows: Flows, accepted: Array, _: object
) -> tuple[Flows, Array]:
    """Remember where each flow is, and stop those that have joined a trail."""
    xp = namespace(accepted)
    keys = keys_at(flows.position, side)
    short = squared_norm(flows.memory.last) <= (1.01 * LONGEST_STEP) ** 2
    adopted = xp.where(accepted & short & ~flows.converged, adopt(verdict, keys), NOBODY)
    # The start is kept. Once the trail is full, each new cell replaces an old one.
    trail, moves, _ = flows.notes
    first, cells = xp.arange(len(keys)) * trail.shape[1], trail.reshape(-1, LATTICES)

    def row(moves: Array) -> Array:
        return first + xp.minimum(moves, 1 + (moves - 1) % (trail.shape[1] - 1))

    differs = take(cells, row(moves)) != keys
    moved = short & (differs[:, 0] | differs[:, 1] | differs[:, 2])
    cells = scatter(cells, row(moves + moved), keys, where=moved)
    notes = Notes(cells.reshape(trail.shape), moves + moved, adopted)
    return flows._replace(notes=notes), adopted >= 0


def stamp(
    trails: Trails,
    keys: UInt32[Array, "m length lattices"],
    labels: Int[Array, " m"],
    real: Bool[Array, " m"],
) -> Trails:
    """Add finished flows. Each counts once for a cell that it stayed in."""
    # All waves before the last make up a fifth of the starts.
    rows, real = select(real & (labels >= 0), len(real) // 4 + 8)
    xp, (keys, labels) = namespace(real), take((keys, labels), rows)
    size = keys.shape[1]
    moved_on = (keys != xp.roll(keys, 1, axis=1)) & (keys != keys[:, :1])
    fresh = (moved_on | (xp.arange(size) == 0)[:, None]) & real[:, None, None]
    entries, valid = select(fresh.ravel())
    slots, masks = _slots(trails, take(keys.ravel(), entries))
    stamps = take(labels, entries // (size * LATTICES)).astype(np.int32) ^ masks
    return Trails(
        scatter(trails.least, slots, stamps, "min", valid),
        scatter(trails.most, slots, stamps, "max", valid),
        scatter(trails.count, slots, xp.ones_like(stamps), "add", valid),
    )
