"""The Gaussian kernel density estimate."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .._arrays.entry import entry
from .._arrays.loops import scan
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, Scalar, constant, epsilon, for_call, is_traced, namespace
from .._arrays.rows import take, totals, unsort
from .._inputs.arguments import Sample, as_count, as_key, as_number, as_sample, as_weights
from .._inputs.checks import check_aligned, require
from .._inputs.types import Bandwidth, Data, Method
from .._sums.choice import suits_grid
from .._sums.gaussian_sum import Accuracy
from .._sums.moments import LogSum
from .._sums.sources import Kernels
from .._sums.votes import votes
from .abstract import Jet
from .domains import Support
from .frame import Frame
from .placing import Placing, placing
from .smoother import Smoother, rounding
from .walls import folded

TRACE = 1e-4  # Of a row's weight. The error that it adds to a share is a thousandth of that.


class Density(Smoother):
    """A kernel density estimate, made by `kde`.

    Attributes:
        bandwidth: the kernel's standard deviation in each column, or its covariance if
            it was given as a matrix.
    """

    sign, decays = 1, True

    @classmethod
    def of(cls, placed: Placing, method: Method = "auto", mesh: Mesh | None = None) -> Self:
        return super().of(placed, method, mesh)._normalised()

    def _normalised(self) -> Self:
        xp, logs = namespace(self.weights, self.frame.scale), self._log_integrals()
        top = constant(logs.max())
        return replace(self, unit=-top - xp.log((self.weights * xp.exp(logs - top)).sum()))

    def _log_integrals(self) -> Array:
        """Of each row's kernel, over the data's units."""
        precisions, log_heights = self.kernels or (np.ones(1), 0)
        log_widths = -namespace(precisions).log(precisions) / 2
        return log_heights + self.frame.log_mass(log_widths) + self.frame.log_volume

    @property
    @entry()
    def widths(self) -> Float[Array, " n"]:
        """The factor on the bandwidth of each row's kernel."""
        xp = namespace(self.weights)
        if self.kernels is None:
            return xp.ones_like(self.weights)
        usual = self.bandwidth[0] if self.bandwidth.ndim == 1 else self.bandwidth[0, 0] ** 0.5
        return unsort(self.kernels.precisions**-0.5, self.order) * (self.frame.scale[0] / usual)

    @property
    @entry()
    def masses(self) -> Float[Array, " n"]:
        """The integral of each row's kernel. They sum to 1."""
        return unsort(self._masses(), self.order)

    def _masses(self) -> Float[Array, " n"]:
        return self.weights * namespace(self.weights, self.unit).exp(
            self.unit + self._log_integrals()
        )

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        top, terms = self.frame.mirrored(self.sources)[0].terms(z)
        return top + jnp.log(terms.sum())

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int = 2) -> Jet:
        return density_jet(self.frame, z, self.sum(z, mask, derivatives))

    def own_points(self, most: int) -> Float[Array, "m d"]:
        n = len(self.order)
        return (
            unsort(self.points, self.order)
            if n <= most
            else self.points[np.arange(most) * n // most]
        )

    @property
    def voters(self) -> Bool[Array, " n"] | None:
        """The rows with a kernel, where those are only a draw."""
        return self.sources.present if self.most_kernels else None

    def votes(self, leaders: Int[Array, " n"], z: Array, mask: Array) -> Int[Array, " m"]:
        return votes(self.sources, leaders, z, mask)

    def heights_at(self, z: Float[Array, "m d"]) -> Float[Array, " m"]:
        """The height at points of the frame, with no derivative."""
        return self.for_values(len(z)).jet(z, namespace(z).ones(len(z), bool), 0).log_scale

    def shares(
        self, z: Float[Array, "m d"], labels: Int[Array, " n"], k: int
    ) -> Float[Array, "m k"]:
        """The part of the density at each point that comes from the rows of each of k labels."""
        xp = namespace(z, labels)
        # Padding has no kernel, and nor may a tiny cluster where only some rows carry one.
        present = totals(labels, 1, k, self.sources.present) > 0
        # A grid is good only near its sources, so each part keeps a trace of all the rows.
        trace = TRACE * suits_grid(replace(self.sum, accuracy=Accuracy.VALUE), len(z))

        def log_part(_: None, label: Array) -> tuple[None, Array]:
            members = labels == xp.where(present[label], label, present.argmax())
            return None, self.reweighted(self.weights * (members + trace)).derivative(
                z, 0, log=True
            )

        logs = xp.where(present[:, None], scan(log_part, None, xp.arange(k))[1], -np.inf)
        parts = xp.exp(logs - constant(logs.max(0)))
        parts = xp.maximum(parts - parts.sum(0) * (trace / (1 + trace * present.sum())), 0)
        return (parts / parts.sum(0)).T

    def effective_rows(self, z: Array, heights: Array, mask: Array) -> Float[Array, " m"]:
        """(Σ w K)² / Σ w K² at points whose heights are known: the rows that make up each."""
        kernels = self.kernels and self.kernels._replace(log_heights=2 * self.kernels.log_heights)
        squared = replace(self, kernels=kernels).narrowed(0.5**0.5)
        xp, frame = namespace(z), self.frame
        jet = squared.jet(z / 0.5**0.5, mask)  # By the program that polished them.
        rows = xp.exp(xp.where(mask, 2 * heights - jet.log_scale, 0))
        if frame.walls is None:
            return rows
        # A row and its image vary together.
        gaps = (z[:, None, : self.dimension] - frame.wall_places).T / (
            1 if jet.width is None else jet.width
        )
        return rows / (1 + xp.exp(-(gaps.T**2)) * frame.walls.present).prod((1, 2))

    def narrowed(self, factor: Scalar) -> "Density":
        """With every kernel's width multiplied by `factor`."""
        bandwidth = self.bandwidth * factor**self.bandwidth.ndim
        return replace(self, bandwidth=bandwidth)._in_units_of(factor)

    def _in_units_of(self, width: Scalar) -> "Density":
        frame = replace(self.frame, scale=self.frame.scale * width)
        moved = replace(self, frame=frame, points=self.points / width)
        return moved.reweighted(self.weights)._normalised()

    def widened(self, widths: Float[Array, " n"], power: Scalar, factors: Scalar = 1) -> "Density":
        """With each row's kernel so many times as wide, and `factors` / widths^`power` as high."""
        xp = namespace(widths, self.points, power)
        used = self.weights * factors > 0
        least = constant(xp.where(used, widths, np.inf).min())
        logs = xp.log(xp.where(used, widths / least, 1))
        heights = xp.where(factors > 0, xp.log(xp.where(used, factors, 1)) - power * logs, -np.inf)
        return replace(self, kernels=Kernels(xp.exp(-2 * logs), heights))._in_units_of(least)

    def log_density(self, points: Data) -> Float[Array, " m"]:
        """log p at each point. It stays finite however far the point is from the data.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The logarithms.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> msjax.kde([0.0], 1.0).log_density([100.0]).round(1)
            array([-5000.9])
        """
        return self._evaluate(points, 0, log=True)

    @entry()
    def sample(self, key: PRNGKeyArray, n: int) -> Float[Array, "n d"]:
        """Draw from the estimate: a row by its mass, plus noise from its kernel.

        Args:
            key: a JAX random key.
            n: how many points to draw.

        Returns:
            The points, in the data's units.

        Raises:
            TypeError: if `key` is not a JAX random key.

        Example:
            >>> import jax, msjax
            >>> msjax.kde([7.0], 0.01).sample(jax.random.key(0), 2).round().ravel()
            array([7., 7.])
        """
        n, xp = as_count(n, "n", 0), jnp if is_traced(self, key) else np
        check_memory(4 * n * self.dimension, "The sample", "Lower `n`.")
        pick, jitter = jax.random.split(as_key(key))
        # Two draws, since one float32 tells only eight million rows apart.
        coarse, fine = xp.asarray(jax.random.uniform(pick, (2, n)), float)
        total = xp.cumsum(xp.asarray(self._masses()))
        rows = xp.searchsorted(total, (coarse + fine * epsilon()) * total[-1], side="right")
        frame, precisions = self.frame, self.kernels.precisions if self.kernels else np.ones(1)
        centres, precisions = take((xp.asarray(self.points), xp.asarray(precisions)), rows)
        z = frame.scattered(jitter, centres, precisions[:, None] ** -0.5)
        return frame.to_data(folded(frame.walls, frame.wall_places, z) if frame.walls else z)


@entry()
def kde(
    data: Data,
    bandwidth: Bandwidth = None,
    *,
    weights: Data | None = None,
    adaptive: Scalar = 0.0,
    domain: Support = None,
    method: Method = "auto",
    mesh: Mesh | None = None,
) -> Density:
    """The Gaussian kernel density estimate of a sample, as a field.

    p(x) = Σ wᵢ N(x; Xᵢ, H) / Σ wᵢ, where H is the covariance that `bandwidth` gives.

    Args:
        data: a sample of shape (n, d), as an array, a list or a frame.
        bandwidth: the kernel's standard deviation, as a number or one for each column; its
            (d, d) covariance; or a rule of `select_bandwidth`. None means `"gradient"`.
        weights: one for each row. Only their ratios matter.
        adaptive: from 0 to 1. A row's bandwidth is multiplied by (p / g) to the power
            −`adaptive`, where p is the estimate with one bandwidth at that row, and g its
            geometric mean over the rows. ½ is the rule of Abramson (1982).
        domain: where the data can lie, as a `Box` or a `Sphere`; by default anywhere.
        method: `"auto"` may skip distant rows or use a grid, and keeps the log density
            within 1e-3. `"exact"` sums every pair.
        mesh: devices to share the sums, along axes named `"queries"` and `"sample"`.

    Returns:
        The estimate, which can be called, differentiated and combined with other fields.

    Raises:
        TypeError: if `data` is not numeric.
        ValueError: if a value is not finite, a weight is negative, the bandwidth is not
            positive, or a row lies outside the domain.

    Example:
        >>> import msjax
        >>> p = msjax.kde([-1.0, 1.0], 0.5)
        >>> p([0.0, 1.0]).round(3)
        array([0.108, 0.399])
    """
    check_aligned(data=data, weights=weights)
    power = as_number(adaptive, "adaptive", 0)
    power = require(power, power <= 1, "adaptive", "is too high", "Pass a power from 0 to 1.")
    sample = as_sample(data)
    shares = as_weights(weights, len(sample.values))
    pilot = Density.of(placing(sample, shares, bandwidth, domain), method, mesh)
    if namespace(power) is np and power == 0:
        return pilot
    pilot, power = for_call((pilot, power))
    logs = pilot.derivative(pilot.points, 0, log=True) * (pilot.weights > 0)
    logs = logs - (pilot.weights * logs).sum() / pilot.weights.sum()
    widths = namespace(logs).exp(-power * logs * (pilot.weights > 0))
    return pilot.widened(widths, pilot.dimension)


def density_of(sample: Sample, bandwidth: Bandwidth, domain: Support) -> Density:
    return Density.of(placing(sample, np.ones(len(sample.values)), bandwidth, domain))


def density_jet(frame: Frame, z: Float[Array, "m d"], total: LogSum) -> Jet:
    xp, value = namespace(z), total.value.astype(z.dtype)
    width = None if total.precision is None else xp.maximum(total.precision, 1e-30) ** -0.5
    # The mean-shift step, whose length is the slope, passes no data.
    unit = 1 if width is None else width
    along = LogSum(total.value, *frame.restricted(z, *total[1:3]))
    reach = xp.minimum(unit * xp.maximum(1, unit * along.slope / 2), frame.longest_step)
    return Jet(value, xp.ones_like(value), *along[1:3], *rounding(z, total), reach, width)
