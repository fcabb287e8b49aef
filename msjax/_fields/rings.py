"""The frame of a box with periodic columns, each of which is a circle."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import i0e
from jaxtyping import PRNGKeyArray
from scipy import special

from .._arrays.algebra import matmul
from .._arrays.namespace import Array, namespace
from .._arrays.pytree import static
from .curved import Curved, angle_of

PROPOSALS = 24  # For a draw on a circle. Each is taken with a chance of 2/π at least.


class Rings(Curved):
    """A periodic column is the sine of its angle, and its cosine comes after the others."""

    _: KW_ONLY
    periodic: tuple[bool, ...] = static()

    @property
    def wraps(self) -> np.ndarray:
        return np.array(self.periodic)

    @property
    def members(self) -> np.ndarray:
        return _circles(self.periodic)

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
        arcs = self.radii * angle_of(sines, cosines)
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


@cache
def _circles(periodic: tuple[bool, ...]) -> np.ndarray:
    """Cached, since each step of a flow asks some fifty times."""
    return np.hstack([np.eye(len(periodic))[np.array(periodic)], np.eye(sum(periodic))])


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
