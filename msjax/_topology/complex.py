"""The Morse-Smale complex: each point's maximum and minimum, and the cells that they make."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._arrays import progress
from .._arrays.capacity import Capacity
from .._arrays.entry import entry
from .._arrays.keys import distinct_pairs, row_of_pair
from .._arrays.namespace import Array, Count, Scalar, constant, for_call, is_traced, namespace
from .._arrays.order import spatial_order
from .._arrays.precise import Precise, precise
from .._arrays.pytree import static
from .._arrays.rows import take, totals
from .._fields.field import Field, as_field
from .._flow.flows import warn_unless
from .._flow.landscape import Effort, Landscape, landscape
from .._inputs.arguments import as_capacity, as_number, as_queries
from .._inputs.types import Bounds, Data, Method
from .._summaries import Table
from .basins import Basins, find_basins
from .partition import Partition
from .side import Side
from .simplification import Thresholds, as_thresholds, simplified

FILL = 2**14  # Points that fill a box: 128 a side in the plane. A line gets a quarter.


class MorseSmale(Partition[Field]):
    """The result of `morse_smale`. Maxima go from the highest, minima from the lowest.

    Attributes:
        maxima, max_values, max_persistence: each maximum, f there, and its height above the
            highest saddle that leads to a higher one. That is infinite for the first.
        minima, min_values, min_persistence: the same, mirrored.
        max_labels, min_labels: each point's maximum and minimum.
        labels: each point's cell. A label is -1 where a flow did not converge.
        cells: each cell's (maximum, minimum), in increasing order.
        sizes: the number of points in each cell.
        converged: whether both of a point's flows arrived.
        count, max_count, min_count: the numbers of cells, maxima and minima. In a traced
            call, later rows are padding.
    """

    maxima: Float[Array, "a d"]
    max_values: Float[Array, " a"]
    max_persistence: Float[Array, " a"]
    max_labels: Int[Array, " n"]
    max_count: Count
    minima: Float[Array, "b d"]
    min_values: Float[Array, " b"]
    min_persistence: Float[Array, " b"]
    min_labels: Int[Array, " n"]
    min_count: Count
    cells: Int[Array, "k 2"]
    _points: Precise
    _cell_capacity: Capacity = static()

    @property
    def points(self) -> Float[Array, "n d"]:
        """The points that were labelled."""
        return self._points.whole

    def _label(self, *each_side: Int[Array, " m"]) -> Int[Array, " m"]:
        return row_of_pair(self.cells, *each_side)

    def _with(self, sides: list[Side], thresholds: Thresholds) -> "MorseSmale":
        cells = self._cell_capacity.again(len(self.cells), is_traced(self))
        return complex_of(sides, self._points, thresholds, Capacities(self._capacity, cells))

    def _per_row(self) -> dict[str, Array]:
        ends = dict(maximum=self.max_labels, minimum=self.min_labels)
        return dict(label=self.labels, **ends, converged=self.converged)

    def _tables(self) -> list[Table]:
        cells = dict(maximum=self.cells[..., 0], minimum=self.cells[..., 1], size=self.sizes)
        up = dict(value=self.max_values, persistence=self.max_persistence)
        down = dict(value=self.min_values, persistence=self.min_persistence)
        return [
            Table("MorseSmale, cells", self.count, cells),
            Table("maxima", self.max_count, up, self.maxima, self.field.columns),
            Table("minima", self.min_count, down, self.minima, self.field.columns),
        ]


@entry()
def morse_smale(
    f: Field,
    points: Data | None = None,
    *,
    bounds: Bounds | None = None,
    persistence: Scalar = 0.0,
    min_size: Scalar = 1,
    max_extrema: int | None = None,
    max_cells: int | None = None,
    method: Method = "auto",
) -> MorseSmale:
    """Label points by the maximum and the minimum that their flows reach.

    A cell is the intersection of a maximum's descending manifold and a minimum's ascending one.

    Args:
        f: a field.
        points: of shape (n, d). None fills the box evenly with 16,384, or 4,096 on a line. A large
            array gets one for every four values, up to 131,072.
        bounds: `(lower, upper)`; by default `f.bounds`. Extrema may lie on its faces. If
            `points` is None too, the box leaves out up to four wild rows of an estimate's sample.
        persistence: an extremum that stands out from its saddle by less than this
            fraction of the field's range joins the neighbour across it.
        min_size: a basin of fewer points joins its neighbour across its highest saddle.
        max_extrema: the rows of `maxima`, and of `minima`, under `jit` or `vmap`.
        max_cells: the rows of `cells` there; by default `max_extrema` squared, or n if
            that is less. Exceeding either is an error.
        method: `"auto"` or `"exact"`, as in `mode_clustering`.

    Returns:
        The extrema, the cells and each point's labels.

    Raises:
        TypeError: if `f` is not a field.
        ValueError: if a traced call has no capacity, or the result exceeds it.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import jax.numpy as jnp, msjax
        >>> f = msjax.field(lambda x: jnp.cos(x[0]) + 2 * jnp.cos(x[1]), bounds=([-1, -1], [7, 7]))
        >>> ms = msjax.morse_smale(f)
        >>> len(ms.maxima), len(ms.minima), len(ms.cells)
        (4, 9, 16)
    """
    d, effort = as_field(f).dimension, Effort.of(method)
    land = landscape(f, for_call(f).bulk() if points is None and bounds is None else bounds, effort)
    thresholds = as_thresholds(persistence, as_number(min_size, "min_size", 0))
    if points is None:
        z = land.domain.fill(max(FILL if d > 1 else FILL // 4, f.detail))
        if f.detail and not is_traced(land):  # An array may have holes.
            z = z[np.isfinite(for_call(f).derivative(z, 0))]
        x = f.frame.position(z)
    else:
        x = precise(as_queries(points, d, f.columns)[0])
    if not len(x.high):
        raise ValueError("`points` has no rows. Pass at least one, or None to fill the box.")
    limits = capacities(max_extrema, max_cells, len(x.high), is_traced(land, x, thresholds))
    land, x, thresholds = for_call((land, x, thresholds))
    with progress.reporting("morse_smale"):
        raw = raw_sides(land, x, limits.extrema)
    result = merged_complex(raw, x, thresholds, limits)
    warn_unless(result.converged)
    return result._indexed_as(points)


class Capacities(NamedTuple):
    extrema: Capacity
    cells: Capacity


UNMERGED, ANY_SIZE = Thresholds(0.0, 1.0), Capacities(Capacity(), Capacity())


def capacities(max_extrema: int | None, max_cells: int | None, n: int, traced: bool) -> Capacities:
    extrema = as_capacity(max_extrema, "max_extrema", traced)
    cells = extrema.rows and min(extrema.rows**2, n) if max_cells is None else max_cells
    return Capacities(extrema, as_capacity(cells, "max_cells", False))


def raw_sides(land: Landscape, x: Precise, capacity: Capacity) -> list[Basins]:
    """The basins of the maxima, and those of the minima."""
    land, x = for_call((land, x))
    z = constant(land.domain.enter(x))
    order = spatial_order(z)
    starts, weights = take(z, order), namespace(z).ones(len(z))
    return find_basins([land, land.reversed()], starts, weights, order, capacity)


def merged_complex(
    raw: list[Basins], x: Precise, thresholds: Thresholds = UNMERGED, limits: Capacities = ANY_SIZE
) -> MorseSmale:
    return complex_of(simplified(raw, thresholds, limits.extrema), x, thresholds, limits)


def complex_of(
    sides: list[Side], x: Precise, thresholds: Thresholds, limits: Capacities
) -> MorseSmale:
    (up, down), max_labels, min_labels = sides, sides[0].labels, sides[1].labels
    found = distinct_pairs(max_labels, min_labels, limits.cells.rows)
    cells, labels, count = limits.cells.checked(found, found.size)
    sizes = totals(labels, 1, len(cells))
    converged = (up.basins.labels >= 0) & (down.basins.labels >= 0)
    return MorseSmale(
        *(labels, sizes, converged, count, sides, thresholds, limits.extrema),
        *(up.positions.whole, up.values, up.persistence, max_labels, up.count),
        *(down.positions.whole, down.values, down.persistence, min_labels, down.count),
        *(cells, x, limits.cells),
    )
