"""Morse-Smale regression: a plane in each cell."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Float

from ..._arrays import progress
from ..._arrays.algebra import ratio
from ..._arrays.capacity import Capacity
from ..._arrays.entry import entry
from ..._arrays.loops import search
from ..._arrays.namespace import Array, Scalar, constant, for_call, is_traced, namespace
from ..._arrays.precise import Precise, precise
from ..._arrays.rows import take
from ..._arrays.tiling import padded
from ..._fields.field import Field, as_field
from ..._fields.regression import kernel_regression
from ..._flow.flows import warn_unless
from ..._flow.landscape import Effort, landscape
from ..._inputs.arguments import (
    Sample,
    as_count,
    as_number,
    as_queries,
    as_response,
    as_sample,
    as_weights,
)
from ..._inputs.checks import check_aligned
from ..._inputs.types import Bandwidth, Columns, Data, Method
from ..._topology.basins import Basins
from ..._topology.complex import MorseSmale, capacities, merged_complex, raw_sides
from ..._topology.simplification import Thresholds
from ..cell_fit import CellFit, Prior, fitted
from ..piecewise import unwrapped
from .choice import Choice, Trade, with_best_cells, with_best_ridge
from .pilot import bends, pilot_bandwidth, wild
from .planes import Rows, Scale, best_plane
from .regions import regions
from .result import MorseSmaleRegression

UNTRACEABLE = (
    "Cross-validation cannot run under `jit` or `vmap`. Pass `persistence` and `ridge`, or give "
    "the `labels` of a direct call to `fit_cells`."
)


@entry()
def morse_smale_regression(
    x: Data,
    y: Data,
    bandwidth: Bandwidth = None,
    *,
    weights: Data | None = None,
    pilot: Field | None = None,
    persistence: Scalar | None = None,
    ridge: Scalar | None = None,
    n_cells: int | None = None,
    max_extrema: int | None = None,
    max_cells: int | None = None,
    method: Method = "auto",
) -> MorseSmaleRegression:
    """Explain y by a few cells, each with its plane.

    m(x) = intercept + slopes · x, with the plane of the cell that x lies in.

    By default two kinds of piece compete: the Morse-Smale cells of a kernel regression of the
    overall plane's residuals, and boxes from cuts along columns. Neighbours join, those with the
    most similar planes first. Five-fold cross-validation then takes the fewest cells that come
    within one standard error of the best, of up to 12 or n / 10 (d + 1). Each has at least
    2 (d + 1) rows, unless all are one.

    Unless `persistence` and `ridge` are both given, a wild row gets no weight: one of at most four
    that lie far from all others, or one whose response alone outweighs the variance of all the
    rest while its neighbour's is ordinary.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: one response for each row.
        bandwidth: that of the pilot, as in `kernel_regression`. None means a multiple of the
            `"cv"` bandwidth. The residuals then flow along three columns at most.
        weights: one for each row. Only their ratios matter.
        pilot: any field, whose cells are then the only pieces. Only a kernel regression on
            these rows can be fitted again in the folds; if another one has seen y, the
            choice is too bold.
        persistence: as in `morse_smale`. If it is given, the cells are the pilot's own, and none
            is joined. It must be given under `jit` or `vmap`.
        ridge: as in `fit_cells`, but a joined cell is shrunk toward the plane of the cell that it
            would join next. It must be given there too.
        n_cells: so many cells, or as many as the rows allow, in place of the automatic number.
        max_extrema: as in `morse_smale`.
        max_cells: as in `morse_smale`.
        method: as in `morse_smale`.

    Returns:
        The cells and their planes.

    Raises:
        ValueError: if the arguments differ in their rows, both `bandwidth` and `pilot` or both
            `persistence` and `n_cells` are given, or a traced call lacks `persistence`,
            `ridge` or `max_extrema`.

    Source:
        With `persistence=0` and `ridge=0`, Chen, Genovese and Wasserman (2017).

    Example:
        >>> import numpy as np, msjax
        >>> x = np.linspace(-1, 1, 200)
        >>> reg = msjax.morse_smale_regression(x, abs(x))
        >>> reg.slopes.round(2).ravel(), reg.predict([-0.5, 0.25]).round(2)
        (array([-1.,  1.]), array([0.5 , 0.25]))
    """
    persistence = None if persistence is None else as_number(persistence, "persistence", 0)
    ridge = None if ridge is None else as_number(ridge, "ridge", 0)
    wanted, effort = None if n_cells is None else as_count(n_cells, "n_cells"), Effort.of(method)
    if wanted and persistence is not None:
        raise ValueError("`n_cells` and `persistence` each decide the cells. Pass one.")
    data, columns = _checked(x, y, weights, pilot, persistence is None or ridge is None)
    h, name = None, getattr(y, "name", None) or "y"
    if pilot is not None and bandwidth is not None:
        raise ValueError("Both `bandwidth` and `pilot` are given. Pass one: a pilot has its own.")
    if pilot is None and (persistence is not None or bandwidth is not None):
        h = (
            pilot_bandwidth(data.x.whole, data.y.whole, data.weights)
            if bandwidth is None
            else bandwidth
        )
        pilot = kernel_regression(x, y, h, weights=data.weights, method=method)
        h = pilot.bandwidth
    given = pilot, data, persistence, ridge
    limits = capacities(max_extrema, max_cells, len(data.weights), is_traced(given))
    pilot, data, persistence, ridge = for_call(given)

    with progress.reporting("morse_smale_regression"):
        if persistence is None or pilot is None:
            choose = partial(_best_cells, wanted, method, limits.cells, columns)
            choice = search(choose, pilot if h is None else None, h, data, ridge)
            ms = choice.complex
        else:
            raw = raw_sides(landscape(pilot, None, effort), data.x, limits.extrema)
            ms = merged_complex(raw, data.x, Thresholds(persistence, 1.0), limits)
            choice = search(_best_ridge, raw, data, persistence) if ridge is None else None
    warn_unless(ms.converged)
    ridge = choice.ridge if choice else cast(Scalar, ridge)
    fit, residuals, trade = _planes(ms, data, ridge, choice, persistence is None, columns)
    rest = ms._thresholds.persistence, ridge, data.y.whole, data.weights, residuals, trade
    return MorseSmaleRegression(ms, fit, *rest, pilot, name)._indexed_as(x)


class _Data(NamedTuple):
    x: Precise
    y: Precise
    weights: Float[Array, " n"]

    def standardised(self) -> tuple[Rows, Scale, Scale]:
        x, y = (Scale.of(a, self.weights) for a in (self.x, self.y))
        return Rows.of(x(self.x), y(self.y), self.weights), x, y

    def within(self, ms: MorseSmale) -> "_Data":
        return self._replace(x=unwrapped(ms, self.x, max(len(ms.cells), 1)))


def _checked(
    x: Data, y: Data, weights: Data | None, pilot: Field | None, tame: bool
) -> tuple[_Data, Columns]:
    check_aligned(x=x, y=y, weights=weights)
    values, columns, _ = as_sample(x, "x")
    y, weights = as_response(y, len(values)), as_weights(weights, len(values))
    if tame and namespace(values, y, weights) is np:
        weights = as_weights(weights * ~wild(values, y, weights), len(y))
    if pilot is not None:
        columns = as_field(pilot, "pilot").columns or columns
        values = as_queries(x if values.shape[1] > 1 else values, pilot.dimension, columns, "x")[0]
    return _Data(precise(values), precise(y), weights), columns


def _best_cells(
    wanted: int | None,
    method: Method,
    most: Capacity,
    columns: Columns,
    field: Field | None,
    h: Array | None,
    data: _Data,
    ridge: Scalar | None,
) -> Choice:
    """With no `field`, the residuals flow, and boxes compete."""
    if namespace(data.weights) is not np:
        raise ValueError(UNTRACEABLE)
    if own := field is None:
        rows, _, scale = data.standardised()
        residuals = rows.residuals(best_plane(rows.grams(np.zeros(len(rows.x), int), 1)))
        sample = Sample(data.x.whole, columns, dict(x=slice(None)))
        field = bends(sample, residuals * scale.unit, data.weights, h, method)
    ms = merged_complex(
        raw_sides(landscape(field, None, Effort.of(method)), data.x, Capacity()), data.x
    )
    rows, scale, _ = data.within(ms).standardised()
    choice = with_best_cells(ms, rows, scale(np.zeros(field.dimension)), ridge, wanted, own)
    return choice._replace(complex=most.checked(regions(choice, scale), len(choice.nodes)))


def _best_ridge(raw: list[Basins], data: _Data, persistence: Scalar) -> Choice:
    if namespace(data.weights) is not np:
        raise ValueError(UNTRACEABLE)
    ms = merged_complex(raw, data.x, Thresholds(persistence, 1.0))
    rows, scale, _ = data.within(ms).standardised()
    return with_best_ridge(ms, rows, scale(np.zeros(ms.field.dimension)))


def _planes(
    ms: MorseSmale,
    data: _Data,
    ridge: Scalar,
    choice: Choice | None,
    joined: bool,
    columns: Columns,
) -> tuple[CellFit, Array, Trade | None]:
    """The fit, the held-out residuals and the trade, in the data's units."""
    data, k, prior = data.within(ms), max(len(ms.cells), 1), None
    if choice is None:
        fit = fitted(data.x, data.y, ms.labels, k, data.weights, ridge, columns)._padded(ms.count)
        free = 1 - ratio(fit.slopes.shape[1] + 1, take(fit.sizes, ms.labels) + ridge)
        residuals = (data.y - fit._heights(data.x, ms.labels)) / namespace(free).where(
            free > 0, free, np.nan
        )
        return fit, constant(residuals), None
    rows, x, y = data.standardised()
    if joined and k > 1:
        planes = choice.priors(rows)
        heights = y.origin + y.unit * planes[:, 0]
        prior = Prior(x.origin, heights, planes[:, 1:] * y.unit / x.unit)
    fit = fitted(data.x, data.y, ms.labels, k, data.weights, ridge, columns, prior)._padded(
        ms.count
    )
    errors = padded(choice.errors, k) * y.unit
    fit = replace(fit, intercept_errors=errors[:, 0], standard_errors=errors[:, 1:] / x.unit)
    cells, *trade = choice.trade
    return fit, choice.residuals * y.unit, Trade(cells, *(a * y.unit for a in trade))
