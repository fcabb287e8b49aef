import os
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import msjax

settings.register_profile("quick", max_examples=8, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Workers and subprocesses compile the same kernels, so they share a cache for this run.
SCRATCH = tempfile.TemporaryDirectory(prefix="msjax-")
CACHE = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", SCRATCH.name)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
jax.config.update("jax_compilation_cache_dir", CACHE)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real():
    """Reads a real sample's numeric columns. The samples do not ship with the package."""

    def read(name):
        if not DATA.is_dir():
            pytest.skip("the real samples are not here")
        return pd.read_csv(DATA / f"{name}.csv").select_dtypes("number")

    return read


@pytest.fixture(scope="session")
def bent():
    return lambda n, d, seed=0: msjax.datasets.bent_mixture(jax.random.key(seed), n, d).data


@pytest.fixture(scope="session")
def blobs():
    """The paper's mixture, read-only, so that any test fails if its input is written to."""
    data = msjax.datasets.paper_mixture(jax.random.key(0), 400).data
    data.flags.writeable = False
    return data


@pytest.fixture(scope="session")
def cosines():
    return msjax.field(
        lambda x: (np.array([1, 2]) * jax.numpy.cos(x)).sum(), bounds=([-1, -1], [7, 7])
    )


@pytest.fixture
def float64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture
def compilations():
    """A list that grows by one with each program that XLA compiles."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.clear_event_listeners()
