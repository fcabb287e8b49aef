import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads would spin beside XLA's.

# With a worker for each core, each keeps to its own, or their threads would wait on each other.
if hasattr(os, "sched_setaffinity") and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker[2:]) % min(workers, len(cores)) :: workers])

import tempfile
from functools import partial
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
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
jax.config.update("jax_compilation_cache_dir", CACHE)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def real(request):
    """Reads a real sample's numeric columns. The samples do not ship with the package."""

    def read(name):
        (path,) = list(DATA.glob(f"{name}.csv*")) or [None]
        if path is None:
            # Where the folder should be, a sample that is missing from it must not pass unseen.
            give_up = pytest.fail if os.environ.get("CI") and DATA.parent.is_dir() else pytest.skip
            give_up(f"{request.node.name} needs ../shared/data/{name}.csv")
        return pd.read_csv(path).select_dtypes("number")

    return read


@pytest.fixture(scope="session")
def jit():
    """`jax.jit` without LLVM's optimisation, which is most of the time of a large program."""
    return partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture
def unoptimised():
    """The same for the many small programs that differentiation without `jit` compiles."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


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
    """A list that grows by one with each program that XLA compiles, as it first shows."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.jit(lambda x: x + 1)(0)
    assert len(seen) == 1
    yield seen
    jax.monitoring.clear_event_listeners()
