"""What a regression returns: its predictions, their intervals, and a table to read."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from ..._arrays.algebra import ratio, root
from ..._arrays.entry import entry
from ..._arrays.namespace import Array, Scalar, constant, for_call, namespace
from ..._arrays.precise import precise
from ..._arrays.pytree import static
from ..._arrays.rows import take, totals
from ..._fields.field import Field
from ..._fields.regression import kernel_regression
from ..._inputs.arguments import as_alpha, as_queries
from ..._inputs.types import Data, Library
from ..._summaries import ByRow, Table, column_names, frame_of
from ..._topology.complex import MorseSmale
from ..cell_fit import CellFit
from ..piecewise import piecewise, unwrapped
from .choice import Trade
from .description import rule
from .pilot import pilot_bandwidth
from .planes import Rows, Scale, Scatter
from .uncertainty import POOLED, Spread, mean_squares, weighted_quantile

if TYPE_CHECKING:
    from ..._summaries import DataFrame


class MorseSmaleRegression(ByRow):
    """The result of `morse_smale_regression`.

    Attributes:
        fit: the whole `CellFit`, with standard errors and R².
        complex: the cells, on the rows of x, with the field that flowed and its extrema.
        persistence: that of `complex`. It is 2 if no flow parts the cells.
        ridge: as given or chosen.
        y, weights: the responses, and their weights. A wild row has 0.
        held_out_residuals: y less its prediction, when its row was held out; NaN if it never was.
            With no cross-validation, each is its residual over the share of its cell's rows
            that the plane's coefficients leave free.
        trade: the held-out root mean squared `errors` for each number of `cells`, and their
            `standard_errors`. None with no cross-validation.
        response: the name of y, if it came as a named series, and otherwise `"y"`.
    """

    complex: MorseSmale
    fit: CellFit
    persistence: Scalar
    ridge: Scalar
    y: Float[Array, " n"]
    weights: Float[Array, " n"]
    held_out_residuals: Float[Array, " n"]
    trade: Trade | None
    _pilot: Field | None
    response: Hashable = static()

    @cached_property
    def pilot(self) -> Field:
        """The smooth estimate of y: the one given, or a kernel regression."""
        if self._pilot is not None:
            return self._pilot
        x, y, weights = self.complex.points, self.y, self.weights
        found = kernel_regression(x, y, pilot_bandwidth(x, y, weights), weights=weights)
        return replace(found, columns=self.fit.columns)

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
        """The height of the plane of the cell that each point lies in.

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

    @entry()
    def predict_interval(self, x: Data, alpha: Scalar = 0.05) -> Float[Array, "m 2"]:
        """An interval that holds a new response at each point, with a chance of 1 − alpha.

        Its width is a quantile of the held-out residuals. It is wider in cells that err more,
        and away from a cell's rows. The chance is over points that are drawn like the sample.

        Args:
            x: of shape (m, d), or one point. A frame's columns are matched by name.
            alpha: the share of responses that may fall outside.

        Returns:
            The lower and upper ends. They are infinite with fewer than 1 / alpha rows.

        Raises:
            ValueError: if a point is not finite, or `alpha` is not between 0 and 1.

        Example:
            >>> import numpy as np, msjax
            >>> x, noise = np.random.default_rng(0).normal(size=(2, 1000))
            >>> msjax.morse_smale_regression(x, 3 * x + noise).predict_interval([1.0]).round()
            array([[1., 5.]])
        """
        x, _ = as_queries(x, self.slopes.shape[-1], self.fit.columns, "x")
        self, alpha = for_call((self, as_alpha(alpha)), x)
        xp, ms, k, labels = (
            namespace(self.y),
            self.complex,
            len(self.slopes),
            self.complex.predict(x),
        )
        points = ms.field.frame.near(precise(x), take(self.fit.centres, labels))
        scale = Scale.of(own := unwrapped(ms, ms._points, k), self.weights)
        rows = constant(Rows.of(scale(own), 0 * self.y, self.weights))
        spread = Spread.of(Scatter.of(rows.grams(ms.labels, k)), self.ridge)
        residuals, weights = constant(self._held_out())
        variances = mean_squares(residuals, ms.labels, k, weights, POOLED)

        def widths(z: Array, labels: Array) -> Array:
            return root(variances[labels] * (1 + spread.leverages(z, labels)))

        scores = ratio(abs(residuals), widths(rows.x, ms.labels))
        factor = weighted_quantile(scores, weights, 1 - alpha)
        half = xp.where(factor < np.inf, widths(scale(points), labels), 1) * factor
        return self.fit._heights(points, labels)[:, None] + half[:, None] * np.array([-1, 1])

    def describe(self, library: Library = "pandas") -> "DataFrame":
        """A table with a row for each cell: where it lies, how well it predicts, and its slopes.

        `where` holds all the cell's rows, and `purity` is the share of the rows there that are
        its own. Then come `size`, `held_out_error` as a root mean square, the `mean` of its
        plane, and for each column `slope <name>` and its standard error, `error <name>`.

        Args:
            library: `"pandas"` or `"polars"`.

        Returns:
            A frame of that library.

        Raises:
            ValueError: if the result is traced or batched.
            ModuleNotFoundError: if the library is not installed.

        Example:
            >>> import numpy as np, msjax
            >>> x = np.arange(100)
            >>> table = msjax.morse_smale_regression(x, x + 50 * (x > 29)).describe()
            >>> table["where"].tolist(), table["size"].tolist()
            (['x0 ≤ 29', 'x0 ≥ 30'], [30, 70])
        """
        if not self._readable:
            raise ValueError("A traced or batched result has no table. Take one member of it.")
        self = for_call(self)
        fit, k, table = self.fit, int(self.complex.count), self._summary()
        for j, name in enumerate(column_names(fit.columns, fit.slopes.shape[1])):
            table |= {f"slope {name}": fit.slopes[:, j], f"error {name}": fit.standard_errors[:, j]}
        return frame_of({name: values[:k] for name, values in table.items()}, library)

    def _held_out(self) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
        """The held-out residuals and their weights, both 0 where there is none."""
        xp = namespace(self.held_out_residuals)
        known = xp.isfinite(self.held_out_residuals)
        return xp.where(known, self.held_out_residuals, 0), self.weights * known

    def _summary(self) -> dict[str, Array]:
        x, k, real = self.complex.points, len(self.slopes), self.weights > 0
        names, (residuals, weights) = column_names(self.fit.columns, x.shape[1]), self._held_out()
        rules = [rule(x[real], self.labels[real] == cell, names) for cell in range(k)]
        where, purity = map(np.array, zip(*rules, strict=True))
        errors = root(mean_squares(residuals, self.labels, k, weights))
        errors = np.where(totals(self.labels, weights, k) > 0, errors, np.nan)
        return dict(
            where=where,
            purity=purity,
            size=self.fit.sizes,
            held_out_error=errors,
            mean=self.fit.levels,
        )

    def _heading(self) -> list[str]:
        residuals, weights = for_call(self)._held_out()
        error = root(ratio(weights @ residuals**2, weights.sum()))
        kind = "an estimated" if self.trade is None else "a held-out"
        return [
            f"Regression of {self.response}, with {kind} error of {error:.3g}; see `describe()`"
        ]

    def _per_row(self) -> dict[str, Array]:
        ms, fit = for_call((self.complex, self.fit))
        fitted = fit._heights(unwrapped(ms, ms._points, len(fit.sizes)), ms.labels)
        errors = dict(residual=self.y - fitted, held_out_residual=self.held_out_residuals)
        return dict(label=self.labels, fitted=fitted, **errors)

    def _tables(self) -> list[Table]:
        return [self.fit._tables()[0]._replace(count=self.complex.count)]
