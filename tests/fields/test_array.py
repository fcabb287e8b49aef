import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import msjax


def hills(shape, seed=0, mode="reflect"):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4, mode=mode)


@pytest.mark.parametrize("shape", [(9,), (5, 7), (4, 2, 5), (3, 4, 3, 2)])
def test_it_meets_every_value(shape):
    values = 1e6 + np.random.default_rng(0).normal(size=shape)
    nodes = np.indices(shape).reshape(len(shape), -1).T
    f = msjax.grid_field(values, (1e9, 1e9 + 2 * (np.array(shape) - 1)))
    np.testing.assert_allclose(f(1e9 + 2 * nodes), values.ravel(), rtol=0, atol=1e-5)


def test_it_reproduces_a_quadratic():
    a, b = np.indices((12, 12))
    f, at = msjax.grid_field((a - 5.3) ** 2 - a * b), np.array([[4.4, 5.7], [5.3, 3.0]])
    np.testing.assert_allclose(f(at), (at[:, 0] - 5.3) ** 2 - at.prod(1), atol=1e-4)
    np.testing.assert_allclose(f.hessian(at), [[[2, -1], [-1, 0]]] * 2, atol=1e-3)


def test_its_hessian_is_continuous_across_the_lines_of_a_rough_array():
    f = msjax.grid_field(np.random.default_rng(0).normal(size=(6, 6)))
    at = np.c_[np.full(9, 3.0), np.linspace(1, 4, 9)]
    left, right = (f.hessian(at + [step, 0]) for step in (-1e-5, 1e-5))
    np.testing.assert_allclose(left, right, atol=1e-3 * abs(left).max())


def test_it_overshoots_at_no_step_or_plateau():
    rises = np.random.default_rng(0).exponential(size=400) ** 3 * (np.arange(400) % 7 > 1)
    assert np.diff(msjax.grid_field(np.cumsum(rises))(np.linspace(0, 399, 9000))).min() > -1e-3
    disc = np.hypot(*(np.indices((20, 20)) - 9.3)) < 5
    values = (f := msjax.grid_field(disc))(np.random.default_rng(1).uniform(0, 19, (5000, 2)))
    assert values.min() > -1e-6 and values.max() < 1 + 1e-6
    ms = msjax.morse_smale(f)
    assert (ms.max_count, ms.min_count) == (1, 1)


def regional_maxima(values):
    """The levels of the plateaus that touch no higher value, from the highest."""
    found = []
    for level in np.unique(values)[::-1]:
        parts, k = ndimage.label(values >= level)
        found += [level] * (ndimage.maximum(values, parts, range(1, k + 1)) == level).sum()
    return found


def terraced(seed, size, smoothing, height):
    noise = np.random.default_rng(seed).normal(size=(size, size))
    return np.round(height * ndimage.gaussian_filter(noise, smoothing))


# These have a plateau at the middle of the range, a wide shoulder, and shoulders of two values.
@pytest.mark.parametrize("recipe", [(8, 30, 4, 40), (5, 40, 3, 100), (9, 40, 3, 100)])
def test_whole_numbers_make_terraces_but_no_new_extremum(recipe):
    values = terraced(*recipe)
    ms = msjax.morse_smale(msjax.grid_field(values))
    np.testing.assert_array_equal(ms.max_values.round(), regional_maxima(values))
    np.testing.assert_array_equal(-ms.min_values.round(), regional_maxima(-values))


def test_flows_cross_terraces_to_the_middle_of_the_top_also_under_jit(jit):
    values = -np.floor(np.hypot(*(np.indices((30, 30)) - 14.0)) / 4)

    def ends(values, sign=1, **options):
        f = sign * msjax.grid_field(sign * values)
        return msjax.flow(f, [[1, 2], [8, 14], [15, 15]], **options).destinations

    for found in (ends(values), ends(values, -1), jit(ends)(values)):
        np.testing.assert_allclose(found, 14, atol=1e-3)
    assert ends(values, bounds=(0, 9))[0].max() <= 9


def test_persistence_agrees_with_a_cubical_complex():
    gudhi, values = pytest.importorskip("gudhi"), hills((70, 60))
    cubical = gudhi.CubicalComplex(top_dimensional_cells=values)
    cubical.compute_persistence()
    true = np.sort(np.diff(cubical.persistence_intervals_in_dimension(0)).ravel())[::-1]
    ours = np.sort(msjax.morse_smale(msjax.grid_field(values)).min_persistence)[::-1]
    np.testing.assert_allclose(ours[:9], true[:9], atol=0.01 * np.ptp(values))


def test_a_periodic_array_can_be_rolled_and_is_a_torus():
    values = hills((50, 44), 1, "wrap")
    ms, rolled = (
        msjax.morse_smale(msjax.grid_field(np.roll(values, shift, 0), periodic=True))
        for shift in (0, 17)
    )
    np.testing.assert_allclose((ms.maxima + [17, 0]) % [50, 44], rolled.maxima, atol=1e-3)
    found = np.concatenate([msjax.saddles(ms, s).points for s in ("descending", "ascending")])
    assert len(np.unique(found.round(1), axis=0)) == ms.max_count + ms.min_count


def test_flows_do_not_enter_a_hole():
    radius = np.hypot(*(np.indices((30, 30)) - 14.2))
    f = msjax.grid_field(np.where(radius < 5, np.nan, -radius))
    assert np.isnan(f([14, 14])) and f([14, 20]) == pytest.approx(-radius[14, 20])
    for field, side in ((f, "maxima"), (-f, "minima")):
        ms = msjax.morse_smale(field)
        assert ms.converged.all() and np.isfinite(f(getattr(ms, side))).all()
        assert np.hypot(*(getattr(ms, side) - 14.2).T).max() < 6.5


def test_a_maximum_has_derivatives_to_the_values(float64, unoptimised):
    values, way = hills((9, 9)) - 0.01 * ((np.indices((9, 9)) - 4.3) ** 2).sum(0), hills((9, 9), 1)

    def top(values):
        return msjax.flow(msjax.grid_field(values), [4, 4]).destinations.sum()

    true = (top(values + 1e-5 * way) - top(values - 1e-5 * way)) / 2e-5
    assert (jax.grad(top)(values) * way).sum() == pytest.approx(true, rel=1e-3)


def test_every_flow_arrives_at_a_cusp():
    centres = np.random.default_rng(0).uniform(1, 9, (8, 3))
    f = msjax.field(
        lambda x: jnp.exp(-jnp.linalg.norm(x - centres, axis=1)).sum(), bounds=([0] * 3, [10] * 3)
    )
    found = msjax.flow(f, np.random.default_rng(1).uniform(0, 10, (2000, 3)))
    assert found.converged.all()
    assert np.linalg.norm(found.destinations[:, None] - centres, axis=2).min(1).max() < 1e-3


@pytest.mark.parametrize("values", [[1], np.ones((2,) * 5), [0, np.inf], [np.nan] * 2])
def test_other_arrays_are_refused(values):
    with pytest.raises(ValueError, match="`values`"):
        msjax.grid_field(values)
