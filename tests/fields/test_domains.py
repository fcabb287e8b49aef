"""Walls, periods and the sphere, against SciPy's densities and Euler's characteristic."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from scipy.special import softmax

import msjax

KEY, DEGREE, SPHERE = jax.random.key(0), np.pi / 180, msjax.Sphere()
TORUS = msjax.Box([-180, 0], [180, 24], periodic=True)


def vectors(x):
    lon, lat = np.moveaxis(DEGREE * np.asarray(x), -1, 0)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def degrees(v):
    return np.c_[np.arctan2(v[:, 1], v[:, 0]), np.arcsin(v[:, 2])] / DEGREE


def on_sphere(seed=0):
    """Groups at the pole, across the date line, and elsewhere."""
    laws = [stats.vonmises_fisher(m, 40) for m in vectors([[0, 90], [180, 0], [40, -20]])]
    return degrees(np.concatenate([law.rvs(150, seed + i) for i, law in enumerate(laws)]))


def on_torus(seed=0):
    noise = np.random.default_rng(seed).normal(size=(450, 2)) * [15, 1]
    return (np.repeat([[180, 0], [0, 23], [70, 11]], 150, 0) + noise + [180, 0]) % [360, 24] - [
        180,
        0,
    ]


CURVED = pytest.mark.parametrize(
    ("domain", "x", "h"),
    [(SPHERE, on_sphere(), 12), (TORUS, on_torus(), np.array([21, 1.4]))],
    ids=["sphere", "torus"],
)


@pytest.mark.parametrize("h", [0.5, 9.0])
def test_a_periodic_density_is_that_of_von_mises_with_its_derivatives(h):
    x, at = on_torus()[:, 1], np.linspace(-3, 30, 23)
    p = msjax.kde(x, h, domain=msjax.Box(0, 24, True))

    def true(at):
        law = stats.vonmises((12 / np.pi / h) ** 2, x * np.pi / 12)
        return law.pdf(at[:, None] * np.pi / 12).mean(1) * np.pi / 12

    np.testing.assert_allclose(p(at), true(at), rtol=1e-4)
    up, here, down = (true(at + step) for step in (1e-3, 0, -1e-3))
    np.testing.assert_allclose(p.gradient(at)[:, 0], (up - down) / 2e-3, atol=1e-5)
    np.testing.assert_allclose(p.hessian(at)[:, 0, 0], (up - 2 * here + down) / 1e-6, atol=1e-5)


def test_a_density_on_the_sphere_is_that_of_von_mises_and_fisher_with_its_own_hessian():
    x, at = on_sphere()[::9], on_sphere(5)[::40]
    p, laws = msjax.kde(x, 20, domain=SPHERE), vectors(x)

    def true(v):
        each = [stats.vonmises_fisher(mean, 1 / (20 * DEGREE) ** 2).pdf(v) for mean in laws]
        return np.mean(each, 0) * DEGREE**2

    np.testing.assert_allclose(p(at), true(vectors(at)), rtol=1e-4)
    way = 0.6 * vectors(at * [1, 0] + [90, 0]) + 0.8 * vectors(at + [0, 90])
    up, down = (
        true(np.cos(DEGREE / 9) * vectors(at) + s * np.sin(DEGREE / 9) * way) for s in (1, -1)
    )
    np.testing.assert_allclose(p.gradient(at) @ [0.6, 0.8], 4.5 * (up - down), atol=1e-9)
    bend = 81 * (up + down - 2 * true(vectors(at)))
    np.testing.assert_allclose(p.hessian(at) @ [0.6, 0.8] @ [0.6, 0.8], bend, atol=1e-10)


@pytest.mark.parametrize("h", [0.1, 2.0])
def test_between_walls_it_is_the_sum_of_all_reflections(h):
    x, at = np.random.default_rng(0).beta(0.5, 0.5, 200), np.linspace(0, 1, 11)
    images = (np.r_[x, -x] + 2 * np.arange(-9, 10)[:, None]).ravel()
    true = stats.norm(images, h).pdf(at[:, None]).sum(1) / 200
    np.testing.assert_allclose(msjax.kde(x, h, domain=msjax.Box(0, 1))(at), true, rtol=1e-4)


@pytest.mark.parametrize("domain", [SPHERE, msjax.Box([0, 0], [90, 60], [True, False])])
def test_an_adaptive_density_integrates_to_one_and_its_draws_follow_it(domain):
    p = msjax.kde([[1, 1], [5, 3], [80, 50], [3, 2]], 30, adaptive=0.5, domain=domain)
    lower, upper = p.bounds
    grid = lower + (upper - lower) * (np.indices((90, 90)).reshape(2, -1).T + 0.5) / 90
    masses = p(grid) * np.prod(upper - lower) / 8100
    masses *= np.cos(DEGREE * grid[:, 1]) if domain is SPHERE else 1
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    box = dict(bins=3, range=np.c_[lower, upper])
    drawn = np.histogramdd(p.sample(KEY, 40_000), **box)[0] / 40_000
    np.testing.assert_allclose(drawn, np.histogramdd(grid, weights=masses, **box)[0], atol=0.008)


def test_modes_lie_on_walls():
    random = np.random.default_rng(0)
    c = msjax.mode_clustering(random.exponential(size=3000), domain=msjax.Box(0, np.inf))
    np.testing.assert_allclose(c.modes, [[0]], atol=1e-3)
    c = msjax.mode_clustering(random.beta(0.5, 0.5, 3000), domain=msjax.Box(0, 1))
    np.testing.assert_allclose(np.sort(c.modes.ravel()), [0, 1], atol=1e-3)
    assert msjax.bootstrap(c, key=KEY, n_resamples=30).significant.all()


@CURVED
def test_groups_across_a_seam_are_whole_and_moving_the_seam_changes_no_label(domain, x, h):
    c = msjax.mode_clustering(x, domain=domain)
    assert c.sizes.tolist() == [150] * 3 and (c.labels.reshape(3, -1).std(1) == 0).all()
    turned = degrees(Rotation.random(rng=1).apply(vectors(x))) if domain is SPHERE else x + [77, 5]
    again = msjax.mode_clustering(turned, domain=domain)
    np.testing.assert_array_equal(again.tree.leaves, c.tree.leaves)
    np.testing.assert_allclose(again.bandwidth, c.bandwidth)
    assert ((c.modes >= c.field.bounds[0]) & (c.modes <= c.field.bounds[1])).all()
    u = msjax.bootstrap(c, key=KEY, n_resamples=20)
    assert u.significant.all() and u.label_confidence.mean() > 0.99


@CURVED
def test_critical_points_add_up_to_eulers_characteristic(domain, x, h):
    ms = msjax.morse_smale(p := msjax.kde(x[::15], 1.5 * h, domain=domain))
    assert ms.converged.all() and abs(p.gradient(ms.maxima)).max() < 1e-5 * p(ms.maxima).max()
    # A saddle whose two flows reach one extremum is listed on the other side.
    found = np.concatenate([msjax.saddles(ms, s).points for s in ("descending", "ascending")])
    saddles = len(np.unique(found.round(1), axis=0))
    assert ms.max_count - saddles + ms.min_count == (2 if domain is SPHERE else 0)
    assert msjax.plot.cells(ms).collections


@CURVED
def test_labels_and_boundaries_are_those_of_an_independent_integrator(domain, x, h):
    x, h = x[::15], 1.5 * h
    c = msjax.mode_clustering(x, h, min_size=1, domain=domain)

    def lifted(x):
        turns = x * 2 * np.pi / [360, 24]
        return (
            vectors(x)[:, None] if domain is SPHERE else np.stack([np.cos(turns), np.sin(turns)], 2)
        )

    def true_labels(starts):
        """Both bandwidths of the torus are the same share of their period."""
        rows, sharpness = lifted(x), (np.max(h) * DEGREE) ** -2

        def velocity(_, v):
            v = v.reshape(-1, *rows.shape[1:])
            shares = softmax(sharpness * np.einsum("mpi,npi->mn", v, rows), axis=1)
            pull = np.einsum("mn,npi->mpi", shares, rows)
            return (
                pull - v * (v * pull).sum(2, keepdims=True) / (v * v).sum(2, keepdims=True)
            ).ravel()

        ends = solve_ivp(velocity, (0, 60), lifted(starts).ravel(), rtol=1e-9, atol=1e-9).y[:, -1]
        return (ends.reshape(len(starts), -1) @ lifted(c.modes).reshape(c.count, -1).T).argmax(1)

    lower, upper = c.field.bounds
    starts = np.random.default_rng(0).uniform(lower, upper, (1000, 2))
    assert (c.predict(starts) == true_labels(starts)).mean() >= 0.998
    b = msjax.boundary(c, n_points=60)
    step = 0.002 * h**2 * b.normals / np.linalg.norm(h * b.normals, axis=1, keepdims=True)
    step[:, 0] /= np.cos(DEGREE * b.points[:, 1]) if domain is SPHERE else 1
    sides = np.transpose([true_labels(b.points + sign * step) for sign in (-1, 1)])
    # Two boundaries may run together, with a third cluster's sliver between them.
    assert (sides[:, 0] != sides[:, 1]).all() and (sides == b.between).mean() > 0.8


def test_a_function_on_the_sphere_has_its_poles_and_its_stability():
    def quadric(x):
        lon, lat = DEGREE * x
        return 3 * jnp.sin(lat) ** 2 + (jnp.cos(lat) * jnp.cos(lon)) ** 2

    ms = msjax.morse_smale(msjax.field(quadric, domain=SPHERE))
    np.testing.assert_allclose(abs(ms.maxima[:, 1]), [90, 90], atol=0.01)
    np.testing.assert_allclose(abs(ms.minima), [[90, 0]] * 2, atol=0.01)
    assert msjax.saddles(ms).count == 2 and ms.count == 4
    assert msjax.signature(ms.field).volumes.sum() == pytest.approx(4 * np.pi / DEGREE**2)
    assert msjax.stability(ms).h_min == pytest.approx(2 * DEGREE**2, rel=0.02)


@CURVED
def test_tests_find_a_shift_across_the_seam(domain, x, h):
    y = x + np.where(np.arange(450) // 150 == (domain is SPHERE), 24, 0)[:, None] * [1, 0]
    t = msjax.two_sample_test(x, y, h, domain=domain, key=KEY, n_permutations=99)
    assert t.count == 3 and (t.shape_p_values < 0.05).sum() == 1
    assert abs(t.to_frame()["x0"][t.shape_p_values.argmin()]) > 160
    d = msjax.density_difference(x, y, h, domain=domain, key=KEY, n_resamples=50)
    p, q = (msjax.kde(a, h, domain=domain) for a in (x, y))
    np.testing.assert_allclose(d.field(x), p(x) - q(x), atol=1e-4 * p(x).max())
    assert d.significant([[165, 0], [-141, 0]]).tolist() == [1, -1]


@pytest.mark.parametrize("domain", [SPHERE, msjax.Box([-180, 0], [180, np.inf], [True, False])])
def test_a_mode_has_its_derivatives(domain, float64, unoptimised):
    x = np.array([[175.0, 31], [-170, 38], [179, 49], [178, 12]])

    def mode(t):
        return msjax.mode_clustering(x + t * x[::-1] / 99, 16 + t, domain=domain, max_modes=1).modes

    true = (mode(1e-4) - mode(-1e-4)) / 2e-4
    np.testing.assert_allclose(jax.jvp(mode, (0.0,), (1.0,))[1], true, rtol=1e-4, atol=1e-6)


def test_a_regression_wraps():
    hours = np.arange(0, 24, 0.25)
    f = msjax.kernel_regression(hours, np.cos(hours * np.pi / 12), 1, domain=msjax.Box(0, 24, True))
    ms = msjax.morse_smale(f)
    assert (ms.max_count, ms.min_count) == (1, 1) and ms.minima[0, 0] == pytest.approx(12, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: msjax.kde([1, -1], 1, domain=msjax.Box(0, np.inf)), "outside the domain at row 1"),
        (lambda: msjax.kde([[0, 0], [5, 91]], domain=SPHERE), "outside the domain at row 1"),
        (lambda: msjax.kde([1], 1, domain=msjax.Box(0, 2))([3]), "`points` lies outside"),
        (lambda: msjax.kde([1, 2], domain=SPHERE), "needs longitude and latitude"),
        (lambda: msjax.kde([[1, 2]], [1, 2], domain=SPHERE), "one bandwidth"),
        (lambda: msjax.kde([1], domain=msjax.Box(0, np.inf, True)), "endless period"),
        (lambda: msjax.kde([1], domain=msjax.Box(2, 0)), "is empty"),
        (lambda: msjax.kde([[1, 2]], np.eye(2), domain=TORUS), "is a matrix"),
        (lambda: msjax.kde([[1, 2]], domain=TORUS) - msjax.kde([[1, 2]]), "different domains"),
        (lambda: msjax.morse_smale(msjax.kde([[1, 2]], domain=TORUS), bounds=(0, 9)), "cannot cut"),
    ],
)
def test_what_does_not_fit_a_domain_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
