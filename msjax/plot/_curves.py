"""Skeletons and ridges, over their field."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgb

from .._arrays.algebra import ratio, root
from .._arrays.namespace import Array
from .._fields.field import Field
from .._inputs.types import ColumnChoice
from .._summaries import column_names
from .._topology.ridges import Ridges
from .._topology.skeleton import Skeleton
from . import _style as style

# Across the box. Only values are needed, so they can be finer than the cells' colours.
PIXELS = 320
RIDGE, VALLEY = "#d1495b", "#1f78b4"


def skeleton(
    result: Skeleton, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """The curves, with their saddles and extrema. In the plane, the field is drawn in grey below.

    Args:
        result: from `skeleton`.
        ax: where to draw; by default a new figure. Both sides of a complex can share one.
        columns: two columns, by name or number; by default the first two.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> ax = msjax.plot.skeleton(msjax.skeleton(msjax.mode_clustering([0, 4], 1.0)))
    """
    result, ax = style.checked(result, Skeleton), style.axes(ax)
    field, up = result.field, result._direction > 0
    if field.dimension == 1:
        pair, curves = [0], np.concatenate([result.curves, result.profiles[..., None]], axis=2)
        style.name_axes(ax, column_names(field.columns, 1)[0], "f")
    else:
        pair = _backdrop(ax, field, result._corners, columns)
        curves = result.curves[..., pair]
    style.lines(ax, list(curves), field, pair, colors=RIDGE if up else VALLEY, linewidths=1.3)
    ends = np.unique(curves[:, [0, -1]].reshape(-1, 2), axis=0)
    style.marks(ax, ends, style.MAXIMA if up else style.MINIMA)
    label = None if "saddles" in ax.get_legend_handles_labels()[1] or not len(curves) else "saddles"
    options: Any = style.SADDLES | dict(label=label, s=24, linewidths=0.5, zorder=3.5)
    ax.scatter(*curves[:, curves.shape[1] // 2].T, **options)
    ax.autoscale_view()
    style.legend(ax)
    return ax


def ridges(result: Ridges, ax: Axes | None = None, *, columns: ColumnChoice | None = None) -> Axes:
    """The points that reached a ridge, paler where f is low. In the plane, f is drawn in grey.

    Args:
        result: from `ridges`.
        ax: where to draw; by default a new figure.
        columns: two columns, by name or number; by default the first two.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> ax = msjax.plot.ridges(msjax.ridges(msjax.kde([[0, 0], [1, 1], [2, 1]], 1.0)))
    """
    result, ax = style.checked(result, Ridges), style.axes(ax)
    corners, points = np.stack(result.field.bounds), result.points[result.converged]
    corners = style.around(points, result.field, corners) if len(points) else corners
    pair, values = _backdrop(ax, result.field, corners, columns), result.values[result.converged]
    strength = 0.25 + 0.75 * root(
        ratio(values - values.min(initial=np.inf), np.ptp(values) if len(values) else 0)
    )
    rgba = np.c_[np.tile(to_rgb(RIDGE), (len(points), 1)), strength]
    ax.scatter(*points[:, pair].T, s=7, c=rgba, linewidths=0, rasterized=len(points) > 2000)
    return ax


def _backdrop(ax: Axes, field: Field, corners: Array, columns: ColumnChoice | None) -> list[int]:
    pair = [0, 1] if columns is None else style.chosen(field, columns, 2)
    if field.dimension == 2 and pair[0] != pair[1] and not ax.collections:
        grid = style.lattice(corners, PIXELS)
        values = field(grid.reshape(-1, 2)).reshape(PIXELS, PIXELS)
        low, high = np.nanmin(values), np.nanmax(values)
        plane, shades = grid[..., pair].transpose(2, 0, 1), Normalize(low, high + (high - low) / 2)
        ax.pcolormesh(*plane, values, cmap="Greys", norm=shades, rasterized=True, zorder=0)
        ax.set(xlim=corners[:, pair[0]], ylim=corners[:, pair[1]])
    names = column_names(field.columns, field.dimension)
    style.name_axes(ax, *(names[j] for j in pair))
    return pair
