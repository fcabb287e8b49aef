"""The whole contract between fields and the layers after them."""

import abc
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.autodiff import map_plainly, with_tangents_of
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Array, Scalar, namespace
from .._arrays.precise import Precise
from .._arrays.pytree import Pytree, static
from .._inputs.types import Columns
from .._sums.gaussian_sum import Accuracy
from .course import AWAY_FROM_MASS, DETAILED, GAUSSIANS, Course, toward_mass
from .frame import Frame


class Jet(NamedTuple):
    """A field near some points, in its frame, with a factor taken out against underflow.

    With c = exp(unit + log_scale): f = c value, ∇f = c gradient, and ∇²f = c curvature,
    plus c `outer` for a field that `decays`. For a density, `gradient`
    and `curvature` are thus the derivatives of log p, which a step follows best.
    """

    log_scale: Float[Array, " m"]
    value: Float[Array, " m"]
    gradient: Float[Array, "m d"]
    curvature: Float[Array, "m d d"]
    value_error: Float[Array, " m"]  # What rounding may have added.
    gradient_error: Float[Array, " m"]
    reach: Float[Array, " m"]  # A step of this length passes no feature unseen.
    width: Float[Array, " m"] | None = None  # Of the kernels here, if it is not 1 everywhere.

    @property
    def outer(self) -> Float[Array, "m d d"]:
        return (self.value[:, None] * self.gradient)[:, None] * self.gradient[..., None]


class AbstractField(Pytree):
    """A new kind of field defines `height` and `jet`. All else has a default."""

    frame: Frame
    corners: Precise  # Of the box: the lower and the upper.
    unit: Scalar  # The log of the factor between `level` and f - baseline.
    baseline: Scalar  # Kept apart, so that a large one costs no digits.
    columns: Columns = static()

    # f keeps this sign, and its height is ± the log of its size. With 0, height is linear in f.
    sign = 0
    decays = False  # Whether it is a sum of Gaussians.

    @abc.abstractmethod
    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        """The definition: an increasing function of f at one point, which JAX can differentiate."""

    @abc.abstractmethod
    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int = 2) -> Jet:
        """The field where `mask` holds, by the fastest way."""

    def course(self, direction: int) -> Course:
        if self.sign:
            return toward_mass(self.frame.freedom) if self.sign == direction else AWAY_FROM_MASS
        return GAUSSIANS if self.decays else DETAILED if self.detail else Course()

    def for_ends(self, evaluations: float, direction: int, exact: bool) -> Self:
        """The same field, ready to tell where flows end in about so many evaluations."""
        accuracy = Accuracy.TAILS if self.sign == -direction else Accuracy.FLOW
        return self._tuned(evaluations, accuracy, exact)

    def for_values(self, evaluations: float, exact: bool = False) -> Self:
        """The same field, ready for values and paths that users will see."""
        return self._tuned(evaluations, Accuracy.VALUE, exact)

    def for_polishing(self, exact: bool = False) -> Self:
        """The same field, right to rounding."""
        return self._tuned(0, Accuracy.ROUNDING, exact)

    def _tuned(self, evaluations: float, accuracy: Accuracy, exact: bool) -> Self:
        return self

    def facing(self, direction: Scalar) -> Self:
        """As flows in this direction are to see it, or with 0, as users are."""
        return self

    @property
    def detail(self) -> int:
        """How many points it takes to see all of it, or 0 if that is not known."""
        return 0

    def summits(self, z: Float[Array, "m d"], direction: Scalar) -> Float[Array, "m d"]:
        """Where climbs that have stalled on a plateau go on to, if the field knows its plateaus."""
        return z

    def own_points(self, most: int) -> Float[Array, "m d"] | None:
        """Points of the frame that show where its mass lies, if it has any."""

    def votes(self, leaders: Int[Array, " n"], z: Array, mask: Array) -> Int[Array, " m"]:
        """Where the kernels agree, the row whose end a flow will share, from theirs. Else -1."""
        return namespace(mask).full(len(mask), -1)

    def refitted(self, x: Float[Array, "n d"], kept: Bool[Array, " n"]) -> Self:
        """Fitted to the `kept` rows alone, if it was fitted to responses at x. Otherwise itself."""
        return self

    def bulk(self) -> Precise:
        """The corners of the box that points fill by default."""
        return self.corners

    @property
    def exact(self) -> bool:
        """Whether it was made with `method="exact"`."""
        return False

    @property
    def dimension(self) -> int:
        """The number of columns."""
        return self.frame.scale.shape[-1]

    def heights(self, jet: Jet) -> tuple[Float[Array, " m"], Float[Array, " m"]]:
        """The height at a jet's points, and its rounding error."""
        if self.sign:
            return self.sign * jet.log_scale, jet.value_error
        scale = namespace(jet.log_scale).exp(jet.log_scale)
        return scale * jet.value, scale * jet.value_error

    def level(self, height: Array, unit: Scalar = 0.0) -> Array:
        """f - baseline at a height, divided by exp(self.unit - unit)."""
        xp = namespace(height, unit)
        with np.errstate(over="ignore"):
            if self.sign:
                return self.sign * xp.exp(self.sign * height + unit)
            return height * xp.exp(unit)

    def value(self, height: Array) -> Array:
        return self.baseline + self.level(height, self.unit)

    def difference(self, a: Array, b: Array) -> Array:
        """The size of the difference in f between two heights, without cancellation."""
        xp = namespace(a, b)
        if not self.sign:
            return abs(self.level(a - b, self.unit))
        larger = self.sign * xp.maximum(self.sign * a, self.sign * b)
        return abs(self.value(larger)) * -xp.expm1(-abs(a - b))

    def scaled_hessian(self, jet: Jet) -> Float[Array, "m d d"]:
        """∇²f in the frame, divided by the jet's factor."""
        if not self.decays:
            return jet.curvature
        return jet.curvature + jet.outer

    def derivative(self, z: Float[Array, "m d"], k: int, log: bool = False) -> Array:
        """f, ∇f or ∇²f in the frame, or log f. Values come from jets, tangents from `height`."""
        plain, fast = partial(_from_height, k, log), partial(_from_jet, k, log)
        if namespace(z) is np:
            return fast(self, z)
        return with_tangents_of(plain, partial(search, fast), self, z) if len(z) else plain(self, z)


def _from_jet(k: int, log: bool, field: AbstractField, z: Array) -> Array:
    # A spline's second derivative is too rough to report.
    xp, field = namespace(z), field.for_values(len(z)) if k < 2 else field.for_polishing()
    jet = field.jet(z, xp.ones(len(z), bool), k)
    if log:
        return jet.log_scale + field.unit
    scaled = field.scaled_hessian(jet) if k == 2 else (jet.value, jet.gradient)[k]
    with np.errstate(over="ignore"):
        return (scaled.T * xp.exp(jet.log_scale + field.unit)).T + field.baseline * (not k)


@partial(jax.jit, static_argnums=(0, 1))
@entry()
def _from_height(k: int, log: bool, field: AbstractField, z: Array) -> Array:
    def at(z: Array) -> Array:
        height = field.height(field.frame.onto(z))
        return height + field.unit if log else field.value(height)

    return map_plainly((at, jax.grad(at), jax.hessian(at))[k], z)
