"""All that we need to know from a GPU, in under nine minutes and with no network.

    python experiments/benchmarks/gpu.py [--out FOLDER] [--quick] [job ...]

Each job runs alone in a new process, so a first call is a true one, and a crash or a time-out
costs that job alone. Each line goes to gpu.md as soon as it is known. `--quick` takes sizes
that only show that all of it runs, also on a CPU.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(1, str(ROOT))  # A clone needs no install.

import jax  # noqa: E402
import numpy as np  # noqa: E402
import peers  # noqa: E402
from measure import checked_rows, clock, sample, timed  # noqa: E402
from reference import same_place, true_destinations  # noqa: E402

import msjax  # noqa: E402

BUDGET = 525  # Seconds, for all jobs together.
CORE_TESTS = "sums", "fields/test_density.py", "flow", "statistics/test_clustering.py"


def say(what, figure):
    with (options.out / "gpu.md").open("a") as table:
        print(f"| {what} | {figure} |", file=table)


def device(_):
    say("device", f"{jax.device_count()} × {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    say("versions", f"JAX {jax.__version__}, Python {platform.python_version()}")


def tests(quick):
    """Nothing is timed here, so the tests share the device."""
    paths = ["fields/test_arithmetic.py"] if quick else CORE_TESTS
    workers = 0 if quick else max(os.cpu_count() // 2, 1)
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", f"-n{workers}"]
    subprocess.run([*command, *(f"tests/{path}" for path in paths)], cwd=ROOT, check=True)
    say("core tests", "passed")


def labels(quick):
    """Raw basins against SciPy's flow in float64."""
    for n, d in [(1000, 4)] if quick else [(10_000, 4), (20_000, 2), (3000, 10)]:
        data, rows = sample(n, d), checked_rows(n, 20 if quick else 500)
        bandwidth = msjax.select_bandwidth(data)
        ends = true_destinations(data, bandwidth, data[rows])
        for method in ("auto", "exact"):
            c = msjax.mode_clustering(data, bandwidth, min_size=1, method=method)
            right = same_place(c.modes[c.labels[rows]], ends, bandwidth).sum()
            say(f"labels right, {n:,} × {d}, {method}", f"{right} of {len(rows)}")


def sums(quick):
    """Exact sums with the gradient in four columns. The peers hold all pairs of a batch."""
    n, m, batch = (1000, 500, 100) if quick else (1_000_000, 200_000, 1024)
    data = sample(n, 4)
    density = msjax.kde(data, method="exact")
    z = ((data - data.mean(0)) / density.bandwidth).astype(np.float32)
    runs = {
        "msjax": (m, partial(density.gradient, data[:m])),
        "msjax, with the Hessian": (m, partial(density.hessian, data[:m])),
        "plain vmap": (batch, partial(peers.vmap_shift, *jax.device_put((z[:batch], z)))),
    }
    if find_spec("torch"):
        runs["PyTorch's cdist"] = batch, peers.cdist_shift(z[:batch], z)
    for name, (queries, run) in runs.items():
        say(f"exact sums, {name}", f"{n * queries / timed(run, 1)[1] / 1e9:.3g} Gpair/s")


def clustering(n, d, how, quick):
    """The default, to NumPy labels. A direct call takes a NumPy array, unless it is resident."""
    data, traced = sample(min(n, 1000) if quick else n, d).astype(np.float32), how == "jit"
    data = jax.device_put(data) if how == "resident" else data

    def run(x):
        return msjax.mode_clustering(x, max_modes=256 if traced else None).labels

    run = jax.jit(run) if traced else run
    name = f"{len(data):,} × {d}, {how}"
    first, found = clock(lambda: np.asarray(run(data)))
    say(f"{name}, first call", f"{first:.3g} s, {found.max() + 1} clusters")
    say(f"{name}, later calls", f"{timed(lambda: np.asarray(run(data)), 2)[1]:.3g} s")


# The most wanted come first. Each has its limit in seconds, and whether `--quick` runs it.
JOBS = {
    "device": (device, 20, True),
    "direct-1M-4": (partial(clustering, 10**6, 4, "direct"), 60, True),
    "sums": (sums, 50, True),
    "labels": (labels, 60, True),
    "tests": (tests, 120, True),
    "jit-1M-4": (partial(clustering, 10**6, 4, "jit"), 110, True),
    "resident-1M-4": (partial(clustering, 10**6, 4, "resident"), 110, False),
    "direct-10k-4": (partial(clustering, 10**4, 4, "direct"), 30, False),
    "direct-10M-4": (partial(clustering, 10**7, 4, "direct"), 70, False),
    "direct-1M-30": (partial(clustering, 10**6, 30, "direct"), 70, True),
    "direct-100k-4": (partial(clustering, 10**5, 4, "direct"), 30, False),
    "jit-10k-4": (partial(clustering, 10**4, 4, "jit"), 110, False),
    "jit-10M-4": (partial(clustering, 10**7, 4, "jit"), 110, False),
    "jit-1M-30": (partial(clustering, 10**6, 30, "jit"), 110, False),
    "jit-100k-4": (partial(clustering, 10**5, 4, "jit"), 110, False),
}


def supervise(name, seconds):
    """Run one job, which writes its own lines. Returns what went wrong, if anything."""
    if seconds < 10:
        return "no time was left"
    command = [sys.executable, __file__, "--here", name, *["--quick"] * options.quick]
    command += ["--out", options.out]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with (options.out / "gpu.log").open("a") as log:
        job = subprocess.Popen(command, stdout=log, stderr=log, env=environment, process_group=0)
    try:
        return "failed: see gpu.log" if job.wait(seconds) else None
    except subprocess.TimeoutExpired:
        return f"stopped after {seconds:.0f} s"
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--out", type=Path, default=Path("results"), help="where to write")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--here", choices=JOBS, help="run one job in this process, with no limit")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()!r}")
    options.out.mkdir(parents=True, exist_ok=True)
    if options.here:
        JOBS[options.here][0](options.quick)
        sys.exit()

    deadline, faults = time.monotonic() + BUDGET, 0
    (options.out / "gpu.md").write_text("| what | result |\n| --- | --- |\n")
    for name in options.jobs or [name for name, job in JOBS.items() if job[2] or not options.quick]:
        limit = BUDGET if options.jobs or options.quick else JOBS[name][1]
        if fault := supervise(name, min(limit, deadline - time.monotonic())):
            say(name, fault)
            faults += 1
    print((options.out / "gpu.md").read_text())
    sys.exit(faults)
