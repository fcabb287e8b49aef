import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import msjax


def ridge_sample(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (400, 2))
    return x, abs(x[:, 0]) + 0.3 * x[:, 1] + 0.05 * random.normal(size=400)


@pytest.fixture(scope="module")
def ridged():
    return ridge_sample(0)


def test_with_both_at_zero_it_is_least_squares_in_the_pilots_cells(ridged):
    x, y = ridged
    reg = msjax.morse_smale_regression(x, y, 0.2, persistence=0, ridge=0)
    labels = msjax.morse_smale(msjax.kernel_regression(x, y, 0.2), x).labels
    np.testing.assert_array_equal(reg.labels, labels)
    np.testing.assert_allclose(reg.slopes, msjax.fit_cells(x, y, labels).slopes)
    np.testing.assert_allclose(
        reg.predict(x), reg.intercepts[labels] + (reg.slopes[labels] * x).sum(1)
    )


def test_the_default_finds_two_planes_and_survives_a_pickle(ridged):
    reg = pickle.loads(pickle.dumps(msjax.morse_smale_regression(*ridged)))
    new = np.random.default_rng(1).uniform(-0.9, 0.9, (200, 2))
    assert np.std(reg.predict(new) - abs(new[:, 0]) - 0.3 * new[:, 1]) < 0.03


@pytest.mark.parametrize("slope", [0, 1])
def test_noise_and_a_linear_truth_keep_one_plane(ridged, slope):
    x = ridged[0]
    y = slope * x.sum(1) + np.random.default_rng(2).normal(size=len(x))
    true = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]
    np.testing.assert_allclose(msjax.morse_smale_regression(x, y).slopes, [true[:2]])
    pilot = msjax.kernel_regression(x, y, 0.1)
    np.testing.assert_allclose(msjax.morse_smale_regression(x, y, pilot=pilot).slopes, [true[:2]])


@pytest.mark.parametrize("seed", [0, 2, 5])
def test_a_wild_row_does_not_hide_the_cells(seed):
    x, y = ridge_sample(seed)
    reg = msjax.morse_smale_regression(np.r_[x, [[1e4, 1e4]]], np.r_[y, 0])
    assert np.std(reg.predict(x) - y) < 0.1


def test_any_field_can_be_the_pilot(ridged):
    pilot = msjax.field(lambda x: x[0] ** 2 + x[1], bounds=([-1, -1], [1, 1]))
    reg = msjax.morse_smale_regression(*ridged, pilot=pilot)
    np.testing.assert_allclose(reg.slopes, [[-1, 0.3], [1, 0.3]], atol=0.03)
    with pytest.raises(ValueError, match="Both `bandwidth` and `pilot`"):
        msjax.morse_smale_regression(*ridged, 0.1, pilot=pilot)


@pytest.mark.parametrize("seed", [0, 15, 20, 23])
def test_order_units_and_frames_change_no_default_prediction(seed):
    x, y = ridge_sample(seed)
    order = np.random.default_rng(0).permutation(len(x))
    frame = pd.DataFrame(x * [1e-9, 600] + [0, 1.7e9], columns=["a", "b"])
    reg = msjax.morse_smale_regression(frame.iloc[order], pd.Series(1e6 * y + 1e9).iloc[order])
    expected = msjax.morse_smale_regression(x, y).predict(x)
    np.testing.assert_allclose((reg.predict(frame[["b", "a"]]) - 1e9) / 1e6, expected, atol=1e-4)


@given(st.integers(0, 10_000))
def test_integer_weights_equal_repeated_rows(ridged, seed):
    x, y = ridged
    counts, options = (
        np.random.default_rng(seed).integers(0, 3, len(x)),
        dict(persistence=0.1, ridge=0),
    )
    weighted = msjax.morse_smale_regression(x, y, 0.25, weights=counts, **options)
    repeated = msjax.morse_smale_regression(x.repeat(counts, 0), y.repeat(counts), 0.25, **options)
    np.testing.assert_allclose(
        weighted.predict(x[counts > 0]), repeated.predict(x[counts > 0]), atol=1e-6
    )


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([[1, 2]], [3]),
        ([[1, 2]] * 5, [1, 2, 3, 4, 5]),
        (np.arange(40).reshape(20, 2) % 7, [3] * 20),
    ],
    ids=["one row", "equal rows", "constant y"],
)
def test_degenerate_samples_give_one_cell_at_the_mean(x, y):
    reg = msjax.morse_smale_regression(x, y)
    assert reg.complex.count == 1
    np.testing.assert_allclose(reg.predict([[1, 2], [50, -7]]), 3)
    assert np.isinf(reg.predict_interval([[1, 2]], 0.1)).all() == (len(y) < 10)


@pytest.mark.parametrize(
    ("name", "most", "cells"),
    [("concrete", 0.65, 12), ("airfoil", 0.52, 20), ("diabetes", 1.001, 1)],
)
def test_real_samples_are_predicted_by_few_cells_far_better_than_by_one(real, name, most, cells):
    *columns, y = real(name).to_numpy(float).T
    x, held = np.transpose(columns), np.random.default_rng(0).permutation(len(y)) % 5 == 0
    reg = msjax.morse_smale_regression(x[~held], y[~held])
    plane = np.c_[x, np.ones(len(y))]
    plain = plane[held] @ np.linalg.lstsq(plane[~held], y[~held])[0] - y[held]
    assert np.linalg.norm(reg.predict(x[held]) - y[held]) <= most * np.linalg.norm(plain)
    assert len(reg.slopes) <= cells and reg.fit.sizes.min() >= 2 * plane.shape[1]


def kinked(seed, *kinks):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 1, 400)
    return x, x + sum(2 * np.maximum(x - at, 0) for at in kinks) + 0.03 * random.normal(size=400)


@pytest.mark.parametrize(("seed", "kinks"), [(0, [0.5]), (1, [0.8]), (2, [0.3, 0.7])])
def test_a_rising_line_has_a_cell_between_each_two_kinks(seed, kinks):
    reg = msjax.morse_smale_regression(*kinked(seed, *kinks))
    true = 1 + 2 * np.arange(len(kinks) + 1)
    assert (abs(reg.slopes[:, 0] - true) < 3 * reg.fit.standard_errors[:, 0]).all()
    assert reg.fit.standard_errors.max() < 0.3


def test_a_slanted_valley_is_parted_by_its_flows_and_not_into_steps(ridged):
    x = ridged[0]
    y = abs(x.sum(1)) + 0.1 * np.random.default_rng(1).normal(size=len(x))
    reg = msjax.morse_smale_regression(x, y)
    np.testing.assert_allclose(reg.slopes, [[-1, -1], [1, 1]], atol=0.1)
    assert (reg.complex.predict(x) == reg.labels).mean() > 0.995
    assert reg.describe()["purity"].max() < 0.9


def test_flags_and_idle_columns_do_no_harm_and_stay_out_of_the_rules():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.uniform(size=(600, 6)), columns=[*"abcdef"])
    x["on"], x["idle"] = random.integers(0, 2, (2, 600))
    reg = msjax.morse_smale_regression(x, x.a * (1 + 2 * x.on) + 0.1 * random.normal(size=600))
    table = reg.describe()
    assert table["where"].tolist() == ["on ≤ 0", "on ≥ 1"] and (table["purity"] == 1).all()
    np.testing.assert_allclose(table["slope a"], [1, 3], atol=0.06)
    np.testing.assert_allclose(table["held_out_error"], 0.1, rtol=0.15)
    np.testing.assert_allclose(table["error a"], 0.1 * (12 / 300) ** 0.5, rtol=0.3)
    np.testing.assert_array_equal(jax.jit(reg.complex.predict)(x.to_numpy()), x.on)


def test_one_plane_has_the_errors_of_least_squares_under_any_ridge(ridged):
    x, y = ridged[0], np.random.default_rng(2).normal(size=400)
    expected = msjax.fit_cells(x, y, np.zeros(400))
    for ridge in (0, 1000):
        fit = msjax.morse_smale_regression(x, y, ridge=ridge).fit
        np.testing.assert_allclose(fit.standard_errors, expected.standard_errors, rtol=0.02)
        np.testing.assert_allclose(fit.intercept_errors, expected.intercept_errors, rtol=0.02)


def test_intervals_follow_each_cells_noise_and_widen_far_out():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 6000)
    y = 5 * abs(x) + np.where(x < 0, 0.1, 0.5) * random.normal(size=6000)
    reg = msjax.morse_smale_regression(x[:2000], y[:2000], n_cells=2)
    (low, high), x, y = reg.predict_interval(x[2000:], 0.1).T, x[2000:], y[2000:]
    for side in (x < 0, x > 0):
        assert 0.85 < ((low < y) & (y < high))[side].mean() < 0.97
    near, far = np.ptp(reg.predict_interval([0.5, 50]), axis=1)
    assert far > 3 * near
    assert np.isinf(reg.predict_interval([0.5], 1e-5)).all()


def test_the_trade_shows_what_another_number_of_cells_gives():
    x, _ = kinked(0)
    reg = msjax.morse_smale_regression(x, np.exp(3 * x), n_cells=4)
    assert len(reg.slopes) == 4 and (np.diff(reg.trade.errors[:6]) < 0).all()
    assert reg.trade.errors[3] == pytest.approx(np.std(reg.held_out_residuals), rel=0.1)
    with pytest.raises(ValueError, match="each decide the cells"):
        msjax.morse_smale_regression(x, x, n_cells=4, persistence=0)


def test_the_default_has_the_derivative_of_its_planes(float64, unoptimised):
    x, y = kinked(0, 0.3, 0.7)

    def height(t):
        options = dict(ridge=3, n_cells=3, max_extrema=8)
        return msjax.morse_smale_regression(x, y + t * x**2, **options).slopes[:, 0]

    found = jax.jvp(height, (0.0,), (1.0,))[1]
    np.testing.assert_allclose(found, (height(1e-6) - height(-1e-6)) / 2e-6, rtol=1e-3)
