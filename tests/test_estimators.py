import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import msjax
from msjax.estimators import ModeClustering, MorseSmaleRegressor


@pytest.fixture(scope="module")
def shared_fits():
    """Many checks fit the same sample in the same way, and then look at different things."""
    fits = {}

    def fit(*args, **options):
        key = joblib.hash((args, options), coerce_mmap=True)
        if key not in fits:
            fits[key] = msjax.morse_smale_regression(*args, **options)
        return fits[key]

    return fit


@parametrize_with_checks([ModeClustering(), MorseSmaleRegressor()])
def test_scikit_learns_checks_pass(estimator, check, request, monkeypatch, shared_fits):
    if "idempotent" not in request.node.name:
        monkeypatch.setattr("msjax.estimators.morse_smale_regression", shared_fits)
    check(estimator)


def test_a_clustering_keeps_names_and_weights(blobs):
    frame, weights = pd.DataFrame(blobs, columns=["a", "b"]), np.arange(400) % 3 / 2
    fitted = ModeClustering().fit(frame, sample_weight=weights)
    direct = msjax.mode_clustering(blobs, weights=weights)
    np.testing.assert_allclose(fitted.cluster_centers_, direct.modes)
    np.testing.assert_array_equal(fitted.predict(frame), direct.labels)
    assert (
        fitted.feature_names_in_.tolist() == ["a", "b"] == list(fitted.clustering_.to_frame())[-2:]
    )


def test_a_clone_keeps_to_its_domain():
    model = clone(ModeClustering(1.0, domain=msjax.Box(0, 24, periodic=True)))
    assert model.fit_predict([[23.8], [0.1], [0.3], [12]]).tolist() == [0, 0, 0, 1]


def test_a_search_over_a_pipeline_finds_the_bend(blobs):
    pipeline = make_pipeline(StandardScaler(), MorseSmaleRegressor(0.4, ridge=0))
    search = GridSearchCV(pipeline, {"morsesmaleregressor__persistence": [0.2, 2]}, cv=2)
    assert search.fit(blobs, abs(blobs[:, 0] - 0.5)).best_score_ > 0.8
    assert search.best_estimator_[-1].persistence_ == 0.2
