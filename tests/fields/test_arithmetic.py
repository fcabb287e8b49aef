import jax
import jax.numpy as jnp
import numpy as np
import pytest

import msjax


def bowl(x, centre):
    return -((x - centre) ** 2).sum()


def test_a_function_has_its_derivatives(cosines):
    x = np.array([[0.3, 1.0], [5.0, -0.5]])
    np.testing.assert_allclose(cosines(x), np.cos(x) @ [1, 2], rtol=1e-6)
    np.testing.assert_allclose(cosines.gradient(x), -np.sin(x) * [1, 2], rtol=1e-5)
    np.testing.assert_allclose(cosines.hessian(x), -np.cos(x)[:, None] * np.diag([1, 2]), rtol=1e-5)


@pytest.mark.parametrize("method", ["__call__", "gradient", "hessian"])
def test_arithmetic_acts_on_values_and_derivatives(blobs, cosines, method):
    p, q = msjax.kde(blobs, [0.2, 0.3]), msjax.kde(blobs[:99] + 1, [[0.04, 0.01], [0.01, 0.02]])
    a, b, c = (getattr(f, method)(blobs[:30]) for f in (p, q, cosines))
    cases = [(p - q, a - b), (q + p, a + b), (-p, -a), (np.float64(2) * p, 2 * a), (0 * p, 0 * a)]
    for field, expected in [*cases, ((p - q) / 4 + cosines * 3, (a - b) / 4 + 3 * c)]:
        found = getattr(field, method)(blobs[:30])
        np.testing.assert_allclose(found, expected, atol=2e-5 * abs(expected).max())


def test_a_difference_has_the_box_around_both():
    difference = msjax.kde([0, 1], 1) - msjax.kde([-3, 0.5], 1)
    np.testing.assert_array_equal(difference.bounds, [[-3], [1]])


def test_a_difference_flows_where_both_terms_underflow():
    difference = msjax.kde([0], 0.01) - msjax.kde([10], 0.01)
    np.testing.assert_allclose(msjax.flow(difference, [2, 8]).destinations, 0, atol=1e-5)


def test_new_arguments_compile_nothing(compilations):
    def top(centre):
        return msjax.flow(msjax.field(bowl, centre, bounds=(0, 1)), [0.9]).destinations.item()

    assert top(0.25) == pytest.approx(0.25)
    compilations.clear()
    assert top(0.5) == pytest.approx(0.5)
    assert not compilations


def test_a_function_may_close_over_a_traced_value():
    def top(centre):
        field = msjax.field(lambda x: bowl(x, centre**2), bounds=(0, 1))
        return msjax.flow(field, [0.9]).destinations.sum()

    np.testing.assert_allclose(
        jax.jit(jax.vmap(jax.grad(top)))(jnp.array([0.5, 2])), [1, 0], atol=1e-5
    )
