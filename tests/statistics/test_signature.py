import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import msjax


def test_cosines_have_their_closed_form():
    f = msjax.field(
        lambda x: jnp.cos(x[0]) + 2 * jnp.cos(x[1]), bounds=([0, 0], [2 * np.pi, np.pi])
    )
    sig = msjax.signature(f)
    slope = 24 / np.pi**3  # That of the best line through the cosine on [0, π].
    np.testing.assert_allclose(sig.slopes, slope * np.array([[-1, -2], [1, -2]]), rtol=2e-3)
    np.testing.assert_allclose(sig.strengths, slope * 5**0.5, rtol=2e-3)
    np.testing.assert_allclose(sig.volumes, np.pi**2, rtol=2e-3)
    np.testing.assert_array_equal(sig.edges, [[0, 2], [1, 2]])
    nodes = np.r_[sig.complex.maxima, sig.complex.minima]
    np.testing.assert_allclose(pdist(sig.positions), pdist(nodes))
    assert sig.approximation([[np.pi / 2, np.pi / 2]]) == pytest.approx(0, abs=2e-3)


def test_positions_are_classical_scaling():
    centres = np.random.default_rng(0).normal(size=(5, 4)) * 4
    sig = msjax.signature(msjax.kde(centres, 1.0), np.r_[centres + 0.5, centres - 0.5])
    nodes = np.r_[sig.complex.maxima, sig.complex.minima]
    centred = nodes - nodes.mean(0)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    np.testing.assert_allclose(pdist(sig.positions), pdist(vectors[:, -2:] * values[-2:] ** 0.5))


def test_slopes_of_tiny_fields_survive():
    sig = msjax.signature(
        1e-200 * msjax.field(lambda x: 3 * x[0] + 4 * x[1], bounds=([0, 0], [1, 1]))
    )
    assert sig.strengths[0] * 1e200 == pytest.approx(5, rel=1e-4)
