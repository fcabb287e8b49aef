"""A smooth field through the values of an array.

It is a cubic spline on knots a third of a step apart. Each value sets the three coefficients
around it, from a slope and a curvature that are limited where the values stop being smooth.
So it meets every value, reproduces a quadratic, and overshoots at no step.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float
from scipy import ndimage

from .._arrays.algebra import ratio
from .._arrays.entry import entry
from .._arrays.errors import refuse_if
from .._arrays.namespace import Array, Scalar, constant, float_type, for_call, is_traced, namespace
from .._arrays.precise import precise
from .._arrays.pytree import Pytree
from .._inputs.arguments import as_bounds
from .._inputs.checks import require
from .._inputs.containers import as_numbers
from .._inputs.types import Bounds, Data
from .domains import Box, limits_of
from .field import Field
from .function import LONGEST, Function, framed
from .terraces import Terraces, terraces

MOST_AXES = 4  # A point reads six values along each.
LONGEST_SCALE = 4.0  # Steps. A smooth array is crossed in strides of up to so many.
SAMPLED_ROWS = 64  # Along each axis, to measure how smooth it is.
BARRIER = 2.0  # Ranges of the values, by which a hole lies below an ascent or above a descent.
MOST_DETAIL = 2**17  # Points that fill the box by default: about 50 for each along a cube's edge.


class _Table(Pytree):
    """An array, with two more values past each end, as a function of the offset from its first."""

    values: Float[Array, "*shape"]
    terraced: Array | None  # Near a plateau, where no peak may rise between the values.
    holes: Array | None
    steps: Float[Array, " d"]
    depth: Scalar  # By which holes are sunk, so that no ascent enters. A descent's is negative.

    stays_on_device = True

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        place, last = x / self.steps, np.array(self.values.shape) - 5
        corner = jnp.clip(jnp.floor(constant(place)), 0, last - 1)
        t = place - corner
        # At an end, `clip` would halve the derivative.
        t = jnp.where(t < -0.01, -0.01, jnp.where(t > 1.01, 1.01, t))

        def window(a: Array) -> Array:
            return lax.dynamic_slice(a, tuple(corner.astype(np.int32)), (6,) * len(x))

        near, inside = window(self.values), True
        if self.holes is not None:
            holes = window(self.holes)
            near, inside = near - self.depth * holes, ~holes[tuple(2 + (t > 0.5))]
        level = near[(2,) * len(x)]  # Taken out, so that derivatives keep their digits.
        near = near - level
        smooth = jnp.ones(near.shape, bool) if self.terraced is None else ~window(self.terraced)
        for _ in x:
            near = jnp.moveaxis(_coefficients(near, smooth[2:4]), 0, -1)
            smooth = jnp.moveaxis(jnp.repeat(smooth[2:4], 3, axis=0), 0, -1)
        for axis in range(len(x)):
            near = reduce(
                jnp.add, [w * row for w, row in zip(_weights(t[axis]), near, strict=True)]
            )
        return (level + near) * jnp.where(inside, 1, np.nan)


def _coefficients(v: Float[Array, "6 ..."], smooth: Array) -> Float[Array, "6 ..."]:
    """Those that the middle two of six values set."""
    rises = jnp.diff(v, axis=0)
    bends = jnp.diff(rises, axis=0)
    before, after = rises[1:3], rises[2:4]
    bend = _least(bends[1:3], 2 * _least(bends[:2], bends[2:])) * smooth
    most = abs(_least(before, after)) + abs(bend) / 2
    slope = jnp.clip((before + after) / 2, -most, most)
    # A lone peak is rounded, and not flat.
    peak = 2 * _least(after, -before) * smooth
    bend = jnp.where(abs(peak) > abs(bend), peak, bend)
    side = v[2:4] + bend / 27
    return jnp.stack([side - slope / 3, v[2:4] - bend / 54, side + slope / 3], 1).reshape(v.shape)


def _least(a: Array, b: Array) -> Array:
    """The one nearer to 0, or 0 if their signs differ."""
    return jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), 0))


def _weights(t: Float[Array, ""]) -> Float[Array, " 6"]:
    u = 3 * t + 1 - np.arange(6, dtype=t.dtype)
    a = jnp.where(u < 0, -u, u)
    return jnp.where(a < 1, 2 / 3 - a * a * (1 - a / 2), jnp.where(a < 2, (2 - a) ** 3 / 6, 0))


class GridField(Function):
    """What `grid_field` makes."""

    terraces: Terraces | None

    def summits(self, z: Float[Array, "m d"], direction: Scalar) -> Float[Array, "m d"]:
        if self.terraces is None:
            return z
        steps = for_call(cast(_Table, self.call).steps, z)
        places = self._argument(self.frame.to_data(z)) / steps
        moved = self.terraces.summits(places, direction)
        ends = self.frame.from_data(self.frame.origin + moved * steps)
        return namespace(z).where((moved == places).all(1)[:, None], z, ends).astype(z.dtype)

    def values(self, periodic: np.ndarray) -> np.ndarray:
        """The array that it goes through."""
        table, inner = cast(_Table, self.call), tuple(slice(2, -2 - int(wrap)) for wrap in periodic)
        values = self.baseline + np.exp(self.unit) * np.asarray(table.values, float)
        return (values if table.holes is None else np.where(table.holes, np.nan, values))[inner]

    def _argument(self, x: Array) -> Array:
        return x - self.frame.origin

    def facing(self, direction: Scalar) -> Self:
        table = cast(_Table, self.call)
        return replace(self, call=replace(table, depth=np.float64(BARRIER) * direction))

    @property
    def detail(self) -> int:
        return min(
            int(np.prod(np.array(cast(_Table, self.call).values.shape) - 4)) // 4, MOST_DETAIL
        )


@entry()
def grid_field(
    values: Data, bounds: Bounds | None = None, *, periodic: bool | Sequence[bool] = False
) -> Field:
    """A twice differentiable field through an array, such as a terrain or an image.

    It meets every value, and does not overshoot at a step or a plateau.

    Args:
        values: an array of one to four dimensions. NaN marks a hole, which flows do not enter. The
            field is NaN wherever the nearest value is.
        bounds: `(lower, upper)`, where the first and the last value lie. By default `values[i, j]`
            lies at (i, j).
        periodic: whether each axis wraps. Its upper bound is then one step past the last value.

    Returns:
        The field, which has derivatives with respect to the values.

    Raises:
        ValueError: if there are too many dimensions, an axis has fewer than two values, or a value
            is infinite. Under `jit`, also if one is NaN.

    Example:
        >>> import msjax
        >>> f = msjax.grid_field([0, 3, 4, 3, 0, 0, 2, 0], (0, 70))
        >>> msjax.morse_smale(f).maxima.round(2).ravel(), f([10, 15]).round(3)
        (array([20., 60.]), array([3.   , 3.625]))
    """
    v = as_numbers(values, "values").values
    d, xp = v.ndim, namespace(v)
    if not 0 < d <= MOST_AXES or min(v.shape) < 2:
        raise ValueError(
            f"`values` has shape {v.shape}. Pass 1 to 4 axes, of 2 values or more each."
        )
    wraps = limits_of(Box(0, 1, periodic), d, None)[1]
    spans = np.array(v.shape) - ~wraps
    lower, upper = as_bounds((0, spans) if bounds is None else bounds, d)
    lower = require(lower, lower < upper, "bounds", "has no width", "Widen it.", axis="column")
    v, holes = _without_holes(v)
    least, most = constant((v.min(), v.max()))
    size, middle = xp.where(most > least, most - least, 1), (least + most) / 2
    v = ((v - middle) / size).astype(float_type())
    plateaus = terraces(for_call(constant(v)), holes, wraps)
    v = _extended(v, wraps, mode="reflect", reflect_type="odd")  # So that the slope goes on.
    holes = None if holes is None else _extended(holes, wraps, mode="edge")

    steps = (upper - lower) / spans
    scales = constant(namespace(steps).maximum(steps.min(), steps / LONGEST))
    scales = scales * (_smoothness(constant(v)) if holes is None else 1)
    ends = np.where(wraps, [lower, upper], [[-np.inf], [np.inf]]) if wraps.any() else None
    corners = precise(namespace(lower, upper).stack([lower, upper]))
    frame, _ = framed(
        None if ends is None else Box(ends[0], ends[1], wraps), constant(lower), scales, corners
    )
    v, terraced, holes = jax.device_put((v, _terraced(constant(v)), holes))
    table = _Table(v, terraced, holes, steps, np.float64(0))
    return GridField(frame, corners, xp.log(size), middle, None, table, np.float64(1), plateaus)


def _without_holes(v: Array) -> tuple[Array, np.ndarray | None]:
    """With the nearest value in each, and where they were."""
    message = "`values` holds an infinite value, no number at all, or NaN under `jit`."
    if is_traced(known := constant(v)):
        return refuse_if(v, ~jnp.isfinite(v).all(), message), None
    holes = np.isnan(known := np.asarray(known))
    v = refuse_if(v, np.isinf(known).any() or holes.all(), message)
    if not holes.any():
        return v, None
    nearest: Any = ndimage.distance_transform_edt(
        holes, return_distances=False, return_indices=True
    )
    return v[tuple(nearest)], holes


def _extended(v: Array, wraps: np.ndarray, **past_an_end: Any) -> Array:
    """With two more values past each end. The upper end of a period lies a step farther."""
    for axis, wrap in enumerate(wraps):
        ends = [(2, 2 + int(wrap)) if j == axis else (0, 0) for j in range(v.ndim)]
        v = namespace(v).pad(v, ends, **(dict(mode="wrap") if wrap else past_an_end))
    return v


def _terraced(v: Array) -> Array | None:
    """The values within two steps of three equal ones in a row. Two may lie astride a peak."""
    xp, axes = namespace(v), range(v.ndim)
    flat = reduce(xp.logical_or, [(v == xp.roll(v, 1, j)) & (v == xp.roll(v, -1, j)) for j in axes])
    if xp is np and not flat.any():
        return None
    for j in axes:
        flat = reduce(xp.logical_or, [xp.roll(flat, shift, j) for shift in range(-2, 3)])
    return flat


def _smoothness(v: Array) -> Array:
    """About the steps within which the slope turns, along the roughest axis."""
    xp, found = namespace(v), []
    for axis in range(v.ndim):
        some = tuple(
            slice(None, None, 1 if j == axis else 1 + n // SAMPLED_ROWS)
            for j, n in enumerate(v.shape)
        )
        rises, bends = (abs(xp.diff(v[some], k, axis)).max() for k in (1, 2))
        found.append(xp.where(bends > 0, ratio(rises, bends), LONGEST_SCALE))
    return xp.clip(xp.stack(found).min(), 1, LONGEST_SCALE)
