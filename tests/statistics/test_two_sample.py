from itertools import combinations

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import msjax
from msjax._arrays.draws import deal
from msjax._arrays.order import z_order
from msjax._sums import energies as energy_sums
from msjax._sums.energies import coarse_energies, energies

KEY = jax.random.key(0)


def energy(x, y):
    return 2 * cdist(x, y).mean() - cdist(x, x).mean() - cdist(y, y).mean()


def mixture(seed, n=500, **changes):
    return msjax.datasets.paper_mixture(jax.random.key(seed), n, **changes).data


def test_energy_distances_equal_the_definition_in_every_stratum_and_deal():
    random = np.random.default_rng(0)
    z, strata, in_x = (
        random.normal(size=(1300, 3)),
        random.integers(-1, 3, 1300),
        random.random(1300) < 0.3,
    )
    deals = deal(KEY, in_x, strata, 3, 5)
    found, rows = energies(deals, z + 1e7), deals.rows.ravel()
    dealt = np.unpackbits(deals.in_x.reshape(-1, 1), axis=1, count=6) > 0
    for k in range(3):
        inside = deals.strata.ravel() == k
        np.testing.assert_array_equal(dealt[inside, 0], in_x[rows[inside]])
        assert (dealt[inside].sum(0) == in_x[strata == k].sum()).all()
        true = [energy(z[rows[inside & a]], z[rows[inside & ~a]]) for a in dealt.T]
        np.testing.assert_allclose(found[k], true, rtol=1e-4)


def test_the_energy_p_value_is_that_of_all_permutations():
    z = np.array([0, 1, 1, 3, 1, 4, 6, 4.0])[:, None]
    every = np.array([energy(z[list(a)], np.delete(z, a, 0)) for a in combinations(range(8), 4)])
    found = msjax.energy_test(z[:4], z[4:], key=KEY, n_permutations=9999).p_value
    assert found == pytest.approx((every >= every[0] - 1e-12).mean(), abs=0.015)


def test_ties_and_small_integers():
    assert msjax.energy_test([6, 2, 2, 2, 2], [2] * 5, key=KEY).p_value == 1
    assert msjax.energy_test([0.7, 0.1, 0.1] + [0.1] * 597, [0.1] * 600, key=KEY).p_value == 1
    assert msjax.energy_test([2] * 3, [2] * 4, key=KEY).p_value == 1
    x, y = np.array([3, 250], np.uint8), np.array([10, 200], np.uint8)
    assert msjax.energy_test(x, y, key=KEY).distance == pytest.approx(28.5, rel=1e-5)


def test_the_test_says_where_the_shape_differs():
    t = msjax.two_sample_test(mixture(1), mixture(2, spreads=[0.2, 0.2, 0.08, 0.2]), key=KEY)
    changed = t.x_labels[abs(mixture(1) - [0, 1]).sum(1).argmin()]
    assert t.p_value == 0.001
    assert np.flatnonzero(t.shape_p_values < 0.05).tolist() == [changed]
    assert np.flatnonzero(t.cell_p_values < 0.05).tolist() == [changed]
    assert (t.mass_p_values > 0.05).all()


def test_a_huge_change_of_mass_is_seen_in_each_cell_and_not_taken_for_shape():
    x, y = (
        mixture(1, 1500, spreads=0.1),
        mixture(2, 1500, spreads=0.1, weights=(0.2, 0.05, 0.2, 0.55)),
    )
    t = msjax.two_sample_test(x, y, key=KEY)
    np.testing.assert_array_equal(t.mass_p_values <= 0.001, abs(t.x_sizes - t.y_sizes) > 300)
    assert (t.shape_p_values > 0.05).all()


def test_null_p_values_are_uniform_and_new_cells_compile_nothing(compilations):
    def p_value(seed):
        x, y = np.round(3 * mixture(2 * seed, 30)), np.round(3 * mixture(2 * seed + 1, 150))
        return msjax.two_sample_test(x, y, 0.9, key=jax.random.key(seed), n_permutations=99).p_value

    p_value(1000)
    compilations.clear()
    found = np.sort([p_value(seed) for seed in range(60)])
    assert abs(found - np.linspace(0, 1, 60)).max() < 0.2
    assert not compilations


@pytest.mark.parametrize("procedure", ["pooled", "split"])
def test_it_can_reject_with_more_cells_than_permutations(procedure):
    random = np.random.default_rng(0)
    centres = 10.0 * (np.arange(1200) % 12)
    x, y = centres + 0.2 * random.normal(size=1200), centres + random.normal(size=1200)
    t = msjax.two_sample_test(x, y, 1.0, key=KEY, n_permutations=39, procedure=procedure)
    assert t.count >= 12 and t.p_value <= 0.05


@pytest.mark.parametrize("procedure", ["pooled", "split"])
def test_equal_rows_give_a_p_value_of_one(procedure):
    t = msjax.two_sample_test([[1, 2]] * 6, [[1, 2]] * 9, key=KEY, procedure=procedure)
    assert t.p_value == 1 and t.cell_p_values.tolist() == [1]


def test_units_and_the_order_of_named_columns_change_nothing():
    x, y = mixture(1), mixture(2, spreads=0.21)
    frames = [pd.DataFrame(a * [1e-9, 600] + [0, 1.7e9], columns=["a", "b"]) for a in (x, y)]
    found = msjax.two_sample_test(frames[0], frames[1][["b", "a"]], key=KEY)
    plain = msjax.two_sample_test(x, y, key=KEY)
    np.testing.assert_array_equal(found.y_labels, plain.y_labels)
    assert found.p_value == pytest.approx(plain.p_value, abs=0.002)


def test_the_threshold_is_that_of_a_plain_bootstrap():
    x, y, random = (
        mixture(1, 300),
        mixture(2, 900, weights=(0.5, 0.2, 0.2, 0.1)),
        np.random.default_rng(0),
    )
    d = msjax.density_difference(x, y, 0.2, key=KEY, n_resamples=2000, points=x)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.4, 1.4, 60)] * 2), axis=2).reshape(-1, 2)

    def errors(a):
        counts = random.multinomial(len(a), np.full(len(a), 1 / len(a)), 2000)
        return (
            (counts - 1) @ np.exp(-cdist(a, grid, "sqeuclidean") / 0.08) / (0.08 * np.pi * len(a))
        )

    assert d.threshold == pytest.approx(
        np.quantile(abs(errors(x) - errors(y)).max(1), 0.95), rel=0.05
    )
    assert d.significant([[1, 0], [0, 0], [3, 3]]).tolist() == [1, -1, 0]
    labels, signs = d.signature.complex.labels, d.significant(x)
    np.testing.assert_allclose(d.negative, np.bincount(labels, signs < 0) / np.bincount(labels))


def test_gvhd_gives_the_papers_picture(real):
    x, y = real("gvhd_control"), real("gvhd_pos")
    d = msjax.density_difference(
        x, y, 50, key=KEY, bounds=np.quantile(np.r_[x, y], [0.1, 0.9], axis=0)
    )
    ms = d.signature.complex
    assert (ms.max_count, ms.min_count, ms.count) == (3, 2, 6)
    assert d.threshold == pytest.approx(2.6e-11, rel=0.1, abs=0)
    assert (d.positive + d.negative > 0).sum() >= 5
    assert msjax.two_sample_test(x, y, 50, key=KEY, n_permutations=99).p_value == 0.01


@pytest.mark.parametrize(
    "function", [msjax.energy_test, msjax.two_sample_test, msjax.density_difference]
)
def test_bad_input_is_refused(function):
    with pytest.raises(ValueError, match="`y` has 1 columns, but `x` has 2"):
        function([[1, 2]], [1, 2], key=KEY)
    with pytest.raises(ValueError, match="`y` is NaN, missing or infinite at row 1"):
        function([1, 2], [1, np.nan], key=KEY)
    with pytest.raises(TypeError, match="`key` is not one JAX random key"):
        function([1, 2], [1, 2], key=0)


def test_one_wild_row_does_not_blind_the_test():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 2))
    x[0] = 1e9
    assert msjax.two_sample_test(x, y + 0.5, key=KEY).p_value == pytest.approx(0.001)


def test_a_rare_value_that_a_small_sample_lacks_is_no_difference():
    d = msjax.density_difference(np.zeros(30), np.arange(285) < 14, key=KEY)
    assert d.significant([0, 1]).tolist() == [0, 0]


@pytest.fixture
def runs(monkeypatch):
    """A small sample takes the way of a large one."""
    monkeypatch.setattr(energy_sums, "MOST_EXACT", 0)
    monkeypatch.setattr(energy_sums, "RUNS", 64)


def test_runs_give_nearly_the_energies_of_their_rows_in_each_stratum(runs):
    points, in_x = mixture(0, 2000), np.arange(2000) < 900
    points = points + 0.2 * in_x[:, None]
    points, in_x = points[order := z_order(points - 0.5)], in_x[order]
    deals = deal(KEY, in_x, strata := np.digitize(points[:, 0], [-0.2, 0.5]) - 1, 2, 99)
    coarse, true = coarse_energies(deals, points), energies(deals, points)
    np.testing.assert_allclose(coarse[:, 0], true[:, 0], rtol=0.15)
    traced = jax.jit(lambda z, *given: coarse_energies(deal(KEY, *given, 2, 99), z))
    np.testing.assert_allclose(traced(points, in_x, strata), coarse, rtol=0.02, atol=1e-4)
    assert min(np.corrcoef(a[1:], b[1:])[0, 1] for a, b in zip(coarse, true, strict=True)) > 0.95


def test_runs_do_not_split_ties_by_their_sample(runs):
    points, in_x = np.arange(6.0).repeat(100)[:, None], np.arange(600) % 100 < 50
    deals = deal(jax.random.key(0), in_x, np.zeros(600, int), 1, 99)
    np.testing.assert_allclose(coarse_energies(deals, points), energies(deals, points), atol=1e-6)
