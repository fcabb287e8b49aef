import jax.numpy as jnp
import numpy as np
import pytest

from msjax._arrays.loops import in_blocks
from msjax._arrays.rows import scatter, select, totals

pytestmark = pytest.mark.parametrize("xp", [np, jnp])


def test_scatter_and_blocks_leave_their_target_alone(xp):
    target, rows = xp.arange(3), xp.array([2, 2])
    assert scatter(target, rows, 5, "add").tolist() == [0, 1, 12]
    assert in_blocks(lambda a, _: -a, target, target > 1, 1).tolist() == [0, 1, -2]
    assert target.tolist() == [0, 1, 2]


def test_select_keeps_the_first_so_many(xp):
    rows, real = select(xp.array([False, True, True, True]), 2)
    assert rows[real].tolist() == [1, 2]


def test_totals_leave_out_the_label_minus_one(xp):
    assert totals(xp.array([1, -1, 1]), xp.array([1.0, 2, 4]), 2).tolist() == [0, 5]
