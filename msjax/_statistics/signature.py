"""The Morse-Smale signature: a field summarised as a graph of extrema and a plane in each cell."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import length
from .._arrays.entry import entry
from .._arrays.errors import refuse_derivatives_if
from .._arrays.namespace import Array, Scalar, constant, for_call, namespace
from .._arrays.precise import precise
from .._arrays.pytree import static
from .._arrays.rows import concatenate
from .._arrays.scaling import in_the_plane
from .._fields.field import Field
from .._inputs.types import Bounds, Data, Method
from .._summaries import Result, Table
from .._topology.complex import MorseSmale, morse_smale
from .cell_fit import CellFit, fitted
from .piecewise import piecewise, unwrapped

MOVING_BOUNDARIES = (
    "The planes of a signature also change as the boundaries between its cells move, and msjax "
    "cannot differentiate that. Pass `points`, for the derivative of the fit on those points."
)


class Signature(Result):
    """The result of `signature`. Nodes are the maxima, then the minima; edges are the cells.

    Attributes:
        complex: the complex.
        volumes: each cell's volume. A column in which the box has no width is left out.
        positions: each node's place in the plane, by classical multidimensional scaling
            in the flow's coordinates, scaled to determinant 1.
        edges: the rows of `positions` that each cell joins.
    """

    complex: MorseSmale
    volumes: Float[Array, " k"]
    positions: Float[Array, "nodes 2"]
    edges: Int[Array, "k 2"]
    _fit: CellFit
    _integral: bool = static()  # Whether the points only stand for the box.

    @property
    def fit(self) -> CellFit:
        """The whole `CellFit`."""
        moving = self._integral & (self.complex.count > 1)
        return refuse_derivatives_if(self._fit, moving, MOVING_BOUNDARIES)

    @property
    @entry()
    def strengths(self) -> Float[Array, " k"]:
        """The length of each cell's slopes."""
        xp, slopes = namespace(self.slopes), self.slopes
        steepest = constant(xp.maximum(abs(slopes).max(-1), xp.finfo(slopes.dtype).tiny ** 0.9))
        return steepest * length(slopes / steepest[..., None])

    @property
    def intercepts(self) -> Float[Array, " k"]:
        """f ≈ intercept + slopes · x in each cell."""
        return self.fit.intercepts

    @property
    def slopes(self) -> Float[Array, "k d"]:
        """The gradient of each cell's plane."""
        return self.fit.slopes

    def approximation(self, points: Data) -> Float[Array, " m"]:
        """The height of the plane of each point's cell.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The heights, with NaN where a flow did not converge.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> sig = msjax.signature(msjax.kde([0.0], 1.0), bounds=(0, 2))
            >>> sig.approximation([1.0]).round(2)
            array([0.24])
        """
        return piecewise(self.complex, self.fit, points, "points")

    def _tables(self) -> list[Table]:
        cells, *extrema = self.complex._tables()
        columns = cells.columns | dict(volume=self.volumes, strength=self.strengths)
        del columns["size"]
        title = "Signature, slopes in cells"
        return [Table(title, cells.count, columns, self.slopes, self.fit.columns), *extrema]


@entry()
def signature(
    f: Field,
    points: Data | None = None,
    *,
    bounds: Bounds | None = None,
    persistence: Scalar = 0.005,
    max_extrema: int | None = None,
    max_cells: int | None = None,
    method: Method = "auto",
) -> Signature:
    """Summarise a field by its extrema and the best plane in each cell.

    A cell's plane minimises ∫ (f(x) − intercept − slopes · x)² dx over the cell.

    Args:
        f: a field.
        points: they stand for the uniform measure, so they should fill the box evenly, as they do
            by default. To differentiate the planes, pass them.
        bounds: as in `morse_smale`.
        persistence: as in `morse_smale`.
        max_extrema: as in `morse_smale`.
        max_cells: as in `morse_smale`.
        method: as in `morse_smale`.

    Returns:
        The graph of extrema and cells, and the planes.

    Raises:
        TypeError: if `f` is not a field.
        ValueError: if a traced call has no capacity, or the result exceeds it.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import msjax
        >>> f = msjax.field(lambda x: 3 * x[0] - 4 * x[1], bounds=([0, 0], [1, 2]))
        >>> sig = msjax.signature(f)
        >>> sig.slopes.round(3), sig.strengths.round(3), sig.volumes
        (array([[ 3., -4.]]), array([5.]), array([2.]))
    """
    limits: Any = dict(max_extrema=max_extrema, max_cells=max_cells, method=method)
    ms = morse_smale(f, points, bounds=bounds, persistence=persistence, **limits)
    return summarised(ms, points is None)[0]


def summarised(ms: MorseSmale, integral: bool) -> tuple[Signature, Float[Array, " n"]]:
    """The signature of a complex, and f at its points."""
    ms = for_call(ms)
    xp, land, f = namespace(ms.labels), ms._sides[0].basins.land, ms.field
    z, k = land.domain.enter(ms._points), max(len(ms.cells), 1)
    values, weights = xp.nan_to_num(f.facing(0).derivative(z, 0)), xp.ones(len(z))
    rows = unwrapped(ms, f.frame.position(z), k), precise(values), ms.labels
    fit = fitted(*rows, k, weights, 0.0, f.columns)
    nodes = f.frame.isometric(concatenate(*(side.positions for side in ms._sides)))
    real = xp.concatenate([xp.arange(len(side.values)) < side.count for side in ms._sides])
    return Signature(
        complex=ms,
        _fit=fit._padded(ms.count),
        _integral=integral,
        volumes=ms.sizes / ms.sizes.sum() * land.domain.volume,
        positions=in_the_plane(nodes, 1.0 * real) * real[:, None],
        edges=xp.where(ms.cells < 0, -1, ms.cells + np.array([0, len(ms.maxima)])),
    ), values
