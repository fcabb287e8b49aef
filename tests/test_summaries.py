import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import msjax

NAMES = ["<script>&$x$", "size"]


@pytest.fixture(scope="module")
def results(blobs):
    x, key = pl.DataFrame(dict(zip(NAMES, blobs.T, strict=True))), jax.random.key(0)
    y, c = abs(blobs[:, 0] - 0.5), msjax.mode_clustering(x)
    return [
        c,
        msjax.saddles(c),
        msjax.boundary(c),
        msjax.flow(c.field, x),
        msjax.bootstrap(c, key=key),
        msjax.morse_smale(c.field, x),
        msjax.signature(c.field, x),
        msjax.fit_cells(x, y, c.labels),
        msjax.morse_smale_regression(x, y),
        msjax.two_sample_test(x[:200], x[200:], key=key),
        msjax.density_difference(x[:200], x[200:], key=key, points=x),
    ]


def test_every_result_shows_names_as_text_and_pickles(results):
    for result in results:
        assert NAMES[0] in repr(result) and len(repr(result).splitlines()) < 42
        assert "&lt;script&gt;&amp;$x$" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert result.to_frame().shape == result.to_frame("polars").shape


def test_a_frame_loses_no_column_to_a_shared_name(results):
    frame = results[0].to_frame()
    np.testing.assert_array_equal(frame[NAMES], results[0].modes)
    np.testing.assert_array_equal(frame["size_"], results[0].sizes)


def test_nullable_and_integer_columns_equal_a_clean_array(blobs):
    x = np.round(100 * blobs)
    frame = pd.DataFrame(x).astype({0: "Int16", 1: "Float32"})
    labels = pd.Series(np.arange(400) % 2, dtype="UInt8")
    found = msjax.fit_cells(frame, frame[0] * frame[1], labels)
    np.testing.assert_allclose(
        found.slopes, msjax.fit_cells(x, x.prod(1), np.arange(400) % 2).slopes
    )


def test_importing_loads_no_extra_and_a_missing_one_is_named():
    code = """
import sys, msjax
assert not {"matplotlib", "pandas", "polars", "sklearn", "optax"} & set(sys.modules)
sys.modules["matplotlib"] = sys.modules["sklearn"] = None
for name in ("plot", "estimators"):
    try:
        getattr(msjax, name)
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "pip install matplotlib" in printed and "pip install scikit-learn" in printed


def test_a_table_says_how_many_rows_and_columns_it_leaves_out():
    c = msjax.mode_clustering(np.arange(11)[:, None] * np.ones(9), 0.1, min_size=1)
    for text in (repr(c), c._repr_html_()):
        assert text.endswith("... and 1 more row and 3 more columns")


def test_rows_come_back_under_the_index_that_they_had(blobs):
    x = pd.DataFrame(blobs, pd.Index(np.arange(400)[::-1] * 3, name="label"), ["a", "b"])
    c, key = msjax.mode_clustering(x), jax.random.key(0)
    reg, groups = (
        msjax.morse_smale_regression(x, x.a * 2),
        msjax.compare_groups(x, x.a > 0, key=key),
    )
    others = msjax.flow(c.field, x), msjax.morse_smale(c.field, x), msjax.bootstrap(c, key=key)
    for result in (c, c.cut(2), c.simplify(0.1), reg, groups, *others):
        pd.testing.assert_index_equal(result.per_row().index, x.index)
    np.testing.assert_allclose(reg.per_row()["fitted"], 2 * x.a, atol=1e-6)
    np.testing.assert_array_equal(c.per_row("polars")["label", "label_"], np.c_[x.index, c.labels])


@pytest.mark.parametrize("index", [None, [*"abcdefgh"]])
def test_the_rows_of_two_samples_are_named_as_when_the_frames_are_stacked(index):
    x = pd.DataFrame({"a": np.arange(8.0)}, index=index)
    found = msjax.two_sample_test(x, x[:5], 1.0, key=jax.random.key(0)).per_row()
    pd.testing.assert_index_equal(found.index, pd.concat([x, x[:5]]).index)
