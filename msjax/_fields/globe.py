"""The frame of the sphere."""

from collections.abc import Callable
from dataclasses import KW_ONLY

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .._arrays.algebra import length, matmul, root, sandwich
from .._arrays.namespace import Array, epsilon, namespace
from .._arrays.precise import Precise
from .._inputs.checks import require
from .._inputs.types import Columns
from .curved import Curved, angle_of

DEGREE = np.pi / 180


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
        angles = angle_of(v[..., 1], v[..., 0]), angle_of(v[..., 2], length(v[..., :2]))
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
