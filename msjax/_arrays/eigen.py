"""Eigenvectors of many small symmetric matrices, which lie along the last axis."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from .devices import tuning
from .namespace import Array, epsilon

MOST_SWEEPS = 20  # Sweeps converge quadratically, so this only stops a matrix that holds NaN.
SETTLED = 300  # Times eps. A sweep that met no larger product was the last.
WRITTEN_OUT = range(7, 25)  # In these dimensions, a sum over columns is faster written out.


def row_products(a: Float[Array, "k d m"], b: Float[Array, "#k d m"]) -> Float[Array, "k m"]:
    """The inner product of each pair of rows, for inner loops, where it is worth compiling."""
    d = a.shape[1]
    if d not in WRITTEN_OUT:
        return (a * b).sum(1)
    return reduce(jnp.add, [a[:, j] * b[:, j] for j in range(d)])


def eigenvectors(
    matrix: Float[Array, "d d m"],
) -> tuple[Float[Array, "d m"], Float[Array, "d d m"]]:
    """Eigenvalues in no order, and their vectors as columns.

    A CPU's library takes one matrix at a time. Jacobi's rotations run across the matrices in
    vector registers instead, which is up to ten times as fast.
    """
    d = len(matrix)
    if not 1 < d <= tuning().largest_jacobi:
        axes, values = lax.linalg.eigh(jnp.transpose(matrix, (2, 0, 1)), symmetrize_input=False)
        return values.T, axes.transpose(1, 2, 0)

    # Shifted to be positive definite, a matrix's rows turn into its scaled eigenvectors
    # when pairs of them are rotated until all are orthogonal.
    shift = 1.25 * jnp.sqrt((matrix * matrix).sum((0, 1))) + 1e-18
    rows = jnp.pad(matrix / shift + np.eye(d)[..., None], ((0, d % 2), (0, 0), (0, 0)))
    half = len(rows) // 2

    # The angles are found a round ahead, so that they are not fused into each row's rotation.
    def round_(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        a, b, cos, sin, dot, worst = state
        a, b = cos * a - sin * b, sin * a + cos * b
        # As in a tournament, one stays and the others move round.
        if half > 1:
            a, b = jnp.concatenate([a[:1], b[:1], a[1:-1]]), jnp.concatenate([b[1:], a[-1:]])
        return a, b, *_rotation(a, b), jnp.maximum(worst, abs(dot))

    def sweep(state: tuple[Array, ...]) -> tuple[Array, ...]:
        left, *rest, worst = state
        return left - 1, *lax.fori_loop(0, 2 * half - 1, round_, (*rest, 0 * worst))

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[0] > 0) & (state[-1] > SETTLED * epsilon()).any()

    a, b = rows[:half], rows[half:]
    state = jnp.asarray(MOST_SWEEPS), a, b, *_rotation(a, b), jnp.ones_like(a[:, :1])
    rows = jnp.concatenate(lax.while_loop(unfinished, sweep, state)[1:3])[:d]
    axes = (rows * lax.rsqrt((rows * rows).sum(1, keepdims=True))).swapaxes(0, 1)
    return (axes * (matrix[:, :, None] * axes).sum(1)).sum(0), axes


def _rotation(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The cosine and sine of the least turn that makes each a orthogonal to its b, and a · b."""
    dot, gap = row_products(a, b)[:, None], row_products(b - a, b + a)[:, None] / 2
    tan = dot / (gap + jnp.where(gap < 0, -1, 1) * (jnp.sqrt(gap * gap + dot * dot) + 1e-18))
    cos = lax.rsqrt(1 + tan * tan)
    return cos, cos * tan, dot


def krylov_eigenvectors(
    matrix: Float[Array, "d d m"], given: list[Array], powers: int
) -> tuple[Float[Array, "k m"], Float[Array, "d k m"]]:
    """Within the span of the given vectors, and of so many powers of the matrix times the first.

    A function of the matrix times that vector lies nearly in it. A lacking direction gets -1.
    """
    basis, images = [], []
    for turn in range(powers + len(given)):
        new = images[-1] if 0 < turn <= powers else given[max(turn - powers, 0)]
        size = jnp.sqrt((new * new).sum(0))
        if basis:  # Twice, since once leaves what rounding has added.
            for known in [jnp.stack(basis)] * 2:
                new = new - (known * row_products(known, new[None])[:, None]).sum(0)
        left = jnp.sqrt((new * new).sum(0))
        basis.append(jnp.where(left > 1e-4 * size + 1e-18, new / left, 0))
        images.append(row_products(matrix, basis[-1][None]))
    basis, identity = jnp.stack(basis), np.eye(len(basis))[..., None]
    small = (basis[:, None] * jnp.stack(images)).sum(2) - identity * ~basis.any(1)
    values, axes = eigenvectors((small + small.swapaxes(0, 1)) / 2)
    return values, (basis[:, :, None] * axes[:, None]).sum(0)
