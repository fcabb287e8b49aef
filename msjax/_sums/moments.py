"""What a Gaussian sum returns, and how its moments are laid out."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from .._arrays.namespace import Array


class LogSum(NamedTuple):
    """s(z) = log Σ w exp(-|z - x|² / 2) and its derivatives. Those not asked for are None."""

    value: Float[Array, " m"]
    gradient: Float[Array, "m d"]
    hessian: Float[Array, "m d d"]


def factors(d: int, order: int) -> tuple[Int[np.ndarray, " k"], Int[np.ndarray, " k"]]:
    """Moment k is the mean of y[i[k]] y[j[k]], for y = (1, x - z). The first d + 1 have i = 0."""
    i, j = np.triu_indices(d + 1)
    count = (1, d + 1, len(i))[order]
    return i[:count], j[:count]


def from_moments(shift: Float[Array, " m"], sums: Float[Array, "k m"], d: int) -> LogSum:
    """The log's derivatives, from sums that were scaled by exp(-shift). Rows come last."""
    means = sums / sums[0]
    gradient = means[1 : d + 1] if len(sums) > 1 else None
    hessian = None
    if gradient is not None and len(sums) > d + 1:
        place = np.zeros((d + 1, d + 1), np.int32)
        i, j = factors(d, 2)
        place[i, j] = place[j, i] = np.arange(len(i))
        hessian = means[place[1:, 1:]] - gradient[:, None] * gradient - np.eye(d)[:, :, None]
    return LogSum(shift + jnp.log(sums[0]), gradient, hessian)
