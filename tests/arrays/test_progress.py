import io
import sys

import pytest

import msjax
from msjax._arrays import progress


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_call_shows_a_bar_only_in_a_terminal(blobs, monkeypatch, terminal):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", 0)
    msjax.mode_clustering(blobs)
    assert ("mode_clustering" in stream.getvalue()) == terminal


def test_a_call_works_after_an_interrupted_one(bent, monkeypatch):
    data = bent(3000, 2)
    expected = msjax.mode_clustering(data).labels

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress, "advance", interrupt)
        msjax.mode_clustering(data)
    assert (msjax.mode_clustering(data).labels == expected).all()
