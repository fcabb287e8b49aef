"""Which points lie in the thin noise between or around the clusters."""

import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import length, ratio
from .._arrays.namespace import Array, namespace
from .._arrays.neighbours import nearest, sites
from .._arrays.rows import take, totals
from .._fields.density import Density
from .._flow.loop import resolution

TAIL = 12.0  # From the density that leaves out a tenth of a Gaussian to that for a hundredth.
ABOVE_SADDLE = 3.0  # A saddle in noise lies at the noise's usual height, about which it varies.
ACCURACY = 1e-3  # That of a density, below which nothing is left of it once a kernel is taken out.


def from_others(
    density: Density, heights: Array, rows: Array, own: Array | bool
) -> Float[Array, " m"]:
    """The heights at some points, less the kernel of the row that each is, where `own` holds."""
    xp, kernels = namespace(heights), density.kernels
    log_heights = 0 if kernels is None else take(kernels.log_heights, rows)
    share = take(density.weights, rows) * xp.exp(xp.minimum(log_heights - heights, 60))
    return heights + xp.log(xp.maximum(1 - share * own, ACCURACY))


def at_new_points(density: Density, z: Float[Array, "m d"]) -> Float[Array, " m"]:
    """`from_others` anywhere. A point that is a row of the sample gets that row's answer."""
    xp, everyone = namespace(z), namespace(z).ones(len(z), bool)
    rows = nearest(sites(density.points, xp.where(density.weights > 0, 0, -1)), z, everyone)
    own = length(z - take(density.points, rows)) < resolution() ** 2
    return from_others(density, density.heights_at(z), rows, own)


def floors(
    heights: Array, weights: Array, labels: Int[Array, " n"], saddles: Array, dimension: Array
) -> Float[Array, " k"]:
    """For each cluster, the height from others below which a point is background."""
    xp, top = namespace(heights), heights.max()
    sums = (totals(labels, a, len(saddles)) for a in (weights * xp.exp(heights - top), weights))
    mean = top + xp.log(ratio(*sums) + 1e-37)
    tenth = mean - 0.6 - 0.42 * dimension  # A fit to the χ² law of a Gaussian's log density.
    return xp.clip(saddles + np.log(ABOVE_SADDLE), tenth - np.log(TAIL), tenth)
