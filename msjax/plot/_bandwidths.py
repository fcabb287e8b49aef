"""The modes of a density as its bandwidth changes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._arrays.capacity import Capacity
from .._arrays.entry import entry
from .._inputs.types import ColumnChoice
from .._statistics.clustering import Clustering
from .._statistics.tree import basins_of, grow
from .._summaries import column_names
from .._topology.basins import nodes_reached
from . import _style as style

FACTORS = 2 ** np.arange(-1, 2.1, 0.5)  # On the clustering's bandwidth.
MOST_MODES = 60  # Of one bandwidth, among those that are not significant. More would be a blot.
WEAK: dict[str, Any] = dict(s=12, color="white", edgecolors="0.45", linewidths=0.7)
STRONG: dict[str, Any] = dict(s=55, edgecolors="0.1", linewidths=0.7, zorder=3)


@entry()
def bandwidths(
    result: Clustering, ax: Axes | None = None, *, columns: ColumnChoice | None = None
) -> Axes:
    """Where the modes lie, from half the clustering's bandwidth to four times it.

    A mode is significant if the automatic cut keeps it at that bandwidth, and then has the colour
    of the cluster that it lies in. A line leads to the mode that it flows to at the next. The
    sample is clustered again for each of the seven.

    Args:
        result: from `mode_clustering`.
        ax: where to draw; by default a new figure.
        columns: one, by name or number; by default that in which the modes differ most.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Example:
        >>> import msjax
        >>> ax = msjax.plot.bandwidths(msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5))
    """
    c = style.checked(result, Clustering)
    j = (style.most_apart(c) if columns is None else style.chosen(c.field, columns, 1))[0]
    ax, earlier, counts = style.axes(ax), np.zeros((0, c.field.dimension)), []
    for turn, factor in enumerate(FACTORS):
        basins = basins_of(density := c.field.narrowed(factor), Capacity())
        tree = grow(basins, c._tree.texture if c._tree else None)
        modes, kept = (
            density.frame.to_data(basins.nodes.points),
            np.unique(tree.owners(None)[tree.tops]),
        )
        weak = np.setdiff1d(tree.tops, kept)
        weak = weak[np.argsort(-basins.weights[weak], stable=True)[:MOST_MODES]]
        ends = nodes_reached(basins, basins.land.domain.enter(earlier))[0]
        joins = zip(earlier[ends >= 0, j], modes[ends[ends >= 0], j], strict=True)
        ways = [[(FACTORS[turn - 1], a), (factor, b)] for a, b in joins]
        ax.add_collection(LineCollection(ways, colors="0.65", linewidths=0.7, zorder=1))
        names = (None, None) if turn else ("not significant", "significant")
        ax.scatter(0 * weak + factor, modes[weak, j], label=names[0], **WEAK)
        colours = style.colours(c.predict(modes[kept]))
        ax.scatter(0 * kept + factor, modes[kept, j], c=colours, label=names[1], **STRONG)
        earlier = modes[np.r_[kept, weak]]
        counts.append(f"{len(kept)} of {len(tree.tops):,}")
    ax.axvline(1, color="0.2", linestyle="--", linewidth=1, zorder=0, label="this clustering")
    style.name_axes(ax, "times the bandwidth", column_names(c.field.columns, c.field.dimension)[j])
    ax.set(xscale="log", xlim=(FACTORS[0] / 1.15, FACTORS[-1] * 1.15))
    ax.set_xticks(FACTORS, [f"{factor:.2g}" for factor in FACTORS])
    above = ax.secondary_xaxis("top", xlabel="significant modes")
    above.set_xticks(FACTORS, counts, size=8)
    for each in (ax, above):
        each.minorticks_off()
    style.legend(ax)
    return ax
