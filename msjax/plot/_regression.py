"""A regression's cells, with their slopes and errors."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from .._arrays.algebra import ratio
from .._inputs.types import ColumnChoice
from .._statistics.regression.result import MorseSmaleRegression
from .._summaries import column_names
from . import _style as style
from ._partitions import PIXELS

MOST_CELLS, MOST_SLOPES = 24, 10  # Rows and columns of a table that can still be read.
MOST_KEYS = 8  # Lines of a key under the axes.


def regression(
    result: MorseSmaleRegression, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """What `describe` says, at a glance.

    On a line: the rows, the pilot and each cell's line. In the plane: the cells, each with an
    arrow along its slopes. In more dimensions: a table of the largest cells and the strongest
    slopes, coloured by the change in y over a standard deviation of the column. A slope that lies
    within two standard errors of 0 has no colour.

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
    d, k, summary = result.slopes.shape[1], int(result.complex.count), result._summary()
    if columns is None and d > 2:
        return _table(result, summary, ax)
    ax = style.axes(ax)
    if columns is None and d == 2:
        _map(result, k, ax)
    else:
        _lines(
            result,
            k,
            0 if columns is None else style.chosen(result.complex.field, columns, 1)[0],
            ax,
        )
    keys = [
        Patch(
            color=tuple(style.colours(np.array(cell))),
            label=f"{cell}: {where}; {size:,} rows, error {error:.3g}",
        )
        for cell, where, size, error in zip(
            range(k), summary["where"], summary["size"], summary["held_out_error"], strict=False
        )
    ]
    style.legend(ax, keys * (k <= MOST_KEYS) + ax.get_legend_handles_labels()[0], 1)
    return ax


def _lines(result: MorseSmaleRegression, k: int, j: int, ax: Axes) -> None:
    fit, x, labels, rows = (
        result.fit,
        result.complex.points,
        result.labels,
        style.shown(result.labels),
    )
    style.dots(ax, x[rows, j], result.y[rows], labels[rows], 0.6)
    ends = np.full((k + 1, 2), [np.inf, -np.inf])
    np.minimum.at(ends[:, 0], labels, x[:, j])
    np.maximum.at(ends[:, 1], labels, x[:, j])
    heights = fit.levels[:k, None] + fit.slopes[:k, j, None] * (ends[:k] - fit.centres[:k, j, None])
    lines = list(np.stack([ends[:k], heights], axis=2))
    darker = style.colours(np.arange(k)) * (0.7, 0.7, 0.7, 1)
    ax.add_collection(LineCollection(lines, colors=darker, linewidths=2.2, zorder=3))
    if x.shape[1] == 1:
        line = np.linspace(x.min(), x.max(), 600)
        ax.plot(line, result.pilot(line), "--", color="0.2", linewidth=1, label="pilot")
    style.numbers(ax, np.c_[fit.centres[:k, j], fit.levels[:k]])
    style.name_axes(ax, column_names(fit.columns, x.shape[1])[j], result.response)


def _map(result: MorseSmaleRegression, k: int, ax: Axes) -> None:
    fit, x, rows = result.fit, result.complex.points, style.shown(result.labels)
    grid = style.lattice(np.stack([x.min(0), x.max(0)]), PIXELS)
    tints = 0.6 + 0.4 * style.colours(result.complex.predict(grid.reshape(-1, 2)))
    ax.pcolormesh(*grid.transpose(2, 0, 1), tints.reshape(PIXELS, PIXELS, 4), rasterized=True)
    style.dots(ax, x[rows, 0], x[rows, 1], result.labels[rows], 0.6)
    # Slopes are drawn as they look on the page, where the box is about square.
    sides = np.ptp(x, axis=0)
    rises = fit.slopes[:k] * sides
    arrows = 0.12 * sides * rises / (np.hypot(*rises.T).max() or 1)
    options: dict[str, Any] = dict(angles="xy", scale_units="xy", scale=1, width=0.006, zorder=5)
    ax.quiver(*np.c_[fit.centres[:k], arrows].T, **options)
    style.numbers(ax, fit.centres[:k])
    style.name_axes(ax, *column_names(fit.columns, 2))


def _table(result: MorseSmaleRegression, summary: dict[str, Any], ax: Axes | None) -> Axes:
    fit, k, x = result.fit, int(result.complex.count), result.complex.points[result.weights > 0]
    clear = abs(fit.slopes) > 2 * fit.standard_errors
    effects = fit.slopes * x.std(0) * clear
    cells = np.sort(np.argsort(-fit.sizes[:k], stable=True)[:MOST_CELLS])
    columns = np.sort(np.argsort(-fit.sizes @ abs(effects), stable=True)[:MOST_SLOPES])
    ax = style.axes(ax, 5.5 + 0.8 * len(columns), 1.8 + 0.48 * len(cells))
    effects = effects[cells][:, columns]
    # One narrow cell with a steep slope must not bleach the others.
    top = np.quantile(abs(effects[effects != 0]), 0.9) if effects.any() else 1
    image = ax.imshow(effects, cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto")
    for (row, column), effect in np.ndenumerate(abs(ratio(effects, top))):
        at = cells[row], columns[column]
        text, colour = (
            f"{fit.slopes[at]:.3g}\n±{fit.standard_errors[at]:.2g}",
            "white" if effect > 0.6 else "0.1" if effect else "0.5",
        )
        ax.text(column, row, text, color=colour, size=8, ha="center", va="center")
    names = column_names(fit.columns, x.shape[1])
    style.ticks(
        ax.xaxis, [names[j] for j in columns], rotation=30, ha="right", rotation_mode="anchor"
    )
    style.ticks(
        ax.yaxis, [textwrap.fill(f"{cell}: {summary['where'][cell]}", 48) for cell in cells], size=8
    )
    sizes = [
        f"{summary['size'][cell]:,} rows\nerror {summary['held_out_error'][cell]:.3g}"
        for cell in cells
    ]
    style.ticks(ax.secondary_yaxis("right").yaxis, sizes, size=8)
    bar = ax.figure.colorbar(image, ax=ax, extend="both", fraction=0.04)
    bar.set_label("change over a standard deviation", size=8)
    part = f", in {len(cells)} of {k} cells and {len(columns)} of {len(names)} columns"
    style.title(ax, f"Slopes of {result.response}" + part * (effects.shape != (k, len(names))))
    return ax
