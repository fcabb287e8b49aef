"""scikit-learn estimators: thin shells around `mode_clustering` and `morse_smale_regression`."""

from typing import Any, Self

import numpy as np

from ._extras import extra
from ._inputs.arguments import as_response
from ._statistics.mode_clustering import mode_clustering
from ._statistics.regression import morse_smale_regression

extra("sklearn", "scikit-learn")

from sklearn.base import BaseEstimator, ClusterMixin, RegressorMixin  # noqa: E402
from sklearn.utils import _safe_indexing  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["ModeClustering", "MorseSmaleRegressor"]

MOST_REPEATS = 10**7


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

    def __init__(
        self,
        bandwidth: Any = None,
        *,
        n_clusters: int | str | None = None,
        persistence: float | None = None,
        min_size: float | None = None,
        method: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.n_clusters = n_clusters
        self.persistence = persistence
        self.min_size = min_size
        self.method = method

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows.

        Whole weights count as repeats of a row, as in scikit-learn, if they add up to at most
        ten million. Otherwise only their ratios matter.
        """
        X = _rows(self, X, True)
        rows, weights = _repeats(sample_weight, len(X))
        result = mode_clustering(_safe_indexing(X, rows), weights=weights, **self.get_params())
        self.clustering_, self.labels_ = result, result.labels[np.diff(rows, prepend=-1) > 0]
        self.cluster_centers_, self.bandwidth_ = result.modes, result.bandwidth
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster that each point's ascent reaches."""
        check_is_fitted(self)
        return self.clustering_.predict(_rows(self, X, False))


class MorseSmaleRegressor(RegressorMixin, BaseEstimator):
    """Morse-Smale regression. The parameters are those of `morse_smale_regression`.

    Attributes:
        labels_: each row's cell.
        intercepts_, slopes_: each cell's plane.
        persistence_, ridge_: as given or chosen.
        regression_: the whole result.
    """

    def __init__(
        self,
        bandwidth: Any = None,
        *,
        persistence: float | None = None,
        ridge: float | None = None,
        method: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.persistence = persistence
        self.ridge = ridge
        self.method = method

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a plane in each cell. Weights are as in `ModeClustering.fit`."""
        values, y = validate_data(self, X, y, y_numeric=True)
        rows, weights = _repeats(sample_weight, len(y))
        X = _safe_indexing(X if hasattr(self, "feature_names_in_") else values, rows)
        result = morse_smale_regression(X, y[rows], weights=weights, **self.get_params())
        self.regression_, self.labels_ = result, result.labels[np.diff(rows, prepend=-1) > 0]
        self.intercepts_, self.slopes_ = result.intercepts, result.slopes
        self.persistence_, self.ridge_ = float(result.persistence), float(result.ridge)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The height of the plane of each point's cell."""
        check_is_fitted(self)
        return self.regression_.predict(_rows(self, X, False))


def _rows(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """After scikit-learn's checks. A frame is fitted as it is, so that results keep its names."""
    values = validate_data(estimator, X, reset=reset)
    return X if reset and hasattr(estimator, "feature_names_in_") else values


def _repeats(sample_weight: Any, n: int) -> tuple[np.ndarray, Any]:
    """The rows to fit, each at least once, and their weights."""
    if sample_weight is None:
        return np.arange(n), None
    weights = as_response(sample_weight, n, "sample_weight", "weight")
    if (weights % 1).any() or weights.min() < 0 or weights.sum() > MOST_REPEATS:
        return np.arange(n), weights
    rows = np.repeat(np.arange(n), np.maximum(weights, 1).astype(int))
    return rows, weights[rows] > 0
