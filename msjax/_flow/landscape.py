"""What a flow climbs: a field, or its negative, in a domain."""

import enum
from dataclasses import replace
from typing import Self

from jaxtyping import Bool, Float

from .._arrays.algebra import length
from .._arrays.namespace import Array, namespace
from .._arrays.precise import Precise, precise
from .._arrays.pytree import Pytree, static
from .._fields.course import Course
from .._fields.field import Field
from .._fields.frame import ON_AXES
from .._inputs.arguments import as_bounds, is_exact
from .._inputs.checks import check_reach
from .._inputs.types import Bounds, Method
from .domain import Domain, touching_distance

LARGEST_STEP_ERROR = 0.1  # Bandwidths. Longer steps are taken back too often to save any.


class Effort(enum.Enum):
    """How closely flows are followed, as a factor on the error of a step."""

    DRAFT = 20.0  # For the folds of cross-validation, whose noise is far larger than that error.
    AUTO = 1.0
    EXACT = 1 / 3  # Which takes the labels that are right from 99.8% to 99.9%.

    def scaled(self, step_error: float) -> float:
        return min(step_error * self.value, LARGEST_STEP_ERROR)

    @staticmethod
    def of(method: Method) -> "Effort":
        return Effort.EXACT if is_exact(method) else Effort.AUTO


class Landscape[F: Field](Pytree):
    """Positions are in the field's frame."""

    field: F
    domain: Domain
    direction: int = static()  # -1 turns descent into a climb.
    effort: Effort = static()

    @property
    def exact(self) -> bool:
        return self.effort is Effort.EXACT

    @property
    def course(self) -> Course:
        return self.field.course(self.direction)

    def for_ends(self, evaluations: float) -> Self:
        return replace(self, field=self.field.for_ends(evaluations, self.direction, self.exact))

    def for_values(self, evaluations: float) -> Self:
        return replace(self, field=self.field.for_values(evaluations, self.exact))

    def for_polishing(self) -> Self:
        return replace(self, field=self.field.for_polishing(self.exact))

    def heights(self, z: Float[Array, "m d"], mask: Bool[Array, " m"]) -> tuple[Array, Array]:
        """The height at each point, and its rounding error."""
        height, error = self.field.heights(self.field.jet(self.field.frame.onto(z), mask))
        return self.direction * height, error

    def summits(self, z: Float[Array, "m d"]) -> Float[Array, "m d"]:
        """The ends of flows, moved on from any plateau to its summit, if that is in the domain."""
        if (moved := self.field.summits(z, self.direction)) is z:
            return z
        inside = self.domain.clip(moved)
        return namespace(z).where(length(inside - moved)[:, None] < touching_distance(), inside, z)

    def value(self, height: Array) -> Array:
        """f at a height."""
        return self.field.value(self.direction * height)

    def level(self, height: Array) -> Array:
        """The level of what is climbed."""
        return self.direction * self.field.level(self.direction * height)

    def reversed(self) -> Self:
        return self.facing(-self.direction)

    def facing(self, direction: int) -> Self:
        return replace(self, field=self.field.facing(direction), direction=direction)


def landscape[F: Field](
    field: F, bounds: Bounds | Precise | None = None, effort: Effort = Effort.AUTO
) -> Landscape[F]:
    """The ascent. `bounds` are as users give them, or corners that have been checked."""
    corners = field.corners if bounds is None else bounds
    if not isinstance(corners, Precise):
        corners = as_bounds(bounds, field.dimension, field.columns)
        corners = namespace(*corners).stack(corners)
        corners = field.frame.inside(corners, corners, "bounds", field.columns)
        if field.frame.axes is not None:
            raise ValueError(f"A field takes no `bounds` if {ON_AXES}")
    lower, upper = check_reach(
        field.frame.box(precise(corners)),
        "bounds",
        None if field.frame.rank > field.dimension else field.columns,
    )
    exact = field.exact and effort is Effort.AUTO
    domain = Domain(field.frame, lower, upper)
    return Landscape(field.facing(1), domain, 1, Effort.EXACT if exact else effort)
