"""The plane that fits the responses under the kernel at each query, and how its height moves."""

from functools import partial
from typing import cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays.algebra import matmul
from .._arrays.batches import map_rows
from .._arrays.devices import sum_over_sample, tuning
from .._arrays.distances import offsets, squared_distances
from .._arrays.namespace import Array, epsilon
from .._arrays.precise import Precise, split
from .by_tiles import fold, whole_pairs
from .moments import NOT_ASKED, LogSum
from .pairs import Pairs
from .skipping import bounds, needed
from .sources import log_kernel
from .tiles import Tiles

SECONDS = 4e-9  # For a pair, on a CPU.


def local_planes(
    tiles: Tiles,
    ridge: Float[Array, " d"],
    z: Float[Array, "m d"],
    mask: Bool[Array, " m"],
    total: LogSum,
    derivatives: int,
) -> tuple[LogSum, Float[Array, " m"]]:
    """The height with its derivatives, and by how much it magnifies the responses' rounding.

    `total` is the sum of the kernels, with its gradient. `ridge` adds to their variances.
    """
    rows, tile = (split(z), total.value, total.gradient), tuning().queries
    cost = SECONDS * tiles.log_weights.size
    return map_rows(
        _planes,
        tiles,
        (*rows, ridge + 0 * z),
        mask,
        tile,
        (derivatives,),
        seconds=cost,
        mesh=tiles.mesh,
    )


def _planes(
    derivatives: int, tiles: Tiles, queries: Precise, shift: Array, near: Array, ridge: Array
) -> tuple[LogSum, Array]:
    """With v a source less the sources' mean, r its residual and l its leverage on the height,
    the gradient is the slope plus the mean of l r v. Once more by z gives the Hessian."""
    (d, m), most = near.shape, bounds(tiles, queries.high)[0]
    allowed = shift + np.log(epsilon()) - 8 * epsilon() * abs(shift)
    wanted, load = (
        needed(most + tiles.log_peak[:, None] - allowed, tiles.mesh),
        partial(whole_pairs, queries, None),
    )

    def moments(centre: Array, *planes: Array) -> Float[Array, "c m d+2 d+2"]:
        part = partial(_moments, shift, centre, planes)
        zeros = jnp.zeros((1 + len(planes), m, d + 2, d + 2))
        sums = fold(tiles, wanted, load, part, jnp.add, max(1, tuning().group // (16 * d)), zeros)
        return sum_over_sample(sums, tiles.mesh)

    gram = moments(near.T)[0]
    mass, means = gram[:, :1, :1], gram[:, 0, 1:] / gram[:, 0, :1]
    spread = gram[:, 1:, 1:] / mass - means[:, None] * means[..., None]
    centre, covariance = near.T + means[:, :d], spread[:, :d, :d]
    inverse = jnp.linalg.inv(covariance + ridge.T[:, None] * np.eye(d))
    slope, lever = (matmul(inverse, a[..., None])[..., 0] for a in (spread[:, :d, d], -centre))
    value = means[:, d] - (slope * centre).sum(1)
    gain = jnp.sqrt(1 + abs(lever * centre).sum(1))
    if not derivatives:
        return LogSum(value, NOT_ASKED, NOT_ASKED), gain

    one = jnp.ones((m, 1))
    residual, leverage = jnp.hstack([-means[:, d:], -slope, one]), jnp.hstack([one, lever, 0 * one])
    by_r, by_l, by_both = (moments(centre, residual, leverage) / mass)[..., : d + 1, 1 : d + 1]
    turning = matmul(inverse, by_r[:, 1:])  # Of the slope, by z.
    half = turning - matmul(by_l.mT, jnp.concatenate([by_r[:, :1], turning], axis=1))
    held = covariance * (lever * ridge.T * slope).sum(1)[:, None, None]
    hessian = (half + half.mT + by_both[:, 1:] - held).transpose(1, 2, 0)
    return LogSum(value, (slope + by_both[:, 0]).T, hessian if derivatives > 1 else NOT_ASKED), gain


def _moments(shift: Array, centre: Array, planes: tuple[Array, ...], pairs: Pairs) -> Array:
    """Second moments of (1, v, y): plain, or times each of two planes and their product."""
    exponents = log_kernel(squared_distances(pairs.queries, pairs.sources), None, -shift[:, None])
    terms = jnp.exp(
        (exponents + pairs.log_weights) / jnp.maximum(1, epsilon() * abs(shift))[:, None]
    )
    v = -offsets(pairs.queries, pairs.sources).swapaxes(0, 1) - centre[..., None]
    one = jnp.ones_like(v[:, :1])
    rows = jnp.concatenate([one, v, one * cast(Array, pairs.responses)], axis=1)
    factors = [(plane[..., None] * rows).sum(1) for plane in planes]
    weights = jnp.stack([*factors, factors[0] * factors[1]]) * terms if planes else terms[None]
    left = (weights.swapaxes(0, 1)[:, :, None] * rows[:, None]).reshape(len(v), -1, v.shape[2])
    return matmul(left, rows.mT).reshape(len(v), len(weights), -1, rows.shape[1]).swapaxes(0, 1)
