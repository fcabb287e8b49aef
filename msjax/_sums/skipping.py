"""Bounds on what each tile adds to a sum, which say when it can be skipped."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Float

from .._arrays.algebra import matmul
from .._arrays.devices import max_over_sample, sum_over_sample
from .._arrays.distances import squared_gaps
from .._arrays.namespace import Array, epsilon
from .._arrays.rows import select
from .sources import log_kernel
from .tiles import Tiles

LARGEST_SHARE = 0.1  # Of the error allowed, for one tile that is skipped.
# The mean of a distant tile's terms over its largest. At worst it is 1, which the error allows for.
FULLEST = 0.1


def bounds(tiles: Tiles, queries: Float[Array, "d m"]) -> tuple[Array, Array]:
    """The log of the most that each tile adds to each query, and of the least that one does."""
    slack = 2 * epsilon() * abs(queries)
    (widest, narrowest), log_mass = tiles.precision_range.T[..., None], tiles.log_mass[:, None]
    most = log_kernel(squared_gaps(tiles.lower, tiles.upper, queries, slack), widest, log_mass)
    # By Jensen's inequality, from the mean squared distance.
    distance = squared_gaps(tiles.centre, tiles.centre, queries, -slack)
    least = log_kernel(tiles.variance[:, None] + distance, narrowest, log_mass)
    return most, max_over_sample(least.max(0), tiles.mesh)


def screened(
    tiles: Tiles, queries: Array, most: Array, least: Array, cutoff: Array
) -> tuple[Array, Array]:
    """Tighter `bounds`, from each tile's largest term. In many dimensions a box says little.

    The product form finds that term in a fifth of the time of the moments, though it cancels.
    """
    at_origin = cast(Array, tiles.at_origin)
    doubtful = (most - least + cutoff).max(1) + tiles.log_peak > np.log(LARGEST_SHARE / 10)
    queue, _ = select(doubtful)

    def one(turn: Array, tops: jax.Array) -> Array:
        tile = queue[turn]
        products = matmul(queries.T, tiles.points.high[tile])
        if tiles.precisions is None:
            return tops.at[tile].set((products + at_origin[tile]).max(1) - half)
        scaled = (products - half[:, None]) * tiles.precisions[tile]
        return tops.at[tile].set((scaled + at_origin[tile]).max(1))

    half = (queries * queries).sum(0) / 2
    tops = lax.fori_loop(0, doubtful.sum(), one, jnp.full_like(most, -np.inf))
    rounding = 16 * epsilon() * (half + jnp.maximum(tiles.lower**2, tiles.upper**2).sum(1)[:, None])
    least = jnp.maximum(least, max_over_sample(jax.nn.logsumexp(tops - rounding, 0), tiles.mesh))
    tighter = jnp.minimum(most, tops + rounding + np.log(at_origin.shape[1] * FULLEST))
    return jnp.where(doubtful[:, None], tighter, most), least


def crowding(shares: Float[Array, "tiles m"], mesh: Mesh | None) -> Float[Array, " m"]:
    """How much further to lower the log of the cutoff, so that many small tiles do not add up.

    If the roots of their shares of the error sum to s, all those below 1 / s² sum to 1 at most.
    """
    roots = jnp.where(shares < np.log(LARGEST_SHARE), jnp.exp(shares / 2), 0).sum(0)
    return jnp.log(jnp.maximum(sum_over_sample(roots, mesh) ** 2, 1 / LARGEST_SHARE))
