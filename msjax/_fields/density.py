"""The Gaussian kernel density estimate."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .._arrays.devices import with_both_axes
from .._arrays.keys import spatial_order
from .._arrays.namespace import (
    Array,
    constant,
    epsilon,
    is_traced,
    namespace,
    squared_norm,
    take,
)
from .._inputs import (
    as_bandwidth,
    as_choice,
    as_count,
    as_sample,
    as_weights,
    check_memory,
    check_reach,
    is_exact,
)
from .._sums.gaussian_sum import Accuracy, GaussianSum, gaussian_sum
from .bandwidth import RULES, by_rule, ranges
from .field import Field, Jet
from .frame import Frame


class Density(Field):
    """A kernel density estimate, made by `kde`.

    Attributes:
        bandwidth: the kernel's standard deviation in each column, or its covariance if
            it was given as a matrix.
    """

    bandwidth: Array
    points: Float[Array, "n d"]  # The sample in the frame, in spatial order.
    weights: Float[Array, " n"]
    order: Int[Array, " n"]  # The row of the data that each of `points` came from.
    sum: GaussianSum

    @property
    def exact(self) -> bool:
        return self.sum.every_pair

    def tuned(self, evaluations: float, accuracy: Accuracy, exact: bool = False) -> Field:
        return dataclasses.replace(self, sum=self.sum.tuned(evaluations, accuracy, exact))

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        exponents = -squared_norm(z - self.points) / 2
        top = constant(jnp.where(self.weights > 0, exponents, -np.inf).max())
        # The cap only reaches rows of weight 0, where an overflow would give NaN.
        return top + jnp.log((self.weights * jnp.exp(jnp.minimum(exponents - top, 60))).sum())

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], order: int = 2) -> Jet:
        xp = namespace(z)
        value, gradient, hessian = self.sum(z, mask, order)
        value = value.astype(z.dtype)
        slope = xp.sqrt(squared_norm(gradient)) if order else xp.zeros_like(value)
        # Offsets are rounded at the size of a tile, and exponents at their own size.
        offset = xp.minimum(xp.sqrt(squared_norm(z)), 16)
        value_error = epsilon() * (4 + offset + 2 * abs(value))
        gradient_error = epsilon() * (4 + offset + 4 * slope)
        # The mean-shift step, whose length is `slope`, passes no data.
        reach = xp.maximum(1, slope / 2)
        return Jet(
            value, xp.ones_like(value), gradient, hessian, value_error, gradient_error, reach
        )

    def log_density(self, points: Any) -> Float[Array, " m"]:
        """log p at each point. It stays finite however far the point is from the data."""
        return self._evaluate(points, 0, log=True)

    def sample(self, key: PRNGKeyArray, n: int) -> Float[Array, "n d"]:
        """Draw n points from the estimate."""
        n, xp = as_count(n, "n", 0), jnp if is_traced(self, key) else np
        check_memory(4 * n * self.dimension, "The sample", "Lower `n`.")
        pick, jitter = jax.random.split(key)
        # Two draws, since one float32 tells only eight million rows apart.
        coarse, fine = xp.asarray(jax.random.uniform(pick, (2, n)), float)
        total = xp.cumsum(xp.asarray(self.weights))
        rows = xp.searchsorted(total, (coarse + fine * epsilon()) * total[-1], side="right")
        noise = xp.asarray(jax.random.normal(jitter, (n, self.dimension)))
        return self.frame.to_data(take(xp.asarray(self.points), rows) + noise)

    def reweighted(self, weights: Float[Array, " n"]) -> "Density":
        """The part of the estimate that comes from these weights, in the order of `points`."""
        mesh = self.sum.tiles.mesh
        total = gaussian_sum(constant(self.points), constant(weights), self.exact, mesh)
        return dataclasses.replace(self, weights=weights, sum=total)

    def __repr__(self) -> str:
        return f"<Density of {self.points.shape[-2]:,} points in {self.dimension} dimensions>"


def kde(
    data: Any,
    bandwidth: Any = None,
    *,
    weights: Any = None,
    method: str = "auto",
    mesh: Mesh | None = None,
) -> Density:
    """The Gaussian kernel density estimate of a sample, as a field.

    Args:
        data: a sample of shape (n, d), as an array, a list or a frame.
        bandwidth: the kernel's standard deviation, as a number or one for each column; its
            (d, d) covariance; or a rule of `select_bandwidth`. None means `"gradient"`.
        weights: one for each row. Only their ratios matter.
        method: `"auto"` may skip distant rows or use a grid, and keeps the log density
            within 1e-3. `"exact"` sums every pair.
        mesh: devices to share the sums, along axes named `"queries"` and `"sample"`.

    Example:
        >>> import msjax
        >>> p = msjax.kde([-1.0, 1.0], 0.5)
        >>> p([0.0, 1.0]).round(3)
        array([0.108, 0.399])
    """
    exact, mesh = is_exact(method), mesh and with_both_axes(mesh)
    values, columns = as_sample(data)
    n, d = values.shape
    weights = as_weights(weights, n)
    spans = ranges(values, weights)
    if bandwidth is None or isinstance(bandwidth, str):
        rule = as_choice("gradient" if bandwidth is None else bandwidth, "bandwidth", RULES)
        bandwidth = by_rule(rule, values, weights, spans)
    else:
        bandwidth = as_bandwidth(bandwidth, d, columns)

    xp = namespace(values, weights, bandwidth)
    frame = Frame(constant(spans.median), bandwidth)
    if bandwidth.ndim == 2:
        scale = xp.sqrt(xp.diag(bandwidth))
        normals = namespace(bandwidth).linalg.cholesky(bandwidth / scale / scale[:, None])
        frame = Frame(frame.origin, scale, normals)
    points = xp.asarray(check_reach(frame.from_data(values), "data", columns))
    order = spatial_order(constant(points))
    points, weights = take((points, xp.asarray(weights)), order)
    return Density(
        frame=frame,
        bounds=(spans.least, spans.most),
        unit=-xp.log(weights.sum()) - frame.log_volume - d / 2 * np.log(2 * np.pi),
        columns=columns,
        sign=1,
        decays=True,
        bandwidth=bandwidth,
        points=points,
        weights=weights,
        order=order,
        sum=gaussian_sum(constant(points), constant(weights), exact, mesh),
    )
