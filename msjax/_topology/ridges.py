"""Ridges: where a field is highest across its least curved direction."""

from functools import partial
from typing import Any

from jaxtyping import Bool, Float

from .._arrays import progress
from .._arrays.algebra import length, matmul, normalised, sandwich
from .._arrays.entry import entry
from .._arrays.keys import generic_directions
from .._arrays.loops import search
from .._arrays.namespace import Array, constant, for_call, namespace
from .._fields.abstract import Jet
from .._fields.field import Field, as_field
from .._flow.landscape import Landscape, landscape
from .._flow.loop import Flows, follow, resolution, start_flows
from .._inputs.arguments import as_queries
from .._inputs.types import Data
from .._summaries import Result, Table

STARTS = 4096  # By default. They lie far closer along a ridge than any of its bends.
RIDGE_STEPS = 20  # A guess, to weigh a grid against the exact sum.
MOST_STEPS = 200  # A start that takes more circles a place where two curvatures are equal.


class Ridges(Result):
    """The result of `ridges`.

    Attributes:
        points: where each start ends.
        values: f there.
        directions: a unit vector along the ridge there, in the data's units.
        converged: whether it has reached a ridge.
        field: the field.
    """

    points: Float[Array, "m d"]
    values: Float[Array, " m"]
    directions: Float[Array, "m d"]
    converged: Bool[Array, " m"]
    field: Field

    def _tables(self) -> list[Table]:
        columns, count = dict(value=self.values, converged=self.converged), self.values.shape[-1]
        return [Table("Ridges, points", count, columns, self.points, self.field.columns)]


@entry()
def ridges(f: Field, points: Data | None = None) -> Ridges:
    """Move each point onto a ridge of f, by climbing across it.

    On a ridge Vᵀ∇f = 0 and the projected Hessian Vᵀ ∇²f V is negative definite, where V spans all
    eigenvectors of ∇²f but that of its greatest eigenvalue. Both are taken in the flow's
    coordinates. Thin tails have ridges too, so keep those whose `values` are high enough.

    Args:
        f: a field in two dimensions or more. For valleys, pass `-f`.
        points: starts, of shape (m, d). None takes a density's rows, or 4,096 of them if there are
            more, and for any other field fills the box with as many.

    Returns:
        Points on the ridges, which carry no derivatives.

    Raises:
        TypeError: if `f` is not a field.
        ValueError: if it has one dimension, or a point is not finite.

    Source:
        The ridges of Genovese, Perone-Pacifico, Verdinelli and Wasserman (2014).

    Example:
        >>> import msjax
        >>> f = msjax.field(lambda x: x[0] - (x[1] - 1) ** 2, bounds=([0, 0], [4, 4]))
        >>> msjax.ridges(f, [[2, 3]]).points.round(3)
        array([[2., 1.]])
    """
    if as_field(f).dimension < 2:
        raise ValueError("`f` has one dimension, so it has no ridge. Use `flow` for its maxima.")
    x = None if points is None else as_queries(points, f.dimension, f.columns)[0]
    land = constant(for_call(landscape(f), x))
    xp, frame, own = namespace(land.domain.lower), land.field.frame, land.field.own_points(STARTS)
    starts = (
        land.domain.enter(x) if x is not None else land.domain.fill(STARTS) if own is None else own
    )
    with progress.reporting("ridges"):
        z, ways, converged = search(_climbed, land, starts)
    directions = normalised(matmul(ways[:, None], frame.basis(z))[:, 0])
    directions = directions * xp.where(
        matmul(directions, generic_directions(f.dimension, 1)) < 0, -1, 1
    )
    values = land.field.facing(0).derivative(z, 0)
    return Ridges(frame.to_data(z), values, directions, converged, f)


def _climbed(land: Landscape, z: Array) -> tuple[Array, Array, Array]:
    xp, frame = namespace(z), land.field.frame

    def axes(jet: Jet, z: Array) -> tuple[Array, Array]:
        return xp.linalg.eigh(xp.nan_to_num(frame.held(land.field.scaled_hessian(jet), z, -1)))

    def across(land: Landscape, flows: Flows, real: Array) -> Jet:
        """The field with nothing to gain along the ridge."""
        jet = land.field.jet(flows.position, real)
        way = axes(jet, flows.position)[1][..., -1]
        along = way[:, None] * way[..., None]
        rest, size = xp.eye(z.shape[1]) - along, abs(jet.curvature).max((1, 2), keepdims=True)
        gradient = matmul(rest, jet.gradient[..., None])[..., 0]
        return jet._replace(
            gradient=gradient, curvature=sandwich(rest, jet.curvature) - size * along
        )

    mask = xp.ones(len(z), bool)
    for stage, polish in (
        (land.for_values(RIDGE_STEPS * len(z)), False),
        (land.for_polishing(), True),
    ):
        options: Any = dict(polish=polish, most_steps=MOST_STEPS, evaluate=partial(across, stage))
        flows = follow(stage, start_flows(z), mask, **options)
        z, mask = flows.position, flows.rising >= 0
    jet = land.for_polishing().field.jet(z, mask)
    rates, ways = axes(jet, z)
    slope = length(matmul(jet.gradient[:, None], ways[..., :-1])[:, 0])
    # A flow also stops at a face, or on a plateau.
    return z, ways[..., -1], flows.converged & (slope < -resolution() * rates[:, -2])
