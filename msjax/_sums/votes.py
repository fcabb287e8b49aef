"""Which label the sources around a point have, if nearly all of the sum there comes from one."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import matmul
from .._arrays.batches import map_rows
from .._arrays.devices import tuning
from .._arrays.namespace import Array, namespace
from .._arrays.precise import Precise, split
from .._arrays.rows import select, take
from .by_products import QUERIES
from .pairs import Pairs
from .product_form import strips_of
from .skipping import bounds
from .sources import Sources
from .tiles import Tiles, cut_into_tiles

BITS = 15  # Of a source's number. The mean of each is one moment, however many labels there are.
DISSENT = 0.08  # Of the sum. A flow then ends elsewhere about once in 10,000 times.
IGNORED = 0.02  # Of the sum, in tiles that are skipped, and again by rounding.


def votes(
    sources: Sources, leaders: Int[Array, " n"], z: Float[Array, "m d"], mask: Bool[Array, " m"]
) -> Int[Array, " m"]:
    """Each source votes for the row of another, or with -1 against all. The winners, or -1."""
    xp, (rows, real) = namespace(leaders), select(sources.present, 2**BITS - 1)
    (leaders, voters), rates = take((leaders, sources), rows), tuning()
    codes = xp.where(leaders < 0, 0, xp.searchsorted(rows, leaders) + 1)
    voters = voters._replace(weights=voters.weights * real, responses=1.0 * codes)
    tiles = cut_into_tiles(voters, rates.sources, None, False)
    tiles = replace(tiles, log_peak=0 * tiles.log_peak)  # A code magnifies nothing.
    seconds = len(rows) / rates.pairs_per_second
    won = map_rows(_winner, tiles, (split(z),), mask, max(QUERIES, rates.rows), seconds=seconds)
    return xp.where(won > 0, take(rows, won - 1), -1)


def _winner(tiles: Tiles, queries: Precise) -> Int[Array, " m"]:
    seen = strips_of(tiles, queries, bounds(tiles, queries.high)[0].max(0))
    values = 2 ** np.arange(BITS, dtype=np.int32)[:, None]

    def add(sums: Array, _: Array, pairs: Pairs) -> Float[Array, "1+bits m"]:
        sources, points = seen.factors(pairs)
        bits = jnp.asarray(pairs.responses, np.int32) & values > 0
        bits = jnp.pad(bits, ((1, 0), (0, 0)), constant_values=True)
        return sums + matmul(bits.astype(points.dtype), jnp.exp(matmul(sources.T, points)))

    zeros = jnp.zeros((1 + BITS, len(seen.shift)))
    sums = seen.nearest_first(add, zeros, lambda sums: jnp.log(IGNORED * sums[0]))
    shares, good = sums[1:] / sums[0], (sums[0] > 1e-25) & (seen.rounding < IGNORED)
    clear = (jnp.minimum(shares, 1 - shares) < DISSENT).all(0)
    return ((shares > 0.5) * values).sum(0) * (clear & good)
