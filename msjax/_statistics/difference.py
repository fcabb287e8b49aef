"""Where two densities differ by more than chance."""

from typing import Any

from jaxtyping import Float, Int, PRNGKeyArray

from .._arrays import progress
from .._arrays.algebra import ratio
from .._arrays.entry import entry
from .._arrays.namespace import Array, Scalar
from .._arrays.rows import totals
from .._fields.density import density_of
from .._fields.domains import Support
from .._fields.field import Field
from .._flow.landscape import landscape
from .._inputs.arguments import as_alpha, as_count, as_key, as_two_samples
from .._inputs.types import Bandwidth, Bounds, Data
from .._summaries import Result, Table
from .._topology.complex import morse_smale
from .error_band import error_band
from .signature import Signature, summarised


class DensityDifference(Result):
    """The result of `density_difference`.

    Attributes:
        signature: the signature of p_x − p_y.
        threshold: the 1 − α quantile, over resamples, of the largest error in it.
        positive, negative: the share of each cell's volume where it lies above the
            threshold, and below its negative.
    """

    signature: Signature
    threshold: Float[Array, ""]
    positive: Float[Array, " k"]
    negative: Float[Array, " k"]

    @property
    def field(self) -> Field:
        """The difference, p_x − p_y."""
        return self.signature.complex.field

    def significant(self, points: Data) -> Int[Array, " m"]:
        """The sign of p_x − p_y where its size exceeds the threshold.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            +1 where x is significantly denser, -1 where y is, and otherwise 0.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import jax, msjax
            >>> d = msjax.density_difference([0] * 99, [3] * 99, 1.0, key=jax.random.key(0))
            >>> d.significant([0, 3])
            array([ 1, -1])
        """
        values = self.field(points)
        return 1 * (values > self.threshold) - 1 * (values < -self.threshold)

    def _heading(self) -> list[str]:
        return [f"Density difference, significant beyond ±{self.threshold:.3g}"]

    def _tables(self) -> list[Table]:
        sig, ms, fit = self.signature, self.signature.complex, self.signature.fit
        columns = dict(volume=sig.volumes, positive=self.positive, negative=self.negative)
        return [Table("Cells, with their centres", ms.count, columns, fit.centres, fit.columns)]


@entry()
def density_difference(
    x: Data,
    y: Data,
    bandwidth: Bandwidth = None,
    *,
    key: PRNGKeyArray,
    alpha: Scalar = 0.05,
    domain: Support = None,
    bounds: Bounds | None = None,
    persistence: Scalar = 0.005,
    points: Data | None = None,
    n_resamples: int = 500,
    max_extrema: int | None = None,
    max_cells: int | None = None,
) -> DensityDifference:
    """The signature of p_x − p_y, with the regions in which it is significant.

    Where the smoothed densities are equal, the chance of marking any region is about `alpha`.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: a second one, of shape (m, d).
        bandwidth: as in `kde`. Both samples share it; a rule is applied to the pooled sample.
        key: a JAX random key.
        alpha: the level.
        domain: as in `kde`.
        bounds: the box; by default that around both samples, as in `morse_smale`.
        persistence: as in `signature`.
        points: as in `signature`.
        n_resamples: how many resamples set the threshold.
        max_extrema: as in `morse_smale`.
        max_cells: as in `morse_smale`.

    Returns:
        The signature, the threshold, and each cell's share beyond it.

    Raises:
        ValueError: if the samples differ in their columns, or a value is not finite.
        TypeError: if `key` is not a JAX random key.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import jax, msjax
        >>> x = jax.random.normal(jax.random.key(0), (500,))
        >>> d = msjax.density_difference(x, x + 1, key=jax.random.key(1))
        >>> d.significant([-0.5, 0.5, 1.5])
        array([ 1,  0, -1])
    """
    alpha, sets, key = as_alpha(alpha), as_count(n_resamples, "n_resamples", 2), as_key(key)
    pooled, in_x = as_two_samples(x, y)
    density = density_of(pooled, bandwidth, domain)
    p, q = (density_of(pooled.part(name), density.bandwidth, domain) for name in "xy")
    limits: Any = dict(max_extrema=max_extrema, max_cells=max_cells)
    ms = morse_smale(p - q, points, bounds=bounds, persistence=persistence, **limits)
    signature, values = summarised(ms, points is None)
    with progress.reporting("density_difference"):
        threshold = error_band(landscape(density, bounds), in_x, key, alpha, sets)
    beyond = (totals(ms.labels, 1, len(ms.sizes), sign * values > threshold) for sign in (1, -1))
    return DensityDifference(signature, threshold, *(ratio(count, ms.sizes) for count in beyond))
