"""What users do with any field: evaluate it, and combine it with others."""

from jaxtyping import Float

from .._arrays.algebra import matmul
from .._arrays.entry import entry
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, Scalar, for_call
from .._inputs.arguments import as_number, as_queries
from .._inputs.types import Data
from .abstract import AbstractField
from .combination import WeightedTerms


class Field(AbstractField):
    """A smooth function on a box, made by `kde`, `kernel_regression`, `field` or arithmetic.

    Fields add, subtract, and scale by a number.

    Attributes:
        columns: the names of the columns, if it was made from a frame.
        dimension: their number.
    """

    __array_ufunc__ = None  # So that a NumPy number times a field is a field.

    @property
    def bounds(self) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        """The lower and upper corners of the box in which it flows by default."""
        return self.corners.whole[..., 0, :], self.corners.whole[..., 1, :]

    def __call__(self, points: Data) -> Float[Array, " m"]:
        """f at each point.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The values.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> msjax.kde([0.0], 1.0)([0.0, 1.0]).round(3)
            array([0.399, 0.242])
        """
        return self._evaluate(points, 0)

    def gradient(self, points: Data) -> Float[Array, "m d"]:
        """∇f at each point, in the data's units.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The gradients.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> msjax.kde([0.0], 1.0).gradient([1.0]).round(3)
            array([[-0.242]])
        """
        return self._evaluate(points, 1)

    def hessian(self, points: Data) -> Float[Array, "m d d"]:
        """∇²f at each point, in the data's units.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The Hessians. They are exact to rounding under either `method`.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> msjax.kde([0.0], 1.0).hessian([0.0]).round(3)
            array([[[-0.399]]])
        """
        return self._evaluate(points, 2)

    @entry()
    def _evaluate(self, points: Data, k: int, log: bool = False) -> Array:
        x, single = as_queries(points, self.dimension, self.columns)
        check_memory(4 * len(x) * self.dimension**k, "The result", "Pass fewer points at once.")
        self = for_call(self, x)
        z = self.frame.admit(x, "points", self.columns)
        result, jacobian = self.facing(0).derivative(z, k, log), self.frame.jacobian(z)
        if k == 1:
            result = matmul(jacobian, result[..., None])[..., 0]
        elif k == 2:
            result = matmul(matmul(jacobian, result), jacobian.mT)
        return result[0] if single else result

    def __add__(self, other: "Field") -> "Field":
        return Combination.of([self, other], 1, 1) if isinstance(other, Field) else NotImplemented

    def __radd__(self, other: int) -> "Field":
        """So that `sum`, which starts from 0, adds fields."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: "Field") -> "Field":
        return Combination.of([self, other], 1, -1) if isinstance(other, Field) else NotImplemented

    def __neg__(self) -> "Field":
        return Combination.of([self], -1)

    def __mul__(self, factor: Scalar) -> "Field":
        if isinstance(factor, Field):
            return NotImplemented
        return Combination.of([self], as_number(factor, "factor"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Scalar) -> "Field":
        return self * (1 / divisor)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.dimension} dimensions>"


class Combination(WeightedTerms, Field):
    """What arithmetic on fields gives, which is a field again."""


def as_field(f: object, name: str = "f") -> Field:
    if not isinstance(f, Field):
        raise TypeError(
            f"`{name}` is a {type(f).__name__}, not a field. Make one with `msjax.kde(data)`, "
            "or from a function with `msjax.field(fn, bounds=...)`."
        )
    return f
