"""scikit-learn estimators: thin shells around `mode_clustering` and `morse_smale_regression`."""

import dataclasses
from typing import Any, Self

import numpy as np

from ._arrays.namespace import Array
from ._extras import extra
from ._fields.domains import Support
from ._inputs.arguments import as_response
from ._inputs.types import Bandwidth, ClusterCount, Data, Method
from ._statistics.mode_clustering import mode_clustering
from ._statistics.regression.fitting import morse_smale_regression

extra("sklearn", "scikit-learn")

from sklearn.base import BaseEstimator, ClusterMixin, RegressorMixin  # noqa: E402
from sklearn.utils import _safe_indexing  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["ModeClustering", "MorseSmaleRegressor"]

MOST_REPEATS = 10**7  # Rows. More would take gigabytes, to stand for a few weights.
_validate: Any = validate_data  # Its defaults make the checker take X for a string.


@dataclasses.dataclass(repr=False, eq=False)
class ModeClustering(ClusterMixin, BaseEstimator):
    """Mode clustering, in place of `sklearn.cluster.MeanShift` or `HDBSCAN`.

    The parameters are those of `mode_clustering`. `bandwidth` is a Gaussian's standard
    deviation: a `MeanShift` bandwidth r, the radius of a flat kernel, is about r / √(d + 2).

    Attributes:
        labels_: each row's cluster.
        cluster_centers_: the modes, from the highest.
        bandwidth_: the bandwidth that was used.
        clustering_: the whole result, with its `tree`, `strengths` and `background`.

    Example:
        >>> from msjax.estimators import ModeClustering
        >>> ModeClustering(0.5).fit([[0.0], [0.1], [0.2], [5.0], [5.2]]).labels_
        array([0, 0, 0, 1, 1])
    """

    bandwidth: Bandwidth = None
    _: dataclasses.KW_ONLY
    n_clusters: ClusterCount | None = None
    persistence: float | None = None
    min_size: float | None = None
    domain: Support = None
    method: Method = "auto"

    def fit(self, X: Data, y: Data | None = None, sample_weight: Data | None = None) -> Self:
        """Cluster the rows.

        Args:
            X: a sample of shape (n, d), as an array, a list or a frame.
            y: ignored.
            sample_weight: whole weights count as repeats of a row, as in scikit-learn, if they add
                up to at most ten million. Otherwise only their ratios matter.

        Returns:
            This estimator.

        Raises:
            ValueError: if a value is not finite, or a weight is negative.

        Example:
            >>> from msjax.estimators import ModeClustering
            >>> model = ModeClustering(0.5).fit([[0.0], [0.1], [5.0]])
            >>> model.labels_
            array([0, 0, 1])
        """
        data = _rows(self, X, True)
        rows, weights = _repeats(sample_weight, len(data))
        result = mode_clustering(_safe_indexing(data, rows), weights=weights, **self.get_params())
        self.clustering_, self.labels_ = result, result.labels[np.diff(rows, prepend=-1) > 0]
        self.cluster_centers_, self.bandwidth_ = result.modes, result.bandwidth
        return self

    def predict(self, X: Data) -> Array:
        """The cluster that each point's ascent reaches.

        Args:
            X: a sample of shape (n, d), as an array, a list or a frame.

        Returns:
            The labels.

        Raises:
            NotFittedError: if `fit` has not been called.

        Example:
            >>> from msjax.estimators import ModeClustering
            >>> model = ModeClustering(0.5).fit([[0.0], [0.1], [5.0]])
            >>> model.predict([[4.0]])
            array([1])
        """
        check_is_fitted(self)
        return self.clustering_.predict(_rows(self, X, False))


@dataclasses.dataclass(repr=False, eq=False)
class MorseSmaleRegressor(RegressorMixin, BaseEstimator):
    """Morse-Smale regression. The parameters are those of `morse_smale_regression`.

    Attributes:
        labels_: each row's cell.
        intercepts_, slopes_: each cell's plane.
        persistence_, ridge_: as given or chosen.
        regression_: the whole result.
    """

    bandwidth: Bandwidth = None
    _: dataclasses.KW_ONLY
    persistence: float | None = None
    ridge: float | None = None
    n_cells: int | None = None
    method: Method = "auto"

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit a plane in each cell.

        Args:
            X: a sample of shape (n, d), as an array, a list or a frame.
            y: one response for each row.
            sample_weight: as in `ModeClustering.fit`.

        Returns:
            This estimator.

        Raises:
            ValueError: if a value is not finite, or a weight is negative.

        Example:
            >>> from msjax.estimators import MorseSmaleRegressor
            >>> model = MorseSmaleRegressor(1, persistence=0, ridge=0).fit([[0], [1]], [1, 3])
            >>> model.slopes_.round(3)
            array([[2.]])
        """
        values, responses = _validate(self, X, y, y_numeric=True)
        rows, weights = _repeats(sample_weight, len(responses))
        x = _safe_indexing(X if hasattr(self, "feature_names_in_") else values, rows)
        result = morse_smale_regression(x, responses[rows], weights=weights, **self.get_params())
        self.regression_, self.labels_ = result, result.labels[np.diff(rows, prepend=-1) > 0]
        self.intercepts_, self.slopes_ = result.intercepts, result.slopes
        self.persistence_, self.ridge_ = float(result.persistence), float(result.ridge)
        return self

    def predict(self, X: Data) -> Array:
        """The height of the plane of each point's cell.

        Args:
            X: a sample of shape (n, d), as an array, a list or a frame.

        Returns:
            The predictions.

        Raises:
            NotFittedError: if `fit` has not been called.

        Example:
            >>> from msjax.estimators import MorseSmaleRegressor
            >>> model = MorseSmaleRegressor(1, persistence=0, ridge=0).fit([[0], [1]], [1, 3])
            >>> model.predict([[1.5]]).round(3)
            array([4.])
        """
        check_is_fitted(self)
        return self.regression_.predict(_rows(self, X, False))


def _rows(estimator: BaseEstimator, X: Data, reset: bool) -> Any:
    """After scikit-learn's checks. A frame is fitted as it is, so that results keep its names."""
    values = _validate(estimator, X, reset=reset)
    return X if reset and hasattr(estimator, "feature_names_in_") else values


def _repeats(sample_weight: Data | None, n: int) -> tuple[np.ndarray, Any]:
    """The rows to fit, each at least once, and their weights."""
    if sample_weight is None:
        return np.arange(n), None
    weights = as_response(sample_weight, n, "sample_weight", "weight")
    if (weights % 1).any() or weights.min() < 0 or weights.sum() > MOST_REPEATS:
        return np.arange(n), weights
    rows = np.repeat(np.arange(n), np.maximum(weights, 1).astype(int))
    return rows, weights[rows] > 0
