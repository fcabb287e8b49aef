"""Eigenvectors of many small symmetric matrices, which lie along the last axis."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from .devices import tuning
from .namespace import Array


def eigenvectors(
    matrix: Float[Array, "d d m"],
) -> tuple[Float[Array, "d m"], Float[Array, "d d m"]]:
    """Eigenvalues in no order, and their vectors as columns.

    A CPU's library takes one matrix at a time. Jacobi's rotations run across the matrices in
    vector registers instead, which is ten times as fast.
    """
    d = len(matrix)
    if not 1 < d <= tuning().largest_jacobi:
        axes, values = lax.linalg.eigh(matrix.transpose(2, 0, 1), symmetrize_input=False)
        return values.T, axes.transpose(1, 2, 0)

    # Shifted to be positive definite, a matrix's rows turn into its scaled eigenvectors
    # when pairs of them are rotated until all are orthogonal.
    shift = 1.25 * jnp.sqrt((matrix * matrix).sum((0, 1))) + 1e-18
    rows = jnp.pad(matrix / shift + np.eye(d)[..., None], ((0, d % 2), (0, 0), (0, 0)))
    half = len(rows) // 2
    sweeps = 1 + (d > 2) + math.ceil(math.log2(d)) + (d > 4) + (d > 8) + (matrix.dtype.itemsize > 4)

    # The angles are found a round ahead, so that they are not fused into each row's rotation.
    def round_(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        a, b, cos, sin = state
        a, b = cos * a - sin * b, sin * a + cos * b
        # As in a tournament, one stays and the others move round.
        if half > 1:
            a, b = jnp.concatenate([a[:1], b[:1], a[1:-1]]), jnp.concatenate([b[1:], a[-1:]])
        return a, b, *_rotation(a, b)

    state = rows[:half], rows[half:], *_rotation(rows[:half], rows[half:])
    rows = jnp.concatenate(lax.fori_loop(0, sweeps * (2 * half - 1), round_, state)[:2])[:d]
    axes = (rows * lax.rsqrt((rows * rows).sum(1, keepdims=True))).swapaxes(0, 1)
    return (axes * (matrix[:, :, None] * axes).sum(1)).sum(0), axes


def _rotation(a: Array, b: Array) -> tuple[Array, Array]:
    """The cosine and sine of the least turn that makes each a orthogonal to its b."""
    dot, gap = (a * b).sum(1, keepdims=True), ((b - a) * (b + a)).sum(1, keepdims=True) / 2
    tan = dot / (gap + jnp.where(gap < 0, -1, 1) * (jnp.sqrt(gap * gap + dot * dot) + 1e-18))
    cos = lax.rsqrt(1 + tan * tan)
    return cos, cos * tan
