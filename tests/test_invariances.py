"""Row order, shift, scale, and weights against repeats, for the functions of a response."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import msjax

SEEDS, POWERS, SHIFTS = st.integers(0, 10_000), st.integers(-30, 30), st.floats(-1e6, 1e6)


def draw(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(60, 2))
    return x, np.sin(2 * x).sum(1), random.integers(0, 3, 60), random.integers(0, 4, 60), random


@given(SEEDS, POWERS, SHIFTS)
def test_fits_follow_order_shift_scale_and_repeats(seed, power, shift):
    x, y, labels, counts, random = draw(seed)
    rows, scale = random.permutation(np.arange(60).repeat(counts)), np.array([10.0**power, 1])
    moved = (x + shift) * scale
    plain = msjax.fit_cells(x, y, labels, weights=counts)
    found = msjax.fit_cells(moved[rows], y[rows] + shift, labels[rows])
    np.testing.assert_allclose(found.slopes * scale, plain.slopes, atol=1e-7)
    smooth = msjax.kernel_regression(moved[rows], y[rows] + shift, 0.5 * scale)(moved) - shift
    np.testing.assert_allclose(
        smooth, msjax.kernel_regression(x, y, 0.5, weights=counts)(x), atol=1e-5
    )


@given(SEEDS, POWERS, SHIFTS)
def test_the_energy_distance_follows_order_shift_and_scale(seed, power, shift):
    x, key = draw(seed)[0], jax.random.key(0)
    moved = (x + shift) * 10.0**power
    found = msjax.energy_test(moved[:19:-1], moved[:20], key=key).distance / 10.0**power
    assert found == pytest.approx(msjax.energy_test(x[:20], x[20:], key=key).distance, rel=1e-4)


@given(SEEDS, POWERS, SHIFTS)
def test_a_signature_follows_shift_and_scale(seed, power, shift):
    x, scale = draw(seed)[0], 10.0 ** (power / 3)
    plain, moved = (msjax.signature(msjax.kde(a), a) for a in (x, (x + shift) * scale))
    np.testing.assert_array_equal(moved.edges, plain.edges)
    np.testing.assert_allclose(moved.slopes * scale**3, plain.slopes, atol=1e-4)
    np.testing.assert_allclose(moved.positions / scale, plain.positions, atol=1e-3)


@pytest.mark.parametrize(
    "function",
    [
        msjax.kernel_regression,
        msjax.morse_smale_regression,
        lambda x, y: msjax.fit_cells(x, y, [0, 0, 0]),
        lambda x, y: msjax.select_bandwidth(x, "cv", y=y),
    ],
)
def test_bad_responses_and_columns_are_refused(function):
    with pytest.raises(ValueError, match="`y` is NaN, missing or infinite at row 1"):
        function([1, 2, 3], pd.Series([1, None, 3], dtype="Int8"))
    with pytest.raises(ValueError, match="`y` has shape .*, but the data have 3 rows"):
        function([1, 2, 3], [1, 2])
    with pytest.raises(TypeError, match="column 'town'"):
        function(pd.DataFrame({"town": list("abc")}), [1, 2, 3])
