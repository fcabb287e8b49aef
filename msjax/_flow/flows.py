"""The public flows: where each point ends, and the curve that takes it there."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.keys import spatial_order
from .._arrays.namespace import (
    Array,
    constant,
    for_call,
    namespace,
    running_maximum,
    scatter,
    search,
    squared_norm,
    take,
    unsort,
)
from .._arrays.pytree import Pytree
from .._fields.field import Field, as_field
from .._inputs import as_choice, as_count, as_queries, check_memory
from .._sums.gaussian_sum import Accuracy
from .extrema import identify
from .implicit import differentiable
from .landscape import Landscape, landscape
from .loop import Flows, follow, start_flows

STEPS_PER_FLOW = 8  # A guess, to weigh a grid against the exact sum.


class Flow(Pytree):
    """Where flows end.

    Attributes:
        destinations: the extremum that each point reaches, or where it stopped.
        values: f there.
        converged: whether it arrived.
        steps: how many times the field was evaluated for it.
    """

    destinations: Float[Array, "m d"]
    values: Float[Array, " m"]
    converged: Bool[Array, " m"]
    steps: Int[Array, " m"]

    def __repr__(self) -> str:
        return f"<Flow of {self.steps.shape[-1]:,} points>"


def flow(f: Field, points: Any, *, direction: str = "ascent", bounds: Any = None) -> Flow:
    """Follow each point along ±∇f to its extremum.

    Args:
        f: a field.
        points: starts, of shape (m, d). One outside the box is moved onto it.
        direction: `"ascent"` or `"descent"`.
        bounds: `(lower, upper)`; by default `f.bounds`. On a face of the box, the outward
            part of the gradient is dropped.

    Example:
        >>> import msjax
        >>> msjax.flow(msjax.kde([-1, 1], 0.9), [-0.1, 1.0]).destinations.round(4).ravel()
        array([-0.6957,  0.6957])
    """
    land, starts = _prepare(f, points, direction, bounds)
    with progress.reporting("flow"):
        ends, heights, converged, steps = search(_destinations, land, starts)
    warn_unless(converged)
    ends, heights = differentiable(land, ends, heights)
    return Flow(f.frame.to_data(ends), f.value(land.sign * heights), converged, steps)


def flow_lines(
    f: Field, points: Any, *, direction: str = "ascent", bounds: Any = None, n_points: int = 64
) -> Float[Array, "m n_points d"]:
    """The curve that each point follows, from its start to its extremum.

    The arguments are those of `flow`. Each curve has `n_points` vertices, which lie on
    the flow and are about evenly spaced. They carry no derivatives.
    """
    n_points = as_count(n_points, "n_points", 2)
    land, starts = _prepare(f, points, direction, bounds)
    check_memory(
        4 * starts.size * n_points, "The curves", "Lower `n_points`, or pass fewer points."
    )
    with progress.reporting("flow_lines"):
        curves, converged = search(trace_curves, land, starts, n_points)
    warn_unless(converged)
    return constant(f.frame.to_data(curves))


def warn_unless(converged: Bool[Array, " m"]) -> None:
    """The one warning of a direct call. A traced call reports through `converged` alone."""
    if namespace(converged) is np and not converged.all():
        warnings.warn(
            f"The flows of {(~converged).sum():,} of {len(converged):,} points did not converge, "
            f"the first at row {converged.argmin()}; see `converged`. Check that the field is "
            "finite and smooth in the box, and that its bandwidth or `scale` suits the box.",
            RuntimeWarning,
            stacklevel=3,
        )


def _prepare(f: Field, points: Any, direction: str, bounds: Any) -> tuple[Landscape, Array]:
    sign = 1 if as_choice(direction, "direction", ("ascent", "descent")) == "ascent" else -1
    land = landscape(as_field(f), bounds, sign)
    land, x = for_call((land, as_queries(points, f.dimension, f.columns)[0]))
    return land, land.enter(x)


def _destinations(land: Landscape, starts: Array) -> tuple[Array, Array, Array, Array]:
    xp = namespace(starts)
    order = spatial_order(starts)
    rough = land.tuned(STEPS_PER_FLOW * len(starts), Accuracy.FLOW)
    flows = follow(rough, start_flows(take(starts, order)), xp.ones(len(starts), bool))
    extrema, ids = identify(land, None, flows.position, flows.converged)
    found, arrived = take(extrema, ids), ids >= 0
    ends = xp.where(arrived[:, None], found.points, flows.position)
    heights = xp.where(arrived, found.heights, flows.height)
    return unsort((ends, heights, arrived, flows.steps), order)


class _Curve(NamedTuple):
    here: Float[Array, "m d"]  # The position that the next step will check.
    arc: Float[Array, " m"]  # The length so far.
    spacing: Float[Array, " m"]
    vertices: Float[Array, "m k d"]
    seen: Bool[Array, "m k"]


def trace_curves(land: Landscape, starts: Array, count: int) -> tuple[Array, Array]:
    """Follow each flow twice: to measure it, then in steps short enough to meet every vertex."""
    xp, (m, d) = namespace(starts), starts.shape
    everyone = xp.ones(m, bool)

    def watch(flows: Flows, accepted: Array) -> tuple[Flows, Array]:
        curve, size = flows.notes, flows.notes.seen.shape[1]
        slots = xp.arange(len(accepted)) * size + xp.minimum(curve.arc / curve.spacing, size - 1)
        slots = slots.astype(int)
        new = accepted & ~curve.seen.ravel()[slots]
        vertices = scatter(curve.vertices.reshape(-1, d), slots, curve.here, where=new)
        seen = scatter(curve.seen.ravel(), slots, True, where=new)
        arc = curve.arc + xp.sqrt(squared_norm(flows.position - curve.here)) * (2 * accepted - 1)
        notes = _Curve(
            flows.position,
            xp.maximum(arc, 0),
            curve.spacing,
            vertices.reshape(curve.vertices.shape),
            seen.reshape(curve.seen.shape),
        )
        return flows._replace(notes=notes), accepted & False

    def run(spacing: Array, size: int) -> Flows:
        blank = xp.zeros((m, size, d), starts.dtype), xp.zeros((m, size), bool)
        notes = _Curve(starts.copy(), xp.zeros(m, starts.dtype), spacing, *blank)
        flows = start_flows(starts, notes, longest=0.9 * spacing)
        return follow(land, flows, everyone, polish=True, watch=watch, most_steps=4000 + 4 * size)

    land = land.precise()
    length = run(xp.full(m, 1e30, starts.dtype), 1).notes.arc
    flows = run(xp.maximum(length / (count - 1), 1e-3), count)
    vertices, seen = flows.notes.vertices, flows.notes.seen
    # A vertex that was stepped over repeats the one before. The last is the extremum.
    latest = running_maximum(xp.arange(m * count) * seen.ravel())
    vertices = take(vertices.reshape(-1, d), latest).reshape(m, count, d)
    return xp.concatenate([vertices[:, :-1], flows.position[:, None]], axis=1), flows.converged
