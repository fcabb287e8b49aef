"""Products and norms that are exact on a GPU, and whose derivatives are finite at 0."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .namespace import Array, Scalar, namespace

FEW_COLUMNS = 8  # A sum over so few fuses with its neighbours if it is written out.


def matmul(a: Array, b: Array) -> Array:
    """A matrix product in full precision: a GPU's default keeps three digits."""
    return a @ b if namespace(a, b) is np else jnp.matmul(a, b, precision="highest")


def squared_norm(rows: Array) -> Array:
    if namespace(rows) is np:  # Several times faster than a sum over a short axis.
        return np.einsum("...i,...i->...", rows, rows)
    if 0 < rows.shape[-1] <= FEW_COLUMNS:
        return reduce(jnp.add, jnp.unstack(rows * rows, axis=-1))
    return (rows * rows).sum(-1)


def length(rows: Array) -> Array:
    """The norm of each row. At 0 its derivative is 0, and not NaN."""
    return root(squared_norm(rows))


def root(a: Array) -> Array:
    """The square root, which is 0 with a derivative of 0 where `a` is not positive."""
    xp = namespace(a)
    return xp.where(a <= 0, 0, xp.sqrt(xp.where(a <= 0, 1, a)))


def ratio(a: Scalar, b: Scalar) -> Array:
    """a / b, or 0 where b is 0."""
    xp = namespace(a, b)
    return xp.where(b == 0, 0, a / xp.where(b == 0, 1, b))


def compose(axes: Float[Array, "m d k"], values: Float[Array, "m k"]) -> Float[Array, "m d d"]:
    """The symmetric matrix with these eigenvectors and eigenvalues."""
    return matmul(axes * values[:, None], axes.swapaxes(1, 2))


def sandwich(outer: Float[Array, "m d d"], inner: Float[Array, "m d d"]) -> Float[Array, "m d d"]:
    return matmul(matmul(outer, inner), outer)


def normalised(vectors: Float[Array, "m d"]) -> Float[Array, "m d"]:
    xp, tiny = namespace(vectors), np.finfo(vectors.dtype).tiny
    vectors = vectors / xp.maximum(abs(vectors).max(-1, keepdims=True), tiny)
    return vectors / xp.sqrt(xp.maximum(squared_norm(vectors), 1))[..., None]
