import io

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

import msjax
from msjax import plot

KEY, NAMES = jax.random.key(0), [r"$\frac{ in $", "<b>_y", "z", "w"]


def draw(function, result, **options):
    """The axes, and the text of the rendered picture."""
    ax, file = Figure().subplots(), io.StringIO()
    assert function(result, ax, **options) is ax
    ax.figure.savefig(file, format="svg")
    return ax, file.getvalue()


def marked(ax, label):
    return next(c for c in ax.collections if c.get_label() == label)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_clusters_show_every_row_and_mode_under_plain_names(bent, d):
    c = msjax.mode_clustering(pd.DataFrame(bent(500, d), columns=NAMES[:d]))
    ax, _ = draw(plot.clusters, c, columns=["z", 0] if d > 2 else None)
    assert NAMES[0] in (ax.get_xlabel(), ax.get_ylabel())
    np.testing.assert_allclose(marked(ax, "modes").get_offsets()[:, 0], c.modes[:, 2 * (d > 2)])
    assert 500 in [len(part.get_offsets()) for part in draw(plot.clusters, c)[0].collections]
    with pytest.raises(ValueError, match="`columns` is"):
        plot.clusters(c, ax, columns=["none", 0])


def test_a_cluster_has_its_tables_number_and_one_colour_in_every_picture(bent):
    c = msjax.mode_clustering(x := pd.DataFrame(bent(500, 4), columns=NAMES))
    scatter, panel = draw(plot.clusters, c, columns=[0, 1])[0], draw(plot.pairs, c)[0].child_axes[1]
    heat = draw(plot.heatmap, c)[0]
    for ax in (scatter, panel):
        assert [text.get_text() for text in ax.texts] == [*map(str, range(c.count))]
        np.testing.assert_allclose([text.xy for text in ax.texts], c.modes[:, :2])
        rows = abs(ax.collections[0].get_offsets()[:, :1] - x.to_numpy()[:, 0]).argmin(1)
        key = np.array([patch.get_facecolor()[:3] for patch in heat.patches])
        np.testing.assert_allclose(ax.collections[0].get_facecolor()[:, :3], key[c.labels[rows]])
    assert sorted(int(text.get_text()) for text in draw(plot.tree, c)[0].texts) == [*range(c.count)]
    (low, high), medians = x.quantile([0.01, 0.99]).to_numpy(), x.groupby(c.labels).median()
    np.testing.assert_allclose(low + heat.images[0].get_array() * (high - low), medians)


def test_bandwidths_show_two_groups_merge_and_a_line_has_a_rug():
    x = np.random.default_rng(0).normal(size=1000) + 5 * (np.arange(1000) % 2)
    c = msjax.mode_clustering(x, 0.8)
    above = draw(plot.bandwidths, c)[0].child_axes[0]
    counts = [int(label.get_text().split()[0]) for label in above.get_xticklabels()]
    assert counts[0] == counts[2] == 2 and counts[-1] == 1
    rug = np.array(draw(plot.clusters, c)[0].collections[0].get_segments())
    np.testing.assert_allclose(np.sort(rug[:, 0, 0]), np.sort(x))


def test_a_tree_shows_sizes_and_cuts_between_the_right_merges(bent):
    c = msjax.mode_clustering(bent(1500, 2))
    ax, _ = draw(plot.tree, c, branches=c.count + 2)
    sizes = [int(label.get_text().replace(",", "")) for label in ax.get_xticklabels()]
    assert sorted(sizes) == sorted(c.cut(c.count + 2).sizes)
    (cut,) = [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "--"]
    assert (c.tree.strengths > cut).sum() == c.count - 1
    assert draw(plot.tree, msjax.mode_clustering([1, 1]))[0].get_xticklabels()[0].get_text() == "2"


def test_a_large_sample_is_thinned_but_keeps_its_small_clusters():
    labels = np.zeros(300_000, int)
    labels[1234:1237] = 1
    assert np.bincount(labels[plot._style.shown(labels)]).tolist() in (
        [n, 3] for n in range(19_997, 20_001)
    )


def test_cells_and_persistence_show_the_critical_points(cosines):
    ms = msjax.morse_smale(cosines)
    ax, _ = draw(plot.cells, ms)
    np.testing.assert_allclose(marked(ax, "minima").get_offsets(), ms.minima)
    saddle, value = marked(draw(plot.persistence, ms)[0], "maxima").get_offsets().T
    np.testing.assert_allclose(value - saddle, ms.max_persistence[1:], atol=1e-5)


def test_a_signature_has_blue_maxima_green_minima_and_widths_by_strength(cosines):
    sig = msjax.signature(cosines)
    ax, _ = draw(plot.signature, sig)
    assert [marked(ax, kind).get_facecolor()[0, :3].argmax() for kind in ("maxima", "minima")] == [
        2,
        1,
    ]
    assert np.corrcoef(ax.collections[0].get_linewidths(), sig.strengths)[0, 1] > 0.999


def test_a_difference_has_discs_by_volume_pies_by_share_and_lines_between_neighbours():
    x = np.random.default_rng(0).normal(size=2000)
    d = msjax.density_difference(x, 0.5 * x, 0.4, key=KEY, bounds=(-3, 2.5))
    ax, _ = draw(plot.difference, d)
    areas = sorted(p.radius**2 for p in ax.patches if isinstance(p, Circle) and p.get_fill())
    np.testing.assert_allclose(areas / np.sum(areas), np.sort(d.signature.volumes) / 5.5)
    red = [
        p
        for p in ax.patches
        if isinstance(p, Wedge) and p.get_facecolor()[:3] == to_rgb(plot._graphs.HIGHER)
    ]
    np.testing.assert_allclose(
        sorted((p.theta2 - p.theta1) / 360 for p in red), np.sort(d.positive)
    )
    assert d.signature.complex.count == 4 and len(ax.collections[0].get_segments()) == 3


@pytest.mark.parametrize("d", [1, 2, 4])
def test_a_regression_draws_each_cells_line(d):
    x = np.random.default_rng(0).uniform(-1, 1, (300, d))
    reg = msjax.morse_smale_regression(
        x, abs(x[:, 0]), [0.2] + [2] * (d - 1), persistence=0.3, ridge=0
    )
    draw(plot.regression, reg)
    ends = np.array(draw(plot.regression, reg, columns=0)[0].collections[1].get_segments())
    np.testing.assert_allclose(ends[..., 1], abs(ends[..., 0]), atol=0.15)


def test_a_regression_in_many_columns_shows_rules_and_slopes_as_text():
    x = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (300, 3)), columns=["$a$", "b", "c"])
    ax = draw(plot.regression, msjax.morse_smale_regression(x, 7 * abs(x["$a$"]) + 3 * x.b))[0]
    assert [label.get_text()[:8] for label in ax.get_yticklabels()] == ["0: $a$ ≤", "1: $a$ ≥"]
    slopes = [float(text.get_text().split()[0]) for text in ax.texts]
    np.testing.assert_allclose(slopes, [-7, 3, 0, 7, 3, 0], atol=0.02)


def test_a_bootstrap_fades_unsure_rows_and_draws_its_band(blobs):
    u = msjax.bootstrap(msjax.mode_clustering(blobs), key=KEY)
    dots = next(c for c in draw(plot.clusters, u)[0].collections if len(c.get_offsets()) == 400)
    assert (dots.get_facecolor()[:, 3] < 0.75).sum() == (u.label_confidence < 1).sum() > 0
    band = marked(draw(plot.persistence, u)[0], "not significant").get_paths()[0].vertices
    assert np.diff(band).max() == pytest.approx(u.threshold)


def test_the_wrong_result_is_refused(blobs):
    with pytest.raises(TypeError, match="Pass a Clustering or Bootstrap"):
        plot.clusters(blobs)
