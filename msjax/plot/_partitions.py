"""Clusters and cells."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._arrays.namespace import Array, Scalar
from .._arrays.scaling import in_the_plane
from .._fields.field import Field
from .._inputs.types import ColumnChoice
from .._statistics.bootstrap import Bootstrap
from .._statistics.clustering import Clustering
from .._statistics.regression.result import MorseSmaleRegression
from .._statistics.signature import Signature
from .._summaries import column_names
from .._topology.boundary import boundary
from .._topology.complex import MorseSmale
from .._topology.partition import SIDES
from .._topology.saddles import saddles
from . import _style as style

PIXELS = 160  # Across the box, for contours and for the colours of cells.


PER_CURVE = 128  # Points of a boundary, at least. On a rough field it winds.


def clusters(
    result: Clustering | Bootstrap, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """The rows, coloured by cluster, and the numbered modes. At most about 20,000 rows are drawn.

    In the plane, contours, boundaries and saddles are drawn too. In more dimensions, rows
    are projected on the plane of the modes' multidimensional scaling.

    Args:
        result: from `mode_clustering`; or from `bootstrap`, which fades the unsure rows.
        ax: where to draw; by default a new figure.
        columns: two columns, by name or number, to draw instead.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
        >>> ax = msjax.plot.clusters(c)
    """
    result, strength = style.checked(result, Clustering, Bootstrap), 1.0
    if isinstance(result, Bootstrap):
        result, strength = result.clustering, np.clip(2 * result.label_confidence - 1, 0.3, 1) ** 2
    extrema = [(result.modes[: result.count], style.MAXIMA | dict(label="modes", color="0.1"))]
    return _draw(result, result.field.data, extrema, strength, ax, columns)


def cells(
    result: MorseSmale | Signature | MorseSmaleRegression,
    ax: Axes | None = None,
    *,
    columns: ColumnChoice | None = None,
) -> Axes:
    """The numbered cells, and the maxima and minima.

    In the plane, the descending manifolds' boundary is solid and the ascending ones' dashed.

    Args:
        result: from `morse_smale`, `signature` or `morse_smale_regression`.
        ax: where to draw; by default a new figure.
        columns: as in `clusters`.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> sig = msjax.signature(msjax.kde([0.0, 4.0], 1.0))
        >>> ax = msjax.plot.cells(sig)
    """
    result = style.checked(result, MorseSmale, Signature, MorseSmaleRegression)
    ms = result if isinstance(result, MorseSmale) else result.complex
    extrema = [(ms.maxima[: ms.max_count], style.MAXIMA), (ms.minima[: ms.min_count], style.MINIMA)]
    return _draw(ms, ms.points, extrema, 1.0, ax, columns)


def _draw(
    result: Any,
    x: Array,
    extrema: list[Any],
    strength: Scalar,
    ax: Axes | None,
    columns: ColumnChoice,
) -> Axes:
    field, rows = result.field, style.shown(result.labels)
    d, names = field.dimension, column_names(field.columns, field.dimension)
    pair = [0, 1][:d] if columns is None else style.chosen(field, columns, 2)
    ax, domain = style.axes(ax), result._sides[0].basins.land.domain
    nodes = np.concatenate([points for points, _ in extrema])
    both, filled = np.concatenate([nodes, x[rows]]), False
    if d == 1:
        line = np.linspace(*domain.corners, num=4 * PIXELS)
        ax.plot(line, field(line), color="0.6", linewidth=1, zorder=1)
        places, titles = np.c_[both, field(both)], (names[0], "density" if field.sign > 0 else "f")
        style.rug(ax, x[rows, 0], result.labels[rows])
        ax.update_datalim([(line[0, 0], 0 if field.sign else places[0, 1])])
    elif d > 2 and columns is None:
        # With few extrema, the rows choose the axes that those leave open.
        weights = np.r_[np.ones(len(nodes)), np.full(len(rows), 1e-4 / len(rows))]
        places, titles = in_the_plane(field.frame.isometric(both), weights), ("MDS 1", "MDS 2")
        ax.set_aspect("equal", "datalim")
    else:
        places, titles = both[:, pair], [names[j] for j in pair]
        if d == 2 and pair[0] != pair[1] and domain.open_columns.all():
            filled = isinstance(result, MorseSmale)
            corners = domain.corners if filled else style.around(x, field, domain.corners)
            _landscape(ax, result, field, corners, pair, filled)

    if not filled or len(x) <= style.MOST_POINTS / 4:
        across, up = places[len(nodes) :].T
        style.dots(ax, across, up, result.labels[rows], np.broadcast_to(strength, len(x))[rows])
    _mark(ax, result, extrema, places, rows)
    style.name_axes(ax, *titles)
    style.legend(ax)
    return ax


def _mark(ax: Axes, result: Any, extrema: list[Any], places: Array, rows: Array) -> None:
    """`places` are those of the extrema, and then of the rows."""
    *parts, rest = np.split(places, np.cumsum([len(points) for points, _ in extrema]))
    for part, (_, marker) in zip(parts, extrema, strict=True):
        style.marks(ax, part, marker)
    if isinstance(result, Clustering):
        style.numbers(ax, parts[0], above=True)
    elif result.count <= style.MOST_NUMBERS:
        style.numbers(ax, style.middles(rest, result.labels[rows], result.count))


def _landscape(
    ax: Axes, result: Any, field: Field, corners: Array, pair: list[int], filled: bool
) -> None:
    grid = style.lattice(corners, PIXELS)
    flat, plane = grid.reshape(-1, 2), grid[..., pair].transpose(2, 0, 1)
    values = field(flat).reshape(PIXELS, PIXELS)
    if filled:
        tints, known = np.ones((PIXELS, PIXELS, 4)), np.isfinite(np.asarray(values))
        tints[known] = 0.6 + 0.4 * style.colours(result.predict(grid[known]))
        ax.pcolormesh(*plane, tints, shading="nearest", rasterized=True, zorder=0)
    if (low := np.nanmin(values)) < (high := np.nanmax(values)):
        levels = np.linspace(low, high, 11)[1:-1]
        options: dict[str, Any] = dict(linewidths=0.5, linestyles="solid", alpha=0.5, zorder=2)
        ax.contour(*plane, values, np.unique(levels), colors="0.25", **options)

    passes, whole = [], result._sides[0].basins.land.domain.corners
    each = int(PER_CURVE * min((np.ptp(whole, axis=0) / np.ptp(corners, axis=0)).max(), 16))
    for side, dashes in zip(SIDES[: 1 + filled], ("solid", "dashed"), strict=False):
        passes.append(saddles(result, side).points[:, pair])
        found = boundary(result, side, n_points=max(1024, each * len(passes[-1])))
        lines = [found.points[found.curves == k][:, pair] for k in np.unique(found.curves)]
        width = 1.1 if len(lines) < 50 else 0.5
        style.lines(ax, lines, field, pair, colors="0.1", linewidths=width, linestyles=dashes)
    style.marks(ax, np.concatenate(passes), style.SADDLES, 45)
    ax.set(xlim=corners[:, pair[0]], ylim=corners[:, pair[1]])
