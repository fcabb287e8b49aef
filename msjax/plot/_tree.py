"""The merge tree of a clustering."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from .._arrays.namespace import Array, Count
from .._inputs.arguments import as_count
from .._statistics.clustering import Clustering
from . import _style as style

BEYOND = 8  # Branches that are drawn past the present cut.
MOST_LABELS = 32  # More sizes would run into each other.
WEAKEST = 1e-2  # Rows. Weaker merges are drawn at this strength.
MIXED = "0.35"


def tree(result: Clustering, ax: Axes | None = None, *, branches: int | None = None) -> Axes:
    """The strongest merges, each at its strength. A long bare stretch is a good place to cut.

    Each branch ends at its number of rows, and has the colour of its cluster. The scale on the
    right gives the `n_clusters` that cuts at each height.

    Args:
        result: from `mode_clustering`.
        ax: where to draw; by default a new figure.
        branches: how many to draw; by default 8 more than there are clusters.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
        >>> ax = msjax.plot.tree(c)
    """
    result = style.checked(result, Clustering)
    merged, count = result.tree, int(result.count)
    leaves = int(merged.count)
    shown = min(count + BEYOND if branches is None else as_count(branches, "branches"), leaves)
    pairs, first = merged.linkage[: leaves - 1, :2].astype(int), 2 * leaves - shown
    sizes, labels = _contents(merged.leaves, result.labels, pairs)
    heights = np.r_[np.zeros(leaves), np.maximum(merged.strengths[: leaves - 1], WEAKEST)]
    top = 2 * float(heights[-1] if shown > 1 else sizes[-1])
    bottom = heights[first:].min(initial=top / 2) / 2.5

    ax, tips, places = style.axes(ax), _tips(pairs, sizes, first), np.zeros(len(sizes))
    places[tips], heights[tips] = np.arange(shown), bottom

    def line(x: list[Any], y: list[Any], node: Count) -> None:
        colour = MIXED if labels[node] < 0 else tuple(style.colours(labels[node]))
        width = (1 + 5 * np.sqrt(sizes[node] / sizes[-1])) * np.clip(30 / shown, 0.5, 1)
        ax.plot(x, y, color=colour, linewidth=width, solid_capstyle="butt")

    for node in range(first, len(sizes)):
        places[node] = places[pairs[node - leaves]].mean()
        for child in pairs[node - leaves]:
            x, y = places[child], heights[node]
            line([x, x, places[node]], [heights[child], y, y], child)
    line([places[-1]] * 2, [heights[-1], top], -1)

    for cluster in np.unique(labels[labels >= 0]) if shown <= MOST_LABELS else ():
        if (node := np.flatnonzero(labels == cluster).max()) >= first or node in tips:
            style.number(ax, np.array([places[node], heights[node]]), cluster, above=True)
    ax.set(yscale="log", ylim=(bottom, top), xlim=(-0.6, shown - 0.4))
    named = tips[: shown * (shown <= MOST_LABELS)]
    ax.set_xticks(places[named], [f"{size:,}" for size in sizes[named]], rotation=90 * (shown > 9))
    ax.set(xlabel="rows" if len(named) else f"{shown} branches", ylabel="strength, in rows")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 100 * bottom else (1,)))
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.yaxis.set_minor_locator(NullLocator())
    # The present clusters are a cut of the tree if just their merges are of mixed rows.
    is_cut = count <= shown and (labels[len(labels) - count + 1 :] < 0).all()
    _cuts(ax, np.r_[top, heights[: first - 1 : -1], bottom][: shown + 1], count if is_cut else 0)
    return ax


def _contents(leaves: Array, labels: Array, pairs: Array) -> tuple[Array, ...]:
    """Each node's rows, and their cluster, or -1 if they are of several."""
    k, arrived = len(pairs) + 1, leaves >= 0
    sizes, clusters = np.bincount(leaves[arrived], minlength=2 * k - 1), np.full(2 * k - 1, -1)
    clusters[leaves[arrived]] = labels[arrived]
    for node, (a, b) in enumerate(pairs, k):
        sizes[node] = sizes[a] + sizes[b]
        clusters[node] = clusters[a] if clusters[a] == clusters[b] else -1
    return sizes, clusters


def _tips(pairs: Array, sizes: Array, first: int) -> list[int]:
    """From left to right, the nodes just below the merges from `first` on. The larger is left."""
    tips, waiting = [], [len(sizes) - 1]
    while waiting:
        if (node := waiting.pop()) < first:
            tips.append(node)
        else:
            waiting += sorted(pairs[node - len(pairs) - 1], key=lambda child: sizes[child])
    return tips


def _cuts(ax: Axes, heights: Array, present: int) -> None:
    """Number the gaps between the merges, the widest first, where there is room."""
    logs = np.log(heights)
    middles, room, numbered = (logs[1:] + logs[:-1]) / 2, np.ptp(logs) / 22, []
    for gap in [present - 1] * (present > 0) + list(np.argsort(np.diff(logs))):
        if all(abs(middles[gap] - middles[other]) > room for other in numbered):
            numbered.append(gap)
    scale = ax.secondary_yaxis("right")
    scale.set_ticks(np.exp(middles[numbered]), [str(gap + 1) for gap in numbered])
    scale.yaxis.set_minor_locator(NullLocator())
    scale.set_ylabel("clusters")
    if present:
        options = dict(color="0.1", linewidth=1, linestyle="--")
        ax.axhline(np.exp(middles[present - 1]), **options)  # pyright: ignore[reportArgumentType]
        key = Line2D([], [], label="this clustering", **options)  # pyright: ignore
        ax.legend(
            handles=[key], loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0
        )
