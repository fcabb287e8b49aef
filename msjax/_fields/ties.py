"""How finely a column can be resolved, given the values that it repeats."""

import jax
import numpy as np
from jaxtyping import Bool, Float

from .._arrays.namespace import Array, namespace
from .._arrays.rows import take, totals

# Below half a gap between its values, a column gives a density a mode at each.
LEAST_GAPS = 0.6
MOST_BESIDE = 0.75  # Of the rows outside a pile, the most that its depth may span.


def usual_gap(column: Float[Array, " n"], real: Bool[Array, " n"]) -> Float[Array, ""]:
    """The median gap between distinct values, or 0 if there is only one."""
    xp = namespace(column, real)
    values = xp.sort(xp.where(real, column, xp.where(real, column, -np.inf).max()))
    gaps = xp.diff(values, append=values[-1:])
    return xp.sort(gaps)[len(gaps) - 1 - (gaps > 0).sum() // 2]


def pile_depth(column: Float[Array, " n"], weights: Float[Array, " n"]) -> Float[Array, ""]:
    """How far the commonest value's rows would reach, if they lay as thickly as those beside it.

    An instrument piles up at its limit what lies beyond, and that pile is no cluster. One that
    stands apart from the rest, as a code for missing values does, has no depth.
    """
    xp, order = namespace(column, weights), namespace(column).argsort(column)
    column, shares = column[order], weights[order] / weights.sum()
    runs = xp.searchsorted(column, column)
    piles = totals(runs, shares, len(runs))
    top = (piles >= 0.9999 * piles.max()).argmax()  # Rounding does not choose between equals.
    distances, others = abs(column - column[top]), shares * (runs != top)
    order = xp.argsort(xp.where(others > 0, distances, np.inf))
    mass = xp.minimum(piles[top], MOST_BESIDE * others.sum())
    reach = take(distances[order], (xp.cumsum(others[order]) < 0.9999 * mass).sum())
    return xp.maximum(reach - 2 * distances[order[0]], 0)


def least_bandwidths(points: Float[Array, "n d"], weights: Array) -> Float[Array, " d"]:
    """Below these, rounding and piles make modes. A constant column gets 0."""
    xp = namespace(points, weights)

    def least(column: Array) -> Array:
        return LEAST_GAPS * xp.maximum(usual_gap(column, weights > 0), pile_depth(column, weights))

    return np.array([*map(least, points.T)]) if xp is np else jax.vmap(least)(points.T)
