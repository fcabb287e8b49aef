"""The benchmarks of clustering. Each takes the folder of real samples or None."""

import statistics
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import peers
from measure import (
    RULE,
    checked_rows,
    clock,
    header,
    in_new_process,
    real_samples,
    row,
    sample,
    timed,
    truth,
)
from reference import label_accuracy, same_place

import msjax
from msjax._flow.landscape import landscape
from msjax._flow.waves import label_starts
from msjax._topology.basins import roughly


def named(sizes):
    for n, d, *kind in sizes:
        yield f"{n:,} × {d} {' '.join(kind)}".strip(), sample(n, d, *kind)


def clustering(folder):
    """From a NumPy array to labels, with the `"gradient"` bandwidth."""
    sizes = [(10_000, 2), (10_000, 4), (10_000, 10), (100_000, 4), (1_000_000, 2)]
    sizes += [(100_000, 4, "heavy-tailed"), (100_000, 4, "tied")]
    on_cpu = jax.default_backend() == "cpu"
    sizes = sizes if on_cpu else [(1_000_000, 4), *sizes]
    checked = 3000 if on_cpu else 500  # SciPy's flows run on the host while a GPU stands idle.
    header(
        "sample", "method", "first call, s", "later calls, s", "msjax is faster by", "labels right"
    )
    for name, data in [*named(sizes), *list(real_samples(folder))[:1]]:
        h, rows = msjax.select_bandwidth(data), checked_rows(len(data), checked)
        ends, z = truth(data, h, rows), (data - data.mean(0)) / h
        times = {}
        for method in ("auto", "exact")[: 1 + (len(data) <= 10_000)]:
            first, times[method], result = timed(
                partial(msjax.mode_clustering, data, RULE, method=method)
            )
            raw = msjax.mode_clustering(data, RULE, min_size=1, method=method)
            right = same_place(raw.modes[raw.labels[rows]], ends, h).mean()
            row(name, f"msjax, {method}", first, times[method], "", f"{right:.2%}")
        for title, peer in peers.installed(*data.shape).items():
            peer(z[:1000], 20)  # Compiles and imports.
            seconds, labels = clock(partial(peer, z, result.count))
            if seconds < 10:
                seconds = min(seconds, clock(partial(peer, z, result.count))[0])
            ratios = ", ".join(
                f"{seconds / t:.3g}x" + " exact" * (m == "exact") for m, t in times.items()
            )
            row(name, title, "", seconds, ratios, f"{label_accuracy(labels[rows], ends, h):.2%}")


def kernel(_):
    """Billions of pairs a second in exact sums, through the public interface."""
    n, m = (20_000, 20_000) if jax.default_backend() == "cpu" else (1_000_000, 200_000)
    header("d", "gradient", "with the Hessian", "KeOps, gradient", "plain vmap, gradient")
    for d in (2, 4, 10):
        data = sample(n, d)
        density = msjax.kde(data, method="exact")
        z = ((data - data.mean(0)) / density.bandwidth).astype(np.float32)
        rates = [
            n * m / timed(partial(f, data[:m]))[1] / 1e9
            for f in (density.gradient, density.hessian)
        ]
        keops = "-"
        if find_spec("pykeops"):
            keops = n * m / timed(partial(peers.keops_moments, z[:m], z))[1] / 1e9
        plain = timed(partial(peers.vmap_shift, *jax.device_put((z[:512], z))))[1]
        row(d, *rates, keops, n * 512 / plain / 1e9)


def accuracy(folder):
    """Labels that differ from the true flow's, up and down, for every checked row."""
    header("sample", "rows", "exact, up", "exact, down", "auto, up", "auto, down")
    for name, data in [*named((2000, d) for d in (1, 2, 4, 10)), *real_samples(folder)]:
        density, rows = msjax.kde(data), checked_rows(len(data), 1000)
        up, down = (truth(data, density.bandwidth, rows, sign) for sign in (1, -1))
        wrong = []
        for method in ("exact", "auto"):
            ms = msjax.morse_smale(density, data, method=method)
            # Raw basins: the truth does not merge extrema that float32 cannot tell apart.
            for basins, true in zip((side.basins for side in ms._sides), (up, down), strict=True):
                found = density.frame.to_data(basins.nodes.points[basins.labels[rows]])
                wrong.append(int((~same_place(found, true, density.bandwidth)).sum()))
        row(name, len(rows), *wrong)


def startup(_):
    """A new process: importing and one call, against importing JAX and starting its back end."""
    call = "import msjax, numpy as np\nrandom = np.random.default_rng(0)\n"
    call += "data = random.normal(size=(1000, 2)) + 4 * random.integers(2, size=(1000, 2))\n"
    call += f"msjax.mode_clustering(data, {RULE!r})"
    pairs = [
        [in_new_process(code)[0] for code in ("import jax; jax.devices()", call)] for _ in range(7)
    ]
    bare, first = map(statistics.median, zip(*pairs, strict=True))
    header("JAX alone, s", "msjax and a first call, s", "ratio")
    row(bare, first, first / bare)


def scale(_):
    """Each size in a new process, for its peak memory."""
    header("sample", "first call, s", "second call, s", "peak GiB", "modes")
    sizes = [
        (100_000, 3),
        (1_000_000, 3),
        (100_000, 4),
        (1_000_000, 4),
        (10_000_000, 2),
        (100_000, 20),
    ]
    for n, d in sizes:
        code = f"from measure import *\ndata = sample({n}, {d})\n"
        code += "first, later, c = timed(lambda: msjax.mode_clustering(data, RULE), 0)\n"
        _, peak, (first, later, modes) = in_new_process(code + "result = first, later, c.count")
        row(f"{n:,} × {d}", first, later, peak, modes)


def descent(_):
    """`morse_smale` on the rows of a sample, against their clustering."""
    header("sample", "clustering, s", "morse_smale, s", "ratio")
    for n, d in [(10_000, 2), (1_000_000, 2), (10_000, 3), (100_000, 3), (10_000, 4), (50_000, 4)]:
        data = sample(n, d, seed=41)
        up = timed(partial(msjax.mode_clustering, data, RULE), 1)[1]
        both = timed(lambda data=data: msjax.morse_smale(msjax.kde(data), data), 1)[1]
        row(f"{n:,} × {d}", up, both, both / up)


def hard(_):
    """A million points in the plane, with raw basins, and something awkward about them."""
    plain = sample(1_000_000, 2)
    h = msjax.select_bandwidth(plain)
    usual = msjax.mode_clustering(plain, h, min_size=1)
    header("case", "seconds", "modes", "labels as in the plain case", "smallest cluster")
    cases = [(kind, sample(1_000_000, 2, kind), h) for kind in ("bent", "wild row", "small group")]
    cases += [(f"bandwidth / {k}", plain, h / k) for k in (5, 10)]
    for name, data, bandwidth in cases:
        _, seconds, c = timed(partial(msjax.mode_clustering, data, bandwidth, min_size=1))
        same = f"{(c.labels == usual.labels).mean():.4%}" if bandwidth is h else "-"
        row(name, seconds, c.count, same, c.sizes.min())


def traced(_):
    """The main job under `jit`, from a NumPy array to NumPy labels."""
    header("sample", "first call, s", "later calls, s", "labels as in a direct call")
    on_cpu = jax.default_backend() == "cpu"
    for name, data in named([(10_000, 4), (1_000_000, 2)] if on_cpu else [(1_000_000, 4)]):
        run = jax.jit(lambda x: msjax.mode_clustering(x, RULE, max_modes=64).labels)
        first, later, labels = timed(lambda run=run, data=data: np.asarray(run(data)))
        row(
            name, first, later, f"{(labels == msjax.mode_clustering(data, RULE).labels).mean():.3%}"
        )


def topology(_):
    """What merging and the diagnostics cost, beside the clustering that they start from."""
    header(
        "sample", "raw modes", "flows alone, s", "with merging, s", "simplify, ms", "stability, s"
    )
    cases = [
        (10_000, 4, 1),
        (1_000_000, 2, 1),
        (1_000_000, 2, 5),
        (100_000, 3, 3),
        (100_000, 2, 20),
        (1_000_000, 2, 20),
        (10_000, 20, 1),
    ]
    for n, d, shrink in cases:
        data = sample(n, d)
        h = msjax.select_bandwidth(data) / shrink

        def flows(data=data, h=h):
            density = msjax.kde(data, h)
            return label_starts(roughly(landscape(density), density.points), density.points)

        _, alone, (extrema, *_) = timed(flows)
        _, whole, c = timed(partial(msjax.mode_clustering, data, h))
        check = timed(partial(msjax.stability, c))[1] if shrink == 1 and d < 5 else "-"
        name = f"{n:,} × {d}" + f", bandwidth / {shrink}" * (shrink > 1)
        row(
            name,
            extrema.valid.sum(),
            alone,
            whole,
            1e3 * timed(partial(c.simplify, 0.05))[1],
            check,
        )


def growth(_):
    """Time against n beside the peers, drawn in time.png."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    header("d", "n", "method", "seconds")
    colours = {}
    for d, axes in zip((2, 4), figure.subplots(1, 2, sharey=True), strict=True):
        lines = {}
        for n in (3_000, 10_000, 100_000, 1_000_000):
            data = sample(n, d)
            _, seconds, c = timed(partial(msjax.mode_clustering, data, RULE))
            times, z = {"msjax": seconds}, (data - data.mean(0)) / c.bandwidth
            for title, peer in peers.installed(n, d).items():
                peer(z[:1000], 20)
                times[title] = clock(partial(peer, z, c.count))[0]
            for title, seconds in times.items():
                lines.setdefault(title, []).append((n, seconds))
                row(d, n, title, seconds)
        for title, line in lines.items():
            colour = colours.setdefault(title, f"C{len(colours)}")
            style = "o-" if title == "msjax" or "mean shift" in title else "o--"
            axes.loglog(*zip(*line, strict=True), style, color=colour, label=title)
        axes.set(title=f"d = {d}", xlabel="rows")
    figure.axes[0].set_ylabel("seconds")
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, title="dashed: approximate", loc="outside right center", frameon=False)
    figure.savefig("time.png", dpi=120)


SECTIONS = clustering, kernel, accuracy, startup, scale, descent, hard, traced, topology, growth
