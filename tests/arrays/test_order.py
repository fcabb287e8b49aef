import jax
import numpy as np
import pytest

from msjax._arrays.order import first_of_run, in_boxes, spatial_order, z_order


@pytest.mark.parametrize("d", [2, 10])
def test_the_order_ignores_that_of_the_rows_and_keeps_ties_together(bent, d):
    points = np.repeat(np.r_[bent(1500, d), np.full((1, d), 1e11)], 2, axis=0)
    shuffled = np.random.default_rng(0).permutation(points)
    ordered = points[spatial_order(points)]
    np.testing.assert_array_equal(shuffled[spatial_order(shuffled)], ordered)
    assert len(np.unique(first_of_run(ordered))) == 1501


@pytest.mark.parametrize("order", [spatial_order, jax.jit(spatial_order)])
def test_in_many_dimensions_tiles_are_tighter_than_along_a_z_order(bent, order):
    points = bent(4096, 12)
    rows = np.asarray(order(points))
    assert sorted(rows) == list(range(4096))
    ours, plain = (points[a].reshape(16, 256, 12).var(1).mean() for a in (rows, z_order(points)))
    assert ours < 0.7 * plain


def test_runs_of_rows_fill_boxes_that_do_not_overlap():
    points, rows = np.random.default_rng(0).uniform(size=(2000, 3)), np.arange(0, 2000, 2)
    order = in_boxes(points, rows, 64)
    np.testing.assert_array_equal(np.sort(order), rows)
    assert sum(np.ptp(points[order[i : i + 64]], axis=0).prod() for i in range(0, 1000, 64)) < 1
