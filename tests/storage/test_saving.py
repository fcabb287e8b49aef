import dataclasses
import io
import pickle
import zipfile

import jax
import numpy as np
import pandas as pd
import pytest

import msjax
from msjax._storage.results import KINDS
from msjax._summaries import Result
from tests.storage.write_files import FOLDER, NEW, answers, waves

NAMES = sorted(path.name.split(".")[0] for path in FOLDER.glob("*.answers.npz"))


def assert_answers(result, expected):
    found = answers(result)
    for name, old in expected.items():
        if np.asarray(old).dtype.kind == "f":
            np.testing.assert_allclose(found[name], old, rtol=1e-3, atol=1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], old, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_loads_whole_and_can_be_saved_again(name, tmp_path):
    first = msjax.load(FOLDER / f"{name}.npz", field=waves())
    msjax.save(first, tmp_path / "again")
    second = msjax.load(tmp_path / "again", field=waves())
    for result in (first, second):
        assert_answers(result, dict(np.load(FOLDER / f"{name}.answers.npz")))
    assert repr(first) == repr(second)
    assert all(a.dtype != object for a in np.load(tmp_path / "again").values())


def test_every_kind_of_result_has_a_file_that_holds_all_its_attributes():
    public = [getattr(msjax, name) for name in msjax.__all__]
    results = [msjax.load(FOLDER / f"{name}.npz") for name in NAMES]
    for kind in public:
        if isinstance(kind, type) and issubclass(kind, Result | msjax.Field):
            assert any(isinstance(result, kind) for result in results), kind
    for kind, names in KINDS.values():
        if dataclasses.is_dataclass(kind):
            assert {part.name for part in dataclasses.fields(kind)} == {"_index", *names.split()}


def test_a_loaded_clustering_has_its_index_and_its_saddles():
    c = msjax.load(FOLDER / "clustering.npz")
    assert c.cut(2).per_row().index.equals(pd.Index([f"r{i}" for i in range(90)]))
    np.testing.assert_allclose(msjax.saddles(c).points, msjax.load(FOLDER / "saddles.npz").points)
    expected = msjax.load(FOLDER / "boundary.npz").points
    np.testing.assert_allclose(msjax.boundary(c, n_points=16).points, expected, atol=0.01)


def test_without_its_function_a_result_keeps_its_numbers_and_says_what_it_lacks(tmp_path):
    ms = msjax.load(FOLDER / "complex_of_a_function.npz")
    assert ms.simplify(2).count == 1 < ms.count
    with pytest.raises(ValueError, match="load with .*field=f"):
        ms.predict(NEW)
    with pytest.raises(TypeError, match="made from a function"):
        msjax.save(waves(), tmp_path / "f.npz")


def test_a_padded_result_is_saved_and_a_batched_one_is_refused(blobs, tmp_path, unoptimised):
    def cluster(h):
        return msjax.mode_clustering(blobs, h, max_modes=9)

    c = jax.jvp(cluster, (0.2,), (1.0,))[0]
    msjax.save(c, tmp_path / "c.npz")
    np.testing.assert_array_equal(msjax.load(tmp_path / "c.npz").predict(blobs), c.labels)
    with pytest.raises(ValueError, match="traced or batched"):
        msjax.save(jax.tree.map(lambda a: np.stack([a, a]), c), tmp_path / "c.npz")


def test_names_of_any_usual_type_come_back(tmp_path):
    index = pd.MultiIndex.from_arrays([pd.date_range("2020", periods=2, tz="UTC"), ["é\0", None]])
    x = pd.DataFrame(np.eye(2), index, pd.Index([("a", 1), 2.5], tupleize_cols=False))
    msjax.save(msjax.mode_clustering(x, 0.1), tmp_path / "c.npz")
    c = msjax.load(tmp_path / "c.npz")
    assert c.field.columns == tuple(x.columns) and c.per_row().index.equals(index)


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupted(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    msjax.save(msjax.kde([0.0], 1.0), path := tmp_path / "p.npz")
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        msjax.save(msjax.kde([5.0], 1.0), path)
    assert [*tmp_path.iterdir()] == [path] and msjax.load(path).data == 0


GOOD = (FOLDER / "clustering.npz").read_bytes()


def with_member(name, content):
    with (
        zipfile.ZipFile(io.BytesIO(GOOD)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for member in old.namelist():
            new.writestr(member, content if member == f"{name}.npy" else old.read(member))
    return file.getvalue()


def written(function, *args, **options):
    function(file := io.BytesIO(), *args, **options)
    return file.getvalue()


HUGE = dict(shape=(10**12, 2), fortran_order=False, descr="<f8")
BAD = {
    "empty": (b"", "not an .npz"),
    "a pickle": (pickle.dumps([1]), "not an .npz"),
    "foreign": (written(np.savez, x=[1]), "not written by"),
    "later": (with_member("msjax_format_version", written(np.save, 2)), "format 2.*Upgrade"),
    "cut short": (GOOD[:-200], "damaged"),
    "flipped": (GOOD[:9000] + bytes(b ^ 1 for b in GOOD[9000:9400]) + GOOD[9400:], "damaged"),
    "enormous": (
        with_member("field.data", written(np.lib.format.write_array_header_1_0, HUGE)),
        "claims",
    ),
    "objects": (with_member("field.data", written(np.save, np.array([{}]))), "damaged"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(name, tmp_path):
    (path := tmp_path / "result.npz").write_bytes(BAD[name][0])
    with pytest.raises(ValueError, match=f"result.npz.*{BAD[name][1]}"):
        msjax.load(path)
