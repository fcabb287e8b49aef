"""The examples, experiments and notebooks run from top to bottom."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
SHARED = {"report", "curves", "test_workflows"}


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path, tmp_path_factory):
    # The processes compile the same kernels, so they share a cache for this run.
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR", tmp_path_factory.getbasetemp() / "cache")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["learn_projection", "train_through_cells"])
def test_an_example_recovers_what_was_planted(name):
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / f"{name}.py"], text=True)
    assert float(printed.split()[-1]) > 0.98


def test_the_examples_of_curves_draw_their_pictures():
    Path("quakes.csv").write_text("long,lat\n" + "".join(f"{170 + i / 5},-20\n" for i in range(99)))
    examples = [sys.executable, ROOT / "examples/earthquake_ridges.py", "quakes.csv"]
    assert "100% of the earthquakes" in subprocess.check_output(examples, text=True)
    subprocess.check_call([sys.executable, ROOT / "examples/terrain_skeleton.py"])
    assert min(Path(f"{name}.png").stat().st_size for name in ("ridges", "skeleton")) > 5000


@pytest.mark.parametrize("name", sorted({p.stem for p in ROOT.glob("experiments/*.py")} - SHARED))
def test_an_experiment_writes_a_table_and_a_figure(name):
    subprocess.check_call([sys.executable, ROOT / "experiments" / f"{name}.py", "--quick"])
    _, rule, first, *_ = Path(f"results/{name}.md").read_text().splitlines()
    assert "---" in rule and any(map(str.isdigit, first))
    assert Path(f"results/{name}.png").stat().st_size > 5000


def test_the_gpu_command_runs_at_a_small_size():
    subprocess.check_call([sys.executable, ROOT / "experiments/benchmarks/gpu.py", "--quick"])
    table = Path("results/gpu.md").read_text()
    for part in ("core tests | passed", "exact | 20 of 20", "Gpair/s", "jit, later", "30, direct"):
        assert part in table


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("experiments/notebooks/*.ipynb")), ids=lambda p: p.stem
)
def test_a_notebook_draws_its_pictures(path):
    cells = NotebookClient(nbformat.read(path, 4), timeout=300).execute().cells
    assert any(
        "image/png" in out.get("data", {}) for cell in cells for out in cell.get("outputs", [])
    )
