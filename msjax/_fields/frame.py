"""The coordinates in which a field flows."""

from jaxtyping import Float

from .._arrays.namespace import Array, matmul, namespace
from .._arrays.pytree import Pytree


class Frame(Pytree):
    """x = origin + scale · (normals z). In z the kernel is round, with a bandwidth of 1.

    Row j of `normals` is the unit normal in z of the box's faces for column j. It is
    None, the identity, unless the bandwidth is a matrix.
    """

    origin: Float[Array, " d"]
    scale: Float[Array, " d"]
    normals: Float[Array, "d d"] | None = None

    def from_data(self, x: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        return self.unskew((x - self.origin) / self.scale)

    def to_data(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        return self.origin + self.scale * self.skew(z)

    def isometric(self, x: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """The flow's coordinates, scaled to determinant 1."""
        return self.from_data(x) * self.length

    @property
    def length(self) -> Float[Array, ""]:
        """The geometric mean of a bandwidth, in the data's units."""
        return namespace(self.log_volume).exp(self.log_volume / len(self.scale))

    def skew(self, z: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        """The coordinates along the normals, in which the box's faces are level."""
        return z if self.normals is None else matmul(z, self.normals.T)

    def unskew(self, u: Float[Array, "*m d"]) -> Float[Array, "*m d"]:
        if self.normals is None:
            return u
        return matmul(u, namespace(self.normals).linalg.inv(self.normals).T)

    @property
    def jacobian(self) -> Float[Array, "d d"]:
        """The derivative of z by x. Row j is the change in z for a unit of column j."""
        return self.unskew(namespace(self.scale).diag(1 / self.scale))

    @property
    def log_volume(self) -> Float[Array, ""]:
        """The log of the volume, in the data's units, of a unit cube in z."""
        xp = namespace(self.scale, self.normals)
        sheared = 0 if self.normals is None else xp.log(xp.diag(self.normals)).sum()
        return xp.log(self.scale).sum() + sheared
