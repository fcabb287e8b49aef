"""The Morse-Smale complex: each point's maximum and minimum, and the cells that they make."""

from typing import Any

from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.capacity import within_capacity
from .._arrays.keys import distinct_pairs, even_points, row_of_pair, spatial_order
from .._arrays.namespace import Array, constant, for_call, is_traced, namespace, scatter, take
from .._arrays.pytree import Pytree, static
from .._fields.field import Field, as_field
from .._flow.flows import warn_unless
from .._flow.landscape import landscape
from .._inputs import as_capacity, as_choice, as_count, as_number, as_queries, is_exact
from .._summaries import summary
from .basins import Basins, find_basins, nodes_reached, or_nearest
from .survivors import SIDES, Side, extreme_level, survivors

FILL = 2**14  # Points that fill a box, in two dimensions or more. A line gets a quarter.


class MorseSmale(Pytree):
    """The result of `morse_smale`. Maxima go from the highest, minima from the lowest.

    Attributes:
        maxima, max_values, max_persistence: each maximum, f there, and its height above the
            highest saddle that leads to a higher one. That is infinite for the first.
        minima, min_values, min_persistence: the same, mirrored.
        max_labels, min_labels: each point's maximum and minimum.
        labels: each point's cell. A label is -1 where a flow did not converge.
        cells: each cell's (maximum, minimum), in increasing order.
        sizes: the number of points in each cell.
        points: the points that were labelled.
        converged: whether both of a point's flows arrived.
        count, max_count, min_count: the numbers of cells, maxima and minima. In a traced
            call, later rows are padding.
    """

    maxima: Float[Array, "a d"]
    max_values: Float[Array, " a"]
    max_persistence: Float[Array, " a"]
    max_labels: Int[Array, " n"]
    max_count: Any
    minima: Float[Array, "b d"]
    min_values: Float[Array, " b"]
    min_persistence: Float[Array, " b"]
    min_labels: Int[Array, " n"]
    min_count: Any
    labels: Int[Array, " n"]
    cells: Int[Array, "k 2"]
    sizes: Int[Array, " k"]
    count: Any
    points: Float[Array, "n d"]
    converged: Bool[Array, " n"]
    _sides: tuple[Basins, ...]
    _labels_of_nodes: tuple[Array, ...]
    _min_size: Float[Array, ""]
    _capacities: tuple[int | None, int | None] = static()

    @property
    def field(self) -> Field:
        return self._sides[0].land.field

    def _side(self, side: str) -> Side:
        k = SIDES.index(as_choice(side, "side", SIDES))
        return Side(self._sides[k], self._labels_of_nodes[k])

    def predict(self, points: Any) -> Int[Array, " m"]:
        """The cell of each new point, by its flows. In an unseen cell, the nearest point's."""
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        self, x = for_call((self, x))
        z = self._sides[0].land.enter(x)
        with progress.reporting("predict"):
            (up, rose), (down, fell) = (nodes_reached(side, z) for side in self._sides)
        warn_unless(rose & fell)
        labels = row_of_pair(
            self.cells, self._labels_of_nodes[0][up], self._labels_of_nodes[1][down]
        )
        return or_nearest(self._sides[0], self.labels, z, labels, rose & fell)

    def simplify(self, persistence: Any) -> "MorseSmale":
        """The complex that this `persistence` would have given. No flow is run again."""
        self, persistence = for_call((self, as_number(persistence, "persistence", 0)))
        extrema, cells = self._capacities
        if is_traced(self):
            extrema = extrema or max(len(self.maxima), len(self.minima), 1)
            cells = cells or max(len(self.cells), 1)
        return _complex(self._sides, self.points, persistence, self._min_size, (extrema, cells))

    def __repr__(self) -> str:
        names = self.field.columns
        up = dict(value=self.max_values, persistence=self.max_persistence)
        down = dict(value=self.min_values, persistence=self.min_persistence)
        maxima = summary("maxima", self.max_count, self.maxima, names, **up)
        minima = summary("minima", self.min_count, self.minima, names, **down)
        return f"MorseSmale, cells: {self.count}\n{maxima}\n{minima}"


def morse_smale(
    f: Field,
    points: Any = None,
    *,
    bounds: Any = None,
    persistence: Any = 0.0,
    min_size: Any = 1,
    max_extrema: int | None = None,
    max_cells: int | None = None,
    method: str = "auto",
) -> MorseSmale:
    """Label points by the maximum and the minimum that their flows reach.

    Args:
        f: a field.
        points: of shape (n, d). None fills the box evenly with 16,384, or 4,096 on a line.
        bounds: `(lower, upper)`; by default `f.bounds`. Extrema may lie on its faces.
        persistence: an extremum that stands out from its saddle by less than this
            fraction of the field's range joins the neighbour across it.
        min_size: a basin of fewer points joins its neighbour across its highest saddle.
        max_extrema: the rows of `maxima`, and of `minima`, under `jit` or `vmap`.
        max_cells: the rows of `cells` there; by default `max_extrema` squared, or n if
            that is less. Exceeding either is an error.
        method: `"auto"` or `"exact"`, as in `mode_clustering`.

    Example:
        >>> import jax.numpy as jnp, msjax
        >>> f = msjax.field(lambda x: jnp.cos(x[0]) + 2 * jnp.cos(x[1]), bounds=([-1, -1], [7, 7]))
        >>> ms = msjax.morse_smale(f)
        >>> len(ms.maxima), len(ms.minima), len(ms.cells)
        (4, 9, 16)
    """
    d, exact = as_field(f).dimension, is_exact(method)
    lands = tuple(landscape(f, bounds, sign, exact) for sign in (1, -1))
    numbers = as_number(persistence, "persistence", 0), as_number(min_size, "min_size", 0)
    if points is None:
        share = even_points(FILL if d > 1 else FILL // 4, d)
        points = f.frame.origin + f.frame.scale * (
            lands[0].lower * (1 - share) + lands[0].upper * share
        )
    x = as_queries(points, d, f.columns)[0].copy()
    if not len(x):
        raise ValueError("`points` has no rows. Pass at least one, or None to fill the box.")
    extrema = as_capacity(max_extrema, "max_extrema", is_traced(lands, x, numbers))
    cells = (
        extrema and min(extrema**2, len(x))
        if max_cells is None
        else as_count(max_cells, "max_cells")
    )

    lands, x, numbers = for_call((lands, x, numbers))
    z = constant(lands[0].enter(x))
    order = spatial_order(z)
    starts, weights = take(z, order), namespace(z).ones(len(z))
    with progress.reporting("morse_smale"):
        sides = tuple(find_basins(land, starts, weights, order, extrema) for land in lands)
    result = _complex(sides, x, *numbers, (extrema, cells))
    warn_unless(result.converged)
    return result


def _complex(
    sides: tuple[Basins, ...],
    points: Array,
    persistence: Array,
    min_size: Array,
    capacities: tuple[int | None, int | None],
) -> MorseSmale:
    least_drop = persistence * (extreme_level(sides[0]) - extreme_level(sides[1]))
    up, down = (survivors(s, least_drop, min_size, capacities[0], "max_extrema") for s in sides)
    max_labels, min_labels = up.label_of_node[sides[0].labels], down.label_of_node[sides[1].labels]
    cells, labels, count = distinct_pairs(max_labels, min_labels, capacities[1])
    cells, labels, count = within_capacity(
        (cells, labels, count), count, capacities[1], "max_cells"
    )
    sizes = scatter(namespace(labels).zeros(len(cells), int), labels, 1, "add", labels >= 0)
    return MorseSmale(
        *(up.points, up.values, up.persistence, max_labels, up.count),
        *(down.points, down.values, down.persistence, min_labels, down.count),
        labels=labels,
        cells=cells,
        sizes=sizes,
        count=count,
        points=points,
        converged=(sides[0].labels >= 0) & (sides[1].labels >= 0),
        _sides=sides,
        _labels_of_nodes=(up.label_of_node, down.label_of_node),
        _min_size=min_size,
        _capacities=capacities,
    )
