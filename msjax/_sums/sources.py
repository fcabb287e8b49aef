"""The Gaussians that are summed, and the one formula for them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays.algebra import ratio, squared_norm
from .._arrays.namespace import Array, Scalar, constant
from .._arrays.order import first_of_run
from .._arrays.rows import select, take, totals


class Kernels(NamedTuple):
    """Where sources differ in their width and height."""

    precisions: Float[Array, " n"]  # 1 / width². At most 1: the narrowest is the frame's unit.
    log_heights: Float[Array, " n"]  # -∞ for a row that has no kernel.


def log_kernel(squares: Array, precisions: Array | None = None, log_heights: Scalar = 0) -> Array:
    """The log of a Gaussian at these squared distances."""
    return log_heights - squares * (0.5 if precisions is None else precisions / 2)


class Sources(NamedTuple):
    """Weighted Gaussians in a frame, in spatial order. They need not be a user's rows."""

    points: Float[Array, "n d"]
    weights: Float[Array, " n"]
    responses: Float[Array, " n"] | None = None
    kernels: Kernels | None = None

    @property
    def present(self) -> Bool[Array, " n"]:
        return (self.weights > 0) & (self.kernels is None or self.kernels.log_heights > -np.inf)

    def terms(self, z: Float[Array, " d"]) -> tuple[Float[Array, ""], Float[Array, " n"]]:
        """The log of a factor, and each one's value at a point without it, to differentiate."""
        exponents = log_kernel(squared_norm(z - self.points), *self.kernels or ())
        top = constant(jnp.where(self.weights > 0, exponents, -np.inf).max())
        # The cap only reaches rows of weight 0, where an overflow would give NaN.
        return top, self.weights * jnp.exp(jnp.minimum(exponents - top, 60))

    def merged(self, most: int | None = None) -> "Sources":
        """Those that are present, which are at `most` so many, with equal points as one."""
        rows, real = select(self.present, most)
        points, weights, responses, kernels = take(self, rows)
        first, weights = first_of_run(points), weights * real
        merged = totals(first, weights, len(first))
        if responses is not None:
            responses = ratio(totals(first, weights * responses, len(first)), merged)
        rows, real = select(merged > 0)
        found = take(Sources(points, merged, responses, kernels), rows)
        return found._replace(weights=found.weights * real)
