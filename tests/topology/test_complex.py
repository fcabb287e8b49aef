import jax
import jax.numpy as jnp
import numpy as np
import pytest

import msjax


def test_cosines_have_the_known_complex(cosines):
    ms = msjax.morse_smale(cosines)
    assert (len(ms.maxima), len(ms.minima), len(ms.cells)) == (4, 9, 16)
    np.testing.assert_allclose(ms.maxima / (2 * np.pi), [[0, 0], [0, 1], [1, 0], [1, 1]], atol=1e-5)
    np.testing.assert_allclose(ms.max_persistence, [np.inf, 4, 2, 2], rtol=1e-5)
    axis = np.array([-1, np.pi, 7])
    np.testing.assert_allclose(
        ms.minima, axis[abs(ms.minima[..., None] - axis).argmin(2)], atol=1e-5
    )
    assert (np.diff(ms.min_values) > 0).all()
    # Each minimum but the lowest is on a face, and leaves over the nearest crest.
    rise = np.where(abs(ms.minima - np.pi) < 1, np.inf, [1, 2] * (1 - np.cos(ms.minima)))
    np.testing.assert_allclose(ms.min_persistence, rise.min(1), rtol=1e-4)

    np.testing.assert_allclose(ms.maxima[ms.max_labels], 2 * np.pi * (ms.points > np.pi), atol=1e-4)
    np.testing.assert_allclose(
        ms.minima[ms.min_labels], axis[np.digitize(ms.points, [0, 2 * np.pi])], atol=1e-4
    )
    np.testing.assert_array_equal(ms.cells[ms.labels], np.c_[ms.max_labels, ms.min_labels])
    np.testing.assert_array_equal(ms.sizes, np.bincount(ms.labels))
    assert ms.cells.tolist() == sorted(ms.cells.tolist())
    np.testing.assert_array_equal(ms.predict(ms.points[:500]), ms.labels[:500])


def test_a_linear_function_is_one_cell_between_opposite_corners():
    ms = msjax.morse_smale(
        msjax.field(lambda x: x[0] - 2 * x[1] + 0.1 * x[2], bounds=(0, [1, 2, 3]))
    )
    np.testing.assert_allclose([ms.maxima[0], ms.minima[0]], [[1, 0, 3], [0, 2, 0]], atol=1e-9)
    assert ms.count == 1


def test_a_constant_is_one_cell(blobs):
    density = msjax.kde(blobs)
    for flat in (msjax.field(lambda x: 0 * x[0] + 5, bounds=(0, [1, 1])), density - density):
        assert msjax.morse_smale(flat, blobs).count == 1


def test_minima_are_ordered_where_the_density_underflows():
    ms = msjax.morse_smale(msjax.kde([0, 100, 220, 300], 1))
    np.testing.assert_allclose(ms.minima.ravel(), [160, 50, 260], atol=1e-3)


def test_an_unseen_cell_takes_the_nearest_label(cosines):
    ms = msjax.morse_smale(cosines, [[1, 1], [5, 5]])
    np.testing.assert_array_equal(ms.predict([[-0.5, -0.5], [6.9, 6.9]]), ms.labels)


def test_failed_flows_get_the_label_minus_one():
    field = msjax.field(
        lambda x: jnp.where(x[0] < 0, jnp.nan, 1) * jnp.cos(x[0] - 2), bounds=(-1, 4)
    )
    with pytest.warns(RuntimeWarning) as warned:
        ms = msjax.morse_smale(field, [-0.5, 3])
    assert len(warned) == 1
    assert ms.labels.tolist() == [-1, 0] and ms.converged.tolist() == [False, True]
    with pytest.warns(RuntimeWarning):
        assert msjax.morse_smale(field, [-0.5]).count == 0


def test_the_gvhd_difference_has_the_papers_extrema(real):
    control, positive = real("gvhd_control"), real("gvhd_pos")
    bounds = np.quantile(np.r_[control, positive], [0.1, 0.9], axis=0)
    raw = msjax.morse_smale(msjax.kde(control, 50) - msjax.kde(positive, 50), bounds=bounds)
    for persistence in (0.0025, 0.0065):
        ms = raw.simplify(persistence)
        np.testing.assert_allclose(
            ms.maxima, [[310, 402, 112, 194], [100, 86, 84, 226], [100, 271, 386, 434]], atol=1
        )
        np.testing.assert_allclose(ms.minima, [[255, 181, 136, 195], [149, 104, 54, 475]], atol=1)
        assert ms.count == 6
    assert raw.min_values[0] == pytest.approx(-4.975e-10, rel=1e-3, abs=0)


@pytest.mark.parametrize("seed", range(3))
def test_persistence_agrees_with_a_cubical_complex(seed):
    gudhi = pytest.importorskip("gudhi")
    density = msjax.kde(msjax.datasets.bent_mixture(jax.random.key(seed), 300).data, 0.6)
    grid = np.stack(np.meshgrid(*np.linspace(*density.bounds, 500).T), -1)
    logs = density.log_density(grid.reshape(-1, 2)).reshape(500, 500)
    ms = msjax.morse_smale(density)
    for sign, values, persistence in (
        (1, ms.max_values, ms.max_persistence),
        (-1, ms.min_values, ms.min_persistence),
    ):
        cubical = gudhi.CubicalComplex(vertices=-sign * logs)
        cubical.compute_persistence()
        theirs = -sign * cubical.persistence_intervals_in_dimension(0)
        theirs = theirs[np.isfinite(theirs[:, 1])]
        ours = np.log(np.c_[values, values - sign * persistence][1:])
        for some, others in ((ours, theirs), (theirs, ours)):
            clear = some[abs(some[:, 0] - some[:, 1]) > 0.1]
            assert len(clear) and abs(clear[:, None] - others).max(2).min(1).max() < 0.02


def test_a_plateau_is_one_raw_extremum_and_equal_plateaus_stay_apart():
    field = msjax.field(
        lambda x: jnp.minimum(jnp.cos(x[0]) - x[1] ** 2, 0.5), bounds=([-2, -1], [8, 1])
    )
    ms = msjax.morse_smale(field)
    assert (ms._sides[0].basins.weights > 0).sum() == ms.max_count == 2
    np.testing.assert_array_equal(ms.max_labels, ms.points[:, 0] > np.pi)
    np.testing.assert_allclose(ms.max_persistence, [np.inf, 1.5], rtol=1e-4)


def test_a_regression_of_steps_has_the_persistence_of_a_cubical_complex():
    gudhi = pytest.importorskip("gudhi")
    x = np.random.default_rng(1).uniform(size=(3000, 2))
    checkerboard = msjax.kernel_regression(x, np.floor(3 * x).sum(1) % 2, 0.01)
    grid = np.stack(np.meshgrid(*np.linspace(*checkerboard.bounds, 700).T), -1)
    values, ms = checkerboard(grid.reshape(-1, 2)), msjax.morse_smale(checkerboard, x)
    for sign, ours in ((1, ms.max_persistence), (-1, ms.min_persistence)):
        cubical = gudhi.CubicalComplex(vertices=-sign * values.reshape(700, 700))
        cubical.compute_persistence()
        theirs = np.diff(cubical.persistence_intervals_in_dimension(0))
        np.testing.assert_allclose(*(np.sort(a[a > 0.005]) for a in (ours, theirs)), atol=0.005)
