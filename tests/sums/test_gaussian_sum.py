import jax
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import msjax
from msjax._arrays import devices
from msjax._sums.by_products import ByProducts


def dense(density, z):
    offsets = density.points - z[:, None]
    exponents = np.log(density.weights) - (offsets**2).sum(2) / 2
    shares = softmax(exponents, 1)
    mean = np.einsum("mn,mnd->md", shares, offsets)
    centred = offsets - mean[:, None]
    covariance = np.einsum("mn,mni,mnj->mij", shares, centred, centred)
    return logsumexp(exponents, 1), mean, covariance - np.eye(z.shape[1])


def assert_equals_dense(density, z):
    found = density.sum(z, np.ones(len(z), bool), 2)
    for ours, true, tolerance in zip(found[:3], dense(density, z), (2e-5, 1e-4, 1e-3), strict=True):
        np.testing.assert_allclose(ours, true, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("d", [1, 2, 4, 10])
@pytest.mark.parametrize("method", ["auto", "exact"])
def test_tiles_equal_the_dense_sum(bent, d, method):
    random = np.random.default_rng(0)
    density = msjax.kde(bent(1500, d), weights=random.uniform(0.1, 3, 1500), method=method)
    assert_equals_dense(density, density.points[::10] + random.normal(size=(150, d)))


@pytest.mark.parametrize("d", [2, 3])
def test_groups_a_billion_bandwidths_apart_keep_their_digits(bent, d):
    data = (
        bent(900, d) + np.array([[0.0, 0, 0], [1e9, -3e8, 0], [5e4, 0, 7]])[np.arange(900) % 3, :d]
    )
    density = msjax.kde(data, 0.5)
    assert_equals_dense(density, density.points[::7] + 0.3)


def test_the_tiles_of_a_gpu_give_the_same_sums_and_labels(bent, monkeypatch):
    data = np.r_[bent(1500, 2), [[1e6, 0]]]
    usual = msjax.mode_clustering(data, 0.5)
    small = dict(queries=64, pairs=2**19, sources=128, group=5, neighbours=64, rows=128, batch=512)
    monkeypatch.setattr(devices, "CPU", devices.GPU._replace(**small))
    density = msjax.kde(data, 0.5)
    assert_equals_dense(density, density.points[::10] + 0.3)
    np.testing.assert_array_equal(msjax.mode_clustering(data, 0.5).labels, usual.labels)


@pytest.mark.parametrize(("d", "bandwidth"), [(1, 0.1), (2, 0.3), (3, 0.6), (4, 1.2)])
def test_the_grid_meets_the_contract_in_the_bulk_and_the_tails(bent, d, bandwidth):
    random = np.random.default_rng(d)
    data = np.r_[bent(6000, d), np.full((1, d), 1e6)]
    density = msjax.kde(data, bandwidth)
    gridded = density.for_values(1e9).sum
    z = density.points[::10] + random.normal(size=(601, d)) * random.choice([0, 1, 3, 30], (601, 1))
    found = gridded(z, np.ones(len(z), bool), 0).value
    np.testing.assert_allclose(found, dense(density, z)[0], atol=1e-3, rtol=1e-5)
    assert (found != density.sum(z, np.ones(len(z), bool), 0).value).mean() > 0.1, "grid unused"


def test_a_huge_pile_of_nearly_equal_points_is_summed_on_the_grid_without_bias():
    data = np.r_[np.linspace(0, 1e-4, 600_000), 7.3]
    density = msjax.kde(data, 1.0)
    z = np.array([[0.0], [1.0], [2.5]])
    found = density.for_values(1e9).sum(z, np.ones(3, bool), 0).value
    np.testing.assert_allclose(found, dense(density, z)[0], atol=1e-3)


@pytest.mark.parametrize("d", [4, 12])
def test_screened_tiles_equal_the_dense_sum_near_and_far(bent, d):
    random = np.random.default_rng(d)
    data = bent(4000, d) + 3e4 * (np.arange(4000) % 8 == 0)[:, None]
    density = msjax.kde(np.r_[data, np.full((1, d), 1e7)], 0.7, weights=random.lognormal(size=4001))
    assert density.sum.tiles.screened
    z = density.points[::16] + random.normal(size=(251, d)) * random.choice([0, 0.5, 2], (251, 1))
    assert_equals_dense(density, z)
    np.testing.assert_allclose(
        density.log_density(density.frame.to_data(z)) - density.unit,
        dense(density, z)[0],
        atol=1e-3,
    )


@pytest.mark.parametrize("d", [2, 5])
def test_many_tiles_that_are_each_too_small_to_matter_still_add_up(d):
    pile = 1e-3 * np.random.default_rng(0).normal(size=(2**18, d))
    lone = np.full((1, d), 5.93 / d**0.5)  # Each tile of the pile adds 6e-6 of its own term.
    density = msjax.kde(np.r_[pile, lone], 1.0)
    true = dense(density, density.frame.from_data(lone))[0] + density.unit
    np.testing.assert_allclose(density.log_density(lone), true, atol=1e-3)
    rough = density.for_values(1e9).sum(density.frame.from_data(lone), np.ones(1, bool), 0)
    np.testing.assert_allclose(rough.value + density.unit, true, atol=1e-3)


@pytest.mark.parametrize(("d", "adaptive"), [(5, 0.5), (12, 0)])
def test_the_product_form_meets_the_contract_and_leaves_far_queries_to_tiles(bent, d, adaptive):
    random = np.random.default_rng(d)
    data = bent(1500, d) + 1e5 * (np.arange(1500) % 8 == 0)[:, None]
    density = msjax.kde(data, 0.8, adaptive=adaptive)
    z = density.points[::3] + random.normal(size=(500, d)) * random.choice([0, 1, 30], (500, 1))
    fast, everywhere = density.for_values(1e9).sum, np.ones(500, bool)
    assert isinstance(fast, ByProducts) and 0.3 < fast._rough(z, everywhere, 2)[1].mean() < 1
    found, true = fast(z, everywhere, 2), density.sum(z, everywhere, 2)
    np.testing.assert_allclose(found.value, true.value, atol=1e-3, rtol=1e-5)
    np.testing.assert_allclose(found.gradient, true.gradient, atol=1e-2, rtol=1e-3)
    near = abs(z).max(1) < 100  # A traced point has only the digits of float32.
    traced = jax.jit(lambda total, z: total(z, z[:, 0] < np.inf, 0).value)(fast, z[near])
    np.testing.assert_allclose(traced, true.value[near], atol=1e-3, rtol=1e-5)
    np.testing.assert_allclose(
        found.hessian[true.value > -9], true.hessian[true.value > -9], atol=2e-2
    )
