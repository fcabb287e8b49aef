"""Flows as polylines."""

from typing import Any, NamedTuple

from jaxtyping import Bool, Float

from .._arrays.algebra import length
from .._arrays.namespace import Array, namespace
from .._arrays.rows import overwrite, running_maximum, take
from .._fields.abstract import Jet
from .landscape import Landscape
from .loop import TIGHT_STEP_ERROR, Flows, follow, start_flows

MEASURING_STEPS = 100  # A guess, to weigh a grid against the exact sum.
FEWEST_CURVES = 32  # Fewer cost as much, since a tile of queries is padded.


class _Curve(NamedTuple):
    here: Float[Array, "m d"]  # The position that the next step will check.
    arc: Float[Array, " m"]  # The length so far.
    spacing: Float[Array, " m"]
    vertices: Float[Array, "m k d"]
    seen: Bool[Array, "m k"]


def for_curves(land: Landscape, curves: int, count: int) -> Landscape:
    """Made ready to trace so many curves. A grid moves them less than a step's own error does."""
    return land.for_values(max(curves, FEWEST_CURVES) * (MEASURING_STEPS + count))


def trace_curves(
    land: Landscape, starts: Array, mask: Array, count: int, leave_at_face: bool = False
) -> tuple[Array, Array]:
    """Follow each flow twice: to measure it, then in steps short enough to meet every vertex."""
    xp, (m, d) = namespace(starts), starts.shape

    def watch(flows: Flows, accepted: Array, _: Jet) -> tuple[Flows, Array]:
        curve, size = flows.notes, flows.notes.seen.shape[1]
        slots = xp.arange(len(accepted)) * size + xp.minimum(curve.arc / curve.spacing, size - 1)
        slots = slots.astype(int)
        new = accepted & ~curve.seen.ravel()[slots]
        vertices = overwrite(curve.vertices.reshape(-1, d), slots, curve.here, where=new)
        seen = overwrite(curve.seen.ravel(), slots, True, where=new)
        travelled = length(land.domain.chord(curve.here, flows.position))
        arc = xp.maximum(curve.arc + travelled * (2 * accepted - 1), 0)
        vertices, seen = vertices.reshape(-1, size, d), seen.reshape(-1, size)
        notes = _Curve(flows.position, arc, curve.spacing, vertices, seen)
        leaves = accepted & leave_at_face & land.domain.on_face(curve.here)
        position = xp.where(leaves[:, None], curve.here, flows.position)
        converged = flows.converged & ~leaves
        return flows._replace(position=position, converged=converged, notes=notes), leaves

    def run(spacing: Array, size: int) -> Flows:
        blank = xp.zeros((m, size, d), starts.dtype), xp.zeros((m, size), bool)
        notes = _Curve(starts, xp.zeros(m, starts.dtype), spacing, *blank)
        flows = start_flows(starts, notes, longest=0.9 * spacing)
        options: Any = dict(watch=watch, most_steps=4000 + 4 * size, step_error=TIGHT_STEP_ERROR)
        return follow(land, flows, mask, polish=True, **options)

    arcs = run(xp.full(m, 1e30, starts.dtype), 1).notes.arc
    flows = run(xp.maximum(arcs / (count - 1), 1e-3), count)
    vertices, seen = flows.notes.vertices, flows.notes.seen
    # A vertex that was stepped over repeats the one before. The last is the extremum.
    latest = running_maximum(xp.arange(m * count) * seen.ravel())
    vertices = take(vertices.reshape(-1, d), latest).reshape(m, count, d)
    return xp.concatenate([vertices[:, :-1], flows.position[:, None]], axis=1), flows.converged
