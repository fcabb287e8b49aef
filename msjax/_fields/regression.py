"""Kernel regression: a local mean, after Nadaraya and Watson, or a local plane."""

from dataclasses import replace
from typing import Self, cast

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from .._arrays.algebra import length, matmul
from .._arrays.entry import entry
from .._arrays.namespace import Array, Scalar, constant, epsilon, namespace
from .._arrays.precise import about_middle
from .._inputs.arguments import as_count, as_response, as_sample, as_weights
from .._inputs.checks import check_aligned
from .._inputs.types import Bandwidth, Data, Method
from .._sums.gaussian_sum import Accuracy
from .._sums.local_planes import local_planes
from .._sums.moments import LogSum
from .abstract import Jet
from .domains import Support
from .placing import Placing, placing
from .smoother import Smoother, rounding

NEAR = 256  # The rounding of a sum's log, in units of eps, about 15 bandwidths from the data.
# Of the kernel's variance, or the sample's if that is less. Where rows span too few directions
# to be seen in float32, this ridge leaves a local plane level.
STEADY = 1e-4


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
        total = self.sum(z, mask, derivatives)
        return self._jet(z, total, cast(LogSum, total.mean), derivatives)

    def _jet(self, z: Array, total: LogSum, fit: LogSum, derivatives: int, gain: Scalar = 1) -> Jet:
        xp, (value, gradient, hessian, *_) = namespace(z), fit
        value = value.astype(z.dtype)
        value_error, gradient_error = ((1 + abs(value)) * error for error in rounding(z, total))
        if derivatives:
            # Far out the exponents are rough, but that only shows where responses compete.
            least = xp.minimum(value_error, (1 + abs(value)) * NEAR * epsilon())
            value_error = xp.maximum(least, value_error * xp.minimum(length(gradient), 1))
        reach = xp.minimum(xp.ones_like(value), self.frame.longest_step)
        along = self.frame.restricted(z, gradient, hessian)
        return Jet(0 * value, value, *along, gain * value_error, gain * gradient_error, reach)

    def refitted(self, x: Float[Array, "n d"], kept: Bool[Array, " n"]) -> Self:
        own = len(x) == len(self.order) and np.allclose(
            self.frame.from_data(x[self.order]), self.points
        )
        return self.reweighted(self.weights * kept[self.order]) if own else self

    @classmethod
    def through(cls, placed: Placing, y: Array, method: Method, mesh: Mesh | None = None) -> Self:
        weights = placed.weights
        xp, (origin, y) = namespace(y, weights), about_middle(y, weights)
        # Sums are rounded at the size of their terms, so the responses are centred first.
        middle = ((weights > 0).sum() - 1) // 2
        baseline = constant(xp.sort(xp.where(weights > 0, y, xp.inf))[middle])
        size = constant((weights * abs(y - baseline)).sum() / weights.sum())
        size = xp.where(size > 0, size, 1)
        f = cls.of(placed._replace(responses=(y - baseline) / size), method, mesh)
        return replace(f, unit=xp.log(size), baseline=origin.whole + baseline)


class LocalLinear(KernelRegression):
    """`kernel_regression` of degree 1."""

    def _ridge(self) -> Float[Array, " d"]:
        xp, shares = namespace(self.points, self.weights), self.weights / self.weights.sum()
        variances = matmul(shares, (self.points - matmul(shares, self.points)) ** 2)
        return STEADY * xp.clip(variances, 1e-12, 1)

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        terms, y = self.sources.terms(z)[1], cast(Array, self.responses)
        shares = terms / terms.sum()
        centre, mean = matmul(shares, self.points), matmul(shares, y)
        v = self.points - centre
        spread = matmul(v.T * shares, v) + jnp.diag(self._ridge())
        return mean + matmul(z - centre, jnp.linalg.solve(spread, matmul(v.T * shares, y - mean)))

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int = 2) -> Jet:
        total = self.sum(z, mask, 1)
        fit, gain = local_planes(self.sum.tiles, self._ridge(), z, mask, total, derivatives)
        return self._jet(z, total, fit, derivatives, gain)

    def _tuned(self, evaluations: float, accuracy: Accuracy, exact: bool) -> Self:
        return self


@entry()
def kernel_regression(
    x: Data,
    y: Data,
    bandwidth: Bandwidth = None,
    *,
    degree: int = 0,
    weights: Data | None = None,
    domain: Support = None,
    method: Method = "auto",
    mesh: Mesh | None = None,
) -> KernelRegression:
    """The kernel regression estimate, as a field.

    m(x) = Σ wᵢ yᵢ N(x; Xᵢ, H) / Σ wᵢ N(x; Xᵢ, H), where H is the covariance that `bandwidth` gives.
    With `degree=1` it is the height at x of the plane that least squares fits under those weights,
    which has no bias from a slope, even at the edge of the data. Far from the data either is the
    response of the nearest row.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: one response for each row.
        bandwidth: as in `kde`, but None means `"cv"`.
        degree: 0 for a local mean, or 1 for a local plane. The plane has a ridge of 1e-4 of the
            kernel's variance, and takes no grid, so it is slower on large samples.
        weights: one for each row. Only their ratios matter.
        domain: as in `kde`. A wall confines the flow, and reflects nothing.
        method: `"auto"` may skip distant rows or use a grid, and errs by less than 1e-3 of
            the spread of the responses nearby. `"exact"` sums every pair.
        mesh: as in `kde`.

    Returns:
        The estimate.

    Raises:
        ValueError: if a value is not finite, the arguments differ in their rows, or `degree`
            is neither 0 nor 1.

    Source:
        Degree 0 is the estimate of Nadaraya and Watson.

    Example:
        >>> import msjax
        >>> msjax.kernel_regression([0, 1, 2], [1, 2, 3], 0.1)([0.5, 10]).round(4)
        array([1.5, 3. ])
    """
    check_aligned(x=x, y=y, weights=weights)
    sample = as_sample(x, "x")
    y, weights = as_response(y, len(sample.values)), as_weights(weights, len(sample.values))
    if as_count(degree, "degree", 0) > 1:
        raise ValueError(f"`degree` is {degree}. Pass 0 for a local mean, or 1 for a local plane.")
    placed = placing(sample, weights, bandwidth, domain, y)
    return (KernelRegression, LocalLinear)[degree].through(placed, y, method, mesh)
