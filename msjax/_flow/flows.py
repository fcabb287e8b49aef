"""The public flows: where each point ends, and the curve that takes it there."""

import contextlib
import warnings
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, constant, for_call, namespace
from .._arrays.order import spatial_order
from .._arrays.pytree import static
from .._arrays.rows import take, unsort
from .._arrays.tiling import with_blank
from .._fields.field import Field, as_field
from .._inputs.arguments import as_choice, as_count, as_queries
from .._inputs.types import Bounds, Columns, Data, Direction
from .._summaries import ByRow, Table
from .curves import for_curves, trace_curves
from .extrema import Extrema, identify
from .implicit import differentiable
from .landscape import Landscape, landscape
from .loop import follow, start_flows

STEPS_PER_FLOW = 8  # A guess, to weigh a grid against the exact sum.
OWN_FILES = str(Path(__file__).parents[1]), contextlib.__file__[:-1]  # Warnings point past them.


class Flow(ByRow):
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
    _columns: Columns = static()

    def _per_row(self) -> dict[str, Array]:
        table = self._tables()[0]
        return table.columns | {f"destination {name}": a for name, a in table.coordinates()}

    def _tables(self) -> list[Table]:
        columns = dict(value=self.values, converged=self.converged, steps=self.steps)
        count = self.steps.shape[-1]
        return [Table("Flow, destinations", count, columns, self.destinations, self._columns)]


@entry()
def flow(
    f: Field, points: Data, *, direction: Direction = "ascent", bounds: Bounds | None = None
) -> Flow:
    """Follow each point along dx/dt = ±∇f(x) to its extremum, in coordinates where the kernel is
    round.

    Args:
        f: a field.
        points: starts, of shape (m, d). One outside the box is moved onto it.
        direction: `"ascent"` or `"descent"`.
        bounds: `(lower, upper)`; by default `f.bounds`. On a face of the box, the outward
            part of the gradient is dropped.

    Returns:
        Each point's end. A direct call warns if a flow did not converge.

    Raises:
        TypeError: if `f` is not a field.
        ValueError: if a point is not finite, or has other columns than the field.

    Example:
        >>> import msjax
        >>> msjax.flow(msjax.kde([-1, 1], 0.9), [-0.1, 1.0]).destinations.round(4).ravel()
        array([-0.6957,  0.6957])
    """
    land, starts = _prepare(f, points, direction, bounds)
    with progress.reporting("flow"):
        ends, steps = search(_destinations, land, starts)
    warn_unless(ends.valid)
    z, heights = differentiable(land, ends.points, ends.heights)
    found = Flow(f.frame.to_data(z), land.value(heights), ends.valid, steps, f.columns)
    return found._indexed_as(points)


@entry()
def flow_lines(
    f: Field,
    points: Data,
    *,
    direction: Direction = "ascent",
    bounds: Bounds | None = None,
    n_points: int = 64,
) -> Float[Array, "m n_points d"]:
    """The curve that each point follows in `flow`, from its start to its extremum.

    Args:
        f: a field.
        points: starts, of shape (m, d). One outside the box is moved onto it.
        direction: `"ascent"` or `"descent"`.
        bounds: as in `flow`.
        n_points: the vertices of each curve, which lie on the flow and are about evenly spaced.

    Returns:
        The curves, which carry no derivatives.

    Raises:
        TypeError: if `f` is not a field.
        ValueError: if a point is not finite, or has other columns than the field.

    Example:
        >>> import msjax
        >>> msjax.flow_lines(msjax.kde([1.0], 1.0), [0.0], bounds=(0, 2))[0, [0, -1]].round(3)
        array([[0.],
               [1.]])
    """
    n_points = as_count(n_points, "n_points", 2)
    land, starts = _prepare(f, points, direction, bounds)
    check_memory(4 * starts.size * n_points, "The curves", "Lower `n_points`, or pass fewer.")
    with progress.reporting("flow_lines"):
        curves, converged = search(_curves, land, starts, n_points)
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
            skip_file_prefixes=OWN_FILES,
        )


def _prepare(
    f: Field, points: Data, direction: str, bounds: Bounds | None
) -> tuple[Landscape, Array]:
    ascent = as_choice(direction, "direction", ("ascent", "descent")) == "ascent"
    land = landscape(as_field(f), bounds)
    x = as_queries(points, f.dimension, f.columns)[0]
    land = for_call(land if ascent else land.reversed(), x)
    return land, land.domain.enter(x)


def _destinations(land: Landscape, starts: Array) -> tuple[Extrema, Int[Array, " m"]]:
    """Each start's end, which is valid if it arrived, and its steps."""
    xp = namespace(starts)
    order = spatial_order(starts)
    rough = land.for_ends(STEPS_PER_FLOW * len(starts))
    flows = follow(rough, start_flows(take(starts, order)), xp.ones(len(starts), bool))
    extrema, ids = identify(land, None, flows.position, flows.converged)
    found, arrived = take(with_blank(extrema), ids), ids >= 0
    ends = xp.where(arrived[:, None], found.points, flows.position)
    heights = xp.where(arrived, found.heights, flows.height)
    return unsort((Extrema(ends, heights, found.errors, arrived), flows.steps), order)


def _curves(land: Landscape, starts: Array, count: int) -> tuple[Array, Array]:
    xp, m = namespace(starts), len(starts)
    curves, converged = trace_curves(for_curves(land, m, count), starts, xp.ones(m, bool), count)
    extrema, ids = identify(land, None, curves[:, -1], converged)
    ends = xp.where(ids[:, None] >= 0, take(with_blank(extrema.points), ids), curves[:, -1])
    return xp.concatenate([curves[:, :-1], ends[:, None]], axis=1), ids >= 0
