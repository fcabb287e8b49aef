"""Adds a file for each kind that has none, with the answers that every later version must give.

    python tests/storage/write_files.py

A file that has been released is never written again.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import msjax

FOLDER = Path(__file__).parent / "format_1"
NEW = np.array([[0.3, 0.2], [3.5, 0.9], [1.2, 3.6]])


def waves():
    return msjax.field(lambda x: jnp.cos(x[0]) + 2 * jnp.cos(x[1]), bounds=([-1, -1], [7, 7]))


def makers():
    random, key = np.random.default_rng(0), jax.random.key(0)
    rows = np.array([[0, 0], [4, 0.5], [1.5, 4]])[np.arange(90) % 3] + random.normal(
        0, 0.5, (90, 2)
    )
    x = pd.DataFrame(rows, pd.Index([f"r{i}" for i in range(90)], name="id"), ["a", "$b$"])
    y, c = (abs(x.a - 2) + x["$b$"]).rename("height"), msjax.mode_clustering(x)
    ms, square = msjax.morse_smale(msjax.kde(x, 0.8), x), random.uniform(0, 4, (200, 2))
    values = np.where(np.arange(42) == 40, np.nan, np.cos(np.arange(42))).reshape(6, 7)
    return dict(
        density=lambda: msjax.kde(
            x, [[0.5, 0.2], [0.2, 0.4]], weights=1 + np.arange(90) % 2, adaptive=0.5
        ),
        local_mean=lambda: msjax.kernel_regression(x, y, 0.7, method="exact"),
        local_linear=lambda: msjax.kernel_regression(x, y, 0.9, degree=1),
        array=lambda: msjax.grid_field(values, ([0, 0], [5, 7]), periodic=[True, False]),
        sum=lambda: 3 * msjax.kde(x, 0.5) - msjax.kde(x[:40], 0.9),
        clustering=lambda: c,
        clustering_on_axes=lambda: msjax.mode_clustering(
            np.tile(rows, 9) + random.normal(0, 0.1, (90, 18))
        ),
        clustering_in_a_box=lambda: msjax.mode_clustering(
            x, 0.6, domain=msjax.Box(-2, 6, [True, False])
        ),
        clustering_on_a_sphere=lambda: msjax.mode_clustering(x, 0.6, domain=msjax.Sphere()),
        complex=lambda: ms,
        complex_of_a_function=lambda: msjax.morse_smale(waves(), rows),
        merge_tree=lambda: c.tree,
        flow=lambda: msjax.flow(c.field, x[:5]),
        saddles=lambda: msjax.saddles(c),
        boundary=lambda: msjax.boundary(c, n_points=16),
        stability=lambda: msjax.stability(ms),
        skeleton=lambda: msjax.skeleton(c),
        ridges=lambda: msjax.ridges(ms.field, x[:9]),
        cell_fit=lambda: msjax.fit_cells(x, y, c.labels),
        regression=lambda: msjax.morse_smale_regression(x, y),
        regression_by_flows=lambda: msjax.morse_smale_regression(
            square, abs(square.sum(1) - 4), n_cells=2
        ),
        regression_of_the_paper=lambda: msjax.morse_smale_regression(
            x, y, 0.8, persistence=0, ridge=0
        ),
        signature=lambda: msjax.signature(ms.field, x),
        energy_test=lambda: msjax.energy_test(x[:45], x[45:], key=key),
        two_sample_test=lambda: msjax.two_sample_test(x[:45], x[45:], key=key),
        group_comparison=lambda: msjax.compare_groups(
            x, ["u", 2] * 45, replicates=np.arange(90) % 10, clustering=c, key=key
        ),
        density_difference=lambda: msjax.density_difference(x[:45], x[45:] + 1, key=key, points=x),
        bootstrap=lambda: msjax.bootstrap(c, key=key, n_resamples=20),
    )


def answers(result):
    """What a user can read from it, or ask of it."""
    if isinstance(result, msjax.Field):
        return dict(values=result(NEW), gradients=result.gradient(NEW), bounds=result.bounds)
    found = {
        name: a
        for name, a in vars(result).items()
        if name[0] != "_" and np.asarray(a).dtype != object
    }
    if isinstance(result, msjax.Clustering | msjax.MorseSmale):
        new = np.tile(NEW, result.field.dimension // 2)
        found |= dict(predicted=result.predict(new), simplified=result.simplify(0.5).labels)
    if isinstance(result, msjax.Clustering):
        found |= dict(
            cut=result.cut(2).labels, background=result.background, strengths=result.strengths
        )
    if isinstance(result, msjax.MorseSmaleRegression):
        found |= dict(predicted=result.predict(NEW), intervals=result.predict_interval(NEW))
    return found


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in makers().items():
        if not (FOLDER / f"{name}.npz").exists():
            msjax.save(result := make(), FOLDER / f"{name}.npz")
            np.savez_compressed(FOLDER / f"{name}.answers.npz", **answers(result))
