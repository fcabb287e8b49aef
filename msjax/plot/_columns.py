"""Clusters in many columns: each pair of columns, and each cluster's profile."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from .._arrays.algebra import ratio
from .._arrays.namespace import Array
from .._inputs.types import ColumnChoice
from .._statistics.bootstrap import Bootstrap
from .._statistics.clustering import Clustering
from .._summaries import column_names
from . import _style as style

MOST_PAIRED, MOST_LISTED = 5, 40  # Columns, or clusters, of which each can still be seen.
PAIRED_ROWS = 5000  # In each small panel.
BINS = 40  # Of a histogram.
ENDS = 0.01  # The share of a column's values beyond each end of the colours.


def pairs(
    result: Clustering | Bootstrap, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """The rows in each pair of columns, coloured by cluster, with the modes' numbers.

    The diagonal has each column's histogram, stacked by cluster.

    Args:
        result: from `mode_clustering` or `bootstrap`.
        ax: where to draw; by default a new figure.
        columns: by name or number; by default the five in which the clusters differ most.

    Returns:
        The axes, whose `child_axes` are the panels.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import numpy as np, msjax
        >>> ax = msjax.plot.pairs(msjax.mode_clustering(np.eye(3), 0.1, min_size=1))
        >>> len(ax.child_axes)
        6
    """
    c = _clustering(result)
    x, chosen, rows = (
        c.field.data,
        _columns(c, columns, MOST_PAIRED),
        style.shown(c.labels, PAIRED_ROWS),
    )
    names, m = column_names(c.field.columns, x.shape[1]), len(chosen)
    ax = style.axes(ax, side := 3.2 + 1.2 * m, side)
    ax.set_axis_off()
    for i, j in np.transpose(np.tril_indices(m)).tolist():
        panel = ax.inset_axes((j / m, 1 - (i + 1) / m, 0.94 / m, 0.94 / m))
        across, up, first = chosen[j], chosen[i], i > j == 0
        if i == j:
            _histogram(panel, x[:, across], c)
        else:
            style.dots(panel, x[rows, across], x[rows, up], c.labels[rows], size=1 / m)
            style.numbers(panel, c.modes[: min(int(c.count), MOST_LISTED // 2)][:, [across, up]])
        style.name_axes(panel, names[across] if i == m - 1 else "", names[up] if first else "")
        panel.locator_params(nbins=3)
        panel.set_xlim(_limits(x[:, across]))
        panel.tick_params(labelsize=8, labelbottom=i == m - 1, labelleft=first, left=i > j)
    return ax


def heatmap(
    result: Clustering | Bootstrap, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """Each cluster's median in each column, with its size. At most the 40 largest are drawn.

    Colours go from a column's 1st percentile to its 99th, over all rows.

    Args:
        result: from `mode_clustering` or `bootstrap`.
        ax: where to draw; by default a new figure.
        columns: by name or number; by default all, or the 40 in which the clusters differ most.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import numpy as np, msjax
        >>> ax = msjax.plot.heatmap(msjax.mode_clustering(np.eye(3), 0.1, min_size=1))
    """
    c = _clustering(result)
    chosen, k = _columns(c, columns, MOST_LISTED), int(c.count)
    x, names = c.field.data[:, chosen], column_names(c.field.columns, c.field.dimension)
    listed = np.sort(np.argsort(-c.sizes[:k], stable=True)[:MOST_LISTED])
    medians = np.array([np.median(x[c.labels == label], axis=0) for label in listed])
    low, high = np.quantile(x, [ENDS, 1 - ENDS], axis=0)
    ax = style.axes(ax, 3.8 + 0.45 * min(len(chosen), 22), 2.2 + 0.22 * len(listed))
    image = ax.imshow(ratio(medians - low, high - low), vmin=0, vmax=1, aspect="auto")
    style.name_axes(ax, "", "cluster" + f" ({len(listed)} largest of {k:,})" * (k > len(listed)))
    style.ticks(
        ax.xaxis, [names[j] for j in chosen], rotation=45, ha="right", rotation_mode="anchor"
    )
    style.ticks(ax.yaxis, listed.tolist())
    sizes = [f"{size:,} ({size / len(x):.1%})" for size in c.sizes[listed]]
    style.ticks(ax.secondary_yaxis("right").yaxis, sizes, size=8)
    beside: dict[str, Any] = dict(transform=ax.get_yaxis_transform(), clip_on=False)
    for row, colour in enumerate(style.colours(listed)):
        ax.add_patch(Rectangle((-0.04, row - 0.5), 0.03, 1, color=tuple(colour), **beside))
    ax.tick_params(axis="y", length=0, pad=14 + 0.8 * min(len(chosen), 22))
    ax.figure.colorbar(image, ax=ax, ticks=[0, 1], label="median").set_ticklabels(["low", "high"])
    return ax


def _clustering(result: Clustering | Bootstrap) -> Clustering:
    result = style.checked(result, Clustering, Bootstrap)
    return result.clustering if isinstance(result, Bootstrap) else result


def _columns(c: Clustering, columns: ColumnChoice | None, most: int) -> list[int]:
    if columns is not None:
        return style.chosen(c.field, columns)
    return sorted(style.most_apart(c)[:most])


def _limits(values: Array) -> tuple[float, float]:
    margin = np.ptp(values) / 20 or 0.5
    return float(values.min() - margin), float(values.max() + margin)


def _histogram(ax: Axes, values: Array, c: Clustering) -> None:
    edges, below = np.linspace(*_limits(values), BINS + 1), np.zeros(BINS)
    k = min(int(c.count), style.MOST_NUMBERS)
    counts = np.histogram2d(np.minimum(c.labels, k), values, [np.arange(k + 2) - 0.5, edges])[0]
    for colour, part in zip(style.colours(np.r_[:k, -1]), counts, strict=True):
        ax.stairs(below + part, edges, baseline=below, fill=True, color=colour)
        below = below + part
