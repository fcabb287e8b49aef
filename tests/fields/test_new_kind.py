"""A new kind of field is one file. This one defines cos x + 2 cos y, in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import msjax
from msjax._arrays.namespace import namespace
from msjax._arrays.precise import precise
from msjax._fields.abstract import Jet
from msjax._fields.frame import Frame


class Waves(msjax.Field):
    amplitudes: np.ndarray

    def height(self, z):
        return (self.amplitudes * jnp.cos(z)).sum()

    def jet(self, z, mask, derivatives=2):
        xp = namespace(z)
        waves, zero = self.amplitudes * xp.cos(z), xp.zeros(len(z))
        slopes, curvature = -self.amplitudes * xp.sin(z), -waves[:, None] * xp.eye(2)
        return Jet(zero, waves.sum(1), slopes, curvature, zero + 1e-6, zero + 1e-6, zero + 0.5)


def waves(amplitudes, kind=Waves):
    frame, corners = Frame(precise(np.zeros(2)), np.ones(2)), np.array([[-1.0, -1], [7, 7]])
    return kind(frame, precise(corners), 0.0, 0.0, None, amplitudes)


def test_it_has_the_complex_the_stability_and_the_signature_of_the_same_function(cosines):
    f = waves(np.array([1.0, 2]))
    ours, true = msjax.signature(f), msjax.signature(cosines)
    assert (ours.complex.max_count, ours.complex.min_count, ours.complex.count) == (4, 9, 16)
    np.testing.assert_allclose(ours.complex.maxima, true.complex.maxima, atol=1e-4)
    np.testing.assert_array_equal(ours.complex.labels, true.complex.labels)
    np.testing.assert_allclose(ours.slopes, true.slopes, atol=1e-4)
    found = msjax.stability(ours.complex)
    assert (found.h_min, found.h_max) == pytest.approx((1, -1), abs=1e-3)
    assert (f - 2 * cosines)([0, 0]) == pytest.approx(-3)


def test_its_extrema_have_derivatives():
    def top(amplitudes):
        return msjax.flow(waves(amplitudes), [0.5, 0.5]).values[0]

    np.testing.assert_allclose(jax.grad(top)(jnp.array([1.0, 2])), [1, 1], atol=1e-5)


def test_one_that_lacks_a_method_cannot_be_made():
    class Unfinished(msjax.Field):
        amplitudes: np.ndarray
        height = Waves.height

    with pytest.raises(TypeError, match="abstract method 'jet'"):
        waves(np.ones(2), Unfinished)
