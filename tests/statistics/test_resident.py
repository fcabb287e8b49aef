"""The path that a large array takes on an accelerator, forced on whatever device is present."""

import io
import sys
from functools import partial

import jax
import numpy as np
import pytest

import msjax
from msjax._arrays import batches, devices, progress, supervision


@pytest.fixture
def forced(monkeypatch, unoptimised):
    monkeypatch.setattr(devices, "CPU", devices.CPU._replace(resident=100))


def test_a_device_array_stays_on_its_device(blobs, forced, monkeypatch, tmp_path):
    trips, reports = [], []

    def counted(log, function, *args):
        log.append(args[0])
        return function(*args)

    monkeypatch.setattr(batches, "_in_batches", partial(counted, trips, batches._in_batches))
    monkeypatch.setattr(supervision, "_report", partial(counted, reports, supervision._report))
    data = jax.numpy.asarray(blobs)
    host = msjax.mode_clustering(np.asarray(data))
    assert 2 * len(trips) > 100 and not reports
    trips.clear()

    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: True})()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(progress, "DELAY", 0)
        c = msjax.mode_clustering(data)
    assert not trips and 0 < 2 * len(reports) < 50 and sum(reports) >= len(data)
    assert "mode_clustering" in stream.getvalue()
    assert all(isinstance(a, jax.Array) for a in (c.labels, c.modes, c.sizes, c.converged))
    assert c.count == host.count == 4
    np.testing.assert_array_equal(c.labels, host.labels)
    np.testing.assert_allclose(c.modes, host.modes, atol=1e-4)
    np.testing.assert_allclose(c.tree.linkage, host.tree.linkage, rtol=0.02, atol=1e-3)
    msjax.save(c, tmp_path / "c.npz")
    for other in (c, msjax.load(tmp_path / "c.npz")):
        np.testing.assert_array_equal(other.cut(2).predict(blobs), host.cut(2).labels)
    assert repr(c).splitlines()[0] == repr(host).splitlines()[0]

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress, "advance", interrupt)
        msjax.mode_clustering(data)
    np.testing.assert_array_equal(msjax.mode_clustering(data).labels, host.labels)

    # Float32 blurs these rows, which a trace refuses and the host takes as they are.
    far = data + 1e6
    expected = msjax.mode_clustering(np.asarray(far)).labels
    found = msjax.mode_clustering(far).labels
    assert isinstance(found, np.ndarray)
    np.testing.assert_array_equal(found, expected)


def test_no_flow_sets_out_once_a_program_is_to_stop():
    assert supervision.supervised(supervision.permitted, {}, mask=np.ones(2, bool)).all()
    assert not supervision._report(2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (dict(bandwidth=-1.0), "`bandwidth` is not positive"),
        (dict(weights=np.r_[np.ones(399), -1]), "row 399"),
        (dict(data=np.r_[np.ones((399, 2)), [[0, np.nan]]]), "row 399"),
    ],
)
def test_bad_input_is_named_before_a_program_is_made(blobs, forced, monkeypatch, options, cause):
    monkeypatch.setattr(supervision, "_runner", None)
    data = jax.numpy.asarray(options.pop("data", blobs))
    with pytest.raises(ValueError, match=cause):
        msjax.mode_clustering(data, **options)
