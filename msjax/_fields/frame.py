"""The coordinates in which a field flows."""

from collections.abc import Callable
from typing import cast

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from .._arrays.algebra import matmul, ratio
from .._arrays.namespace import Array, Scalar, epsilon, namespace
from .._arrays.precise import Precise
from .._arrays.pytree import Pytree
from .._arrays.rows import totals
from .._inputs.checks import check_digits, check_reach, require
from .._inputs.types import Columns
from .._sums.sources import Sources
from .walls import Walls, beyond, mirrored

ON_AXES = (
    "it lies on principal axes, as that of a default clustering in many columns does. "
    "Make one on all columns with `msjax.kde(data, clustering.bandwidth)`."
)


class Frame(Pytree):
    """x = origin + scale · (normals z). In z the kernel is round, with a bandwidth of 1.

    Row j of `normals` is the unit normal in z of the box's faces for column j. It is
    None, the identity, unless the bandwidth is a matrix. With orthonormal `axes`, z has fewer
    columns than x, and x = origin + scale · (axes z): a field then depends on those axes alone.
    """

    origin: Precise
    scale: Float[Array, " d"]
    normals: Float[Array, "d d"] | None = None
    axes: Float[Array, "d r"] | None = None
    walls: Walls | None = None

    @property
    def rank(self) -> int:
        """The number of columns of z."""
        return (self.scale if self.axes is None else self.axes).shape[-1]

    @property
    def freedom(self) -> int:
        """The dimension of the surface that z lies on."""
        return self.rank

    def from_data(self, x: Float[Array, "*m d"] | Precise) -> Float[Array, "*m d"]:
        return self.unskew(self.along_normals(x))

    def admit(self, x: Float[Array, "m d"], name: str, columns: Columns) -> Float[Array, "m d"]:
        """`from_data`, or an error that names a value which lies too far out."""
        scaled = check_reach((x - self.origin) / self.scale, name, columns)
        scaled = self.inside(self.resolved(scaled, x, name), x, name, columns)
        return self.unskew(self._projected(scaled))

    def inside(self, result: Array, x: Array | Precise, name: str, columns: Columns) -> Array:
        """`result`, or an error that names a point which lies outside the domain."""
        if self.walls is None:
            return result
        u = (x - self.origin) / self.scale
        good = beyond(self.walls, self.wall_places, u) <= 8 * epsilon() * (1 + abs(u))
        remedy = "Drop such rows, or widen the domain."
        return require(result, good, name, "lies outside the domain", remedy, columns)

    @property
    def wall_places(self) -> Float[Array, "2 d"]:
        return (cast(Walls, self.walls).corners - self.origin) / self.scale

    def mirrored(self, sources: Sources) -> tuple[Sources, Int[Array, " m"]]:
        """A density's sources and their images in the walls, and the source that each came from."""
        if self.walls is None or sources.responses is not None:
            return sources, namespace(sources.points).arange(len(sources.points))
        return mirrored(self.walls, self.wall_places, sources)

    def resolved[T](self, result: T, x: Array | Precise, name: str) -> T:
        """`result`, or an error if JAX has rounded traced points by a fair part of a bandwidth."""
        if isinstance(x, Precise) or namespace(x) is np:
            return result
        return check_digits(result, x, self.origin.whole, self.scale, name)

    def along_normals(self, x: Float[Array, "*m d"] | Precise) -> Float[Array, "*m d"]:
        return self._projected((x - self.origin) / self.scale)

    def _projected(self, u: Array) -> Array:
        return u if self.axes is None else matmul(u, self.axes)

    def to_data(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        return self.origin.whole + self.displacement(z)

    def position(self, z: Float[Array, "*m d"]) -> Precise:
        """`to_data`, for points that are to come back into a frame."""
        return self.origin + self.displacement(z)

    def displacement(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """A step in z, in the data's units."""
        return self.scale * (self.skew(z) if self.axes is None else matmul(z, self.axes.T))

    def box(self, corners: Precise) -> Float[Array, "2 d"]:
        """A box's corners along the normals. With axes, those of the box around its shadow."""
        scaled = (corners - self.origin) / self.scale
        if self.axes is None:
            return scaled
        half = matmul(scaled[1] - scaled[0], abs(self.axes)) / 2
        return self._projected(scaled.mean(0)) + np.array([[-1], [1]]) * half

    def isometric(self, x: Float[Array, "*m d"] | Precise) -> Float[Array, "*m d"]:
        """The flow's coordinates, scaled to determinant 1."""
        return self.from_data(x) * self.length

    @property
    def length(self) -> Float[Array, ""]:
        """The geometric mean of a bandwidth, in the data's units."""
        return namespace(self.log_volume).exp(self.log_volume / self.freedom)

    def skew(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """The coordinates along the normals, in which the box's faces are flat."""
        return z if self.normals is None else matmul(z, self.normals.T)

    def unskew(self, u: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        if self.normals is None:
            return u
        return matmul(u, namespace(self.normals).linalg.inv(self.normals).T)

    def jacobian(self, z: Float[Array, "m r"]) -> Float[Array, "#m d r"]:
        """The derivative of z by x. Row j is the change in z for a unit of column j."""
        return self.unskew(self._projected(namespace(self.scale).diag(1 / self.scale)))[None]

    def basis(self, z: Float[Array, "m r"]) -> Float[Array, "#m r d"]:
        """The derivative of x by z."""
        return self.displacement(namespace(self.scale).eye(self.rank))[None]

    def into(self, other: "Frame") -> tuple[Float[Array, "r r"], Float[Array, " r"]]:
        """Another frame's coordinates are z @ map + shift."""
        anywhere = np.zeros((1, self.rank))
        return matmul(self.basis(anywhere), other.jacobian(anywhere))[0], other.from_data(
            self.origin
        )

    @property
    def log_volume(self) -> Float[Array, ""]:
        """The log of the volume, in the data's units, of a unit cube in z."""
        xp = namespace(self.scale, self.normals)
        sheared = 0 if self.normals is None else xp.log(xp.diag(self.normals)).sum()
        return xp.log(self.scale).mean() * self.freedom + sheared

    # What follows is trivial here. `Curved` has it for circles and the sphere.

    def is_like(self, other: "Frame") -> bool:
        """Whether another has the same circles or sphere."""
        return type(self) is type(other)

    def onto(self, z: Float[Array, "*m r"]) -> Float[Array, "*m r"]:
        """The nearest points of the surface."""
        return z

    def between(self, a: Array, b: Array, share: Scalar) -> Array:
        """Points that lie this share of the shortest way from a to b."""
        return a * (1 - share) + b * share

    def tangents(self, z: Float[Array, "m r"]) -> Float[Array, "#m f r"]:
        """An orthonormal basis of the directions along the surface."""
        return np.eye(self.rank)[None]

    def carried(self, vectors: Array, a: Array, b: Array) -> Array:
        """Vectors along the surface at a, moved to b with no turn."""
        return vectors

    def held(self, curvature: Array, z: Array, sign: Scalar) -> Array:
        """With a curvature of this sign across the surface, as steep as any along it."""
        return curvature

    def restricted(self, z: Array, gradient: Array, curvature: Array) -> tuple[Array, Array]:
        """The derivatives along the surface, of a function that is defined around it too."""
        return gradient, curvature

    def lifted(self, z: Array, at: Callable[[Array], list[Array]]) -> list[Array]:
        """A value and its derivatives in z, from a function that gives them by x / scale."""
        return at(self.to_data(z))

    @property
    def longest_step(self) -> Scalar:
        return np.inf

    def fill(self, shares: Float[Array, "n f"], lower: Array, upper: Array) -> Float[Array, "n r"]:
        """Takes even points of the unit cube to even points of a box."""
        return self.unskew(lower * (1 - shares) + upper * shares)

    def corners(self, ends: Float[Array, "2 r"]) -> Float[Array, "2 d"]:
        """Undoes `box`, unless there are axes."""
        return self.origin.whole + self.scale * ends

    def sides(self, lower: Array, upper: Array) -> Float[Array, " f"]:
        """Lengths in the data's units, whose product is a box's volume."""
        return (upper - lower) * (self.scale if self.axes is None else self.length)

    @property
    def half_periods(self) -> Float[Array, " d"]:
        return np.full(len(self.scale), np.inf)

    def centres(self, x: Precise, labels: Int[Array, " n"], k: int) -> Float[Array, "k d"]:
        """The mean of the points of each label, on the surface."""
        return ratio(totals(labels, x.whole, k), totals(labels, 1, k)[:, None])

    def near(self, x: Precise, others: Array) -> Precise:
        """The same points, turned by whole periods to lie nearest to the others."""
        return x

    def log_mass(self, log_widths: Array) -> Array:
        """The log of the integral over z of a kernel of each width."""
        return self.freedom * (log_widths + np.log(2 * np.pi) / 2)

    def scattered(self, key: PRNGKeyArray, z: Array, widths: Float[Array, "m 1"]) -> Array:
        """A draw from the kernel on each point."""
        return z + widths * namespace(z).asarray(jax.random.normal(key, z.shape))
