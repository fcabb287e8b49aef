"""scikit-learn estimators: thin shells around `mode_clustering` and `morse_smale_regression`."""

from typing import Any, Self

import numpy as np

from ._extras import extra
from ._statistics.clustering import mode_clustering
from ._statistics.regression import morse_smale_regression

extra("sklearn", "scikit-learn")

from sklearn.base import BaseEstimator, ClusterMixin, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["ModeClustering", "MorseSmaleRegressor"]


class ModeClustering(ClusterMixin, BaseEstimator):
    """Mode clustering, in place of `sklearn.cluster.MeanShift`.

    The parameters are those of `mode_clustering`. `bandwidth` is a Gaussian's standard
    deviation: a `MeanShift` bandwidth r, the radius of a flat kernel, is about r / √(d + 2).

    Attributes:
        labels_: each row's cluster.
        cluster_centers_: the modes, from the highest.
        bandwidth_: the bandwidth that was used.
        clustering_: the whole result.

    Example:
        >>> from msjax.estimators import ModeClustering
        >>> ModeClustering(0.5).fit([[0.0], [0.1], [0.2], [5.0], [5.2]]).labels_
        array([0, 0, 0, 1, 1])
    """

    def __init__(
        self,
        bandwidth: Any = None,
        *,
        persistence: float = 0.0,
        min_size: float | None = None,
        method: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.persistence = persistence
        self.min_size = min_size
        self.method = method

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows. Only the ratios of the weights matter."""
        result = mode_clustering(_rows(self, X, True), weights=sample_weight, **self.get_params())
        self.clustering_, self.labels_ = result, result.labels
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
        """Fit a plane in each cell. Only the ratios of the weights matter."""
        values, y = validate_data(self, X, y, y_numeric=True)
        X = X if hasattr(self, "feature_names_in_") else values
        result = morse_smale_regression(X, y, weights=sample_weight, **self.get_params())
        self.regression_, self.labels_ = result, result.labels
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
