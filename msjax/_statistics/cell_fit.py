"""A plane in each cell, with its errors, in the data's units."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import matmul, ratio, root
from .._arrays.entry import entry
from .._arrays.errors import refuse_if
from .._arrays.namespace import Array, Count, Scalar, compiled, constant, for_call, namespace
from .._arrays.precise import Precise, precise
from .._arrays.pytree import static
from .._arrays.rows import take
from .._inputs.arguments import as_labels, as_number, as_queries, as_response, as_sample, as_weights
from .._inputs.checks import check_aligned, check_digits
from .._inputs.containers import as_numbers
from .._inputs.types import Columns, Data
from .._summaries import Result, Table
from .least_squares import (
    DOUBLE,
    SINGLE,
    Plane,
    design,
    overall_plane,
    solve,
    spreads,
    standardised,
)


class CellFit(Result):
    """The result of `fit_cells`: y ≈ intercept + slopes · x in each cell.

    Attributes:
        intercepts, slopes: each cell's plane. An empty cell has the overall one.
        sizes: the number of rows in each cell.
        r_squared: the share of a cell's variance that its plane explains; 1 if there is none.
        standard_errors: those of the slopes, by the sandwich formula HC0, for cells that were
            not chosen from y. A cross-validated regression's allow for that choice.
        intercept_errors: the same for the intercepts.
        levels: the plane's height at each cell's centre.
        columns: the names of the columns, if x was a frame.
    """

    intercepts: Float[Array, " k"]
    slopes: Float[Array, "k d"]
    sizes: Int[Array, " k"]
    r_squared: Float[Array, " k"]
    standard_errors: Float[Array, "k d"]
    intercept_errors: Float[Array, " k"]
    levels: Float[Array, " k"]
    _centres: Precise
    columns: Columns = static()

    @property
    def centres(self) -> Float[Array, "k d"]:
        """The mean of each cell's rows."""
        return self._centres.whole

    def _padded(self, count: Count) -> "CellFit":
        """With 0 in the rows from `count` on, which hold no cell."""
        xp = namespace(self.levels, count)
        real = xp.arange(len(self.levels)) < xp.maximum(count, 1)
        return jax.tree.map(lambda a: xp.where(real, a.T, 0).T, self)

    @entry()
    def at(self, x: Data, labels: Data) -> Float[Array, " m"]:
        """The height at each point of its cell's plane.

        Args:
            x: points of shape (m, d), or one point.
            labels: each one's cell.

        Returns:
            The heights, with NaN for the label -1.

        Raises:
            ValueError: if a label is not a cell's number.

        Example:
            >>> import msjax
            >>> msjax.fit_cells([0, 1, 2], [1, 3, 5], [0, 0, 0]).at([10], [0]).round(6)
            array([21.])
        """
        check_aligned(x=x, labels=labels)
        x, single = as_queries(x, self.slopes.shape[-1], self.columns, "x")
        given = as_numbers(labels, "labels").values
        labels = as_labels(given if given.ndim else given[None], len(x), len(self.sizes))[0]
        heights = self._heights(x, labels)
        return heights[0] if single else heights

    def _heights(self, x: Array | Precise, labels: Int[Array, " m"]) -> Float[Array, " m"]:
        level, centre, slopes = take((self.levels, self._centres, self.slopes), labels)
        height = level + ((x - centre) * slopes).sum(-1)
        return namespace(height).where(labels < 0, np.nan, height)

    def _tables(self) -> list[Table]:
        columns = dict(size=self.sizes, r_squared=self.r_squared, intercept=self.intercepts)
        return [Table("Slopes in cells", len(self.sizes), columns, self.slopes, self.columns)]


@entry()
def fit_cells(
    x: Data,
    y: Data,
    labels: Data,
    *,
    num_cells: int | None = None,
    weights: Data | None = None,
    ridge: Scalar = 0.0,
) -> CellFit:
    """Fit a plane to y in each cell, by weighted least squares.

    A cell's plane minimises Σ wᵢ (yᵢ − intercept − slopes · xᵢ)² over its rows. In a direction that
    they do not span, it has the overall plane's slope if `ridge` is positive, and none otherwise.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: one response for each row.
        labels: each row's cell, from 0. A row of label -1 is in none, and changes nothing.
        num_cells: the rows of the result; by default the highest label plus 1. It is
            needed under `jit` or `vmap`.
        weights: one for each row. Only their ratios matter.
        ridge: shrinks each cell toward the overall plane, as if it held this many more rows
            that lay on that plane, around the cell's mean, with the sample's spread.

    Returns:
        The planes, with their standard errors.

    Raises:
        ValueError: if a value is not finite, the arguments differ in their rows, or a label is not
            a cell's number.

    Example:
        >>> import msjax
        >>> msjax.fit_cells([0, 1, 2, 3, 4], [0, 2, 4, 1, 0], [0, 0, 0, 1, 1]).slopes.round(6)
        array([[ 2.],
               [-1.]])
    """
    check_aligned(x=x, y=y, labels=labels, weights=weights)
    x, columns, _ = as_sample(x, "x")
    y, ridge = as_response(y, n := len(x)), as_number(ridge, "ridge", 0)
    labels, k = as_labels(labels, n, num_cells)
    weights = as_weights(weights, n) * (labels >= 0)
    message = "`labels` puts no row of positive weight in a cell. Number the cells from 0."
    weights = as_weights(refuse_if(weights, ~(weights > 0).any(), message), n)
    if namespace(x) is not np:
        x = check_digits(x, x, x[0], x.max(0) - x.min(0), "x")
    return fitted(precise(x), precise(y), labels, k, weights, ridge, columns)


class Prior(NamedTuple):
    """The plane that each cell is shrunk toward."""

    origin: Precise
    heights: Precise  # At the origin.
    slopes: Float[Array, "k d"]


def fitted(
    x: Precise,
    y: Precise,
    labels: Array,
    k: int,
    weights: Array,
    ridge: Scalar,
    columns: Columns,
    prior: Prior | None = None,
) -> CellFit:
    """`fit_cells`, for arguments that have been checked. The prior is by default the sample's."""
    return _fitted(*for_call((x, y, labels, weights, ridge, prior)), k, columns)


@compiled("k", "columns")
def _fitted(
    xs: Precise,
    ys: Precise,
    labels: Array,
    weights: Array,
    ridge: Scalar,
    given: Prior | None,
    k: int,
    columns: Columns,
) -> CellFit:
    xp, x, y = namespace(labels), standardised(xs, weights), standardised(ys, weights)
    variances = spreads(x.values, weights)
    # Columns that came as float32 were rounded there, and others at the size of their values.
    single, spread = (xs.low == 0).all(0), root(constant(variances[1:]))
    noise = xp.where(single, SINGLE, DOUBLE) * spread + DOUBLE * abs(x.origin.high) / x.unit
    cells = design(x.values, y.values, labels, k, weights)
    if given is None:
        plane = overall_plane(x.values, y.values, weights, noise)
    else:
        place = (given.origin - x.origin) / x.unit, (given.heights - y.origin) / y.unit
        plane = Plane(*place, given.slopes * x.unit / y.unit)
    groups, prior = cells.groups, plane.about(cells)
    found, rows, inverses = solve(cells, ridge * variances, prior, noise)
    coefficients = xp.where(groups.total(cells.weights.sum(1)) == 0, prior, found)

    residuals = cells.y - (cells.rows * coefficients[groups.owner, None]).sum(2, keepdims=True)
    left, variance = (groups.products(cells.weights, a**2)[:, 0, 0] for a in (residuals, cells.y))
    slopes, centres = coefficients[:, 1:] * (y.unit / x.unit), x.origin + x.unit * cells.centres
    levels = y.origin.whole + y.unit * (cells.means + coefficients[:, 0])
    # Each row's influence on the coefficients, and last on the plane's height at 0.
    influence = matmul(cells.weights * residuals * rows, inverses[groups.owner])
    to_zero = xp.concatenate([xp.ones((k, 1)), -centres.whole / x.unit], axis=1)[groups.owner, None]
    influence = xp.concatenate([influence, (influence * to_zero).sum(2, keepdims=True)], axis=2)
    errors = root(groups.total((influence**2).sum(1))) * y.unit
    intercepts, quality = levels - (slopes * centres.whole).sum(1), 1 - ratio(left, variance)
    errors = errors[:, 1:-1] / x.unit, errors[:, -1]
    return CellFit(intercepts, slopes, groups.sizes, quality, *errors, levels, centres, columns)
