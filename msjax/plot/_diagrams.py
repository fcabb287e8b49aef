"""Persistence diagrams and regression fits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._inputs.types import ColumnChoice
from .._statistics.bootstrap import Bootstrap
from .._statistics.clustering import Clustering
from .._statistics.regression import MorseSmaleRegression
from .._summaries import column_names
from .._topology.complex import MorseSmale
from . import _style as style
from ._partitions import cells


def persistence(result: Clustering | MorseSmale | Bootstrap, ax: Axes | None = None) -> Axes:
    """Each extremum's value against its saddle's. Persistent ones are far from the diagonal.

    The global extrema have no saddle. They are hollow, and drawn at the other end of the range.
    The result of `bootstrap` is drawn in √p, with the band outside which modes are significant.

    Args:
        result: from `mode_clustering`, `morse_smale` or `bootstrap`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
        >>> ax = msjax.plot.persistence(c)
    """
    result, ax = style.checked(result, Clustering, MorseSmale, Bootstrap), style.axes(ax)
    modes, name = style.MAXIMA | dict(label="modes"), "density"
    if isinstance(result, MorseSmale):
        up, down = slice(result.max_count), slice(result.min_count)
        kinds = [(result.max_values[up], -result.max_persistence[up], style.MAXIMA)]
        kinds += [(result.min_values[down], result.min_persistence[down], style.MINIMA)]
        name, least = "f", result.min_values[0]
    elif isinstance(result, Bootstrap):
        roots = np.exp(result.clustering.log_densities[: len(result.significant)] / 2)
        kinds, name, least = [(roots, -result.root_persistence, modes)], "√density", 0.0
    else:
        real = slice(result.count)
        kinds, least = [(result.densities[real], -result.persistence[real], modes)], 0.0
    span = np.array([least, kinds[0][0][0]])
    ax.plot(span, span, color="0.4", linewidth=1)
    if isinstance(result, Bootstrap):
        ax.fill_between(span, span, span + result.threshold, color="0.87", label="not significant")
    for values, drops, marker in kinds:
        points = np.c_[np.clip(values + drops, span[0], span[1]), values]
        style.marks(ax, points[1:], marker)
        hollow = marker | dict(color="white", edgecolors=marker["color"])
        style.marks(ax, points[:1], hollow if len(points) == 1 else hollow | dict(label=None))
    style.name_axes(ax, f"{name} at the saddle", f"{name} at the extremum")
    ax.set_aspect("equal")
    ax.locator_params(nbins=5)
    style.legend(ax)
    return ax


def regression(
    result: MorseSmaleRegression, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """The fit, coloured by cell.

    On a line: the rows, the pilot and each cell's line. In the plane: the cells, each with an
    arrow along its slopes. In more dimensions: each response against its fitted value.

    Args:
        result: from `morse_smale_regression`.
        ax: where to draw; by default a new figure.
        columns: one column, by name or number, to draw the responses against instead. Each
            cell's line then holds the other columns at the cell's means.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> reg = msjax.morse_smale_regression([0, 1, 2], [1, 3, 5], 1, persistence=0, ridge=0)
        >>> ax = msjax.plot.regression(reg)
    """
    result = style.checked(result, MorseSmaleRegression)
    fit, x, labels, pilot = result.fit, result.complex.points, result.labels, result.pilot
    (j,) = [0] if columns is None else style.chosen(pilot, columns, 1)
    ax, rows, k = style.axes(ax), style.shown(labels), int(result.complex.count)
    if columns is None and pilot.dimension == 2:
        # Slopes are drawn as they look on the page, where the box is about square.
        sides = np.ptp(x, axis=0)
        rises = fit.slopes[:k] * sides
        arrows = 0.12 * sides * rises / (np.hypot(*rises.T).max() or 1)
        options: dict[str, Any] = dict(angles="xy", scale_units="xy", scale=1, pivot="middle")
        ax.quiver(*fit.centres[:k].T, *arrows.T, width=0.006, zorder=5, **options)
        return cells(result, ax)
    if columns is None and pilot.dimension > 2:
        fitted = fit.at(x[rows], labels[rows])
        style.dots(ax, fitted, result.y[rows], labels[rows])
        ax.axline((mean := float(result.y.mean()), mean), slope=1, color="0.2", linewidth=1)
        style.name_axes(ax, f"fitted {result.response}", result.response)
        return ax

    style.dots(ax, x[rows, j], result.y[rows], labels[rows], 0.6)
    ends = np.full((k + 1, 2), [np.inf, -np.inf])
    np.minimum.at(ends[:, 0], labels, x[:, j])
    np.maximum.at(ends[:, 1], labels, x[:, j])
    heights = fit.levels[:k, None] + fit.slopes[:k, j, None] * (ends[:k] - fit.centres[:k, j, None])
    lines = list(np.stack([ends[:k], heights], axis=2))
    darker = style.colours(np.arange(k)) * (0.7, 0.7, 0.7, 1)
    ax.add_collection(LineCollection(lines, colors=darker, linewidths=2.2, zorder=3))
    if pilot.dimension == 1:
        line = np.linspace(x.min(), x.max(), 600)
        ax.plot(line, pilot(line), "--", color="0.2", linewidth=1, label="pilot")
    style.name_axes(ax, column_names(fit.columns, pilot.dimension)[j], result.response)
    style.legend(ax)
    return ax
