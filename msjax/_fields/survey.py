"""A small sample of distinct rows, and what their nearest neighbours say about the whole."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import matmul, squared_norm
from .._arrays.keys import generic_directions, scrambled
from .._arrays.namespace import Array, Count, namespace
from .._arrays.order import first_of_run
from .._arrays.rows import concatenate, quantile, scatter, select, smallest, take, totals

MOST_ROWS = 2**14  # Enough to see a thousand groups.
QUERIES = 512  # Rows whose neighbours are found. They fix a bandwidth to about 3%.
HEAVIEST = 0.01  # This share of the rows has its weights cut down, so that none decides alone.
CACHED = 2**16  # Pairs that the host works on at once.
ABSENT = 1e30  # The squared distance to a row that is not there.
NEAREST = 8  # Neighbours that show the dimension at the finest scale.
MARGIN = 1.15  # On the measured disorder, whose own error must not make random rows seem even.
EVENEST = 0.25  # The least variance of evenly spread rows, against that of random ones.


class Survey(NamedTuple):
    """Distinct rows in an order with no pattern, so that the first few are a fair sample too."""

    points: Float[Array, "s d"]
    weights: Float[Array, " s"]  # Of all copies of each. 0 is padding, which comes last.
    distinct: Count  # Rows in the whole sample.
    lightest: Float[Array, ""]  # The least positive weight in it.

    def first(self, rows: int) -> "Survey":
        return self._replace(points=self.points[:rows], weights=self.weights[:rows])

    def scaled(self, scales: Array, axes: Array | None = None) -> "Survey":
        points = self.points / scales
        return self._replace(points=points if axes is None else matmul(points, axes))

    @property
    def size(self) -> Count:
        return (self.weights > 0).sum()


class Neighbours(NamedTuple):
    """For each of the first rows of a survey, the nearest others, in order."""

    rows: Int[Array, "q k"]
    squares: Float[Array, "q k"]
    shares: Float[Array, " q"]  # The same for each real query. They sum to 1.

    def log_radius(self, k: Count) -> Float[Array, " q"]:
        """The log of the distance to the k-th."""
        xp = namespace(self.squares, k)
        return xp.log(xp.take(self.squares, k - 1, axis=1, mode="clip")) / 2

    def dimension(self, k: Count, columns: Count) -> Float[Array, ""]:
        """By maximum likelihood from the first k, after Levina and Bickel (2004)."""
        xp = namespace(self.squares, k)
        nearer = xp.arange(self.squares.shape[1]) < k
        logs = (self.log_radius(k)[:, None] - xp.log(self.squares) / 2) * nearer
        inverse = matmul(self.shares, logs.sum(1)) / xp.maximum(k - 1, 1)
        return 1 / xp.clip(inverse, 1 / xp.maximum(columns, 1), 1)


class Texture(NamedTuple):
    """What a sample is like at its finest scale, which says how large its chance bumps are."""

    dimension: Float[Array, ""]
    observation: Float[Array, ""]  # The weight that varies as one independent row does.


def distinct_rows(
    points: Float[Array, "n d"], weights: Array, keys: Float[Array, " n"]
) -> tuple[Array, Array]:
    """One of each row's copies, in an order of their own, and their weights. 0 is padding.

    The order goes by `keys` first. A column as it was given suits: rounding cannot reorder it.
    """
    xp = namespace(points, weights, keys)
    keys = xp.where(weights > 0, keys, np.inf)
    order, first = xp.arange(len(keys)), xp.arange(len(keys))
    tied = first
    if xp is np:  # One key sorts ten times as fast as two, and most rows need no second.
        order = np.argsort(keys)
        same = keys[order[1:]] == keys[order[:-1]]
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    rows, direction = order[tied], generic_directions(points.shape[1], 1)[:, 0]
    rows = rows[xp.lexsort((matmul(take(points, rows), direction), keys[rows]))]
    order = scatter(order, tied, rows)
    first = scatter(first, tied, tied[first_of_run(take(points, rows))])
    merged = totals(first, weights[order], len(first))
    rows, real = select(merged > 0)
    return take(order, rows), take(merged, rows) * real


def survey(points: Float[Array, "n d"], weights: Array, keys: Float[Array, " n"]) -> Survey:
    """It depends neither on the order of the rows, nor on whether copies come as weights."""
    xp, (rows, merged) = namespace(points, weights), distinct_rows(points, weights, keys)
    turn, distinct = xp.asarray(scrambled(len(rows))), (merged > 0).sum()
    chosen, valid = select(turn < distinct, MOST_ROWS)
    rows, merged = take((rows, merged), xp.where(valid, take(turn, chosen), 0))
    merged = xp.minimum(merged, quantile(merged, valid, 1 - HEAVIEST))
    return Survey(points[rows], merged * valid, distinct, lightest(weights))


def lightest(weights: Float[Array, " n"]) -> Float[Array, ""]:
    return namespace(weights).where(weights > 0, weights, np.inf).min()


def neighbours(sample: Survey, most: int) -> Neighbours:
    xp, points, real = namespace(sample.points), sample.points, sample.weights > 0
    columns, count, norms = points.T.copy(), min(QUERIES, len(points)), squared_norm(points)

    def nearest_to(
        queries: Int[Array, " block"], direct: bool = xp is not np
    ) -> tuple[Array, Array]:
        if direct:
            squares = sum(xp.square(column[queries, None] - column) for column in columns)
        else:
            squares = norms[queries, None] + (norms - (2 * points[queries, None] @ columns)[:, 0])
        absent = ~real | (queries[:, None] == xp.arange(len(points)))
        squares = xp.where(absent, ABSENT, squares).astype(np.float32)
        squares = xp.take_along_axis(squares, rows := smallest(squares, most), 1)
        # The product form is several times as fast, but it cancels far from the origin.
        if direct or (squares[:, 0] > 1e-12 * norms[queries]).all():
            return rows, squares
        return nearest_to(queries, True)

    blocks = np.array_split(np.arange(count), 1 + count * len(points) // CACHED * (xp is np))
    rows, squares = concatenate(*map(nearest_to, blocks))
    squares = xp.clip(squares.astype(points.dtype), 1e-30, ABSENT)
    return Neighbours(rows, squares, real[:count] / real[:count].sum())


def texture(sample: Survey) -> Texture:
    """Rows at random places are one observation each, however heavy or often repeated.

    Rows on a lattice were rounded there, so their weights are counts. Disorder tells the two apart:
    at random, the volume within the nearest neighbour over that within the second is uniform.
    """
    xp, near, least = namespace(sample.points), neighbours(sample, NEAREST), sample.lightest
    m = near.dimension(xp.minimum(NEAREST, sample.size - 1), sample.points.shape[1])
    volumes = xp.exp(m * (near.log_radius(1) - near.log_radius(2)))
    disorder = xp.minimum(1, MARGIN * 2 * (1 - quantile(volumes, near.shares > 0, 0.5)))
    usual = (sample.weights**2).sum() / sample.weights.sum()  # Kish's mean weight.
    counts = xp.clip(usual - least, EVENEST * least, least)
    return Texture(m, xp.maximum(disorder**2 * usual, counts))
