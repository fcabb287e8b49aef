"""The bandwidths that minimise the leave-one-out loss, by its gradient in log h."""

from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from .._arrays.algebra import matmul, ratio
from .._arrays.distances import offsets, squared_distances
from .._arrays.keys import scrambled
from .._arrays.namespace import Array, epsilon, float_type, namespace
from .._arrays.order import z_order
from .._arrays.rows import take, totals
from .._arrays.tiling import padded, tiled
from .._sums.sources import log_kernel
from .ties import LEAST_GAPS, usual_gap

SIZES = (512, 1536, 4096)  # The rows that are used are padded to one of these.
TILE = 64  # Rows held out at once, whose pairs stay in the cache.
STEPS, FIRST_STEP = 40, 0.4  # In log h. Steps shrink to nothing, and can add up to a factor of e⁸.
REGRESSION_GAPS = 0.3  # A regression's least bandwidth is below a density's, to keep groups apart.
WIDEST = 3.0  # Ranges of a column. One that does not matter is smoothed this much.
FARTHEST = 200.0  # A row whose nearest squared distance is past this fades out of the likelihood.
FARTHEST_FITTED = 1e4  # The same for the squared error, to whose gradient it adds only rounding.


class _Rows(NamedTuple):
    points: Float[Array, "n d"]
    weights: Float[Array, " n"]
    y: Float[Array, " n"] | None


def best_factors(
    points: Float[Array, "n d"], weights: Array, y: Array | None, most_rows: int
) -> Float[Array, " d"]:
    """The bandwidths for points that were scaled by a first guess."""
    xp, n = namespace(points, weights, y), len(points)
    # The choice of rows depends on neither their order nor the rows of weight 0.
    order = z_order(points * (weights > 0)[:, None])
    order = order[xp.argsort(weights[order] <= 0, stable=True)]
    turn, present = xp.asarray(scrambled(n)), (weights > 0).sum()
    rows = order[turn[xp.argsort(turn >= present, stable=True)][:most_rows]]
    points, weights, y = take((points, weights, y), rows)
    used = (weights > 0).sum()
    least, most = xp.stack([_limits(column, weights, y is None) for column in points.T], axis=1)

    if y is not None:
        y = ratio(y - y[0], abs((y - y[0]) * (weights > 0)).max())
    size = next(size for size in SIZES if size >= len(rows))
    chosen = _Rows(points, weights / weights.sum(), y)
    chosen = jax.tree.map(lambda a: padded(a, size).astype(float_type()), chosen)
    found = xp.asarray(_minimise(chosen, used, xp.log(least), xp.log(most)), points.dtype)
    found = xp.exp(found) * (used / present) ** (1 / ((most > least).sum() + 4))
    return xp.where((most > least) & (used > 2), xp.clip(found, least, most), 1)


def _limits(column: Array, weights: Array, density: bool) -> Float[Array, " 2"]:
    """The least and the greatest bandwidth for one column. Both are 1 if it is constant."""
    xp, used = namespace(column), (weights > 0).sum()
    values = xp.sort(xp.where(weights > 0, column, column[0] + abs(column).max() * 2 + 1))
    gaps = xp.diff(values, append=values[-1:]) * (xp.arange(len(values)) < used - 1)
    gap = usual_gap(column, weights > 0)
    least = (LEAST_GAPS if density else REGRESSION_GAPS) * gap
    if density:  # One value that fills much of a column has a likelihood without bound too.
        piles = totals(xp.cumsum(gaps > 0), 1.0, len(gaps), xp.arange(len(gaps)) < used)
        least = xp.maximum(least, ((piles / used) ** 2).sum())
    return xp.where(gap > 0, xp.stack([least, xp.maximum(WIDEST * gaps.sum(), 2 * least)]), 1)


@jax.jit
def _minimise(rows: _Rows, used: Array, least: Array, most: Array) -> Float[Array, " d"]:
    import optax  # Only needed here, and slow to import.

    tiles = jax.tree.map(partial(tiled, size=TILE), rows)
    schedule = optax.cosine_decay_schedule(FIRST_STEP, STEPS)
    optimiser = optax.adam(schedule, b1=0.5, b2=0.9, eps=epsilon() ** 2)

    def round_(_: int, state: tuple[Array, Any]) -> tuple[Array, Any]:
        log_h, memory = state

        def add(i: Array, total: Array) -> Array:
            return total + _gradient(log_h, rows, jax.tree.map(lambda a: a[i], tiles))

        gradient = lax.fori_loop(0, (used + TILE - 1) // TILE, add, jnp.zeros_like(log_h))
        update, memory = optimiser.update(gradient, memory)
        return jnp.clip(log_h + cast(Array, update), least, most), memory

    start = jnp.clip(0, least, most)
    return lax.fori_loop(0, STEPS, round_, (start, optimiser.init(start)))[0]


def _gradient(log_h: Float[Array, " d"], rows: _Rows, held: _Rows) -> Float[Array, " d"]:
    """The gradient of the loss of the `held` rows, each predicted without any of its copies."""
    sources, queries = (a.points.T * jnp.exp(-log_h)[:, None] for a in (rows, held))
    squares = squared_distances(queries, sources)
    squares = jnp.where((squares > 0) & (rows.weights > 0), squares, np.inf)
    nearest = jnp.minimum(squares.min(1, keepdims=True), 1e30)
    terms = rows.weights * jnp.exp(log_kernel(squares - nearest))
    shares = ratio(terms, terms.sum(1, keepdims=True))
    # A term's log has the derivative offset² by log h. `pull` is the loss's by that log.
    farthest = FARTHEST if rows.y is None else FARTHEST_FITTED
    weights = held.weights * jnp.minimum(1, farthest / nearest[:, 0]) ** 2
    if rows.y is None or held.y is None:
        pull, volume = -weights[:, None] * shares, weights.sum()
    else:
        fitted = matmul(shares, rows.y)
        pull = (weights * (fitted - held.y))[:, None] * shares * (rows.y - fitted[:, None])
        volume = 0
    columns = jnp.arange(len(log_h))
    return lax.map(lambda j: (pull * offsets(queries, sources, j) ** 2).sum(), columns) + volume
