import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import msjax

COVARIANCE = np.array([[0.04, 0.03], [0.03, 0.09]])


def test_values_equal_scipy_with_weights_and_a_matrix(blobs):
    weights = np.random.default_rng(0).uniform(0, 2, len(blobs))
    theirs = stats.gaussian_kde(blobs.T, weights=weights)
    ours = msjax.kde(blobs, theirs.covariance, weights=weights)
    np.testing.assert_allclose(ours(blobs), theirs(blobs.T), rtol=1e-5)
    np.testing.assert_allclose(ours.log_density(blobs + 3), theirs.logpdf(blobs.T + 3), rtol=1e-5)


@pytest.mark.parametrize("bandwidth", [0.2, [0.1, 0.3], COVARIANCE])
def test_the_shortcut_equals_plain_autodiff(blobs, bandwidth, float64):
    covariance = bandwidth if np.ndim(bandwidth) == 2 else np.eye(2) * np.square(bandwidth)

    def plain(x):
        return jax.scipy.stats.multivariate_normal.pdf(blobs, x, covariance).mean()

    ours, points = msjax.kde(blobs, bandwidth), blobs[:20] + 0.05
    for method, function in ((ours.gradient, jax.grad(plain)), (ours.hessian, jax.hessian(plain))):
        expected = jax.jit(jax.vmap(function))(points)
        np.testing.assert_allclose(method(points), expected, atol=1e-11 * abs(expected).max())


@pytest.mark.parametrize("distance", [100, 1e4, 1e7])
def test_the_log_density_is_exact_far_from_all_data(blobs, distance):
    query = np.array([0.6, 0.8]) * 0.1 * distance + 2
    exact = logsumexp(stats.norm.logpdf(query, blobs, 0.1).sum(1)) - np.log(len(blobs))
    assert msjax.kde(blobs, 0.1).log_density(query) == pytest.approx(exact, rel=1e-5)


def test_a_density_too_small_for_float32_survives():
    density = msjax.kde([[0.0, 0.0]], 1e23)
    assert density([0, 0]) == pytest.approx(1e-46 / (2 * np.pi), rel=1e-6, abs=0)


def test_a_flat_query_is_one_point_in_the_plane_and_many_on_a_line(blobs):
    assert msjax.kde(blobs).hessian([0, 1]).shape == (2, 2)
    assert msjax.kde(blobs[:, 0])([0, 1]).shape == (2,)
    assert msjax.kde(blobs)(np.empty((0, 2))).shape == (0,)


def test_samples_have_the_mean_and_covariance_of_the_estimate(blobs):
    weights = (blobs[:, 0] > 0.5) * (1 + blobs[:, 1] ** 2)
    drawn = msjax.kde(blobs, COVARIANCE, weights=weights).sample(jax.random.key(1), 100_000)
    np.testing.assert_allclose(drawn.mean(0), np.average(blobs, 0, weights), atol=0.01)
    expected = np.cov(blobs.T, aweights=weights, ddof=0) + COVARIANCE
    np.testing.assert_allclose(np.cov(drawn.T), expected, atol=0.01)


def test_gradients_are_right_with_equal_rows_and_a_query_on_a_row():
    data, weights = jnp.array([[0.0, 0], [0, 0], [1, 2]]), jnp.array([1.0, 2, 0.5])

    def ours(data, weights, h):
        return msjax.kde(data, h, weights=weights).log_density(data).sum()

    def plain(data, weights, h):
        terms = jax.scipy.stats.norm.pdf(data[:, None], data, h).prod(2)
        return jnp.log((terms * weights).sum(1) / weights.sum()).sum()

    found, expected = (jax.jit(jax.grad(f, (0, 1, 2)))(data, weights, 0.8) for f in (ours, plain))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
