"""Morse-Smale regression: a plane in each cell of a pilot estimate."""

from collections.abc import Hashable

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Array, Scalar, constant, for_call, is_traced, namespace
from .._arrays.neighbours import nearest, sites
from .._arrays.precise import Precise, about_middle, precise
from .._arrays.pytree import static
from .._arrays.rows import take
from .._fields.bandwidth import by_rule, rule_factor
from .._fields.field import Field, as_field
from .._fields.ranges import ranges, tamed, wild_rows
from .._fields.regression import kernel_regression
from .._flow.flows import warn_unless
from .._flow.landscape import Effort, landscape
from .._inputs.arguments import as_number, as_queries, as_response, as_sample, as_weights
from .._inputs.checks import FARTHEST, check_aligned
from .._inputs.types import Bandwidth, Data, Method
from .._summaries import Result, Table
from .._topology.basins import Basins
from .._topology.complex import MorseSmale, capacities, merged_complex, raw_sides
from .._topology.simplification import Thresholds
from .cell_fit import CellFit, fitted
from .validation import choose

# The factor on the "cv" bandwidth in 1, 2, ... dimensions. In few, more cells predict better. In
# many, sparse rows make a staircase of the pilot, whose cells predict worse and take far longer.
SMOOTHER = (0.7, 0.7, 1.0, 1.4, 2.0)
LEAST_SPACINGS = 0.3  # Of σ n^(-1/d), the distance between neighbouring rows.
MOST_SPREADS = 1.5  # Smoothed more, a column sends all flows to its two faces, on the least hint.


class MorseSmaleRegression(Result):
    """The result of `morse_smale_regression`.

    Attributes:
        fit: the whole `CellFit`, with standard errors and R².
        complex: the pilot's complex, on the rows of x.
        persistence, ridge: as given or chosen. A persistence of 2 stands for one plane.
        y: the responses.
        response: their name, if they came as a named series, and otherwise `"y"`.
    """

    complex: MorseSmale
    fit: CellFit
    persistence: Scalar
    ridge: Scalar
    y: Float[Array, " n"]
    response: Hashable = static()

    @property
    def pilot(self) -> Field:
        """The field that the cells come from."""
        return self.complex.field

    @property
    def labels(self) -> Int[Array, " n"]:
        """Each row's cell."""
        return self.complex.labels

    @property
    def intercepts(self) -> Float[Array, " k"]:
        """y ≈ intercept + slopes · x in each cell."""
        return self.fit.intercepts

    @property
    def slopes(self) -> Float[Array, "k d"]:
        """The gradient of each cell's plane."""
        return self.fit.slopes

    def predict(self, x: Data) -> Float[Array, " m"]:
        """The height of the plane of the cell that each point's flows put it in.

        Args:
            x: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The predictions, with NaN where a flow did not converge.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> reg = msjax.morse_smale_regression([0, 1, 2], [1, 3, 5], 1, persistence=0, ridge=0)
            >>> reg.predict([1.5]).round(3)
            array([4.])
        """
        return piecewise(self.complex, self.fit, x, "x")

    def _heading(self) -> list[str]:
        chosen = f"persistence {self.persistence:.3g} and ridge {self.ridge:.3g}"
        return [f"Morse-Smale regression, with {chosen}"]

    def _tables(self) -> list[Table]:
        return [self.fit._tables()[0]._replace(count=self.complex.count)]


@entry()
def piecewise(ms: MorseSmale, fit: CellFit, points: Data, name: str) -> Float[Array, " m"]:
    x, _ = as_queries(points, ms.field.dimension, fit.columns, name)
    fit, labels = for_call(fit, x), ms.predict(x)
    return fit._heights(ms.field.frame.near(precise(x), take(fit.centres, labels)), labels)


def unwrapped(ms: MorseSmale, x: Precise, k: int) -> Precise:
    """The points of a complex, so turned that no seam of a period runs through a cell's plane."""
    frame = ms.field.frame
    return frame.near(x, take(constant(frame.centres(x, ms.labels, k)), ms.labels))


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
    max_extrema: int | None = None,
    max_cells: int | None = None,
    method: Method = "auto",
) -> MorseSmaleRegression:
    """Fit a plane to y in each Morse-Smale cell of a pilot estimate.

    m(x) = intercept + slopes · x, with the plane of the cell that the pilot's flows put x in.

    By default `persistence` and `ridge` are chosen by five-fold cross-validation, with the pilot
    fitted again in each fold, and one plane is kept unless it is beaten by two standard errors.
    Unless both are given, a wild row gets no weight: one of at most four that lie far from all
    others, or one whose response alone outweighs the variance of all the rest while its neighbour's
    is ordinary.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: one response for each row.
        bandwidth: that of the pilot, as in `kernel_regression`. None means the `"cv"`
            bandwidth times a factor from 0.7 in the plane to 2 in five dimensions or more,
            kept between 0.3 σ n^(-1/d) and 1.5 σ.
        weights: one for each row. Only their ratios matter.
        pilot: any field, in place of the kernel regression. Only a kernel regression on
            these rows can be fitted again in the folds; if another one has seen y, the
            choice is too bold.
        persistence: as in `morse_smale`. It must be given under `jit` or `vmap`.
        ridge: as in `fit_cells`. It must be given there too.
        max_extrema: as in `morse_smale`.
        max_cells: as in `morse_smale`.
        method: as in `morse_smale`.

    Returns:
        The cells and their planes.

    Raises:
        ValueError: if the arguments differ in their rows, both `bandwidth` and `pilot` are given,
            or a traced call lacks `persistence`, `ridge` or `max_extrema`.

    Source:
        With `persistence=0` and `ridge=0`, Chen, Genovese and Wasserman (2017).

    Example:
        >>> import numpy as np, msjax
        >>> x = np.linspace(-1, 1, 200)
        >>> reg = msjax.morse_smale_regression(x, abs(x))
        >>> reg.slopes.round(2).ravel(), reg.predict([-0.5, 0.25]).round(2)
        (array([-1.,  1.]), array([0.5 , 0.25]))
    """
    effort = Effort.of(method)
    persistence = None if persistence is None else as_number(persistence, "persistence", 0)
    ridge = None if ridge is None else as_number(ridge, "ridge", 0)
    check_aligned(x=x, y=y, weights=weights)
    values, columns, _ = as_sample(x, "x")
    name = getattr(y, "name", None) or "y"
    y, weights = as_response(y, len(values)), as_weights(weights, len(values))
    if (persistence is None or ridge is None) and namespace(values, y, weights) is np:
        weights = as_weights(weights * ~_wild(values, y, weights), len(y))
    if pilot is None:
        bandwidth = _pilot_bandwidth(values, y, weights) if bandwidth is None else bandwidth
        pilot = kernel_regression(x, y, bandwidth, weights=weights, method=method)
    elif bandwidth is not None:
        raise ValueError("Both `bandwidth` and `pilot` are given. Pass one: a pilot has its own.")
    else:
        columns = as_field(pilot, "pilot").columns or columns
        values = as_queries(x if values.shape[1] > 1 else values, pilot.dimension, columns, "x")[0]
    given = pilot, precise(values), precise(y), weights, persistence, ridge
    limits = capacities(max_extrema, max_cells, len(weights), is_traced(given))
    pilot, points, responses, weights, persistence, ridge = for_call(given)

    with progress.reporting("morse_smale_regression"):
        raw = raw_sides(landscape(pilot, None, effort), points, limits.extrema)
        if persistence is None or ridge is None:
            rows = points, responses.whole, weights
            persistence, ridge = search(_chosen, raw, *rows, persistence, ridge)
    ms = merged_complex(raw, points, Thresholds(persistence, 1.0), limits)
    warn_unless(ms.converged)
    k = max(len(ms.cells), 1)
    fit = fitted(unwrapped(ms, points, k), responses, ms.labels, k, weights, ridge, columns)
    fit = fit._padded(ms.count)
    return MorseSmaleRegression(ms, fit, persistence, ridge, responses.whole, name)


def _wild(x: Array, y: Array, weights: Array) -> Bool[Array, " n"]:
    """Rows that would each decide a plane, by their place or by their response."""
    spans, real = ranges(x, weights), weights > 0
    z = np.clip((x - spans.median) / by_rule("gradient", x, weights, spans), -FARTHEST, FARTHEST)
    offsets = y - np.median(y[real])
    usual = tamed(offsets[:, None], weights)[:, 0]
    wild = real & (offsets != usual) & (abs(offsets) > np.hypot.reduce(usual[real]))
    if wild.any():  # The top of a narrow peak has high neighbours.
        rows = np.where(real, np.arange(len(y)), -1)
        wild &= (offsets == usual)[nearest(sites(z, rows), z, wild, rows)]
    return wild | wild_rows(z, weights)


def _pilot_bandwidth(x: Array, y: Array, weights: Array) -> Float[Array, " d"]:
    x = about_middle(x, weights)[1]
    xp, spans = namespace(x, y, weights), ranges(x, weights)
    n, d = (weights > 0).sum(), xp.maximum((spans.most > spans.least).sum(), 1)
    spread = by_rule("gradient", x, weights, spans) / rule_factor("gradient", weights, spans)
    best = take(xp.asarray(SMOOTHER), d - 1) * by_rule("cv", x, weights, spans, y)
    return constant(xp.clip(best, LEAST_SPACINGS * spread * n ** (-1 / d), MOST_SPREADS * spread))


def _chosen(
    raw: list[Basins], x: Precise, y: Array, weights: Array, *given: Array | None
) -> tuple[Scalar, Scalar]:
    if namespace(y) is not np:
        raise ValueError(
            "Cross-validation cannot run under `jit` or `vmap`. Pass `persistence` and `ridge`, "
            "for example those that a direct call chose."
        )
    return choose(merged_complex(raw, x), y, weights, *given)
