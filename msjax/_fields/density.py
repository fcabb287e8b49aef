"""The Gaussian kernel density estimate."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, PRNGKeyArray

from .._arrays.namespace import Array, epsilon, is_traced, namespace, take
from .._inputs import Sample, as_count, as_key, as_sample, as_weights, check_memory
from .._sums.moments import LogSum
from .field import Jet
from .smoother import Smoother, placed, rounding


class Density(Smoother):
    """A kernel density estimate, made by `kde`.

    Attributes:
        bandwidth: the kernel's standard deviation in each column, or its covariance if
            it was given as a matrix.
    """

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        top, terms = self.terms(z)
        return top + jnp.log(terms.sum())

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], order: int = 2) -> Jet:
        return self.jet_of(z, self.sum(z, mask, order))

    @staticmethod
    def jet_of(z: Float[Array, "m d"], total: LogSum) -> Jet:
        xp, value = namespace(z), total.value.astype(z.dtype)
        *errors, slope = rounding(z, total)
        # The mean-shift step, whose length is `slope`, passes no data.
        reach = xp.maximum(1, slope / 2)
        return Jet(value, xp.ones_like(value), total.gradient, total.hessian, *errors, reach=reach)

    def log_density(self, points: Any) -> Float[Array, " m"]:
        """log p at each point. It stays finite however far the point is from the data."""
        return self._evaluate(points, 0, log=True)

    def sample(self, key: PRNGKeyArray, n: int) -> Float[Array, "n d"]:
        """Draw n points from the estimate."""
        n, xp = as_count(n, "n", 0), jnp if is_traced(self, key) else np
        check_memory(4 * n * self.dimension, "The sample", "Lower `n`.")
        pick, jitter = jax.random.split(as_key(key))
        # Two draws, since one float32 tells only eight million rows apart.
        coarse, fine = xp.asarray(jax.random.uniform(pick, (2, n)), float)
        total = xp.cumsum(xp.asarray(self.weights))
        rows = xp.searchsorted(total, (coarse + fine * epsilon()) * total[-1], side="right")
        noise = xp.asarray(jax.random.normal(jitter, (n, self.dimension)))
        return self.frame.to_data(take(xp.asarray(self.points), rows) + noise)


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
    return density_of(as_sample(data), bandwidth, weights, "data", method, mesh)


def density_of(
    sample: Sample,
    bandwidth: Any,
    weights: Any,
    name: str,
    method: str = "auto",
    mesh: Mesh | None = None,
) -> Density:
    n, d = sample.values.shape
    parts = placed(sample, as_weights(weights, n), None, bandwidth, name, method, mesh)
    total = namespace(parts["weights"]).log(parts["weights"].sum())
    unit = -total - parts["frame"].log_volume - d / 2 * np.log(2 * np.pi)
    return Density(**parts, unit=unit, baseline=np.float64(0), sign=1, decays=True)
