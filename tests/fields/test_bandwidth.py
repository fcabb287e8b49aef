import numpy as np
import pytest
from scipy import stats

import msjax


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_the_classic_rules_equal_scipy(blobs, rule):
    weights = np.random.default_rng(0).uniform(0, 2, len(blobs))
    expected = np.sqrt(np.diag(stats.gaussian_kde(blobs.T, rule, weights).covariance))
    np.testing.assert_allclose(msjax.select_bandwidth(blobs, rule, weights=weights), expected)


def test_the_gradient_rule_clips_the_extremes(blobs):
    clipped = stats.mstats.winsorize(blobs.copy(), (0.01, 0.01), axis=0).data
    expected = (4 / 6 / 400) ** (1 / 8) * clipped.std(0, ddof=1)
    np.testing.assert_allclose(msjax.select_bandwidth(blobs), expected)


@pytest.mark.parametrize("data", [[4, 5, 9, 9, 9, 9, 9], [0] * 999 + [5], [1, 2], [3], [7, 7]])
def test_ties_never_give_a_bandwidth_of_zero(data):
    assert 0 < msjax.select_bandwidth(data)[0] < 3


def test_a_constant_column_and_rows_of_no_weight_change_nothing(blobs):
    padded = np.c_[np.r_[blobs, np.full((50, 2), 99)], np.full(450, 0.1)]
    found = msjax.select_bandwidth(padded, weights=np.arange(450) < 400)
    np.testing.assert_allclose(found[:2], msjax.select_bandwidth(blobs))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_scale_the_bandwidth(blobs, unit):
    np.testing.assert_allclose(
        msjax.select_bandwidth(blobs * unit), msjax.select_bandwidth(blobs) * unit
    )
