import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import logit

import msjax
from msjax._arrays.draws import deal_groups

KEY, CENTRES = jax.random.key(0), np.array([[0, 0], [8, 0], [0, 8]])


def study(seed, shares, sizes, n=200, widths=(1, 1, 1), alike=80):
    """Donors differ in their shares and positions. `widths` are those of cell 2, by group."""
    random, frames = np.random.default_rng(seed), []
    for donor, group in enumerate(np.repeat(range(len(sizes)), sizes)):
        cell = random.choice(3, n, p=random.dirichlet(alike * np.array(shares[group])))
        noise = np.where(cell == 2, widths[group], 1)[:, None] * random.normal(size=(n, 2))
        a, b = ((CENTRES + random.normal(0, 0.2, (3, 2)))[cell] + noise).T
        frames.append(pd.DataFrame(dict(a=a, b=b, group="xyz"[group], donor=donor, cell=cell)))
    return pd.concat(frames, ignore_index=True)


def compared(frame, replicates="donor", **options):
    data = frame[["a", "b", "group", *[replicates] * bool(replicates)]]
    options = dict(replicates=replicates, clustering=frame["cell"], n_permutations=199) | options
    return msjax.compare_groups(data, "group", key=KEY, **options)


SAME, MORE = [0.5, 0.4, 0.1], [0.36, 0.29, 0.35]


@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (4, 12)])
def test_donors_of_one_population_are_seldom_told_apart(sizes):
    found = [compared(study(seed, [SAME] * 2, sizes, 80, alike=20)) for seed in range(40)]
    assert sum(g.p_value <= 0.05 for g in found) <= 5
    assert np.mean([g.intervals[1].prod(1) < 0 for g in found]) > 0.88


def test_those_donors_are_told_apart_if_rows_count_as_independent():
    found = [compared(study(seed, [SAME] * 2, (5, 5), 80, alike=20), None) for seed in range(8)]
    assert sum(g.p_value <= 0.05 for g in found) >= 4


def test_three_against_three_name_the_cell_and_its_fold_change():
    frame = study(1, [SAME, MORE], (3, 3), alike=400)
    g = compared(frame, clustering=None)
    cell = g.clustering.predict(CENTRES[2])[0]
    assert g.p_value < 0.05 and g.mass_p_values.argmin() == cell and g.shape_p_values.min() > 0.05
    shares = (g.labels == cell).reshape(2, -1).mean(1)
    assert g.effects[:, cell] == pytest.approx(np.log2(shares / shares[0]))
    assert 0 < g.intervals[1, cell, 0] < np.log2(3.5) < g.intervals[1, cell, 1]
    row = g.to_frame().iloc[cell]
    assert row["log2_fold_y"] == g.effects[1, cell] and row["b"] == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("paired", [False, True])
def test_two_cells_give_the_t_test_of_their_logits(paired):
    frame = study(2, [SAME, SAME], (4, 4), 2000, alike=10).eval("cell = 1 * (cell > 0)")
    logits = logit(frame.groupby("donor")["cell"].mean().to_numpy()).reshape(2, 4)
    g = compared(frame.eval("donor = donor % 4") if paired else frame)
    true = (stats.ttest_rel if paired else stats.ttest_ind)(*logits).pvalue
    np.testing.assert_allclose(g.mass_p_values, true, rtol=0.01)


@pytest.mark.parametrize("replicates", ["donor", None])
def test_a_third_group_that_differs_in_shape_alone_is_found(replicates):
    frame = study(3, [MORE] * 3, (4, 3, 4), widths=(1, 1, 1.7), alike=1e5)
    g = compared(frame, replicates)
    assert g.groups == ("x", "y", "z") and g.p_value < 0.05
    assert g.shape_p_values[2] < 0.05 < g.mass_p_values.min()


def test_deals_of_three_groups_keep_their_sizes_and_start_from_the_truth():
    groups = np.arange(700) % 7 // 3
    each = deal_groups(KEY, groups, 3, 0 * groups, 1, 63)
    bits = np.stack([np.unpackbits(d.in_x, axis=2).reshape(-1, 64)[:700] for d in each])
    assert (bits.sum(0) == 1).all() and (bits.sum(1).T == [300, 300, 100]).all()
    assert (bits[..., 0].argmax(0) == groups).all()
    assert bits[2, :350, 1:].mean() == pytest.approx(1 / 7, abs=0.01)


def test_two_groups_of_rows_are_the_two_sample_test(blobs):
    x, y = blobs[:150], 1.1 * blobs[150:]
    t = msjax.two_sample_test(x, y, key=KEY)
    g = msjax.compare_groups(np.r_[x, y], np.arange(400) >= 150, bandwidth="gradient", key=KEY)
    again = msjax.two_sample_test(x, y, clustering=t.clustering, key=KEY)
    for name in ("p_value", "cell_p_values", "labels", "effects", "intervals"):
        np.testing.assert_array_equal(getattr(g, name), getattr(t, name))
        np.testing.assert_array_equal(getattr(again, name), getattr(t, name))


def test_a_clustering_of_other_rows_is_matched_by_column_names():
    frame = study(4, [SAME, MORE], (2, 2))
    c = msjax.mode_clustering(frame[["b", "a"]][::-1], 1.0)
    g = compared(frame, clustering=c)
    assert g.clustering.count == 3 and (g.labels == c.labels[::-1]).all()


def test_effects_are_finite_when_a_group_lacks_a_cell():
    frame = study(5, [MORE, MORE], (3, 3)).query("cell < 2 or group == 'x'")
    for g in (compared(frame), compared(frame, None)):
        assert g.shares[1, 2] == 0 and np.isfinite(g.intervals).all()
        assert g.intervals[1, 2, 1] < 0 and g.mass_p_values[2] < 0.05


def test_labels_of_any_type_and_rows_in_any_order_give_one_answer():
    frame = study(6, [SAME, MORE], (3, 4))
    true, mixed = compared(frame), frame.sample(frac=1, random_state=0)
    as_tuples = [("site", donor) for donor in mixed["donor"]]
    given = dict(clustering=mixed["cell"].to_numpy(), key=KEY)
    polars = pl.DataFrame(mixed.drop(columns="cell").to_dict("list"))
    for g in (
        msjax.compare_groups(mixed[["a", "b"]], mixed["group"], replicates=as_tuples, **given),
        msjax.compare_groups(polars, "group", replicates="donor", **given),
    ):
        np.testing.assert_allclose(g.cell_p_values, true.cell_p_values)
    turned = compared(frame.assign(group=pd.Categorical(frame["group"], ["y", "w", "x"])))
    assert turned.groups == ("y", "x")
    np.testing.assert_allclose(turned.effects, -true.effects)


@pytest.mark.parametrize(
    ("groups", "replicates", "message"),
    [
        ([*"aaaabbbb"], [*"ppppqqqq"], "'a' has one replicate"),
        ([*"aaaaaaaa"], None, "same label in every row"),
        ([*"aabbccdd"], [*"pqpqrsrs"], "no pairing leads"),
        ([*"aaaabbb", None], None, "`groups` is missing at row 7"),
        ([*"aaaabbbb"], [0, 1, np.nan, 1, 2, 3, 2, 3], "`replicates` is missing at row 2"),
        ([*"ab"], None, "one label for each row"),
        ("group", None, "named columns are"),
    ],
)
def test_a_design_that_cannot_be_tested_is_told_why(groups, replicates, message):
    with pytest.raises(ValueError, match=message):
        msjax.compare_groups(np.arange(8), groups, replicates=replicates, key=KEY)


def test_the_picture_has_each_replicates_share_and_keeps_names_as_text():
    frame = study(7, [SAME, MORE], (3, 4)).replace({"group": {"y": "y$^$"}})
    ax = msjax.plot.comparison(compared(frame))
    ax.figure.canvas.draw()
    drawn = ax.child_axes[0].collections[0].get_offsets()[:, 1].reshape(3, 3)
    np.testing.assert_allclose(drawn, pd.crosstab(frame["donor"], frame["cell"])[:3] / 2)
