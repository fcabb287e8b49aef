"""Bounds on what each tile adds to a sum, which say when it can be skipped."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from .._arrays.devices import max_over_sample, sum_over_sample
from .._arrays.distances import squared_gaps
from .._arrays.namespace import Array, epsilon
from .._arrays.precise import Precise
from .product_form import FULLEST, strips_of
from .sources import log_kernel
from .tiles import Tiles

LARGEST_SHARE = 0.1  # Of the error allowed, for one tile that is skipped.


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
    tiles: Tiles, queries: Precise, most: Array, least: Array, cutoff: Array
) -> tuple[Array, Array]:
    """Tighter `bounds`, from each tile's largest term. In many dimensions a box says little."""
    strips, size = strips_of(tiles, queries, 0 * least), tiles.log_weights.shape[1]
    doubtful = (most - least + cutoff).max(1) + tiles.log_peak > np.log(LARGEST_SHARE / 10)
    peaks = strips.peaks(strips.each(doubtful)).reshape(len(most), -1, len(least)).max(1)
    rounding = 16 * (strips.rounding + epsilon() * jnp.minimum(abs(peaks), 1e30))
    least = jnp.maximum(least, max_over_sample(jax.nn.logsumexp(peaks - rounding, 0), tiles.mesh))
    tighter = jnp.minimum(most, peaks + rounding + np.log(size * FULLEST))
    return jnp.where(doubtful[:, None], tighter, most), least


def needed(shares: Float[Array, "tiles m"], mesh: Mesh | None) -> Bool[Array, " tiles"]:
    """The tiles to sum, from the log of the most that each adds, over the error allowed.

    Many small ones must not add up. If the roots of their shares sum to s, all those below
    1 / s² sum to 1 at most.
    """
    roots = jnp.where(shares < np.log(LARGEST_SHARE), jnp.exp(shares / 2), 0).sum(0)
    crowding = jnp.log(jnp.maximum(sum_over_sample(roots, mesh) ** 2, 1 / LARGEST_SHARE))
    return (shares + crowding > 0).any(1)
