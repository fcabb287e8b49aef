"""The coordinates in which a field flows."""

import numpy as np
from jaxtyping import Float

from .._arrays.algebra import matmul
from .._arrays.namespace import Array, namespace
from .._arrays.precise import Precise
from .._arrays.pytree import Pytree
from .._inputs.checks import check_digits, check_reach
from .._inputs.types import Columns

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

    @property
    def rank(self) -> int:
        """The number of columns of z."""
        return (self.scale if self.axes is None else self.axes).shape[-1]

    def from_data(self, x: Float[Array, "*m d"] | Precise) -> Float[Array, "*m d"]:
        return self.unskew(self.along_normals(x))

    def admit(self, x: Float[Array, "m d"], name: str, columns: Columns) -> Float[Array, "m d"]:
        """`from_data`, or an error that names a value which lies too far out."""
        scaled = check_reach((x - self.origin) / self.scale, name, columns)
        return self.unskew(self._projected(self.resolved(scaled, x, name)))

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
        return namespace(self.log_volume).exp(self.log_volume / self.rank)

    def skew(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """The coordinates along the normals, in which the box's faces are flat."""
        return z if self.normals is None else matmul(z, self.normals.T)

    def unskew(self, u: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        if self.normals is None:
            return u
        return matmul(u, namespace(self.normals).linalg.inv(self.normals).T)

    @property
    def jacobian(self) -> Float[Array, "d d"]:
        """The derivative of z by x. Row j is the change in z for a unit of column j."""
        return self.unskew(self._projected(namespace(self.scale).diag(1 / self.scale)))

    @property
    def log_volume(self) -> Float[Array, ""]:
        """The log of the volume, in the data's units, of a unit cube in z."""
        xp = namespace(self.scale, self.normals)
        sheared = 0 if self.normals is None else xp.log(xp.diag(self.normals)).sum()
        return xp.log(self.scale).mean() * self.rank + sheared
