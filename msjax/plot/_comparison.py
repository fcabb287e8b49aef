"""A comparison of groups: each replicate's share of each cell, and where the changed cells lie."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._arrays.algebra import ratio
from .._arrays.keys import rank_among_equals, scrambled
from .._arrays.namespace import Array
from .._arrays.scaling import principal_axes
from .._fields.ranges import tamed
from .._statistics.comparison import GroupComparison
from .._summaries import column_names
from . import _style as style

MOST_CELLS = 24  # More would leave no room for their replicates. The surest changes are drawn.
MARKERS, INKS = "osD^vP", ("0.15", "#d1495b", "#30638e", "#e0a030", "#00897b", "#8e5ea2", "0.6")


def comparison(result: GroupComparison, ax: Axes | None = None) -> Axes:
    """On the left, each replicate's share of each cell. On the right, the rows of the cells.

    A cell that has changed, at the comparison's `alpha`, is coloured in both. Past two columns,
    rows are projected on the plane that shows the cells' centres best.

    Args:
        result: from `compare_groups` or `two_sample_test`.
        ax: the room for both panels, which become its `child_axes`; by default a new figure.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import jax, msjax
        >>> t = msjax.two_sample_test([0, 0, 9], [0, 9, 9], 1, key=jax.random.key(0))
        >>> ax = msjax.plot.comparison(t)
    """
    result, ax = style.checked(result, GroupComparison), style.axes(ax, 11)
    ax.set_axis_off()
    changed = result.cell_p_values[: result.count] <= result._alpha
    cells = np.sort(np.argsort(result.cell_p_values[: result.count], stable=True)[:MOST_CELLS])
    _shares(ax.inset_axes((0, 0, 0.54, 1)), result, cells, changed)
    _places(ax.inset_axes((0.62, 0, 0.38, 1)), result, cells, changed)
    return ax


def _shares(ax: Axes, result: GroupComparison, cells: Array, changed: Array) -> None:
    shares, groups = 100 * result._unit_shares[:, cells], result._unit_groups
    width, places, key = 0.8 / len(result.groups), np.arange(len(cells)), []
    rank = rank_among_equals([groups], np.zeros(len(groups)), groups >= 0)
    aside = 0.7 * width * ((rank + 0.5) / np.bincount(groups)[groups] - 0.5)
    for j, name in enumerate(result.groups):
        middles, mine = places - 0.4 + (j + 0.5) * width, groups == j
        ink, marker = INKS[j % len(INKS)], MARKERS[j % len(MARKERS)]
        across = middles + aside[mine, None]
        ax.scatter(across, shares[mine], 14, ink, marker=marker, linewidths=0, clip_on=False)
        ax.hlines(100 * result.shares[j, cells], middles - width / 2, middles + width / 2, ink)
        key.append(Line2D([], [], color=ink, marker=marker, label=str(name)))
    for place, cell in zip(places[changed[cells]], cells[changed[cells]], strict=True):
        tint = tuple(style.colours(cell))
        ax.axvspan(place - 0.48, place + 0.48, color=tint, alpha=0.2, linewidth=0, zorder=0)
    # A fold change is as long at any share, and a share of 0 still has a place.
    least = shares[shares > 0].min()
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.3)
    ticks = np.outer(10.0 ** np.arange(-6, 3), [1, 2, 5] if least > 0.1 else [1]).ravel()
    ax.set_yticks([0, *ticks[ticks >= least / 2]])
    ax.yaxis.set_major_formatter("{x:g}%")
    ax.set_xticks(places, [*map(str, cells)])
    title = "cell" if len(cells) == result.count else f"{len(cells)} of {result.count} cells"
    limits = shares.min() / 1.3, min(1.3 * shares.max(), 105)
    ax.set(xlabel=title, ylabel="share of the rows", xlim=(-0.5, len(cells) - 0.5), ylim=limits)
    style.legend(ax, key)


def _places(ax: Axes, result: GroupComparison, cells: Array, changed: Array) -> None:
    x, labels, centres = result._shown, result._shown_labels, result._centres[: result.count]
    both, names = np.concatenate([centres, x]), column_names(result._columns, x.shape[1])
    if x.shape[1] == 1:
        both, names = np.c_[both, scrambled(len(both)) / len(both)], [*names, ""]
        both[: len(centres), 1] = 0.5
        ax.set_yticks([])
    elif x.shape[1] > 2:
        both = ratio(both - np.median(x, axis=0), tamed(x, np.ones(len(x))).std(0))
        weights = np.r_[np.ones(len(centres)), np.full(len(x), 1 / len(x))]
        both, names = both @ principal_axes(both, weights, 2), ["axis 1", "axis 2"]
    lit = np.append(changed, False)[labels]
    across, up = both[len(centres) :].T
    style.dots(ax, across, up, np.where(lit, labels, -1), np.where(lit, 1, 0.4))
    for cell in cells[result.sizes[cells] > 0]:
        style.number(ax, both[cell], cell)
    style.name_axes(ax, *names)
    verdict = f"{changed.sum()} of {len(changed)} cells changed; p = {result.p_value:.2g}"
    ax.set_title(verdict, fontsize="medium")
