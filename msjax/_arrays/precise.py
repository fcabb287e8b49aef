"""Positions in the data's units that keep their digits when JAX rounds them to float32."""

import numpy as np
from jax import lax

from .namespace import Array, float_type, is_traced, namespace
from .pytree import Pytree


class Precise(Pytree):
    """high + low, where rounding leaves `high` as it is. A difference is a plain array."""

    high: Array
    low: Array

    __array_ufunc__ = None  # So that NumPy leaves `array - precise` to this class.

    @property
    def whole(self) -> Array:
        return self.high + self.low

    def __add__(self, offset: Array) -> "Precise":
        if namespace(self.high, self.low, offset) is np:
            return precise(self.whole + offset)
        low = self.low + offset
        return Precise(namespace(low).broadcast_to(self.high, low.shape), low)

    def __sub__(self, other: "Array | Precise") -> Array:
        return _difference(self, other)

    def __rsub__(self, other: Array) -> Array:
        return _difference(other, self)


def split(points: Array) -> Precise:
    """In the precision of programs, where the second part keeps the digits of far points."""
    high = points.astype(float_type())
    return Precise(high, (points - high).astype(float_type()))


def precise(x: Array | Precise) -> Precise:
    """With no digit lost on the host, even of values that are too large to be split."""
    if isinstance(x, Precise):
        return x
    if namespace(x) is not np:
        return Precise(x, namespace(x).zeros_like(x))
    with np.errstate(over="ignore"):
        high = np.asarray(x).astype(float_type()).astype(float)
    high = np.where(np.isfinite(high), high, x)
    return Precise(high, x - high)


def about_middle(rows: Array, *others: object) -> tuple[Precise, Array]:
    """An origin, and rows from it. It is 0 unless a traced call is about to round host rows."""
    at_risk = namespace(rows) is np and is_traced(others)
    origin = precise(np.median(rows, axis=0) if at_risk else np.zeros(rows.shape[1:]))
    return origin, rows - origin if at_risk else rows


def _difference(a: Array | Precise, b: Array | Precise) -> Array:
    parts = [(x.high, x.low) if isinstance(x, Precise) else (x,) for x in (a, b)]
    if namespace(*parts[0], *parts[1]) is np:
        return np.subtract(*(sum(rest, first) for first, *rest in parts))
    a, b = precise(a), precise(b)
    # XLA would otherwise add the constants of both terms first.
    return lax.optimization_barrier(a.high - b.high) + (a.low - b.low)
