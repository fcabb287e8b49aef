"""What a Gaussian sum returns, and how its moments are laid out."""

from functools import cache
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import squared_norm
from .._arrays.namespace import Array

NOT_ASKED = cast(Array, None)
"""Stands for a derivative that was not asked for. Whoever asked knows which those are."""


class LogSum(NamedTuple):
    """s(z) = log Σ w exp(-a |z - x|² / 2) and its derivatives.

    If the precisions a are not all 1, derivatives come with `precision`, their mean.
    If the rows carry responses, `mean` is their mean under those terms, with its derivatives.
    """

    value: Float[Array, " m"]
    gradient: Float[Array, "m d"]
    hessian: Float[Array, "m d d"]
    mean: "LogSum | None" = None
    precision: Float[Array, " m"] | None = None

    @property
    def slope(self) -> Float[Array, " m"]:
        return 0 * self.value if self.gradient is NOT_ASKED else squared_norm(self.gradient) ** 0.5


@cache
def factors(d: int, derivatives: int) -> tuple[Int[np.ndarray, " k"], Int[np.ndarray, " k"]]:
    """Moment k is of y[i[k]] y[j[k]], for y = (1, a (x - z)); i is 0 for the first d + 1."""
    i, j = np.array(np.triu_indices(d + 1), np.int32)  # JAX caches conversions of wider ones.
    count = (1, d + 1, len(i))[derivatives]
    return i[:count], j[:count]


def from_moments(
    shift: Float[Array, " m"], sums: Float[Array, "c k m"], d: int, adaptive: bool = False
) -> LogSum:
    """The derivatives, from sums that were scaled by exp(-shift). Rows come last.

    The first channel has the weights. A second has their products with the responses.
    If `adaptive`, one more moment comes last: that of the precisions.
    """
    means, value = sums / sums[0, 0], shift + jnp.log(sums[0, 0])
    means, precision = (means[:, :-1], means[0, -1]) if adaptive else (means, None)
    place = np.zeros((d + 1, d + 1), np.int32)
    i, j = factors(d, 2)
    place[i, j] = place[j, i] = np.arange(len(i))

    def unpack(means: Array) -> tuple[Array, Array]:
        first = means[1 : d + 1] if len(means) > 1 else NOT_ASKED
        return first, means[place[1:, 1:]] if len(means) > d + 1 else NOT_ASKED

    gradient, second = unpack(means[0])
    if len(sums) == 1:
        if second is not None:
            identity = np.eye(d)[:, :, None] * (1 if precision is None else precision[None, None])
            second = second - gradient[:, None] * gradient - identity
        return LogSum(value, gradient, second, None, precision)
    slope, bend = unpack(means[1] - means[1, 0] * means[0])  # Covariances with the response.
    if bend is not None:
        bend = bend - slope[:, None] * gradient - gradient[:, None] * slope
    return LogSum(value, gradient, NOT_ASKED, LogSum(means[1, 0], slope, bend))
