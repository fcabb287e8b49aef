import jax.numpy as jnp
import numpy as np
import pytest

import msjax


@pytest.mark.parametrize("side", ["descending", "ascending"])
def test_the_skeleton_of_cosines_runs_along_the_axes(cosines, side):
    ms = msjax.morse_smale(cosines)
    s, extrema = msjax.skeleton(ms, side), ms.maxima if side == "descending" else ms.minima
    np.testing.assert_allclose(s.curves[:, [0, -1]], extrema[s.joins], atol=1e-4)
    np.testing.assert_allclose(s.curves[:, 128], msjax.saddles(ms, side).points, atol=1e-6)
    np.testing.assert_allclose(s.profiles, np.cos(s.curves) @ [1, 2], atol=1e-5)
    np.testing.assert_allclose(s.lengths, abs(s.curves[:, 0] - s.curves[:, -1]).sum(1), rtol=1e-3)
    assert len(msjax.plot.skeleton(s).collections[1].get_segments()) == len(s.joins)


def test_a_skeleton_follows_a_bend_through_the_modes_that_were_merged():
    angles = np.repeat([0, 0.5, 1, 1.5, 2.3, 2.8], [9, 5, 6, 5, 5, 8])
    c = msjax.mode_clustering(10 * np.c_[np.cos(angles), np.sin(angles)], 1.5, n_clusters=2)
    s = msjax.skeleton(c)
    assert c.tree.count == 6 and s.joins.tolist() == [[0, 1]]
    np.testing.assert_allclose(s.curves[0, [0, -1]], c.modes, atol=1e-6)
    assert np.hypot(*s.curves[0].T).min() > 9.1 and s.lengths[0] == pytest.approx(27.6, rel=0.02)


def test_one_cluster_has_an_empty_skeleton():
    s = msjax.skeleton(msjax.mode_clustering([[0, 0], [1, 1]], 2))
    assert s.curves.shape == (0, 257, 2) and msjax.plot.skeleton(s)


def test_the_ridge_of_a_ring_is_a_circle():
    f = msjax.field(lambda x: jnp.exp(-((jnp.hypot(*x) - 2) ** 2)), bounds=([-4, -4], [4, 4]))
    r = msjax.ridges(f, np.random.default_rng(0).normal(size=(99, 2)) / 9 + [1.2, 1.4])
    assert r.converged.all()
    np.testing.assert_allclose(np.hypot(*r.points.T), 2, atol=1e-4)
    np.testing.assert_allclose((r.directions * r.points).sum(1), 0, atol=1e-3)


def test_a_ridge_on_the_sphere_crosses_the_date_line():
    random = np.random.default_rng(0)
    x = np.c_[random.uniform(140, 220, 600), random.normal(30, 1, 600)]
    r = msjax.ridges(p := msjax.kde(x, 3, domain=msjax.Sphere()))
    inner = abs(x[:, 0] - 180) < 30
    assert r.converged[inner].all() and abs(r.points[inner, 1] - 30).max() < 0.5
    across = r.directions[inner] @ [[0, 1], [-1, 0]]
    assert (msjax.projected_hessian(p, r.points[inner], across) < 0).all()
    assert abs((p.gradient(r.points[inner]) * across).sum(1) / r.values[inner]).max() < 1e-3
    assert len(msjax.plot.ridges(r).collections[1].get_offsets()) == r.converged.sum()
