"""The `"neighbours"` rule: the bandwidths that resolve the groups in a sample."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .._arrays.algebra import length, matmul, ratio
from .._arrays.keys import mix
from .._arrays.loops import repeat, scan, search
from .._arrays.namespace import Array, constant, namespace
from .._arrays.rows import quantile
from .._arrays.scaling import principal_axes
from .._sums.sources import log_kernel
from .ranges import Ranges
from .survey import ABSENT, MOST_ROWS, Neighbours, Survey, Texture, neighbours, survey, texture
from .ties import least_bandwidths

NOISE = 1e-13  # A column that varies by less than this share of itself holds only rounding errors.
SINGLE_NOISE = 1e-5  # The same for one that was computed in float32, and is not of whole numbers.
STEPS = 16  # To an octave. Results are rounded to them, so that the data's own rounding is lost.
BLUR = 1.2  # Least bandwidths, either way. That spreads a rounded value over more than its step.
LEAST_SCALE = 4  # Least bandwidths. A column that is mostly ties has little else to say.
SCALING_ROWS, SCALING_ROUNDS = 1536, 3  # Scales need only be right to a few tenths.
SCALING_PARTS = 32  # A neighbourhood holds one row in so many, to feel the shape of its group.
MOST_AXES = 16  # More principal axes add noise to every distance, and time to every step.
GRID_COLUMNS = 3  # In so few, a grid holds a fine density of any number of rows.
CHEAP = 10**9  # Rows times centres times columns that take a second or two on a CPU.
CENTRES_PER_ROOT = 24  # Times √n. Past `CHEAP`, resolution and time both grow slowly with n.
LEVERAGE = 3.0  # Usual distances from the centre. No row turns the axes more than one this far.
LISTED = 768  # Neighbours of a row that stand for its whole density.
FACTORS = [2 ** (step / 4) for step in range(-6, 9)]  # On the first guess.
OUTLIERS = 0.02  # The weight of a wide kernel in the likelihood, so that no lone row decides it.
SHARPNESS = 200  # Factors are averaged by their likelihood on so many rows, and so never jump.
SMOOTHER = 1.7  # Modes need so many times more rows under a kernel than the likelihood does.
FEWEST, MOST = 0.25, 12.0  # Rows under a kernel, against those under the first guess.


class FineBandwidth(NamedTuple):
    bandwidth: Float[Array, " d"]
    texture: Texture


def fine_bandwidth(
    data: Float[Array, "n d"], weights: Float[Array, " n"], spans: Ranges, rank: int
) -> FineBandwidth:
    """A bandwidth is a step function times its column's spread, which carries the derivatives.

    `rank` counts the columns of the space in which the kernels will be summed.
    """
    xp, share = namespace(data, weights), weights / weights.sum()
    data = data.copy() if xp is np else data  # Sums then round alike in any memory layout.
    size, span = constant((xp.maximum(-spans.least, spans.most), spans.most - spans.least))
    with np.errstate(over="ignore"):
        single = (data[:SCALING_ROWS] == data[:SCALING_ROWS].astype(np.float32)).all(0) & (span < 1)
    varies = span > xp.where(single, SINGLE_NOISE, NOISE) * size
    centred = (data - constant(spans.median)) * varies
    spread = xp.where(varies, matmul(share, abs(centred - matmul(share, centred))), 1)
    found = search(_in_spreads, centred / spread, weights, data[:, 0], rank)
    idle = xp.maximum(1, 1e3 * span)
    return found._replace(bandwidth=xp.where(varies, found.bandwidth * spread, idle))


def most_centres(n: int, d: int) -> int:
    """How many of n rows get a kernel in the default clustering. Its time is their product."""
    if d <= GRID_COLUMNS:
        return n
    affordable = CHEAP // (n * min(d, MOST_AXES))
    return min(max(int(CENTRES_PER_ROOT * n**0.5), affordable), MOST_ROWS)


def leading_axes(points: Float[Array, "n d"], weights: Array) -> Float[Array, "d axes"] | None:
    """The principal axes about 0, if there are more columns than a clustering uses."""
    if points.shape[1] <= MOST_AXES:
        return None
    xp, lengths = namespace(points, weights), length(points)
    most = LEVERAGE * xp.exp(matmul(weights, xp.log1p(lengths)) / weights.sum())
    return principal_axes(points / xp.maximum(lengths / most, 1)[:, None], weights, MOST_AXES)


def _in_spreads(
    points: Float[Array, "n d"], weights: Array, keys: Array, rank: int
) -> FineBandwidth:
    xp, sample = namespace(points, weights), survey(points, weights, keys)
    least = least_bandwidths(sample.points, sample.weights)
    # Ties would draw the likelihood to a bandwidth of 0, so they are spread out.
    noise = mix(np.arange(1, 1 + sample.points.size, dtype=np.uint32)) / 2**31 - 1
    blurred = sample._replace(points=sample.points + BLUR * least * noise.reshape(-1, len(least)))
    scales = _scales(blurred.first(SCALING_ROWS), least)

    axes = leading_axes(sample.points / scales, sample.weights)
    sample, blurred = sample.scaled(scales, axes), blurred.scaled(scales, axes)
    factor, m = _likeliest(blurred, xp.minimum((least > 0).sum(), MOST_AXES))
    observation = texture(sample).observation
    counts = sample.weights.sum() / sample.size / xp.maximum(observation, sample.lightest)
    n = sample.distinct * xp.maximum(counts, 1)
    if (most := most_centres(len(points), rank)) < len(points):
        n = xp.minimum(n, most)
    bandwidth = xp.maximum(factor * scales * (sample.size / n) ** (1 / (m + 6)), least)
    bandwidth, m = (xp.exp2(xp.round(STEPS * xp.log2(a)) / STEPS) for a in (bandwidth, m))
    # A column may vary only outside the survey.
    bandwidth = xp.where(least > 0, bandwidth, 1 + abs(points).max(0) / 8)
    return FineBandwidth(bandwidth, Texture(m, observation))


def _scales(sample: Survey, least: Float[Array, " d"]) -> Float[Array, " d"]:
    """Units in which neighbourhoods are round, so that far-apart groups do not shrink a column."""
    xp, varies = namespace(least), least > 0
    low, high = (quantile(sample.points, sample.weights > 0, share) for share in (0.1, 0.9))
    floor = xp.where(varies, LEAST_SCALE * least, 1)
    first, k = xp.maximum((high - low) / 2, floor), xp.maximum(sample.size // SCALING_PARTS, 1)

    def round_(_: Array, scales: Array) -> Array:
        z = (scaled := sample.scaled(scales)).points
        near = neighbours(scaled, SCALING_ROWS // SCALING_PARTS)
        offsets = z[near.rows] - z[: len(near.rows), None]
        squares = matmul(1.0 * (xp.arange(near.rows.shape[1]) < k), offsets**2)
        shares = ratio(squares, squares.sum(1, keepdims=True))
        logs = xp.log(scales / first) + matmul(near.shares, xp.log(shares + 1e-12)) / 2
        logs = logs - (logs * varies).sum() / xp.maximum(varies.sum(), 1)
        return xp.maximum(first * xp.exp(logs * varies), floor)

    return repeat(SCALING_ROUNDS, round_, first)


def _likeliest(sample: Survey, columns: Array) -> tuple[Array, Array]:
    """The bandwidth, by the leave-one-out likelihood, and the dimension at its scale."""
    xp, near = namespace(sample.points), neighbours(sample, LISTED)
    # In the plane, the best bandwidth for a gradient covers a multiple of n^¾ rows.
    k = xp.round(3.5 + sample.size**0.75 / 60).astype(int)
    k = xp.maximum(xp.minimum(k, sample.size - 1), 1)
    m, radii = near.dimension(k, columns), near.log_radius(k)
    # Too wide a kernel loses dense groups for good, while sparse ones can be widened later.
    densest = quantile(radii, near.shares > 0, 0.25) + np.log(2)
    guess = xp.exp(xp.minimum(matmul(near.shares, radii), densest)) / xp.sqrt(m + 2)

    factors = xp.asarray(FACTORS)
    logs = _log_densities(near, sample.weights, guess * factors) - columns * xp.log(factors)
    logs = xp.logaddexp(logs, np.log(OUTLIERS) + logs[:, FACTORS.index(2), None])
    weights = sample.weights[: len(logs)]
    fits = matmul(weights, logs - logs[:, -1:]) / weights.sum()
    odds = xp.exp(SHARPNESS * (fits - fits.max()))
    best = xp.exp((odds * xp.log(factors)).sum() / odds.sum())
    return guess * xp.clip(best * SMOOTHER ** (1 / m), FEWEST ** (1 / m), MOST ** (1 / m)), m


def _log_densities(near: Neighbours, weights: Array, widths: Array) -> Float[Array, "q widths"]:
    xp, nearest, precisions = namespace(near.squares), near.squares[:, :1], 1 / widths**2
    present, beyond = weights[near.rows] * (near.squares < ABSENT), near.squares - nearest
    beyond, present = xp.minimum(beyond, 1e20).astype(np.float32), present.astype(np.float32)

    def total(_: None, precision: Array) -> tuple[None, Array]:
        return None, xp.vecdot(xp.exp(xp.maximum(log_kernel(beyond, precision), -60)), present)

    sums = scan(total, None, precisions.astype(np.float32))[1].T
    return xp.log(sums + 1e-30) + xp.maximum(log_kernel(nearest, precisions), -100)
