"""A field from any JAX function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays.algebra import matmul
from .._arrays.batches import map_rows
from .._arrays.devices import tuning
from .._arrays.entry import entry
from .._arrays.namespace import Array, Scalar, constant, epsilon, float_type, is_traced, namespace
from .._arrays.precise import Precise, precise
from .._arrays.pytree import Pytree, static
from .._inputs.arguments import Sample, as_bounds, as_lengths
from .._inputs.checks import check_dimension, require
from .._inputs.types import Bounds, Data
from .._sums.moments import NOT_ASKED
from .abstract import Jet
from .domains import Box, Sphere, Support, chart_of, limits_of
from .field import Field
from .frame import Frame

FEATURES_ACROSS = 20  # Scales across the box by default: about what a picture of it can show.
LONGEST = 16  # Times the shortest side. A longer one is in other units, and gets its own scale.
BLUR = 0.005  # The rounding of a point, in units of the scale, at which extrema still part.


class _Call(Pytree):
    """A function and its arguments. Their numbers are leaves, so new ones compile nothing."""

    numbers: list[Any]
    rest: tuple[Any, ...] = static()
    tree: Any = static()

    stays_on_device = True

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        pairs = zip(self.numbers, self.rest, strict=True)
        function, args = self.tree.unflatten([r if n is None else n for n, r in pairs])
        return jnp.asarray(function(x, *args), x.dtype).reshape(())


class Function(Field):
    """A user's function of one point."""

    call: Callable[[Array], Array]  # A pytree.
    reach: Scalar

    def _argument(self, x: Array) -> Array:
        """What `call` is given for a point, before that is rounded."""
        return x

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return self.call(self._argument(self.frame.to_data(z)))

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int = 2) -> Jet:
        xp, scale = namespace(z), self.frame.scale
        # Beside a pole, a value needs the derivatives too.
        wanted = derivatives if self.frame.rank == self.frame.freedom else 2

        def at(x: Array) -> list[Array]:
            given = (self.call, scale), (self._argument(x),), mask, tuning().rows, (wanted,)
            return [a.astype(z.dtype) for a in map_rows(_differentiated, *given, seconds=2e-6)]

        parts = self.frame.lifted(z, at)[: derivatives + 1]
        value, gradient, hessian, *_ = *parts, NOT_ASKED, NOT_ASKED
        zero = xp.zeros_like(value)
        floor = np.finfo(float_type()).tiny / epsilon()  # Below it, terms have underflowed.
        error = zero + floor
        if derivatives > 1:  # The function sees each point rounded.
            blur = abs(self._argument(self.frame.to_data(z)) / scale)[:, None]
            blur = matmul(blur, abs(self.frame.tangents(z)))
            error = error + epsilon() * (abs(hessian) * blur).sum(2).max(1)
        rounding = 4 * epsilon() * abs(value) + 100 * floor
        reach = zero + xp.minimum(self.reach, self.frame.longest_step)
        return Jet(zero, value, gradient, hessian, rounding, error, reach)


def _differentiated(
    derivatives: int, shared: tuple[Callable[[Array], Array], Array], x: Float[Array, "d m"]
) -> list[Array]:
    call, scale = shared

    def at(x: Array) -> list[Array]:
        def near(step: Array) -> Array:
            return call(x + scale * step)

        functions = near, jax.grad(near), jax.hessian(near)
        return [function(jnp.zeros_like(x)) for function in functions[: derivatives + 1]]

    return jax.vmap(at, in_axes=-1, out_axes=-1)(x)


@entry()
def field(
    fn: Callable[..., Scalar],
    *args: object,
    bounds: Bounds | None = None,
    scale: Data | None = None,
    domain: Support = None,
) -> Field:
    """A field from any twice differentiable JAX function.

    Args:
        fn: `fn(point, *args)` takes one point of shape (d,) and returns a scalar.
        *args: passed on to `fn`. New arrays or floats here compile nothing.
        bounds: `(lower, upper)`. The corners' length gives d; two numbers mean d = 1.
            By default they are the domain's.
        scale: the length below which `fn` has no features, as a number or one for each column.
            Flows measure each column in it. By default it is a twentieth of the box's shortest
            side, but at least 1/320 of the column's own, so that units may differ.
        domain: a `Box` or a `Sphere`, on which `fn` must be smooth, also across any seam.

    Returns:
        The field, whose gradients and Hessians come from autodiff.

    Raises:
        ValueError: if `fn` does not return one number, or the box lies so far from 0 that JAX's
            precision cannot resolve it.

    Example:
        >>> import jax.numpy as jnp, msjax
        >>> f = msjax.field(lambda x, a: a * jnp.cos(x).sum(), 2.0, bounds=([-1, -1], [7, 7]))
        >>> float(f([0, 0]))
        4.0
    """
    if not callable(fn):
        raise TypeError(f"`fn` is a {type(fn).__name__}. Pass a function of one point.")
    lower, upper = as_bounds(_whole(domain) if bounds is None else bounds, None)
    d, xp = len(lower), namespace(lower, upper)
    check_dimension(d, "bounds")
    sides = constant(upper - lower)
    if scale is None:
        longest = xp.where(sides.max() > 0, sides.max(), 1)
        shortest = xp.where(sides > 0, sides, longest).min()
        scales = xp.maximum(shortest, sides / LONGEST) / FEATURES_ACROSS
        reach = xp.minimum(longest / shortest, LONGEST)
    else:
        scales, reach = constant(as_lengths(scale, d, "scale")), np.float64(1)
    middle = constant(lower + upper) / 2
    resolved = (sides == 0) | (epsilon() * abs(middle) <= BLUR * scales)
    problem = f"lies too far from 0 for {float_type()}"
    remedy = "Write `fn` of the offset from the box's centre, or turn on `jax_enable_x64`."
    lower = require(lower, resolved, "bounds", problem, remedy, axis="column")

    corners, zero = precise(xp.stack([lower, upper])), np.float64(0)
    frame, whole = framed(domain, middle, scales, corners)
    corners = whole if bounds is None else corners
    return Function(frame, corners, zero, zero, None, _as_call(fn, args, d), reach)


def _whole(domain: Support) -> Bounds:
    if isinstance(domain, Sphere):
        return [-180, -90], [180, 90]
    if isinstance(domain, Box) and np.isfinite(ends := limits_of(domain, None, None)[0]).all():
        return ends
    raise ValueError("`bounds` is missing. Pass (lower, upper), or a `domain` with finite ends.")


def framed(
    domain: Support, middle: Array, scales: Array, corners: Precise
) -> tuple[Frame, Precise]:
    """A function's frame, and the box of its domain."""
    chart = chart_of(domain, Sample(middle[None], None, {}), np.ones(1))
    return chart.framed(Frame(precise(middle), scales), corners)


def _as_call(fn: Callable[..., Scalar], args: tuple[object, ...], d: int) -> _Call:
    import equinox as eqx  # Only needed here, and as slow to import as all the rest.

    point = jax.ShapeDtypeStruct((d,), float_type())
    args = jax.tree.map(lambda a: np.float64(a) if isinstance(a, float) else a, args)
    result = eqx.filter_eval_shape(lambda *given: jnp.asarray(fn(*given)), point, *args)
    if result.size != 1:
        raise ValueError(
            f"`fn` returns shape {result.shape} for a point of shape ({d},). Make it return one "
            "number for one point, and give `bounds` one entry for each column."
        )
    if is_traced(fn, args) or is_traced(jax.make_jaxpr(lambda x: fn(x, *args))(point).consts):
        # Tracers that `fn` closes over must become arguments too.
        whole = partial(lambda fn, args, x: fn(x, *args), fn, args)
        fn, args = eqx.filter_closure_convert(whole, point), ()
    leaves, tree = jax.tree.flatten((fn, args))
    numbers, rest = eqx.partition(leaves, eqx.is_array)
    return _Call(jax.tree.map(namespace(*numbers).array, numbers), tuple(rest), tree)
