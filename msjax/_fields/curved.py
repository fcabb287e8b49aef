"""Frames for angles and for the globe: z lies on circles, or on a sphere, in a flat space.

A Gaussian of that space is there the kernel of von Mises, or of von Mises and Fisher. So sums,
neighbours and bins need not know of any seam.
"""

import abc
from collections.abc import Callable
from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import i0e
from jaxtyping import Float, PRNGKeyArray
from scipy import special

from .._arrays.algebra import length, matmul, ratio, root, sandwich
from .._arrays.errors import refuse_if
from .._arrays.keys import generic_directions
from .._arrays.namespace import Array, Scalar, constant, epsilon, namespace
from .._arrays.precise import Precise, precise
from .._arrays.pytree import static
from .._arrays.rows import take
from .._inputs.checks import require
from .._inputs.types import Columns
from .._sums.moments import NOT_ASKED
from .frame import Frame

DEGREE = np.pi / 180
PROPOSALS = 24  # For a draw on a circle. Each is taken with a chance of 2/π at least.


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

    def _each(self, values: Array) -> Array:
        """In each round column, the sum over its part."""
        return matmul(values, self.members.T @ self.members)

    def _outward(self, z: Array) -> Array:
        """The unit normals of all parts, side by side. A part's centre goes to its last axis."""
        z = z + (self._each(z * z) == 0) * (np.arange(self.rank) >= self.freedom)
        return ratio(z, root(self._each(z * z)))

    def _across(self, z: Array) -> Float[Array, "m r r"]:
        normal = self._outward(z)
        return normal[:, None] * normal[..., None] * (self.members.T @ self.members)

    def is_like(self, other: Frame) -> bool:
        if not isinstance(other, type(self)) or (self.wraps != other.wraps).any():
            return False
        gaps = (self._periods - other._periods) * self.wraps
        return namespace(gaps) is not np or bool((abs(gaps) <= 1e-6 * abs(self._periods)).all())

    def onto(self, z: Array) -> Array:
        return z * ~self._round + self._outward(z) * matmul(self.radii, self.members)

    def between(self, a: Array, b: Array, share: Scalar) -> Array:
        xp, flat, (a, b) = namespace(a, b), super().between(a, b, share), map(self._outward, (a, b))
        # Opposite points have many shortest ways, of which the nudge picks one.
        way = (
            b + epsilon() ** 0.5 * (self._each(a * b) < -0.999) * generic_directions(self.rank, 1).T
        )
        way = way - a * self._each(a * way)
        sine = root(self._each(way * way))
        angle = share * _angle(sine, self._each(a * b))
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
        turns = self._outward(b.from_data(a.position(xp.eye(self.rank)))) * (
            self.members.T @ self.members
        )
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


class Rings(Curved):
    """A periodic column is the sine of its angle, and its cosine comes after the others."""

    _: KW_ONLY
    periodic: tuple[bool, ...] = static()

    @property
    def wraps(self) -> np.ndarray:
        return np.array(self.periodic)

    @property
    def members(self) -> np.ndarray:
        return np.hstack([np.eye(self.freedom)[self.wraps], np.eye(self.wraps.sum())])

    @property
    def radii(self) -> Array:
        return (self._periods / self.scale)[..., self.wraps] / (2 * np.pi)

    def _joined(self, u: Array, sines: Array, cosines: Array) -> Array:
        places = self.members[:, : self.freedom]
        return namespace(u, sines).concatenate(
            [u * ~self.wraps + matmul(sines, places), cosines], -1
        )

    def _projected(self, u: Array) -> Array:
        xp, angles = namespace(u, self.scale), u[..., self.wraps] / self.radii
        return self._joined(u, self.radii * xp.sin(angles), self.radii * xp.cos(angles))

    def displacement(self, z: Array) -> Array:
        u, cosines = z[..., : self.freedom], z[..., self.freedom :]
        sines = u[..., self.wraps]
        arcs = self.radii * _angle(sines, cosines)
        return self._wrapped(self.scale * self._joined(u, arcs, cosines)[..., : self.freedom])

    def tangents(self, z: Array) -> Array:
        normal, d = self._outward(z), self.freedom
        ways = self._joined(1 + 0 * z[:, :d], normal[:, d:], -normal[:, :d][:, self.wraps])
        return ways[:, None] * np.hstack([np.eye(d), self.members[:, :d].T])

    def lifted(self, z: Array, at: Callable[[Array], list[Array]]) -> list[Array]:
        return self._in_z(z, at(self.to_data(z)))

    def fill(self, shares: Array, lower: Array, upper: Array) -> Array:
        xp, d = namespace(lower, self.scale), self.freedom
        flat = lower[:d] * (1 - shares) + upper[:d] * shares
        return self._projected(xp.where(self.wraps, shares * self._periods / self.scale, flat))

    def sides(self, lower: Array, upper: Array) -> Array:
        flat = (upper - lower)[: self.freedom] * self.scale
        return namespace(flat).where(self.wraps, self._periods, flat)

    def log_mass(self, log_widths: Array) -> Array:
        xp = namespace(log_widths, self.scale)
        concentrations = self.radii**2 * xp.exp(-2 * log_widths)[..., None]
        bessel = special.i0e(concentrations) if xp is np else i0e(concentrations)
        flat = (~self.wraps).sum() * (log_widths + np.log(2 * np.pi) / 2)
        return flat + xp.log(2 * np.pi * self.radii * bessel).sum(-1)

    def scattered(self, key: PRNGKeyArray, z: Array, widths: Array) -> Array:
        xp, (flat, round_), d = namespace(z), jax.random.split(key), self.freedom
        u = self.displacement(z) / self.scale
        arcs = self.radii * xp.asarray(_von_mises(round_, self.radii / widths))
        steps = self._joined(super().scattered(flat, 0 * u, widths), arcs, arcs)[:, :d]
        return self._projected(u + steps)


class Globe(Curved):
    """Longitude and latitude, in degrees. Derivatives are by arc, to the east and to the north."""

    _: KW_ONLY
    turn: Float[Array, "3 3"]  # To the sample's own axes, so that turning it changes no rounding.

    @property
    def wraps(self) -> np.ndarray:
        return np.array([True, False])

    @property
    def members(self) -> np.ndarray:
        return np.ones((1, 3))

    @property
    def radii(self) -> Array:
        return 1 / (DEGREE * self.scale[..., :1])

    def _projected(self, u: Array) -> Array:
        return self.radii * matmul(on_unit_sphere(u * self.scale), self.turn)

    def displacement(self, z: Array) -> Array:
        xp, v = namespace(z, self.turn), matmul(z, self.turn.T)
        angles = _angle(v[..., 1], v[..., 0]), _angle(v[..., 2], length(v[..., :2]))
        return self._wrapped(xp.stack(angles, axis=-1) / DEGREE)

    def inside(self, result: Array, x: Array | Precise, name: str, columns: Columns) -> Array:
        good = (abs(x - self.origin) <= 90 + 1e-4) | self.wraps
        remedy = "Pass the longitude first, and then the latitude, from -90 to 90 degrees."
        return require(result, good, name, "lies outside the domain", remedy, columns)

    def tangents(self, z: Array) -> Array:
        xp, x = namespace(z, self.turn), self.displacement(z)
        east, north = (
            on_unit_sphere(x * self.wraps + 90 * self.wraps),
            on_unit_sphere(x + 90 * ~self.wraps),
        )
        return matmul(xp.stack([east, north], axis=1), self.turn)

    def lifted(self, z: Array, at: Callable[[Array], list[Array]]) -> list[Array]:
        """Longitude is singular at a pole, so there the function is continued from beside it."""
        xp, edge = namespace(z), np.array([np.inf, 90 - epsilon() ** (1 / 3) / DEGREE])
        x = xp.clip(self.to_data(z), -edge, edge)
        beside, latitude = self.from_data(x), DEGREE * x[:, 1]
        value, gradient, hessian = at(x)
        stretch = xp.stack([1 / xp.cos(latitude), xp.ones_like(latitude)], axis=1)
        gradient, hessian = gradient * stretch, hessian * stretch[:, None] * stretch[..., None]
        east, north = gradient.T * xp.tan(latitude) / self.radii
        hessian = hessian + xp.stack([-north, east, east, 0 * east], axis=1).reshape(-1, 2, 2)
        value, gradient, hessian = self._in_z(beside, [value, gradient, hessian])
        change = matmul(hessian, (z - beside)[..., None])[..., 0]
        value = value + ((gradient + change / 2) * (z - beside)).sum(1)
        along = np.eye(3) - self._across(z)
        return [value, self.carried(gradient + change, beside, z), sandwich(along, hessian)]

    def fill(self, shares: Array, lower: Array, upper: Array) -> Array:
        x = np.c_[360 * shares[:, 0], np.arcsin(2 * shares[:, 1] - 1) / DEGREE]
        return self.radii * on_unit_sphere(x)

    def sides(self, lower: Array, upper: Array) -> Array:
        return np.array([360, 2 / DEGREE])

    def log_mass(self, log_widths: Array) -> Array:
        xp = namespace(log_widths, self.scale)
        concentrations = self.radii[0] ** 2 * xp.exp(-2 * log_widths)
        return 2 * log_widths + xp.log(-2 * np.pi * xp.expm1(-2 * concentrations))

    def scattered(self, key: PRNGKeyArray, z: Array, widths: Array) -> Array:
        xp, concentrations = namespace(z), (self.radii / widths) ** 2
        share, bearing = xp.asarray(jax.random.uniform(key, (2, len(z), 1)), float)
        drop = -xp.log1p(share * xp.expm1(-2 * concentrations)) / concentrations
        east, north = self.tangents(z).swapaxes(0, 1)
        way = east * xp.cos(2 * np.pi * bearing) + north * xp.sin(2 * np.pi * bearing)
        return (1 - drop) * z + self.radii * root(drop * (2 - drop)) * way


def on_unit_sphere(degrees: Float[Array, "*m 2"]) -> Float[Array, "*m 3"]:
    xp = namespace(degrees)
    cos, sin = xp.cos(DEGREE * degrees), xp.sin(DEGREE * degrees)
    return xp.stack([cos[..., 0] * cos[..., 1], sin[..., 0] * cos[..., 1], sin[..., 1]], axis=-1)


def _angle(sine: Array, cosine: Array) -> Array:
    """With a derivative of 0 at the centre, where padding lies."""
    return namespace(sine, cosine).arctan2(sine, cosine + ((sine == 0) & (cosine == 0)))


@jax.jit
def _von_mises(key: PRNGKeyArray, sharpness: Array) -> Array:
    """Angles of concentration `sharpness`², by rejection from a Gaussian that lies above."""

    def propose(angles: Array, key: PRNGKeyArray) -> tuple[Array, None]:
        a, b = jax.random.split(key)
        u = jax.random.truncated_normal(a, -2 * sharpness, 2 * sharpness, sharpness.shape)
        new = np.pi / 2 * u / sharpness
        chance = jnp.exp(u * u / 2 - 2 * (sharpness * jnp.sin(new / 2)) ** 2)
        return jnp.where(jax.random.uniform(b, new.shape) < chance, new, angles), None

    return lax.scan(propose, jnp.zeros_like(sharpness), jax.random.split(key, PROPOSALS))[0]
