import jax
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import msjax


def exponents(points, x, h):
    return -(((points[:, None] - x) / h) ** 2).sum(2) / 2


@pytest.mark.parametrize("d", [1, 2, 8])
def test_it_equals_the_weighted_mean_with_its_derivatives(d, float64):
    random = np.random.default_rng(d)
    x, y, weights = random.normal(size=(300, d)), random.normal(size=300), random.uniform(size=300)
    x[:20] = x[20:40]
    m, points = msjax.kernel_regression(x, y, 0.7, weights=weights), 1.5 * x[:9] + 0.1

    def mean(point):
        return jax.nn.softmax(exponents(point[None], x, 0.7)[0] + np.log(weights)) @ y

    for ours, true in ((m, mean), (m.gradient, jax.grad(mean)), (m.hessian, jax.hessian(mean))):
        np.testing.assert_allclose(ours(points), jax.jit(jax.vmap(true))(points), atol=1e-4)


def test_the_grid_gives_the_exact_values_and_labels():
    random = np.random.default_rng(0)
    x = random.uniform(size=(12_000, 2))
    y = np.sin(7 * x).prod(1) + 0.3 * random.normal(size=len(x))
    auto, exact = (msjax.kernel_regression(x, y, 0.05, method=m) for m in ("auto", "exact"))
    np.testing.assert_allclose(auto(x), exact(x), atol=1e-3)
    true = msjax.morse_smale(exact, x[:1500])
    assert (msjax.morse_smale(auto, x).labels[:1500] == true.labels).mean() >= 0.998


def test_far_from_the_data_it_is_the_nearest_response():
    m = msjax.kernel_regression([0, 1, 2], [1, 2, 3], 0.1)
    np.testing.assert_allclose(m([10, -1e4, 1.2]), [3, 1, 2], rtol=1e-6)


def test_a_large_offset_in_the_responses_costs_no_digits(blobs):
    y = np.sin(3 * blobs[:, 0])
    plain, moved = (msjax.kernel_regression(blobs, y + c, 0.2) for c in (0, 1.7e9))
    np.testing.assert_allclose(moved(blobs) - 1.7e9, plain(blobs), atol=1e-5)
    np.testing.assert_allclose((2 * moved - moved)(blobs) - 1.7e9, plain(blobs), atol=1e-5)
    a, b = msjax.morse_smale(plain, blobs), msjax.morse_smale(moved, blobs)
    np.testing.assert_array_equal(a.labels, b.labels)
    np.testing.assert_allclose(b.max_values - 1.7e9, a.max_values, atol=1e-5)
    np.testing.assert_allclose(b.max_persistence, a.max_persistence, atol=1e-5)


@pytest.mark.parametrize("regression", [False, True])
def test_the_cv_rule_finds_the_least_leave_one_out_loss(blobs, regression):
    x = blobs * [1, 100]
    y = np.sin(5 * blobs).sum(1) + np.random.default_rng(0).normal(0, 0.3, len(x))

    def loss(log_h):
        terms = np.where(np.eye(len(x)), -np.inf, exponents(x, x, np.exp(log_h)))
        if regression:
            return ((softmax(terms, axis=1) @ y - y) ** 2).mean()
        return log_h.sum() - logsumexp(terms, axis=1).mean()

    found = msjax.select_bandwidth(x, "cv", y=y if regression else None)
    np.testing.assert_allclose(found, np.exp(minimize(loss, np.log([0.1, 10])).x), rtol=0.02)


@pytest.mark.parametrize("regression", [False, True])
def test_repeats_order_and_empty_rows_leave_the_cv_rule_alone(blobs, regression):
    def rule(x, **options):
        y = np.sin(5 * x[:, 0]) + np.sin(1e4 * x[:, 1]) + 3 * x[:, 1] if regression else None
        return msjax.select_bandwidth(x, "cv", y=y, **options)

    x = blobs[:150]
    np.testing.assert_allclose(rule(np.tile(x, (3, 1))[::-1]), rule(x), rtol=0.02)
    np.testing.assert_allclose(rule(blobs, weights=np.arange(400) < 150), rule(x), rtol=1e-3)


def test_ties_in_a_column_do_not_drive_its_bandwidth_to_zero(blobs):
    x = np.c_[np.round(2 * blobs[:, 0]), blobs[:, 1] * (np.arange(400) % 5 == 0)]
    found = msjax.select_bandwidth(x, "cv")
    assert found[0] > 0.5 and found[1] > 0.5 * msjax.select_bandwidth(x)[1]


def test_a_wild_row_does_not_set_the_cv_rule(blobs):
    found = msjax.select_bandwidth(np.r_[blobs, [[1e6, 1e6]]], "cv")
    np.testing.assert_allclose(found, msjax.select_bandwidth(blobs, "cv"), rtol=0.2)


@pytest.mark.parametrize("d", [1, 3])
def test_degree_one_equals_weighted_least_squares_with_its_derivatives(d, float64):
    random = np.random.default_rng(d)
    x, y, weights = random.normal(size=(300, d)), random.normal(size=300), random.uniform(size=300)
    m, points = msjax.kernel_regression(x, y, 0.9, degree=1, weights=weights), x[:9] + 0.1

    def height(point):
        rows = jax.numpy.c_[np.ones(300), x - point]
        left = rows.T * jax.nn.softmax(exponents(point[None], x, 0.9)[0] + np.log(weights))
        return jax.numpy.linalg.solve(left @ rows, left @ y)[0]

    for ours, true in (
        (m, height),
        (m.gradient, jax.grad(height)),
        (m.hessian, jax.hessian(height)),
    ):
        np.testing.assert_allclose(ours(points), jax.jit(jax.vmap(true))(points), atol=3e-4)
    np.testing.assert_allclose(
        jax.grad(m)(points[0] if d > 1 else points[0, 0]), m.gradient(points)[0]
    )


def test_degree_one_has_no_false_extremum_at_the_edge_of_a_slope():
    x = np.random.default_rng(0).uniform(size=(500, 2))
    m = msjax.kernel_regression(x, 1e9 + x @ [2, -1], 0.1, degree=1)
    np.testing.assert_allclose(m.gradient([[0, 0], [1, 0.5]]), [[2, -1]] * 2, atol=0.01)
    assert msjax.morse_smale(m, x).count == 1
    with pytest.raises(ValueError, match="`degree` is 2"):
        msjax.kernel_regression(x, x[:, 0], 0.1, degree=2)
