"""What the pictures share."""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from .._arrays.algebra import ratio
from .._arrays.keys import rank_among_equals, scrambled
from .._arrays.namespace import Array, Count, Scalar, for_call
from .._fields.field import Field
from .._inputs.types import ColumnChoice
from .._statistics.clustering import Clustering
from .._summaries import column_names

MOST_POINTS = 20_000  # More would only hide each other.
FEWEST_OF_EACH = 50  # So that no small cluster is thinned away.
MOST_NUMBERS = 120  # More would cover each other.
PLAIN: dict[str, Any] = dict(parse_math=False, usetex=False)  # A dollar sign in a name stays one.
MAXIMA: dict[str, Any] = dict(marker="^", color="#1f5fbf", edgecolors="white", label="maxima")
MINIMA: dict[str, Any] = dict(marker="v", color="#2a9a47", edgecolors="white", label="minima")
SADDLES: dict[str, Any] = dict(marker="X", color="0.1", edgecolors="white", label="saddles")


def checked[T](result: T, *kinds: type) -> T:
    if not isinstance(result, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"`result` is a {type(result).__name__}. Pass a {names}.")
    return for_call(result)


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.8) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Importing it chooses a back end.

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def colours(labels: Array) -> np.ndarray:
    """Ten strong colours, then paler and darker ones. The label -1 is grey."""
    table = np.asarray(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))
    table = np.concatenate([table, colormaps["tab20b"](np.arange(20) * 9 % 20)])
    return np.where(np.asarray(labels)[..., None] < 0, (0.6, 0.6, 0.6, 1), table[labels % 40])


def shown(labels: Array, most: int = MOST_POINTS) -> np.ndarray:
    """The rows to draw, in an order in which no cluster covers another."""
    order = scrambled(len(labels))
    rows, rest = order[:most], order[most:]
    drawn = np.bincount(labels[rows] + 1, minlength=labels.max() + 2)
    rest = rest[drawn[labels[rest] + 1] < FEWEST_OF_EACH]
    rank = rank_among_equals([labels[rest]], np.zeros(len(rest)), np.ones(len(rest), bool))
    return np.concatenate([rows, rest[rank < FEWEST_OF_EACH]])


def dots(
    ax: Axes, x: Array, y: Array, labels: Array, strength: Scalar = 1.0, size: float = 1.0
) -> None:
    rgba = colours(labels)
    rgba[:, 3] = 0.75 * strength
    size = float(np.clip(size * 12_000 / max(len(x), 1), 2, 18))
    ax.scatter(x, y, s=size, c=rgba, linewidths=0, rasterized=len(x) > 2000, zorder=1.5)


def marks(ax: Axes, points: Array, style: dict[str, Any], size: float = 70) -> None:
    if len(points):
        size = size if len(points) < 50 else size / 3
        ax.scatter(*points.T, s=size, linewidths=0.8, zorder=4, clip_on=False, **style)


def lines(ax: Axes, curves: list[Array], field: Field, pair: list[int], **options: Any) -> None:
    """Curves in some columns, each broken where it crosses the seam of a period."""
    half = field.frame.half_periods[pair]
    jumps = [(abs(np.diff(curve[:, : len(pair)], axis=0)) > half).any(1) for curve in curves]
    parts = [np.split(a, np.flatnonzero(jump) + 1) for a, jump in zip(curves, jumps, strict=True)]
    ax.add_collection(LineCollection([*chain(*parts)], zorder=3, **options))


def around(points: Array, field: Field, corners: Array) -> Array:
    """The part of a box that is near the points. A sample may take up little of its domain."""
    low, high = points.min(0), points.max(0)
    margin = (high - low) / 10 + 3 * field.frame.scale
    return np.clip([low - margin, high + margin], corners[0], corners[1])


def lattice(corners: Array, count: int) -> Float[np.ndarray, "count count 2"]:
    return np.stack(np.meshgrid(*np.linspace(corners[0], corners[1], count).T), axis=2)


def rug(ax: Axes, x: Array, labels: Array) -> None:
    """A tick for each row, in a strip under all that has been drawn."""
    ax.set_ymargin(0.08)
    options: dict[str, Any] = dict(linewidths=0.8, alpha=0.6, rasterized=len(x) > 2000)
    options |= dict(colors=colours(labels), transform=ax.get_xaxis_transform())
    ax.add_collection(
        LineCollection([[(at, 0), (at, 0.035)] for at in x.tolist()], **options), autolim=False
    )


def middles(points: Array, labels: Array, count: Count) -> Array:
    """For each label, its point that is nearest to their mean, or NaN if it has none."""
    found = np.full((int(count), 2), np.nan)
    for label in np.unique(labels[labels >= 0]):
        own = points[labels == label]
        found[label] = own[(ratio(own - own.mean(0), np.ptp(points, axis=0)) ** 2).sum(1).argmin()]
    return found


def number(ax: Axes, point: Array, label: Count, above: bool = False, size: float = 9) -> None:
    """As in the result's table, and legible on any colour."""
    halo = [withStroke(linewidth=2.5, foreground="white")]
    options: dict[str, Any] = dict(weight="bold", ha="center", va="center", zorder=6, size=size)
    at, offset = (float(point[0]), float(point[1])), (0, size * above)
    ax.annotate(str(label), at, offset, textcoords="offset points", path_effects=halo, **options)


def numbers(ax: Axes, points: Array, above: bool = False) -> None:
    """On the first points, which are those of the first rows of the result's table."""
    for label, point in enumerate(np.asarray(points[:MOST_NUMBERS])):
        if np.isfinite(point).all():
            number(ax, point, label, above, 9 if len(points) < MOST_NUMBERS / 3 else 6.5)


def ticks(axis: Axis, names: Sequence[Hashable], **options: Any) -> None:
    """One at each whole number."""
    axis.set_ticks(range(len(names)), [str(name) for name in names], **PLAIN | options)


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, size=10, **PLAIN)


def chosen(field: Field, columns: ColumnChoice, count: int | None = None) -> list[int]:
    """The numbers of `count` columns, or of any few, given by name or by number."""
    names = column_names(field.columns, field.dimension)
    given = list(columns) if isinstance(columns, list | tuple | np.ndarray) else [columns]
    found: list[Any] = [names.index(column) if column in names else column for column in given]
    if len(found) != (count or len(found) or 1) or not all(j in range(len(names)) for j in found):
        raise ValueError(
            f"`columns` is {columns!r}. Pass {count or 'some'} of {names}, or their numbers."
        )
    return found


def most_apart(c: Clustering) -> list[int]:
    """The columns, from that in which the modes lie the most bandwidths apart."""
    modes = c.modes[: c.count]
    apart = abs(modes - np.median(modes, axis=0)) / c.field.frame.scale
    return np.argsort(-(c.sizes[: c.count] ** 0.5 @ apart), stable=True).tolist()


def name_axes(ax: Axes, x: Hashable, y: Hashable) -> None:
    ax.locator_params(axis="x", nbins=7)
    ax.set_xlabel(str(x), **PLAIN)
    ax.set_ylabel(str(y), **PLAIN)


def legend(ax: Axes, handles: Any = None, columns: int = 5) -> None:
    """Below the axes, where it hides nothing."""
    options: dict[str, Any] = dict(
        frameon=False, ncols=columns, handletextpad=0.4, columnspacing=1.2
    )
    handles = handles or ax.get_legend_handles_labels()[0]
    if handles:
        below = 0.5, -0.12 * ax.axison
        key = ax.legend(handles=handles, loc="upper center", bbox_to_anchor=below, **options)
        for text in key.get_texts():
            text.set(**PLAIN)
