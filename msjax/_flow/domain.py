"""Where flows run: how to move, how far apart two points are, and where the walls are."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float

from .._arrays.algebra import matmul
from .._arrays.keys import even_points
from .._arrays.namespace import Array, Count, epsilon, namespace
from .._arrays.precise import Precise
from .._arrays.pytree import Pytree
from .._fields.frame import Frame


class Domain(Pytree):
    """A box on the frame's surface. Its corners are measured along the frame's normals."""

    frame: Frame
    lower: Float[Array, " d"]
    upper: Float[Array, " d"]

    def move(self, z: Float[Array, "*m d"], step: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """Where a step leads, which ends at a wall."""
        return self.clip(z + step)

    def chord(self, a: Float[Array, "*m d"], b: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """The straight step from a to b."""
        return b - a

    def middle(self, a: Float[Array, "*m d"], b: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        return self.frame.between(a, b, 0.5)

    def clip(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        xp, u = namespace(z, self.lower, self.upper), self.frame.skew(self.frame.onto(z))
        inside = xp.minimum(xp.maximum(u, self.lower), self.upper)
        return inside if self.frame.normals is None else z + self.frame.unskew(inside - u)

    def enter(self, x: Float[Array, "m d"] | Precise) -> Float[Array, "m d"]:
        """Points in the data's units, moved onto the box and into the frame."""
        u = self.frame.resolved(self.frame.along_normals(x), x, "points")
        u = self.frame.inside(u, x, "points", None)
        return self.frame.unskew(namespace(u, self.lower).clip(u, self.lower, self.upper))

    def fill(self, n: int) -> Float[Array, "n d"]:
        """n points spread evenly over it."""
        return self.frame.fill(even_points(n, self.frame.freedom), self.lower, self.upper)

    @property
    def open_columns(self) -> Bool[Array, " d"]:
        """Those in which it has a width."""
        return self.upper > self.lower

    @property
    def corners(self) -> Float[Array, "2 d"]:
        """In the data's units, unless the frame has axes."""
        return self.frame.corners(namespace(self.lower).stack([self.lower, self.upper]))

    @property
    def volume(self) -> Float[Array, ""]:
        """In the data's units, and in the open columns."""
        sides = self.frame.sides(self.lower, self.upper)
        return namespace(sides).where(sides > 0, sides, 1).prod()

    @property
    def dimension(self) -> Count:
        """The directions in which a flow can move."""
        return self.open_columns.sum() - self.frame.rank + self.frame.freedom

    def within(self, z: Float[Array, "m d"]) -> Bool[Array, "m d"]:
        """The columns in which each point lies strictly between the walls."""
        return namespace(z).minimum(*self.to_walls(z)) > 0

    def to_walls(self, z: Float[Array, "m d"]) -> tuple[Float[Array, "m d"], Float[Array, "m d"]]:
        """The distances to the lower faces and to the upper ones."""
        u = self.frame.skew(z)
        return u - self.lower, self.upper - u

    def touching(self, z: Float[Array, "m d"]) -> Bool[Array, "m d"]:
        """The columns on whose faces each point lies."""
        return namespace(z).minimum(*self.to_walls(z)) < touching_distance()

    def on_face(self, z: Float[Array, "m d"]) -> Bool[Array, " m"]:
        """Whether each point is on a face. A constant column, which all touch, does not count."""
        return (self.touching(z) & self.open_columns).any(1)

    def along(self, z: Float[Array, "m d"], faces: Bool[Array, "m d"]) -> Float[Array, "m d d"]:
        """The projector onto the directions that run along the surface and all of these faces."""
        xp, normals = namespace(faces), self.frame.normals
        identity = xp.eye(faces.shape[1])
        if normals is None:
            tangents = self.frame.tangents(z)
            return matmul(tangents.mT, tangents) * ~faces[:, None]
        rows = normals * faces[..., None]
        gram = matmul(rows, rows.swapaxes(1, 2)) + identity * ~faces[:, None]
        return identity - matmul(rows.swapaxes(1, 2), xp.linalg.solve(gram, rows))


def touching_distance() -> float:
    """A point this near a face is on it."""
    return 0.3 * epsilon() ** 0.5


def pressed_faces(
    normals: Array | None, gradient: Array, error: Array, at_lower: Array, at_upper: Array
) -> tuple[Bool[Array, "d m"], Float[Array, "d d m"]]:
    """The faces that hold each point back, and the projector onto the directions left free.

    Points lie along the last axis.
    """
    d = len(gradient)
    outward = at_upper.astype(gradient.dtype) - at_lower
    shut = at_lower & at_upper
    if normals is None:
        pressed = shut | (outward * gradient > error)
        return pressed, np.eye(d)[..., None] * ~pressed

    # Slanted faces push on each other, so the set that bears the load is found by pivoting.
    gram, push = matmul(normals, normals.T), matmul(normals, gradient).T

    def inverse(pressed: Array) -> Array:
        both = pressed[:, None] & pressed[..., None]
        return jnp.linalg.inv(jnp.where(both, gram, np.eye(d))) * both

    def pivot(_: int, pressed: Array) -> Array:
        load = (inverse(pressed) * push[:, None]).sum(2)
        wants = outward.T * jnp.where(pressed, load, push - matmul(load, gram)) > error[:, None]
        wrong = (wants | shut.T) != pressed
        return pressed ^ (wrong & (wrong.cumsum(1) == 1))

    pressed = lax.fori_loop(0, 2 * d, pivot, shut.T | (outward.T * push > error[:, None]))
    projector = np.eye(d) - matmul(normals.T, matmul(inverse(pressed), normals))
    return pressed.T, projector.transpose(1, 2, 0)
