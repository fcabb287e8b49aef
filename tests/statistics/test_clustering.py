import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import msjax

SEEDS = st.integers(0, 2**16)


@pytest.fixture(scope="module")
def usual(blobs):
    return msjax.mode_clustering(blobs, 0.15, min_size=1)


@pytest.mark.parametrize("h", [0.9, 0.99, 0.998])
def test_two_points_have_two_modes_below_a_bandwidth_of_one(h):
    mode = optimize.brentq(lambda x: np.tanh(x / h**2) - x, 1e-3, 1)
    result = msjax.mode_clustering([-1, 1], h)
    np.testing.assert_allclose(result.modes.ravel(), [-mode, mode], atol=1e-3)
    density = stats.norm.pdf([[mode], [0]], [-1, 1], h).mean(1)
    np.testing.assert_allclose(result.persistence, [np.inf, density[0] - density[1]], atol=1e-7)


@pytest.mark.parametrize("h", [1.01, 5])
def test_two_points_have_one_mode_from_a_bandwidth_of_one(h):
    np.testing.assert_allclose(msjax.mode_clustering([-1, 1], h).modes, [[0]], atol=1e-3)


def test_the_flat_mode_at_a_bandwidth_of_one_is_single():
    # Its gradient is -x³/3, which float32 cannot tell from 0 within about 0.01.
    np.testing.assert_allclose(msjax.mode_clustering([-1, 1], 1).modes, [[0]], atol=0.02)


def test_float64_tells_closer_modes_apart(float64):
    assert msjax.mode_clustering([-1, 1], 0.99999).count == 2
    np.testing.assert_allclose(msjax.mode_clustering([-1, 1], 1).modes, [[0]], atol=1e-3)


@pytest.mark.parametrize("rows", [1, 50])
def test_equal_rows_are_one_cluster_at_that_point(rows):
    result = msjax.mode_clustering(np.tile([3.5, -1e9], (rows, 1)))
    assert result.modes.tolist() == [[3.5, -1e9]]
    assert result.labels.tolist() == [0] * rows


def test_a_start_on_the_minimum_is_not_a_mode():
    result = msjax.mode_clustering([-1] * 5 + [0] + [1] * 5, 0.6, min_size=1)
    assert sorted(result.sizes) == [5, 6]


@pytest.mark.parametrize("shape", [(200,), (40, 40), (50, 36), (12, 12, 12)])
@pytest.mark.parametrize("h", [1.5, 1.6, 3])
def test_an_even_lattice_is_one_cluster(shape, h):
    lattice = np.indices(shape).reshape(len(shape), -1).T
    assert msjax.mode_clustering(lattice, h, min_size=1).count == 1


def test_constant_and_equal_columns(blobs):
    labels = msjax.mode_clustering(blobs).labels
    np.testing.assert_array_equal(
        msjax.mode_clustering(np.c_[blobs, np.full(400, 7.1)]).labels, labels
    )
    twice = msjax.mode_clustering(blobs[:, [0, 0]], 0.15 * 2**0.5, min_size=1)
    np.testing.assert_array_equal(
        twice.labels, msjax.mode_clustering(blobs[:, 0], 0.15, min_size=1).labels
    )


def test_120_dimensions_give_a_result():
    data = np.random.default_rng(0).normal(size=(300, 120)) + 6 * (np.arange(300) % 2)[:, None]
    result = msjax.mode_clustering(data, 4.0)
    assert np.isfinite(result.field.log_density(data)).all()
    assert result.sizes.tolist() == [150, 150]
    assert result.densities.min() > 0


def test_a_wild_row_changes_no_other_label_and_keeps_its_place(blobs, usual):
    wild = [512345.678, -498765.432]
    result = msjax.mode_clustering(np.r_[blobs, [wild]], 0.15, min_size=1)
    np.testing.assert_array_equal(result.labels[:-1], usual.labels)
    np.testing.assert_allclose(result.modes[result.labels[-1]], wild, rtol=0, atol=1e-4)


def test_copies_a_billion_bandwidths_apart_are_clustered_alike(blobs, usual):
    far = np.r_[blobs, blobs + [3e8, 1e8]]
    result = msjax.mode_clustering(far, 0.15, weights=np.repeat([2, 1], 400), min_size=1)
    assert result.count == 2 * usual.count
    second = result.labels[400:]
    np.testing.assert_allclose(
        result.modes[second] - [3e8, 1e8], usual.modes[usual.labels], atol=1e-4
    )
    lower = usual.labels > 0
    np.testing.assert_allclose(
        3 * result.persistence[second[lower]], usual.persistence[usual.labels[lower]], rtol=1e-3
    )


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 600), (5e6, 20), (1.7e9, 1e-2)])
def test_a_far_origin_changes_nothing(blobs, usual, origin, unit):
    result = msjax.mode_clustering(origin + unit * blobs, 0.15 * unit, min_size=1)
    np.testing.assert_array_equal(result.labels, usual.labels)
    np.testing.assert_allclose((result.modes - origin) / unit, usual.modes, atol=0.15e-3)


@given(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), st.floats(-1e3, 1e3))
def test_units_and_origins_of_columns_change_no_default_label(blobs, powers, shift):
    moved = (blobs + shift) * 10.0 ** np.array(powers)
    np.testing.assert_array_equal(
        msjax.mode_clustering(moved).labels, msjax.mode_clustering(blobs).labels
    )


@given(SEEDS)
def test_shuffling_renumbers_nothing(bent, seed):
    half = np.round(bent(1500, 2, seed), 1)
    data = np.r_[half, -half]  # Symmetry makes the modes tie in height.
    order = np.random.default_rng(seed).permutation(len(data))
    plain, shuffled = (msjax.mode_clustering(x, 0.6) for x in (data, data[order]))
    np.testing.assert_array_equal(shuffled.labels, plain.labels[order])
    np.testing.assert_allclose(shuffled.modes, plain.modes, atol=1e-6)


@given(SEEDS)
def test_integer_weights_are_repeated_rows(blobs, seed):
    weights = np.random.default_rng(seed).integers(0, 4, len(blobs))
    weighted = msjax.mode_clustering(blobs, 0.07, weights=weights * 1e-30, min_size=1)
    repeated = msjax.mode_clustering(np.repeat(blobs, weights, 0), 0.07, min_size=1)
    np.testing.assert_array_equal(np.repeat(weighted.labels, weights), repeated.labels)
    np.testing.assert_allclose(weighted.modes, repeated.modes, atol=1e-4)
    np.testing.assert_allclose(weighted.densities, repeated.densities, rtol=1e-5)


def test_a_new_point_goes_to_its_basin_and_not_to_the_nearest_mode():
    result = msjax.mode_clustering([0] * 1000 + [5], 1, min_size=1)
    assert result.predict([3.3, 4.8, -40, 40]).tolist() == [0, 1, 0, 1]


def test_a_new_point_at_an_unseen_mode_takes_the_nearest_label():
    corners = np.array([[0, 1], [-(0.75**0.5), -0.5], [0.75**0.5, -0.5]])
    result = msjax.mode_clustering(corners, 0.73, min_size=1)  # A fourth mode lies in the middle.
    assert np.linalg.norm(msjax.flow(result.field, 0.02 * corners).destinations) < 1e-2
    np.testing.assert_array_equal(result.predict(0.02 * corners), result.labels)
    assert result.count == 3


def test_memberships_are_shares_of_the_density(blobs, usual):
    points = np.r_[blobs[:30] + 0.2, [[9, 9]]]
    logs = stats.norm.logpdf(points[:, None], blobs, 0.15).sum(2)
    parts = np.exp(logs - logs.max(1, keepdims=True)) @ np.eye(usual.count)[usual.labels]
    np.testing.assert_allclose(usual.memberships(points), parts / parts.sum(1)[:, None], atol=1e-4)


def test_olive_oil_has_fourteen_basins_and_seven_clusters(real):
    acids = real("olive_oil")
    acids = (acids - acids.mean()) / acids.std()
    raw = msjax.mode_clustering(acids, 0.58744, min_size=1)
    assert sorted(raw.sizes)[::-1] == [217, 99, 70, 61, 49, 32, 29, 6, 3, 2, 1, 1, 1, 1]
    assert sorted(msjax.mode_clustering(acids, 0.58744).sizes)[::-1] == [
        223,
        99,
        71,
        61,
        56,
        33,
        29,
    ]
    assert msjax.mode_clustering(acids, "gradient").count == 7


def test_simplify_equals_a_new_call(blobs):
    raw = msjax.mode_clustering(blobs, 0.06, min_size=2)
    for persistence in (0.02, 0.1, 2):
        simple, new = (
            raw.simplify(persistence),
            msjax.mode_clustering(blobs, 0.06, min_size=2, persistence=persistence),
        )
        assert simple.count < raw.count
        np.testing.assert_array_equal(simple.labels, new.labels)
        assert (simple.persistence >= persistence * simple.densities[0]).all()


def test_frames_lists_and_integers_give_the_same_result(blobs):
    pl = pytest.importorskip("polars")
    scores = np.round(blobs * 50 + 60).astype(np.uint8)
    expected = msjax.mode_clustering(scores.astype(float))
    frame = pd.DataFrame(scores, columns=["a", "b"])
    for data in (
        scores,
        scores.tolist(),
        frame,
        frame.astype("Int64"),
        pl.DataFrame(frame.to_dict("list")),
    ):
        np.testing.assert_array_equal(msjax.mode_clustering(data).modes, expected.modes)
    np.testing.assert_array_equal(
        msjax.mode_clustering(frame).predict(frame[["b", "a"]]), expected.labels
    )


def test_a_result_is_immutable_pickles_and_prints(blobs, usual):
    with pytest.raises(dataclasses.FrozenInstanceError):
        usual.labels = None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(usual)).predict(blobs), usual.labels)
    text = repr(
        msjax.mode_clustering(pd.DataFrame(blobs, columns=["{a}", "<b>"]), 0.02, min_size=1)
    )
    assert "{a}" in text and "<b>" in text and len(text.splitlines()) == 13


def test_a_nearby_size_or_another_bandwidth_compiles_nothing(bent, compilations):
    samples = [bent(n, 2) for n in (1000, 950, 1100)]
    msjax.mode_clustering(samples[0], 0.5)
    compilations.clear()
    for data, bandwidth in zip(samples, (0.05, "gradient", 20), strict=True):
        msjax.mode_clustering(data, bandwidth)
    assert not compilations


def test_memberships_on_the_grid_are_those_of_the_exact_sum(bent):
    data = bent(12_000, 2)
    c = msjax.mode_clustering(data, 0.3)
    kernels = np.exp(-((data[:200, None] - data) ** 2).sum(2) / (2 * 0.3**2))
    parts = kernels @ (c.labels[:, None] == np.arange(c.count))
    true = parts / parts.sum(1, keepdims=True)
    np.testing.assert_allclose(c.memberships(data)[:200], true, atol=2e-5)
