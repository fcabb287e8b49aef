"""Persistence diagrams."""

import numpy as np
from matplotlib.axes import Axes

from .._statistics.bootstrap import Bootstrap
from .._statistics.clustering import Clustering
from .._topology.complex import MorseSmale
from . import _style as style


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
