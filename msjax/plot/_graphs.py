"""The paper's two graphs: the signature, and the cells of a density difference."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Wedge

from .._arrays.algebra import length, ratio
from .._arrays.namespace import Array
from .._arrays.neighbours import nearest, sites
from .._arrays.scaling import in_the_plane
from .._statistics.difference import DensityDifference
from .._statistics.signature import Signature
from .._topology.complex import MorseSmale
from . import _style as style

MOST_LABELS = 40  # More numbers would cover each other.
HIGHER, LOWER, NEITHER = "#d1495b", "#30638e", "0.9"
NUMBERS: Any = dict(color="white", weight="bold", ha="center", va="center_baseline", zorder=5)
NEAR = 1.5  # Spacings of the points, within which two in different cells show that these touch.


def signature(result: Signature | DensityDifference, ax: Axes | None = None) -> Axes:
    """Maxima in blue and minima in green, with their numbers. A stronger cell is a wider edge.

    Args:
        result: from `signature` or `density_difference`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import msjax
        >>> sig = msjax.signature(msjax.kde([0.0, 4.0], 1.0))
        >>> ax = msjax.plot.signature(sig)
    """
    result = style.checked(result, Signature, DensityDifference)
    sig = result if isinstance(result, Signature) else result.signature
    ax, ms = style.axes(ax), sig.complex
    edges, strengths = sig.edges[: ms.count], sig.strengths[: ms.count]
    widths = 0.6 + 7 * ratio(strengths, strengths.max())
    options = dict(linewidths=widths, colors="0.35", alpha=0.7, capstyle="round")
    ax.add_collection(LineCollection(list(sig.positions[edges]), **options))  # pyright: ignore
    maxima, minima = np.split(sig.positions, [len(ms.maxima)])
    few, kinds = ms.max_count + ms.min_count <= MOST_LABELS, (style.MAXIMA, style.MINIMA)
    for nodes, kind in zip((maxima[: ms.max_count], minima[: ms.min_count]), kinds, strict=True):
        style.marks(ax, nodes, kind | dict(marker="o"), 380 if few else 90)
        for number, (x, y) in enumerate(nodes[: MOST_LABELS * few].tolist()):
            ax.text(x, y, str(number), **NUMBERS)
    _bare(ax)
    dot = partial(Line2D, [], [], marker="o", linestyle="", markersize=9)
    key = [dot(color=kind["color"], label=kind["label"]) for kind in kinds]
    widest = f"cells; the steepest has slope {strengths.max():.2g}"
    edge = Line2D([], [], color="0.5", linewidth=5, solid_capstyle="butt", label=widest)
    style.legend(ax, [*key, edge])
    return ax


def difference(result: DensityDifference, ax: Axes | None = None) -> Axes:
    """Each cell as a disc, with an area in proportion to its volume.

    Discs are placed by multidimensional scaling of the cells' centres, and joined if the cells
    share a boundary. Each pie shows the shares in which a sample is significantly denser.

    Args:
        result: from `density_difference`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Raises:
        TypeError: if `result` is of another kind.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import jax, msjax
        >>> d = msjax.density_difference([0] * 99, [3] * 99, 1.0, key=jax.random.key(0))
        >>> ax = msjax.plot.difference(d)
    """
    result, ax = style.checked(result, DensityDifference), style.axes(ax)
    sig, k = result.signature, int(result.signature.complex.count)
    places = in_the_plane(result.field.frame.isometric(sig.fit.centres[:k]), np.ones(k))
    radii, extent = np.sqrt(sig.volumes[:k] / sig.volumes.max()), np.ptp(places, axis=0).max() or 1
    i, j = np.triu_indices(k, 1)
    room = (length(places[i] - places[j]) / (radii[i] + radii[j])).min(initial=np.inf)
    radii = radii * np.clip(0.9 * room, min(0.07, 0.35 / k**0.5) * extent, 0.2 * extent)

    lines = list(places[_touching(sig.complex)])
    ax.add_collection(LineCollection(lines, colors="0.5", linewidths=1, zorder=1))
    for cell in np.argsort(-radii):
        centre, radius = (float(places[cell, 0]), float(places[cell, 1])), radii[cell]
        ax.add_patch(Circle(centre, radius, facecolor=NEITHER, zorder=2))
        turns = [90 - 360 * result.positive[cell], 90.0, 90 + 360 * result.negative[cell]]
        for start, stop, colour in zip(turns, turns[1:], (HIGHER, LOWER), strict=False):
            if stop > start:
                ax.add_patch(Wedge(centre, radius, start, stop, facecolor=colour, zorder=2))
        ax.add_patch(Circle(centre, radius, fill=False, edgecolor="0.2", linewidth=0.8, zorder=2))
        if k <= MOST_LABELS:
            corner = (places[cell] + 0.71 * radius).tolist()
            ax.annotate(str(cell), corner, (2, 2), textcoords="offset points", fontsize=9)
    _bare(ax)
    key = {"x is denser": HIGHER, "y is denser": LOWER, "not significant": NEITHER}
    style.legend(ax, [Patch(facecolor=c, edgecolor="0.2", label=name) for name, c in key.items()])
    return ax


def _touching(ms: MorseSmale) -> Array:
    """Pairs of cells that have neighbouring points and a common extremum."""
    sides = np.ptp(ms.points, axis=0)
    z, labels = ratio(ms.points - ms.points.mean(0), sides), ms.labels
    order = ms._sides[0].basins.order
    z, labels = z[order], labels[order]
    other = nearest(sites(z, labels), z, labels >= 0, labels)
    near = (other >= 0) & (length(z - z[other]) < NEAR * len(z) ** (-1 / max((sides > 0).sum(), 1)))
    pairs = np.unique(np.sort(np.c_[labels, labels[other]][near], axis=1), axis=0)
    return pairs[(ms.cells[pairs[:, 0]] == ms.cells[pairs[:, 1]]).any(1)]


def _bare(ax: Axes) -> None:
    """Only distances mean anything in a multidimensional scaling."""
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    ax.margins(0.08)
    ax.autoscale_view()
