"""Data as users hold them give the clean data's answer, in every public function."""

import inspect
import tempfile
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import msjax

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
CENTRES = np.array([[0, 0], [4, 0.5], [1.5, 4]])
DISTINCT = CENTRES[np.arange(180) % 3] + 0.6 * RANDOM.normal(size=(180, 2))
COUNTS = RANDOM.integers(1, 3, 180)
X = DISTINCT.repeat(COUNTS, axis=0)
OTHER = CENTRES[np.arange(150) % 3] + 0.6 * RANDOM.normal(size=(150, 2)) + [0.3, 0]
NEW = CENTRES + [[0.4, 0.2], [-0.3, 0.4], [0.2, -0.5]]
BOX = np.array([[-1, -1], [5, 5]])


class Case(NamedTuple):
    """How the data are held. Each scene gives its answer in the clean data's units."""

    rows: np.ndarray = X
    weights: object = None
    origin: float = 0
    unit: np.ndarray = np.ones(2)
    named: bool = False
    one: object = 1.0  # A factor on bandwidths and weights, which a trace can hold.

    def held(self, points, columns="ba"):
        """Later frames have their columns in another order than the first."""
        points = self.origin + self.unit * points
        if not self.named:
            return points
        return pd.DataFrame(points, np.arange(len(points))[::-1], ["a", "b"])[list(columns)]

    def clean(self, points):
        return (points - self.origin) / self.unit

    x = property(lambda c: c.held(c.rows, "ab"))
    y = property(lambda c: c.origin + abs(c.rows[:, 0].clip(-9, 9) - 2) + c.rows[:, 1].clip(-9, 9))
    w = property(lambda c: c.one * (np.ones(len(c.rows)) if c.weights is None else c.weights))
    h = property(lambda c: c.one * 0.7 * c.unit)
    new = property(lambda c: c.held(NEW))
    box = property(lambda c: c.origin + c.unit * BOX)
    mass = property(lambda c: c.unit.prod())
    density = property(lambda c: msjax.kde(c.x, c.h, weights=c.w))
    clusters = property(lambda c: msjax.mode_clustering(c.x, c.h, weights=c.w, max_modes=4))


def kde(c):
    f = c.density
    return f(c.new) * c.mass, f.gradient(c.new) * c.mass * c.unit[None]


def field(c):
    unit = c.unit * c.one
    f = msjax.field(
        lambda x, unit: jnp.cos(x / unit).sum(), unit, bounds=c.unit * (BOX + [[0], [2]])
    )
    ms = msjax.morse_smale(f, max_extrema=9)
    return ms.max_count, ms.min_count, ms.count


def kernel_regression(c):
    return [msjax.kernel_regression(c.x, c.y, c.h, weights=c.w).gradient(c.new) * c.unit[None]]


def select_bandwidth(c):
    return [msjax.select_bandwidth(c.x, "neighbours", weights=c.w) / c.unit]


def flow(c):
    return [msjax.flow(c.density, c.new).values * c.mass]


def flow_lines(c):
    return [c.clean(msjax.flow_lines(c.density, c.new)[:, -1])]


def mode_clustering(c):
    found = c.clusters
    return found.predict(c.new), found.memberships(c.new)[:, :3], found.persistence[1:3] * c.mass


def morse_smale(c):
    ms = msjax.morse_smale(c.density, persistence=0.05, max_extrema=8)
    return ms.max_count, ms.max_persistence[1:3] * c.mass, ms.cells[ms.predict(c.new), 0]


def saddles(c):
    found = msjax.saddles(c.clusters, max_saddles=8)
    return found.values[:2] * c.mass, found.joins[:2]


def boundary(c):
    return [c.clean(msjax.boundary(c.clusters, n_points=64).points[0]).round()]


def skeleton(c):
    return [c.clean(msjax.skeleton(c.clusters).curves[0, ::32])]


def ridges(c):
    return [msjax.ridges(c.density, c.new).values * c.mass]


def grid_field(c):
    f = msjax.grid_field(c.origin + np.cos(np.arange(20).reshape(4, 5)), c.box)
    return [f.gradient(c.origin + c.unit * NEW) * c.unit[None]]


def stability(c):
    found = msjax.stability(msjax.morse_smale(c.density, bounds=c.box))
    return found.holds_d, np.log(found.h_min * c.mass**2)  # It is the least at some points only.


def projected_hessian(c):
    return [msjax.projected_hessian(c.density, c.new, [[1, 0]] * 3) * c.mass * c.unit[0] ** 2]


def fit_cells(c):
    labels = np.where(c.rows[:, 0] < 2, 0, np.where(c.rows[:, 0] < 9, 1, 2))
    fit = msjax.fit_cells(c.x, c.y - c.origin, labels, weights=c.w, num_cells=3)
    return fit.slopes[:2] * c.unit[None], fit.at(c.new, [0, 1, 0])


def morse_smale_regression(c):
    options = dict(
        weights=c.w, persistence=0.1, ridge=None if len(c.rows) > len(X) else 0.01, max_extrema=8
    )
    return [msjax.morse_smale_regression(c.x, c.y - c.origin, c.h, **options).predict(c.new)]


def signature(c):
    sig = msjax.signature(c.density, c.held(OTHER), bounds=c.box, max_extrema=8)
    return [sig.approximation(c.new) * c.mass]


def energy_test(c):
    return [msjax.energy_test(c.x, c.held(OTHER), key=KEY).distance]


def two_sample_test(c):
    t = msjax.two_sample_test(c.x, c.held(OTHER), c.h, key=KEY, n_permutations=99, max_cells=4)
    return t.y_sizes[:3], t.p_value


def compare_groups(c):
    groups = (np.sin(9 * c.rows[:, 0].clip(-9, 9)) > 0) | (c.rows[:, 1] > 3.8)
    donors = (50 * c.rows[:, 1]).astype(int) % 4
    g = msjax.compare_groups(c.x, groups, replicates=donors, bandwidth=c.h, key=KEY)
    return g.shares[:, :3], g.effects[:, :3]


def density_difference(c):
    d = msjax.density_difference(c.x, c.held(OTHER + [1, 0]), c.h, key=KEY, max_extrema=8)
    marked = (d.positive * d.signature.volumes).sum() / c.mass
    return d.significant(c.held(CENTRES + [1.8, 0])), marked > 1


def bootstrap(c):
    found = msjax.bootstrap(c.clusters, key=KEY, n_resamples=40)
    return found.significant[:3], found.root_persistence[1:3] * c.mass**0.5


def save(c):
    with tempfile.TemporaryDirectory() as folder:
        msjax.save(c.clusters, f"{folder}/c.npz")
        found = msjax.load(f"{folder}/c.npz")
    return found.predict(c.new), found.field(c.new) * c.mass, c.clean(found.modes[:3])


FUNCTIONS = [name for name in msjax.__all__ if inspect.isfunction(getattr(msjax, name))]
FUNCTIONS.remove("load")
# Each case, with its tolerance and the functions that do not promise it.
CASES = {
    "a far origin": (Case(origin=1e9), 1e-3, []),
    "a large unit": (Case(unit=np.array([1e8, 1])), 1e-3, ["energy_test"]),
    "a small unit": (Case(unit=np.array([1, 1e-8])), 1e-3, ["energy_test"]),
    "shuffled frames": (Case(RANDOM.permutation(X), named=True), 1e-3, []),
    "weights for repeats": (
        Case(DISTINCT, COUNTS),
        1e-3,
        ["energy_test", "two_sample_test", "compare_groups", "density_difference"],
    ),
    "a wild row": (Case(np.r_[X, [[1e4, 1e4]]]), 0.05, ["energy_test"]),
}


@cache
def clean(name):
    return globals()[name](Case())


def assert_clean(found, name, tolerance):
    for new, old in zip(found, clean(name), strict=True):
        old = np.asarray(old, float)
        np.testing.assert_allclose(np.asarray(new, float), old, atol=tolerance * abs(old).max())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_answer_is_that_of_the_clean_data(name, subtests):
    for title, (case, tolerance, exempt) in CASES.items():
        if name not in exempt:
            with subtests.test(title):
                assert_clean(globals()[name](case), name, tolerance)


# These carry no derivatives. `test_transformations.py` has the tests of two samples under `jit`.
UNTRACED = {"flow_lines", "boundary", "stability", "bootstrap", "compare_groups", "skeleton"}
UNTRACED |= {"energy_test", "two_sample_test", "density_difference", "save"}


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in UNTRACED])
def test_a_trace_keeps_the_digits_of_host_data_under_strict_modes(name, unoptimised):
    def scene(one):
        return globals()[name](Case(origin=1e9, unit=np.array([1e2, 1]), one=one))

    with jax.numpy_rank_promotion("raise"):
        found = jax.jvp(scene, (1.0,), (1.0,))[0]
    assert_clean(found, name, 3e-3)
