"""The projected Hessian, and the assumptions (D) and (A) under which boundaries are stable."""

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.algebra import matmul
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Array, namespace
from .._arrays.pytree import static
from .._fields.field import Field, as_field
from .._inputs.arguments import as_count, as_normals, as_queries
from .._inputs.types import Columns, Data
from .._summaries import Result, Table
from .least_curvature import Least, least_on_boundary
from .partition import Partition, side_of
from .saddles import separating_saddles


class Stability(Result):
    """The result of `stability`, in the coordinates of the flow.

    Attributes:
        h_min: the least eigenvalue of the projected Hessian on the descending manifolds'
            boundary, or +∞ if there is none.
        h_max: the greatest on the ascending manifolds' boundary, or -∞ if there is none.
        argmin, argmax: where they are reached, in the data's units, or NaN with no boundary.
        holds_d: whether h_min > 0, even if it is too small to represent.
        holds_a: whether h_max < 0. A clustering has no ascending side, and reports none.
        n_checked: the number of boundary points at which the projected Hessian was taken.
    """

    h_min: Float[Array, ""]
    h_max: Float[Array, ""]
    argmin: Float[Array, " d"]
    argmax: Float[Array, " d"]
    holds_d: Bool[Array, ""]
    holds_a: Bool[Array, ""]
    n_checked: Int[Array, ""]
    _columns: Columns = static()

    def _heading(self) -> list[str]:
        return [
            f"Stability, from {self.n_checked} boundary points. Row 0 is (D), and row 1 is (A)."
        ]

    def _tables(self) -> list[Table]:
        xp = namespace(self.argmin)
        holds, extremes = xp.stack([self.holds_d, self.holds_a]), xp.stack([self.h_min, self.h_max])
        columns, places = dict(holds=holds, extreme=extremes), xp.stack([self.argmin, self.argmax])
        return [Table("Assumptions", 2, columns, places, self._columns)]


@entry()
def projected_hessian(f: Field, points: Data, normals: Data) -> Array:
    """Vᵀ ∇²f V at each point, in the data's units.

    Args:
        f: a field.
        points: of shape (m, d).
        normals: one vector for each point, (m, d), which gives (m,); or k of them,
            (m, d, k), which gives (m, k, k). V is these, made orthonormal in order.

    Returns:
        A number or a matrix for each point.

    Raises:
        ValueError: if a normal is 0, or the shapes do not agree.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import msjax
        >>> f = msjax.field(lambda x: x[0] ** 2 - 3 * x[1] ** 2, bounds=([-1, -1], [1, 1]))
        >>> msjax.projected_hessian(f, [[0, 0], [0, 0]], [[1, 0], [0, 2]]).round(3)
        array([ 2., -6.])
    """
    x, single = as_queries(points, as_field(f).dimension, f.columns)
    bases, vectors = as_normals(normals, len(x), f.dimension, single)
    xp = namespace(bases)
    bases, triangle = xp.linalg.qr(bases)
    bases = bases * xp.where(xp.diagonal(triangle, 0, 1, 2) < 0, -1, 1)[:, None]
    result = matmul(bases.swapaxes(1, 2), matmul(f.hessian(x), bases))
    result = result[:, 0, 0] if vectors else result
    return result[0] if single else result


@entry()
def stability(ms: Partition, n_points: int = 192, *, max_saddles: int | None = None) -> Stability:
    """Check the assumptions of the stability theorem on the boundaries.

    (D) asks that Vᵀ ∇²f V be positive definite all over the descending manifolds' boundary, where V
    spans its normals, and (A) that it be negative definite on the ascending ones'.

    It is taken at the saddles, at the lower critical points where boundaries meet, and every 0.15
    bandwidths along flows that run out from them. In three dimensions or more, flows also run out
    from `n_points` points of the boundary.

    Args:
        ms: the result of `morse_smale`, or of `mode_clustering` for (D) alone.
        n_points: as in `boundary`.
        max_saddles: needed under `jit` or `vmap`, as in `saddles`.

    Returns:
        The extremes over those points, which carry no derivatives.

    Raises:
        TypeError: if `ms` is neither a complex nor a clustering.
        ValueError: if a traced result exceeds `max_saddles`.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import msjax
        >>> ms = msjax.morse_smale(msjax.kde([[-2, 0], [2, 0]], 1.0), bounds=([-5, -2], [5, 2]))
        >>> t = msjax.stability(ms)
        >>> bool(t.holds_d), round(float(t.h_min), 5), abs(t.argmin).round(3)
        (True, 0.00875, array([0., 2.]))
    """
    n_points = as_count(n_points, "n_points")

    def least(side: str) -> Least:
        merged = side_of(ms, side)
        saddles = separating_saddles(merged, max_saddles)[0]
        return search(least_on_boundary, merged, saddles, n_points)

    with progress.reporting("stability"):
        d = least("descending")
        none = Least(np.array(np.inf), d.place * np.nan, np.array(True), 0 * d.checked)
        a = least("ascending") if len(ms._sides) > 1 else none
    extremes = d.value, -a.value, d.place, a.place
    return Stability(*extremes, d.positive, a.positive[()], d.checked + a.checked, ms.field.columns)
