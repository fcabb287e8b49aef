"""With no argument but the data: the groups that are there, and no others."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import msjax
from msjax._fields import fine_bandwidth
from msjax._flow.loop import follow, start_flows
from msjax.estimators import ModeClustering


def groups(*parts, seed=0):
    """Gaussians of the given (rows, centre, spread), and each row's group."""
    random = np.random.default_rng(seed)
    rows = [
        centre + spread * random.normal(size=(n, np.size(centre))) for n, centre, spread in parts
    ]
    return np.concatenate(rows), np.repeat(np.arange(len(parts)), [n for n, _, _ in parts])


BLOBS, BLOB = groups((300, [0, 0], 1), (300, [6, 0], 1), (300, [0, 6], 1))


def assert_finds(data, truth, agreement=0.95, **options):
    c = msjax.mode_clustering(data, **options)
    assert c.count == len(set(truth))
    assert adjusted_rand_score(truth, c.labels) >= agreement


def test_the_readme_sample_has_the_ten_modes_of_its_true_density():
    data, field, _ = msjax.datasets.bent_mixture(jax.random.key(4), 50_000)
    ends = msjax.flow(field, data[:3000]).destinations.round(2)
    c, truth = msjax.mode_clustering(data), np.unique(ends, axis=0, return_inverse=True)[1]
    assert c.count == len(set(truth)) == 10
    assert adjusted_rand_score(truth, c.labels[:3000]) > 0.85


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    "parts",
    [
        [(300, 0, 1), (300, 8, 1), (300, 100, 1)],
        [(100, 20 * k, 1) for k in range(10)],
        [(500, 0, 0.05), (500, 0.5, 0.05), (1000, 15, 3)],
    ],
    ids=["unequal gaps", "ten in a row", "unequal spreads"],
)
def test_groups_on_a_line_are_found(parts, d):
    assert_finds(*groups(*((n, at * np.eye(d)[0], spread) for n, at, spread in parts)))


@pytest.mark.parametrize("bandwidth", [None, 0.4, 1.0])
def test_fifty_far_rows_beside_fifty_thousand_are_a_cluster(bandwidth):
    data, truth = groups((50_000, [0] * 4, 1), (50, [7] * 4, 1))
    assert_finds(data, truth, 1, bandwidth=bandwidth)


@pytest.mark.parametrize("d", [1, 2, 4, 20])
def test_samples_with_no_structure_are_one_cluster(d):
    random, shape = np.random.default_rng(d), (5000 if d == 1 else 600, d)
    draws = random.standard_normal, random.random, random.standard_exponential
    samples = [draw(shape) for draw in draws]
    samples += [random.lognormal(size=shape), random.standard_t(3, shape)]
    assert [msjax.mode_clustering(sample).count for sample in samples] == [1] * 5


def test_a_ring_is_one_cluster_and_two_rings_are_two():
    random, outer = np.random.default_rng(0), np.arange(2000) % 2
    angles = random.uniform(0, 2 * np.pi, 2000)
    data = (1 + outer)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    data += 0.05 * random.normal(size=(2000, 2))
    assert msjax.mode_clustering(data[outer == 0]).count == 1
    assert_finds(data, outer, 1)


def test_a_rounding_step_is_not_structure():
    random = np.random.default_rng(0)
    for draws in (random.binomial(20, 0.5, 100_000), random.poisson(3, 100_000)):
        assert msjax.mode_clustering(draws).count == 1


def test_a_pile_at_an_instruments_limit_is_not_structure():
    data = np.random.default_rng(0).normal(size=(5000, 2))
    assert msjax.mode_clustering(np.maximum(data, [-0.8, -9])).count == 1


def test_rounded_rows_may_come_as_counts():
    rows = np.round(2 * groups((50_000, 0, 1), (50_000, 3, 1))[0][:, 0]) / 2
    values, place, counts = np.unique(rows, return_inverse=True, return_counts=True)
    weighted = msjax.mode_clustering(values, weights=counts)
    assert weighted.count == 2
    np.testing.assert_array_equal(weighted.labels[place], msjax.mode_clustering(rows).labels)


def test_heavy_weights_on_scattered_rows_are_not_counts():
    random = np.random.default_rng(0)
    data, weights = random.normal(size=(300, 2)), random.integers(500, 2000, 300)
    for given_weights in (weights, weights + 0.5):
        assert ModeClustering().fit(data, sample_weight=given_weights).labels_.max() == 0


def test_one_wild_or_heavy_row_costs_that_row_alone():
    c = msjax.mode_clustering(np.r_[BLOBS, [[1e9, -1e9]]])
    assert c.count == 3 and c.background[-1] and adjusted_rand_score(BLOB, c.labels[:-1]) > 0.97
    assert_finds(BLOBS, BLOB, weights=np.r_[1e6, np.ones(899)])


def test_a_code_for_missing_values_stays_apart():
    data, missing = BLOBS.copy(), np.arange(900) % 33 == 0
    data[missing, 0] = 999
    labels = msjax.mode_clustering(data).labels
    assert len(set(labels[~missing])) == 3 and not set(labels[missing]) & set(labels[~missing])
    assert adjusted_rand_score(BLOB[~missing], labels[~missing]) > 0.97


@pytest.mark.parametrize(
    "extra",
    [
        (BLOBS[:, 0] + 0.3) - BLOBS[:, 0],
        np.float32(BLOBS[:, 0] + 0.3) - np.float32(BLOBS[:, 0]),
        np.random.default_rng(1).permutation(900),
        np.random.default_rng(1).normal(size=(900, 5)),
    ],
    ids=["rounding errors", "float32 rounding errors", "row numbers", "noise"],
)
def test_idle_columns_do_no_harm(extra):
    assert_finds(pd.DataFrame(np.c_[extra, BLOBS]), BLOB)


@given(st.integers(0, 2**16))
def test_order_units_and_repeats_change_no_label(bent, seed):
    random = np.random.default_rng(seed)
    data, counts = bent(700, 2, seed).round(2), random.integers(0, 3, 700)
    rows = random.permutation(np.arange(700).repeat(counts))
    moved = (data[rows] + random.uniform(-1e3, 1e3, 2)) * 10.0 ** random.integers(-9, 9, 2)
    expected = msjax.mode_clustering(data, weights=counts).labels[rows]
    np.testing.assert_array_equal(msjax.mode_clustering(moved).labels, expected)


def test_a_large_sample_has_fewer_kernels_and_the_same_invariances(bent):
    data, order = bent(20_000, 4), np.random.default_rng(0).permutation(20_000)
    c = msjax.mode_clustering(data)
    assert 5000 < (c.field.masses > 0).sum() < 15_000
    moved = msjax.mode_clustering((data[order] + 50) * [1e-8, 1, 7, 1e8])
    np.testing.assert_array_equal(moved.labels, c.labels[order])


@pytest.mark.parametrize("d", [2, 20])
def test_clusters_are_unions_of_the_basins_of_their_field(bent, d):
    data = bent(600, d)
    c = msjax.mode_clustering(data)
    ends = msjax.flow(c.field, data).destinations
    basins = np.unique(ends, axis=0, return_inverse=True)[1]
    assert len(np.unique(np.c_[basins, c.labels], axis=0)) == basins.max() + 1 and c.count > 3
    np.testing.assert_allclose(
        c.field.gradient(c.modes) * c.bandwidth / c.densities[:, None], 0, atol=1e-4
    )
    np.testing.assert_array_equal(c.predict(data), c.labels)
    np.testing.assert_allclose(c.bandwidth, msjax.select_bandwidth(data, "neighbours"))
    np.testing.assert_allclose(c.field.data, data, atol=1e-12)
    assert (c.memberships(data).argmax(1) == c.labels).mean() > 0.95
    assert msjax.saddles(c).points.shape[1] == d


def test_a_field_on_principal_axes_refuses_what_needs_all_columns(bent):
    field = msjax.mode_clustering(bent(600, 20)).field
    with pytest.raises(ValueError, match="principal axes"):
        field - field
    with pytest.raises(ValueError, match="principal axes"):
        msjax.flow(field, np.zeros(20), bounds=(-1, 1))


def test_noise_is_background_and_a_prediction_can_abstain():
    random = np.random.default_rng(0)
    noise = random.uniform(-8, 14, (300, 2))
    c = msjax.mode_clustering(data := np.r_[BLOBS, noise])
    far = np.linalg.norm(noise[:, None] - c.modes, axis=2).min(1) > 4
    assert c.count == 3 and c.labels.min() == 0
    assert c.background[900:][far].mean() > 0.9 and c.background[:900].mean() < 0.1
    np.testing.assert_array_equal(
        c.predict(data, background=True), np.where(c.background, -1, c.labels)
    )
    assert c.predict([[1e3, 0], c.modes[1]], background=True).tolist() == [-1, 1]
    assert c.predict([[1e3, 0]]) >= 0


@pytest.mark.parametrize(
    ("name", "least"),
    [("shapes/other_chameleon_t4_8k", 0.98), ("cytometry/flowcap_lymph_01", 0.95)],
)
def test_real_samples_get_their_reference_labels(real, name, least):
    table = real(f"labelled/{name}")
    truth, c = table["label0"], msjax.mode_clustering(table.filter(regex="^(?!label)"))
    assert adjusted_rand_score(truth[truth > 0], c.labels[truth > 0]) > least


def test_rows_without_a_kernel_get_the_true_flows_basin_in_many_columns(bent, monkeypatch):
    """A vote labels some, and the others pass between hundreds of small basins."""
    monkeypatch.setattr(fine_bandwidth, "CHEAP", 0)
    c = msjax.mode_clustering(bent(6000, 14))
    basins, everyone = c._basins, np.ones(6000, bool)
    nodes, land = basins.labels[basins.order], basins.land.for_values(1e6)

    def wrong(ends):
        return (abs(ends - true).max(1) > 0.05).mean()

    true, loose = (
        follow(land, start_flows(basins.starts), everyone, step_error=error).position
        for error in (3e-4, 0.02)
    )
    assert wrong(basins.nodes.points[nodes]) < 0.002 < wrong(loose)
