"""Derivatives along random directions, against central differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import msjax
from msjax._arrays.scaling import in_the_plane

pytestmark = pytest.mark.usefixtures("unoptimised")

RANDOM = np.random.default_rng(0)
X = msjax.datasets.paper_mixture(jax.random.key(0), 120).data
INPUTS = dict(
    x=X,
    y=np.sin(3 * X[:, 0]) + X[:, 1] ** 2,
    h=np.array([0.2, 0.22]),
    w=RANDOM.uniform(0.5, 2, 120),
    a=np.array([1.0, 2.0, 0.2]),
)
POINTS, BOX = RANDOM.uniform(-0.1, 1.1, (60, 2)), ([-0.15, -0.2], [1.2, 1.25])
EXACT = dict(method="exact", max_extrema=12, max_cells=32)


def clustering(x, h, w, **_):
    c = msjax.mode_clustering(x, h, weights=w, max_modes=6, method="exact")
    s = msjax.saddles(c, max_saddles=8)
    bend = msjax.projected_hessian(c.field, s.points[:2], x[:2])
    modes = dict(modes=c.modes[:3], top=c.densities[0], drop=c.persistence[1])
    found = dict(points=s.points[:2], values=s.values[:2], shares=c.memberships(POINTS), bend=bend)
    return modes | found


def minima(x, h, w, **_):
    ms = msjax.morse_smale(msjax.kde(x, h, weights=w), POINTS, bounds=BOX, **EXACT)
    return dict(points=ms.minima[:3], values=ms.min_values[:3], drop=ms.min_persistence[1:3])


def fit(x, y, w, a, **_):
    found = msjax.fit_cells(x, y, np.arange(120) % 3, weights=w, ridge=a[0], num_cells=4)
    names = "intercepts", "slopes", "r_squared", "standard_errors"
    return {name: getattr(found, name) for name in names}


def regression(x, y, h, w, **_):
    reg = msjax.morse_smale_regression(x, y, h, weights=w, persistence=0.05, ridge=0.5, **EXACT)
    return dict(predicted=reg.predict(POINTS), top=reg.complex.max_values[0])


def signature(a, **_):
    def waves(x, a):
        return a[0] * jnp.cos(6 * x[0] + a[2] * x[1]) + a[1] * jnp.cos(4 * x[1] - a[2])

    sig = msjax.signature(msjax.field(waves, a, bounds=BOX), POINTS, **EXACT)
    rows = dict(slopes=sig.slopes[:3], strengths=sig.strengths[:3], positions=sig.positions[:2])
    return rows | dict(approximation=sig.approximation(POINTS))


def energy(x, **_):
    return dict(
        distance=msjax.energy_test(x[:50], x[50:], key=jax.random.key(0), n_permutations=3).distance
    )


@pytest.mark.parametrize("function", [clustering, minima, fit, regression, signature, energy])
def test_derivatives_equal_central_differences(function, float64, unoptimised):
    way = {name: 1e-6 * RANDOM.normal(size=a.shape) for name, a in INPUTS.items()}
    up, down = (function(**{k: a + sign * way[k] for k, a in INPUTS.items()}) for sign in (1, -1))
    values, pullback = jax.vjp(lambda inputs: function(**inputs), INPUTS)
    for name, value in values.items():
        true = (up[name] - down[name]) / 2
        weights = np.zeros(value.shape)  # A traced result may be padded.
        weights[tuple(map(slice, true.shape))] = np.sign(true)
        (gradient,) = pullback({k: weights if k == name else 0 * v for k, v in values.items()})
        found = sum((gradient[k] * way[k]).sum() for k in way)
        assert found == pytest.approx(abs(true).sum(), rel=1e-4, abs=0), name


def test_gradients_are_finite_with_equal_rows_flat_cells_and_padding():
    x = np.array([[0, 0], [0, 0], [1, 1], [1, 1], [2, 2.0]])

    def total(x, y):
        found = msjax.fit_cells(x, y, [0, 0, 1, 1, 1], num_cells=3)
        sig = msjax.signature(msjax.kernel_regression(x, y, 0.5), x, max_extrema=4)
        parts = found.slopes, found.standard_errors, found.r_squared, sig.strengths, sig.positions
        return sum(part.sum() for part in parts)

    assert all(np.isfinite(a).all() for a in jax.grad(total, (0, 1))(x, np.ones(5)))


def test_second_derivatives_of_a_layout_are_right(float64):
    def positions(t):
        return in_the_plane(jnp.asarray(X[:9]) + t * POINTS[:9], np.ones(9))

    differences = (positions(1e-4) - 2 * positions(0.0) + positions(-1e-4)) / 1e-8
    np.testing.assert_allclose(jax.jacfwd(jax.jacrev(positions))(0.0), differences, atol=1e-5)


def test_second_derivatives_of_a_mode_and_its_density_are_right(float64):
    def found(h):
        c = msjax.mode_clustering([-1, 1], h, max_modes=2)
        return jnp.array([c.modes[1, 0], c.densities[1]])

    differences = (found(0.901) - 2 * found(0.9) + found(0.899)) / 0.001**2
    np.testing.assert_allclose(jax.jacfwd(jax.jacrev(found))(0.9), differences, rtol=1e-3)
    assert differences[0] == pytest.approx(-24.502, abs=0.01)
