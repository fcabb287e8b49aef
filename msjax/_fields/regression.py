"""Kernel regression, after Nadaraya and Watson."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from .._arrays.algebra import length
from .._arrays.entry import entry
from .._arrays.namespace import Array, constant, epsilon, namespace
from .._arrays.precise import about_middle
from .._inputs.arguments import as_response, as_sample, as_weights
from .._inputs.checks import check_aligned
from .._inputs.types import Bandwidth, Data, Method
from .._sums.moments import LogSum
from .abstract import Jet
from .domains import Support
from .placing import placing
from .smoother import Smoother, rounding

NEAR = 256  # The rounding of a sum's log, in units of eps, about 15 bandwidths from the data.


class KernelRegression(Smoother):
    """A kernel regression estimate, made by `kernel_regression`.

    Attributes:
        bandwidth: the kernel's standard deviation in each column, or its covariance if
            it was given as a matrix.
    """

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        terms = self.sources.terms(z)[1]
        return (terms * cast(Array, self.responses)).sum() / terms.sum()

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int = 2) -> Jet:
        xp, total = namespace(z), self.sum(z, mask, derivatives)
        value, gradient, hessian, *_ = cast(LogSum, total.mean)
        value = value.astype(z.dtype)
        value_error, gradient_error = ((1 + abs(value)) * error for error in rounding(z, total))
        if derivatives:
            # Far out the exponents are rough, but that only shows where responses compete.
            least = xp.minimum(value_error, (1 + abs(value)) * NEAR * epsilon())
            value_error = xp.maximum(least, value_error * xp.minimum(length(gradient), 1))
        reach = xp.minimum(xp.ones_like(value), self.frame.longest_step)
        along = self.frame.restricted(z, gradient, hessian)
        return Jet(0 * value, value, *along, value_error, gradient_error, reach)

    def refitted(self, x: Float[Array, "n d"], kept: Bool[Array, " n"]) -> Self:
        if self.points.shape != x.shape or not np.allclose(
            self.frame.from_data(x[self.order]), self.points
        ):
            return self
        return self.reweighted(self.weights * kept[self.order])


@entry()
def kernel_regression(
    x: Data,
    y: Data,
    bandwidth: Bandwidth = None,
    *,
    weights: Data | None = None,
    domain: Support = None,
    method: Method = "auto",
    mesh: Mesh | None = None,
) -> KernelRegression:
    """The kernel regression estimate, as a field.

    m(x) = Σ wᵢ yᵢ N(x; Xᵢ, H) / Σ wᵢ N(x; Xᵢ, H), where H is the covariance that `bandwidth` gives.
    Far from the data it is the response of the nearest row.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: one response for each row.
        bandwidth: as in `kde`, but None means `"cv"`.
        weights: one for each row. Only their ratios matter.
        domain: as in `kde`. A wall confines the flow, and reflects nothing.
        method: `"auto"` may skip distant rows or use a grid, and errs by less than 1e-3 of
            the spread of the responses nearby. `"exact"` sums every pair.
        mesh: as in `kde`.

    Returns:
        The estimate.

    Raises:
        ValueError: if a value is not finite, or the arguments differ in their rows.

    Source:
        The estimate of Nadaraya and Watson.

    Example:
        >>> import msjax
        >>> msjax.kernel_regression([0, 1, 2], [1, 2, 3], 0.1)([0.5, 10]).round(4)
        array([1.5, 3. ])
    """
    check_aligned(x=x, y=y, weights=weights)
    sample = as_sample(x, "x")
    y, weights = as_response(y, len(sample.values)), as_weights(weights, len(sample.values))
    xp, (origin, y) = namespace(y, weights), about_middle(y, weights)
    # Sums are rounded at the size of their terms, so the responses are centred first.
    baseline = constant(xp.sort(xp.where(weights > 0, y, xp.inf))[((weights > 0).sum() - 1) // 2])
    size = constant((weights * abs(y - baseline)).sum() / weights.sum())
    size = xp.where(size > 0, size, 1)
    scaled = (y - baseline) / size
    f = KernelRegression.of(placing(sample, weights, bandwidth, domain, scaled), method, mesh)
    return replace(f, unit=xp.log(size), baseline=origin.whole + baseline)
