import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import same_place, true_destinations

import msjax
from msjax._flow.curves import for_curves
from msjax._flow.landscape import landscape
from msjax._flow.loop import follow, start_flows

DIRECTIONS = pytest.mark.parametrize(("direction", "sign"), [("ascent", 1), ("descent", -1)])


def mistakes(data, bandwidth, starts, direction, sign):
    density = msjax.kde(data, bandwidth, method="exact")
    found = msjax.flow(density, starts, direction=direction).destinations
    truth = true_destinations(data, density.bandwidth, starts, sign)
    return (~same_place(found, truth, density.bandwidth)).sum()


@DIRECTIONS
@pytest.mark.parametrize("d", [1, 2, 4, 10])
def test_flows_end_where_an_independent_integrator_does(bent, d, direction, sign):
    data = bent(500, d)
    assert mistakes(data, None, data[:100], direction, sign) == 0


@DIRECTIONS
@pytest.mark.parametrize("name", ["faithful", "quakes", "gvhd_control"])
def test_flows_on_real_samples_end_there_too(real, name, direction, sign):
    data = real(name).to_numpy(float)
    assert mistakes(data, None, data[:60], direction, sign) == 0


@DIRECTIONS
def test_a_matrix_bandwidth_slides_along_slanted_faces(bent, direction, sign):
    data, covariance = bent(200, 3), 0.5 * np.array([[1, 0.7, 0.2], [0.7, 1, -0.3], [0.2, -0.3, 1]])
    assert mistakes(data, covariance, data[:25], direction, sign) == 0


def test_a_start_far_from_all_data_arrives(blobs):
    density = msjax.kde(blobs, 0.2)
    result = msjax.flow(density, [[21, 0], [2000, 0]], bounds=(-1e4, 1e4))
    np.testing.assert_allclose(result.destinations, [[1, 0], [1, 0]], atol=0.1)
    np.testing.assert_allclose(result.values, density(result.destinations), rtol=1e-5)


def test_a_start_on_a_saddle_or_a_minimum_is_nudged_off(cosines):
    result = msjax.flow(cosines, [[np.pi, 0], [np.pi, np.pi], [0, np.pi]])
    np.testing.assert_allclose(result.values, 3, rtol=1e-6)


def test_a_minimum_on_a_face_is_left_inward():
    field = msjax.field(lambda x: (x**2).sum(), bounds=([0, -1], [1, 0]))
    np.testing.assert_allclose(msjax.flow(field, [0, 0]).destinations, [[1, -1]])


def test_a_start_outside_is_moved_onto_the_box(cosines):
    result = msjax.flow(cosines, [[-50, 3]], direction="descent")
    np.testing.assert_allclose(result.destinations, [[-1, np.pi]], atol=1e-5)


def test_flows_that_fail_are_marked_with_one_warning():
    field = msjax.field(lambda x: jnp.sqrt(x[0]), bounds=(-1, 1))
    with pytest.warns(RuntimeWarning, match="1 of 2 points") as warned:
        result = msjax.flow(field, [0.5, -0.5])
    assert len(warned) == 1
    assert result.converged.tolist() == [True, False]


def test_flow_lines_follow_the_closed_form():
    field = msjax.field(lambda x: -(x[0] ** 2) - 3 * x[1] ** 2, bounds=([-1, -1], [1, 1]))
    (curve,) = msjax.flow_lines(field, [[1, 1]], n_points=40)
    np.testing.assert_allclose(curve[:, 1], curve[:, 0] ** 3, atol=1e-4)
    np.testing.assert_allclose(curve[[0, -1]], [[1, 1], [0, 0]], atol=1e-6)
    assert np.linalg.norm(np.diff(curve, axis=0), axis=1).max() < 2.5 * 1.55 / 39


def test_no_points_give_no_flows(cosines):
    assert msjax.flow(cosines, np.empty((0, 2))).destinations.shape == (0, 2)
    assert msjax.flow_lines(cosines, np.empty((0, 2))).shape == (0, 64, 2)


def test_long_steps_do_not_hop_a_minimum_far_from_the_data():
    random, line = np.random.default_rng(15), np.linspace(-10, 30, 8001)
    density = msjax.kde(np.c_[random.uniform(-10, 30, 12), random.uniform(8, 11, 12)], 1.0)
    starts = np.c_[line, 0 * line]
    slope = density.gradient(starts)[:, 0]
    basins = np.cumsum(np.r_[0, (slope[:-1] > 0) & (slope[1:] <= 0)])
    ends = msjax.flow(density, starts, direction="descent", bounds=([-10, 0], [30, 0]))
    assert basins.max() > 2
    np.testing.assert_array_equal(basins[line.searchsorted(ends.destinations[:, 0])], basins)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_function_crosses_a_long_thin_box_in_few_steps_in_any_unit(unit):
    field = msjax.field(lambda x, unit: unit * x.sum(), unit, bounds=([0, 0], [1e4, 1]))
    found = msjax.flow(field, [[0, 0]])
    np.testing.assert_allclose(found.destinations, [[1e4, 1]])
    assert found.steps < 80


def test_curves_on_the_grid_are_those_of_the_exact_sum():
    data = msjax.datasets.bent_mixture(jax.random.key(3), 30_000).data
    auto, exact = (msjax.kde(data, method=method) for method in ("auto", "exact"))
    assert for_curves(landscape(auto), 20, 400).field.sum.grid.values
    found, true = (
        msjax.flow_lines(p, data[:20], n_points=400) / p.bandwidth for p in (auto, exact)
    )
    np.testing.assert_allclose(found[:, -1], true[:, -1], atol=1e-4)
    offsets = found[:, :-1, None] - true[:, None, :-1]
    chords = np.diff(true, axis=1)[:, None]
    shares = (offsets * chords).sum(3) / np.maximum((chords**2).sum(3), 1e-20)
    gaps = np.linalg.norm(offsets - shares.clip(0, 1)[..., None] * chords, axis=3)
    assert gaps.min(2).max() < 1e-3


def test_a_flow_that_nearly_stops_at_an_inflection_soon_gathers_speed():
    data = np.random.default_rng(0).normal(size=(3000, 8))
    assert msjax.flow(msjax.kde(data), data).steps.max() < 80


def test_the_rim_of_a_region_where_f_is_not_finite_is_no_extremum():
    f = msjax.field(lambda x: jax.numpy.where(x[0] < 1, x[0], np.nan), bounds=(0, 2))
    for run in (msjax.flow, msjax.flow_lines):
        with pytest.warns(RuntimeWarning, match="3 of 3 points did not converge"):
            run(f, [0.1, 0.5, 0.93])


def test_long_descents_that_pass_a_saddle_together_end_on_the_right_side(bent):
    density = msjax.kde(bent(50_000, 4, seed=21))
    land, starts = landscape(density).reversed().for_ends(1e6), density.points[::50]
    usual, close = (
        follow(land, start_flows(starts), np.ones(1000, bool), step_error=error).position
        for error in (None, 1e-4)
    )
    assert (abs(usual - close).max(1) > 0.1).mean() <= 0.002
