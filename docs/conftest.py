from pathlib import Path

import jax
import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def unoptimised(request):
    """The examples of transformations are small, and nearly all their time is LLVM's."""
    jax.config.update("jax_disable_most_optimizations", request.node.name == "jax.md")
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True)
def among_the_samples(request, monkeypatch):
    """The worked examples read real samples, which do not ship with the package."""
    if request.node.path.parent.name == "worked":
        if not DATA.is_dir():
            pytest.skip(f"{request.node.name} needs ../shared/data")
        monkeypatch.chdir(DATA)
