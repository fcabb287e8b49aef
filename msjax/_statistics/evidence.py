"""Statistics of each cell under each deal, put on one scale so that they can be combined."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import length, matmul, ratio, root
from .._arrays.draws import Deals
from .._arrays.groups import grouped
from .._arrays.namespace import Array, epsilon, namespace
from .._arrays.rows import take

FARTHEST = 3.0  # Spreads from a cell's centre. Rows beyond are drawn in, so none decides alone.
TIE = 200  # Roundings of a typical statistic, within which two count as equal.
MOST_FOR_ORIENTATION = 6  # Columns. With more, its many products would see little.
ROUNDING = 1e-4  # A statistic that varies by less than this share of itself does not vary.


class PValues(NamedTuple):
    whole: Float[Array, ""]
    cells: Float[Array, " k"]
    mass: Float[Array, " k"]
    shape: Float[Array, " k"]


def features(z: Float[Array, "n d"], labels: Int[Array, " n"], k: int) -> list[Array]:
    """Each row's part in its cell's mass, position, spread and orientation."""
    xp, d, groups = namespace(z), z.shape[1], grouped(labels, k)

    def mean(values: Array) -> Array:
        sums = groups.total(groups.gather(values).sum(1))
        return take(ratio(sums.T, groups.sizes).T, labels)

    offsets = z - mean(z)
    radius = length(offsets)
    offsets = offsets * xp.minimum(1, ratio(FARTHEST * mean(radius), radius))[:, None]
    tiles = groups.gather(offsets)
    values, axes = xp.linalg.eigh(groups.products(tiles, tiles))
    whiten = axes * ratio(values > 1e-6 * values[:, -1:], root(values))[:, None]
    u = groups.scatter(matmul(tiles, whiten[groups.owner]), len(z))
    parts = [u, (u * u).sum(1, keepdims=True)]
    if 1 < d <= MOST_FOR_ORIENTATION:
        products = u[:, None] * u[..., None] - np.eye(d) * parts[1][..., None] / d
        i, j = np.triu_indices(d)
        parts.append(ratio(products[:, i, j] * np.where(i == j, 1, 2**0.5), length(u)[:, None]))
    return [xp.ones((len(z), 1)), *(_centred(part, mean(part)) for part in parts)]


def _centred(values: Array, mean: Array) -> Array:
    return (values - mean) * (abs(values - mean) > ROUNDING * abs(mean))


def moment_evidence(each: list[Deals], parts: list[Array], labels: Array, k: int) -> list[Array]:
    """For each part, the surprise at how its sum in each cell differs between the groups."""
    xp = namespace(labels)
    values, sizes = xp.concatenate(parts, axis=1), xp.stack([d.x_sizes.sum() for d in each])
    squares = xp.stack([deals.sums(values, labels, k) ** 2 for deals in each])
    squares = (squares.T * ratio(sizes.min(), sizes)).T.sum(0)
    edges = np.cumsum([0, *(part.shape[1] for part in parts)])
    # Where a sum is the same in every deal, rounding alone is left.
    floors = [(ROUNDING * abs(part).max()) ** 2 for part in parts]
    return [
        surprise(xp.maximum(squares[:, a:b].sum(1), floor))
        for a, b, floor in zip(edges, edges[1:], floors, strict=False)
    ]


def surprise(statistics: Float[Array, "k deals"]) -> Float[Array, "k deals"]:
    """-log p under the gamma law that has each row's mean and variance.

    Unlike a rank, it keeps growing past the most extreme deal. It only has to be about right:
    whatever is made of it is calibrated by the deals again.
    """
    xp = namespace(statistics)
    # A deal far beyond the rest, as the true one may be, must not widen the law that it is held to.
    statistics = xp.maximum(statistics, 0)
    cap = 2 * xp.quantile(statistics, 0.995, axis=1, method="lower", keepdims=True)
    usual = xp.minimum(statistics, xp.where(cap > 0, cap, np.inf))
    relative, usual = (ratio(a, usual.mean(1, keepdims=True)) for a in (statistics, usual))
    variance = usual.var(1, keepdims=True)
    # The cube root of a gamma variable is nearly normal (Wilson and Hilferty).
    z = ratio(xp.cbrt(relative) - 1 + variance / 9, root(variance) / 3)
    log_tail = -z * z / 2 - xp.log((abs(z) + xp.sqrt(z * z + 8 / np.pi)) * (np.pi / 2) ** 0.5)
    found = xp.where(z > 0, -log_tail, -xp.log1p(-xp.exp(log_tail)))
    return xp.where(variance > ROUNDING**2, found, 0)


def combined(surprises: list[Array]) -> Array:
    """The log of Σ 1/p over the rows of all arrays: the harmonic mean, but for its order."""
    xp = namespace(*surprises)
    stacked = xp.concatenate(surprises)
    top = stacked.max(0)
    return top + xp.log(xp.exp(stacked - top).sum(0))


def tail_shares(
    statistics: Float[Array, "*k deals"], null: Array | None = None
) -> Float[Array, "*k"]:
    """The share of the deals, the true one among them, whose `null` is at least the true statistic.

    By default the null is the statistic itself.
    """
    observed, null = statistics[..., 0], statistics if null is None else null
    typical = namespace(null).median(abs(null), axis=-1) + abs(observed)
    return (null >= (observed - TIE * epsilon() * typical)[..., None]).mean(-1)
