"""The benchmarks of the default clustering. Each takes the folder of real samples or None."""

import runpy
from functools import partial

import jax
import numpy as np
import peers
from measure import clock, header, row, sample, timed
from sklearn.metrics import adjusted_rand_score

import msjax

GROUPS = "shapes", "cytometry", "tables"


def scores(folder):
    """The mean adjusted Rand index on the samples in `labelled`, by the `score.py` there."""
    scoring = runpy.run_path(str(folder / "labelled" / "score.py"))
    samples = {group: list(scoring["samples"](group)) for group in GROUPS}

    def mean(method, told, group, prepare):
        found = []
        for _, rows, references in samples[group]:
            rows = prepare(rows)
            if told:
                counts = [scoring["count"](reference) for reference in references]
                labels = {count: method(rows, count) for count in set(counts)}
                pairs = zip(counts, references, strict=True)
                found.append(max(scoring["score"](labels[k], [r]) for k, r in pairs))
            else:
                found.append(scoring["score"](method(rows, None), references))
        return float(np.mean(found))

    def ours(rows, count):
        return msjax.mode_clustering(rows, n_clusters=count).labels

    def standardised(rows):
        return (rows - rows.mean(0)) / np.where(rows.std(0) > 0, rows.std(0), 1)

    header("method", *GROUPS)
    for told, name in ((False, "msjax"), (True, "msjax, told the count")):
        row(name, *(mean(ours, told, group, np.asarray) for group in GROUPS))
        # A peer gets the better of its means on raw and on standardised columns.
        for title, peer in peers.defaults(told).items():
            forms = np.asarray, standardised
            row(title, *(max(mean(peer, told, g, form) for form in forms) for g in GROUPS))


def default(folder):
    """Seconds and the adjusted Rand index, with no argument but the data. Genie gets the count."""
    others = peers.defaults(False) | peers.defaults(True)
    others = {name: others[name] for name in ("HDBSCAN", "PLSCAN", "Genie") if name in others}
    header("sample", "first call", "msjax", *others)
    named = []
    for n, d in (1000, 2), (1_000_000, 2), (10_000, 4), (100_000, 4), (50_000, 20):
        data, _, groups = msjax.datasets.bent_mixture(jax.random.key(29), n, d)
        named.append((f"{n:,} × {d}", data, groups + 1))
    if folder:
        read = runpy.run_path(str(folder / "labelled" / "score.py"))["samples"]
        real = {name: (rows, labels[0]) for g in GROUPS[1:] for name, rows, labels in read(g)}
        named += [(name, *real[name]) for name in ("hipc_1228", "digits")]
    for name, data, groups in named:
        known = groups > 0
        first, later, c = timed(partial(msjax.mode_clustering, data), 5)
        results = [(later, c.labels)]
        for peer in others.values():
            peer(data[:1000], 2)  # Compiles and imports.
            results.append(clock(partial(peer, data, len(set(groups[known])))))
        scores = [adjusted_rand_score(groups[known], labels[known]) for _, labels in results]
        row(name, first, *(f"{t:.2g} ({s:.2f})" for (t, _), s in zip(results, scores, strict=True)))


def large(_):
    """Seconds for one call, after a smaller one, of the jobs that grow most with the sample."""
    plane, pooled, key = sample(10**6, 2, seed=29), sample(2 * 10**6, 4, seed=29), jax.random.key(0)
    clustering = msjax.mode_clustering(plane)
    jobs = {
        "`memberships`, 1,000,000 × 2": lambda part: clustering.memberships(plane[::part]),
        "`two_sample_test`, 1,000,000 + 1,000,000 × 4": lambda part: msjax.two_sample_test(
            pooled[:: 2 * part], pooled[1 :: 2 * part], key=key
        ),
    }
    for d in (7, 30):
        rows = sample(10**6, d, seed=29)
        jobs[f"default clustering, 1,000,000 × {d}"] = lambda part, x=rows: msjax.mode_clustering(
            x[::part]
        )
    header("job", "seconds")
    for name, job in jobs.items():
        job(50)
        row(name, clock(partial(job, 1))[0])


SECTIONS = scores, default, large
