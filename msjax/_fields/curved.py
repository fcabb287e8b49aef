"""Frames for angles and for the globe: z lies on circles, or on a sphere, in a flat space.

A Gaussian of that space is there the kernel of von Mises, or of von Mises and Fisher. So sums,
neighbours and bins need not know of any seam.
"""

import abc
from dataclasses import KW_ONLY

import numpy as np
from jaxtyping import Float

from .._arrays.algebra import matmul, ratio, root, sandwich
from .._arrays.errors import refuse_if
from .._arrays.keys import generic_directions
from .._arrays.namespace import Array, Scalar, constant, epsilon, namespace
from .._arrays.precise import Precise, precise
from .._arrays.rows import take
from .._sums.moments import NOT_ASKED
from .frame import Frame


class Curved(Frame):
    """The first columns of z belong to those of x. Each round part adds one more."""

    _: KW_ONLY
    limits: Precise  # Positions are reported between these.

    @property
    @abc.abstractmethod
    def members(self) -> Float[np.ndarray, "parts r"]:
        """1 in the columns of z that make up each circle or sphere."""

    @property
    @abc.abstractmethod
    def wraps(self) -> np.ndarray:
        """Which columns of x are periodic."""

    @property
    @abc.abstractmethod
    def radii(self) -> Float[Array, " parts"]:
        """In bandwidths."""

    @property
    def rank(self) -> int:
        return self.members.shape[1]

    @property
    def freedom(self) -> int:
        return self.scale.shape[-1]

    @property
    def longest_step(self) -> Scalar:
        return self.radii.min() / 2

    @property
    def _round(self) -> np.ndarray:
        return self.members.any(0)

    @property
    def _periods(self) -> Float[Array, " d"]:
        return self.limits.whole[1] - self.limits.whole[0]

    @property
    def _same_part(self) -> Float[np.ndarray, "r r"]:
        """1 for each pair of columns that belong to one circle or sphere."""
        return self.members.T @ self.members

    def _each(self, values: Array) -> Array:
        """In each round column, the sum over its part."""
        return matmul(values, self._same_part)

    def _outward(self, z: Array) -> Array:
        """The unit normals of all parts, side by side. A part's centre goes to its last axis."""
        squares = self._each(z * z)
        centre = squares == 0
        return (z * self._round + centre * (np.arange(self.rank) >= self.freedom)) / (
            squares + centre
        ) ** 0.5

    def _across(self, z: Array) -> Float[Array, "m r r"]:
        normal = self._outward(z)
        return normal[:, None] * normal[..., None] * self._same_part

    def is_like(self, other: Frame) -> bool:
        if not isinstance(other, type(self)) or (self.wraps != other.wraps).any():
            return False
        gaps = (self._periods - other._periods) * self.wraps
        return namespace(gaps) is not np or bool((abs(gaps) <= 1e-6 * abs(self._periods)).all())

    def onto(self, z: Array) -> Array:
        return z * ~self._round + self._outward(z) * matmul(self.radii, self.members)

    def between(self, a: Array, b: Array, share: Scalar) -> Array:
        xp, flat, (a, b) = namespace(a, b), super().between(a, b, share), map(self._outward, (a, b))
        cosine = self._each(a * b)
        # Opposite points have many shortest ways, of which the nudge picks one.
        way = b + epsilon() ** 0.5 * (cosine < -0.999) * generic_directions(self.rank, 1).T
        way = way - a * self._each(a * way)
        sine = root(self._each(way * way))
        angle = share * angle_of(sine, cosine)
        return self.onto(
            xp.where(self._round, a * xp.cos(angle) + ratio(way, sine) * xp.sin(angle), flat)
        )

    def carried(self, vectors: Array, a: Array, b: Array) -> Array:
        a, b = self._outward(a), self._outward(b)
        return vectors - (a + b) * ratio(self._each(vectors * b), 1 + self._each(a * b))

    def held(self, curvature: Array, z: Array, sign: Scalar) -> Array:
        size = 2 * self.freedom * abs(curvature).max((1, 2), keepdims=True)
        return curvature + sign * size * self._across(z)

    def restricted(self, z: Array, gradient: Array, curvature: Array) -> tuple[Array, Array]:
        if gradient is NOT_ASKED:
            return gradient, curvature
        normal = self._outward(z)
        rise = self._each(gradient * normal)
        if curvature is not NOT_ASKED:  # The surface bends away from the gradient across it.
            bend = (rise * matmul(1 / self.radii, self.members))[:, None] * np.eye(self.rank)
            curvature = sandwich(np.eye(self.rank) - self._across(z), curvature - bend)
        return gradient - rise * normal, curvature

    def _in_z(self, z: Array, parts: list[Array]) -> list[Array]:
        tangents, (value, *rest) = self.tangents(z), parts
        gradient = [matmul(a[:, None], tangents)[:, 0] for a in rest[:1]]
        return [value, *gradient, *(matmul(tangents.mT, matmul(a, tangents)) for a in rest[1:])]

    def jacobian(self, z: Array) -> Array:
        return self.tangents(z) / self.scale[:, None]

    def basis(self, z: Array) -> Array:
        return self.tangents(z).mT * self.scale

    def into(self, other: Frame) -> tuple[Array, Array]:
        xp, flat = namespace(self.scale, other.scale), ~self._round
        a, b = constant((self, other))
        turns = self._outward(b.from_data(a.position(xp.eye(self.rank)))) * self._same_part
        ratios = self.scale / other.scale
        ratios = xp.concatenate([ratios, ratios[self.members.argmax(1)]])
        return (turns + np.diag(flat)) * ratios, other.from_data(self.origin) * flat

    def box(self, corners: Precise) -> Array:
        """The walls of a round column lie beyond its reach."""
        xp, scaled = namespace(corners.high, self.scale), (corners - self.origin) / self.scale
        whole = take(corners, np.int32(1)) - take(corners, np.int32(0)) >= 0.99999 * self._periods
        message = (
            "`bounds` cannot cut a periodic column or the sphere. Pass the domain's own there."
        )
        scaled = refuse_if(scaled, (~whole & self._round[: self.freedom]).any(), message)
        far = np.array([[-1], [1]]) * constant(matmul(2 * self.radii + 1, self.members))
        return xp.where(self._round, far, xp.pad(scaled, ((0, 0), (0, len(self.members)))))

    def corners(self, ends: Array) -> Array:
        flat = super().corners(ends[:, : self.freedom])
        return namespace(flat).where(self._round[: self.freedom], self.limits.whole, flat)

    @property
    def half_periods(self) -> Array:
        return namespace(self._periods).where(self.wraps, self._periods / 2, np.inf)

    def centres(self, x: Precise, labels: Array, k: int) -> Array:
        return self.to_data(super().centres(precise(self.from_data(x)), labels, k))

    def near(self, x: Precise, others: Array) -> Precise:
        turns = namespace(others, x.high).round(ratio(others - x, self._periods))
        return x + constant(turns * self._periods * self.wraps)

    def _wrapped(self, offsets: Array) -> Array:
        """Offsets from the origin, turned to lie within the limits."""
        xp, start = namespace(offsets, self.scale), (self.limits - self.origin)[0]
        # Rounding does not move a position at the lower limit to the upper one.
        turns = xp.floor(ratio(offsets - start, self._periods) + 1e-12)
        return offsets - constant(turns * self._periods * self.wraps)


def angle_of(sine: Array, cosine: Array) -> Array:
    """With a derivative of 0 at the centre, where padding lies."""
    return namespace(sine, cosine).arctan2(sine, cosine + ((sine == 0) & (cosine == 0)))
