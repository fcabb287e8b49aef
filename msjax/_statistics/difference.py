"""Where two densities differ by more than chance."""

from typing import Any

from jaxtyping import Float, Int, PRNGKeyArray

from .._arrays import progress
from .._arrays.algebra import ratio
from .._arrays.entry import entry
from .._arrays.namespace import Array
from .._arrays.rows import totals
from .._fields.density import density_of
from .._fields.field import Field
from .._flow.landscape import landscape
from .._inputs.arguments import Sample, as_alpha, as_count, as_key, as_two_samples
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

    def significant(self, points: Any) -> Int[Array, " m"]:
        """+1 where x is significantly denser, -1 where y is, and otherwise 0."""
        values = self.field(points)
        return 1 * (values > self.threshold) - 1 * (values < -self.threshold)

    def _heading(self) -> list[str]:
        return [f"Density difference, significant beyond ±{self.threshold:.3g}"]

    def _tables(self) -> list[Table]:
        ms, fit = self.signature.complex, self.signature.fit
        columns = dict(
            volume=self.signature.volumes, positive=self.positive, negative=self.negative
        )
        return [Table("Cells, with their centres", ms.count, columns, fit.centres, fit.columns)]


@entry()
def density_difference(
    x: Any,
    y: Any,
    bandwidth: Any = None,
    *,
    key: PRNGKeyArray,
    alpha: Any = 0.05,
    bounds: Any = None,
    persistence: Any = 0.005,
    points: Any = None,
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
        bounds: the box; by default that around both samples, as in `morse_smale`.
        persistence: as in `signature`.
        points: as in `signature`.
        n_resamples: how many resamples set the threshold.
        max_extrema: as in `morse_smale`.
        max_cells: as in `morse_smale`.

    Example:
        >>> import jax, msjax
        >>> x = jax.random.normal(jax.random.key(0), (500,))
        >>> d = msjax.density_difference(x, x + 1, key=jax.random.key(1))
        >>> d.significant([-0.5, 0.5, 1.5])
        array([ 1,  0, -1])
    """
    alpha, sets, key = as_alpha(alpha), as_count(n_resamples, "n_resamples", 2), as_key(key)
    pooled, in_x = as_two_samples(x, y)
    density = density_of(pooled, bandwidth)
    p, q = (
        density_of(
            Sample(pooled.values[rows], pooled.columns, {name: slice(None)}), density.bandwidth
        )
        for name, rows in pooled.parts.items()
    )
    limits: Any = dict(max_extrema=max_extrema, max_cells=max_cells)
    ms = morse_smale(p - q, points, bounds=bounds, persistence=persistence, **limits)
    signature, values = summarised(ms, points is None)
    with progress.reporting("density_difference"):
        threshold = error_band(landscape(density, bounds), in_x, key, alpha, sets)
    beyond = (totals(ms.labels, 1, len(ms.sizes), sign * values > threshold) for sign in (1, -1))
    return DensityDifference(signature, threshold, *(ratio(count, ms.sizes) for count in beyond))
