"""Inputs whose wrong answers would look plausible, with their right values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import msjax

KEY, NORMAL = jax.random.key(0), np.random.default_rng(0).normal(size=(500, 2))
LINE = np.random.default_rng(0).uniform(-1, 1, 500)
KINK = abs(LINE) + 0.03 * NORMAL[:, 0]


def with_row(a, value):
    return np.concatenate([np.full_like(a[:1], value), a[1:]])


def test_unix_times_keep_their_digits_under_jit(jit):
    seconds, labels = 100 * NORMAL[:, 0], np.zeros(500)
    times = 1.7e9 + seconds
    slope = jit(lambda w: msjax.fit_cells(times, seconds, labels, weights=w, num_cells=1).slopes)
    assert slope(np.ones(500))[0, 0] == pytest.approx(1, abs=1e-5)
    found = jit(lambda f: f.gradient(times[:5]))(msjax.kde(times, 30))
    np.testing.assert_allclose(found, msjax.kde(seconds, 30).gradient(seconds[:5]), atol=1e-9)


def test_a_function_too_far_out_for_float32_is_refused():
    with pytest.raises(ValueError, match="too far from 0 for float32 at column 0"):
        msjax.field(lambda x: jnp.cos(x).sum(), bounds=([1e7 - 1, -1], [1e7 + 7, 7]))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_fit_keeps_the_direction_that_a_wild_row_dwarfs(kind):
    x = with_row(NORMAL, 1e9).astype(kind)
    fit = msjax.fit_cells(x, x @ np.array([2.0, -3]) + 1, np.zeros(500))
    np.testing.assert_allclose(fit.slopes, [[2, -3]], atol=1e-5)


def test_a_fit_tells_a_thin_direction_from_rounding():
    a, e = NORMAL.T
    assert msjax.fit_cells(np.c_[a, a + 1e-6 * e], e, 0 * a).r_squared[0] == pytest.approx(1)
    assert abs(msjax.fit_cells(np.c_[a, a + 1e9], a + e, 0 * a).slopes).max() < 1


@pytest.mark.parametrize(("x", "y"), [(0.5, 999), (1e4, 3)])
def test_a_wild_row_leaves_a_regression_its_planes(x, y):
    reg = msjax.morse_smale_regression(with_row(LINE, x), with_row(KINK, y))
    np.testing.assert_allclose(reg.predict([-0.9, -0.2, 0.2, 0.9]), [0.9, 0.2, 0.2, 0.9], atol=0.02)


def test_a_narrow_peak_is_not_taken_for_wild_responses():
    x = np.linspace(0, 1, 500)
    y = 0.03 * NORMAL[:, 0] + 100 * (abs(x - 0.5) < 0.004)
    assert msjax.morse_smale_regression(x, y, 0.002).pilot(0.5) > 80


@pytest.mark.parametrize(("x", "y"), [(1e4, 0.5), (1e9, 0.5)])
def test_a_wild_row_does_not_sway_cross_validation(x, y):
    found = msjax.select_bandwidth(with_row(LINE, x), "cv", y=with_row(KINK, y))
    assert found == pytest.approx(msjax.select_bandwidth(LINE, "cv", y=KINK), rel=0.1)


@pytest.mark.parametrize("function", [msjax.two_sample_test, msjax.density_difference])
def test_an_error_names_the_sample_and_its_own_row(function):
    with pytest.raises(ValueError, match="`y` lies more than .* at row 0,"):
        function(NORMAL, with_row(NORMAL, 1e15), key=KEY)


def test_a_signature_refuses_the_derivative_that_moving_boundaries_would_change(unoptimised):
    def slopes(t, points):
        f = msjax.field(lambda x, t: (x[0] - t) ** 2, t, bounds=(-1, 1))
        return msjax.signature(f, points, max_extrema=2).slopes[:, 0]

    with pytest.raises(ValueError, match="Pass `points`"):
        jax.jvp(lambda t: slopes(t, None), (0.0,), (1.0,))
    motion = jax.jvp(lambda t: slopes(t, np.linspace(-1, 1, 4096)), (0.0,), (1.0,))[1]
    np.testing.assert_allclose(motion, [-2, -2, 0, 0], atol=1e-4)


@pytest.mark.parametrize(
    "function",
    [lambda x: msjax.kde(x, 30)(x), lambda x: msjax.fit_cells(x, KINK, np.zeros(500)).slopes],
)
def test_times_that_jax_has_already_rounded_are_refused(function, unoptimised):
    with pytest.raises(ValueError, match="too far from 0 for float32"):
        jax.jvp(function, (1.7e9 + 100 * NORMAL[:, 0],), (np.ones(500),))


def test_traced_starts_that_float32_has_blurred_are_refused():
    c = msjax.mode_clustering(1e9 + np.array([0.0, 1, 900, 901]), 1.0)
    starts = np.float32(1e9 + np.array([0.0, 900]))
    with pytest.raises(ValueError, match="`points` lies too far from 0"):
        jax.jvp(c.predict, (starts,), (starts,))
