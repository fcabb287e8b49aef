import jax
import numpy as np
import pytest

import msjax


def sample(n=900, d=3, k=5):
    random = np.random.default_rng(0)
    x, labels = random.normal(size=(n, d)), random.integers(-1, k, n)
    y = (x * random.normal(size=(k + 1, d))[labels]).sum(1) + random.normal(size=n)
    return x, y, labels, random.uniform(0.2, 2, n)


def test_each_cell_equals_numpys_least_squares_with_sandwich_errors():
    x, y, labels, weights = sample()
    fit = msjax.fit_cells(x, y, labels, weights=weights)
    for k in range(5):
        a, b, w = np.c_[np.ones(len(x)), x][labels == k], y[labels == k], weights[labels == k]
        true = np.linalg.lstsq(a * w[:, None] ** 0.5, b * w**0.5)[0]
        residuals = b - a @ true
        influence = np.linalg.solve(a.T * w @ a, a.T * w * residuals)
        errors = np.r_[fit.intercept_errors[k], fit.standard_errors[k]]
        np.testing.assert_allclose(np.r_[fit.intercepts[k], fit.slopes[k]], true, rtol=1e-9)
        np.testing.assert_allclose(errors, np.linalg.norm(influence, axis=1), rtol=1e-9)
        variance = np.cov(b, aweights=w, ddof=0)
        assert fit.r_squared[k] == pytest.approx(1 - np.average(residuals**2, weights=w) / variance)
        assert fit.sizes[k] == len(b)


def test_float32_copes_with_badly_scaled_and_nearly_collinear_columns():
    x, y, labels, _ = sample(d=4)
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    x[:, 3] = x[:, 2]
    x, y = (x * [1e-9, 1, 1e9, 1e9] + [0, 5, 0, 0]).astype(np.float32), y.astype(np.float32)
    traced = jax.jit(lambda *given: msjax.fit_cells(*given, num_cells=5))(x, y, labels)
    scale = np.array([1e-9, 1, 1e9, 1e9])
    for k in range(5):
        a = x[labels == k].astype(float) / scale
        true = np.linalg.lstsq(a - a.mean(0), y[labels == k].astype(float))[0]
        found = traced.slopes[k] * scale
        np.testing.assert_allclose(found[:2], true[:2], rtol=1e-3)
        # Of two equal columns, only the sum of the slopes is determined.
        assert found[2:].sum() == pytest.approx(true[2:].sum(), abs=1e-3)
        np.testing.assert_allclose(found[2:], true[2:], atol=1e-4 * abs(true).max())


def test_thin_and_empty_cells_get_sensible_planes():
    x = np.array([[0, 0], [1, 1], [2, 2], [5, 1], [7, 3], [6, 0], [9, 9.0]])
    y, labels = x @ [2, 1] + 3, np.array([0, 0, 0, 1, 1, 1, 3])
    fit = msjax.fit_cells(x, y, labels)
    np.testing.assert_allclose(fit.slopes, [[1.5, 1.5], [2, 1], [2, 1], [0, 0]], atol=1e-9)
    np.testing.assert_allclose(fit.at(x, labels), y)
    np.testing.assert_allclose(msjax.fit_cells(x, y, labels, ridge=0.1).slopes, [[2, 1]] * 4)


def test_a_ridge_acts_as_rows_on_the_overall_plane():
    x, y, labels, _ = sample(d=1)
    labels = abs(labels)
    plane = np.polyfit(x[:, 0], y, 1)
    made = x[labels == 2].mean() + x.std() * np.tile([-1, 1], 50)
    true = np.polyfit(
        np.r_[x[labels == 2, 0], made], np.r_[y[labels == 2], np.polyval(plane, made)], 1
    )
    fit = msjax.fit_cells(x, y, labels, ridge=100)
    np.testing.assert_allclose([fit.slopes[2, 0], fit.intercepts[2]], true)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 0.5, 1], {}, "`labels` is not a cell's number at row 1"),
        ([0, 1], {}, "`labels` has shape"),
        ([0, 1, 2], dict(num_cells=2), "at row 2. Raise `num_cells`"),
        ([0, 1, 10**12], {}, "without gaps"),
        ([0, 1, 1], dict(ridge=-1), "`ridge` is too low"),
    ],
)
def test_bad_input_is_refused(labels, options, message):
    with pytest.raises(ValueError, match=message):
        msjax.fit_cells([1, 2, 3], [1, 2, 3], labels, **options)
