"""Errors of slopes and of predictions, in cells that were chosen from y. Units are standardised."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._arrays.algebra import matmul, ratio, root
from ..._arrays.namespace import Array, Scalar, namespace
from ..._arrays.rows import totals
from .candidates import Candidate
from .joining import node_planes
from .planes import Rows, Scatter
from .validation import FOLDS

POOLED = 20.0  # Rows of the whole sample's error that each cell's own is averaged with.
# Times the noise's variance. A fold's cell that differs by more lies elsewhere, with other slopes.
MOST_CHOICE = 2.0
# Rows. With no ridge, a column that is constant in a cell has no finite error. A heavy one would
# hide the noise of the plane that it shrinks toward, so errors are those of a light one.
LEAST_RIDGE, MOST_RIDGE = 1e-3, 1.0
MOST_LEVERAGE = 0.9  # A row that alone decides a slope would give it an infinite error.


def _light(ridge: Scalar) -> Array:
    return namespace(ridge).clip(ridge, LEAST_RIDGE, MOST_RIDGE)


class Spread(NamedTuple):
    """How far a cell's rows reach, and so how much a plane errs at a point."""

    mass: Float[Array, " k"]
    centres: Float[Array, "k d"]
    inverses: Float[Array, "k d d"]

    @staticmethod
    def of(cells: Scatter, ridge: Scalar) -> "Spread":
        inverses = namespace(cells.products).linalg.inv(cells.stiffness(_light(ridge)))
        return Spread(cells.mass[:, 0], cells.means[:, :-1], inverses)

    def levers(self, x: Array, labels: Int[Array, " m"]) -> Float[Array, "m d"]:
        """By how much a response at each point moves its cell's slopes."""
        offsets = x - self.centres[labels]
        columns = (offsets[:, j, None] * self.inverses[labels, j] for j in range(x.shape[1]))
        return sum(columns, 0 * offsets)

    def leverages(self, x: Array, labels: Int[Array, " m"]) -> Float[Array, " m"]:
        slopes = (self.levers(x, labels) * (x - self.centres[labels])).sum(1)
        return ratio(1, self.mass)[labels] + slopes


def mean_squares(
    residuals: Array, labels: Array, k: int, weights: Array, pooled: float = 0
) -> Array:
    """In each cell, with so many rows of the mean over all."""
    squares = weights * residuals**2
    usual = ratio(squares.sum(), weights.sum())
    return ratio(totals(labels, squares, k) + pooled * usual, totals(labels, weights, k) + pooled)


def coefficient_errors(
    rows: Rows, labels: Array, priors: Array, ridge: Scalar, others: list[Array], zero: Array
) -> Float[Array, "k 1+d"]:
    """Of each cell's height at `zero`, and of its slopes.

    Three variances add up: that of the rows' noise, by the sandwich formula HC3; that of the
    ridge's bias; and that of the cells' choice, by the jackknife over the `others`, the
    planes that each fold's cells would give.
    """
    k, d = len(priors), rows.x.shape[1]
    cells = Scatter.of(rows.grams(labels, k))
    spread, light = Spread.of(cells, ridge), _light(ridge)
    planes, unshrunk = cells.plane(priors, ridge), cells.plane(priors, light)
    leverages = np.minimum(rows.weights * spread.leverages(rows.x, labels), MOST_LEVERAGE)
    residuals = rows.residuals(planes[labels]) / (1 - leverages)
    # From a change in the slopes to one in the height at zero, and in the slopes.
    outward = np.concatenate([(zero - spread.centres)[:, None], np.tile(np.eye(d), (k, 1, 1))], 1)

    levers = spread.levers(rows.x, labels)
    heights = ratio(1, spread.mass)[labels] + (levers * outward[labels, 0]).sum(1)
    noise = totals(labels, (np.c_[heights, levers] * (rows.weights * residuals)[:, None]) ** 2, k)
    pull = matmul(outward, spread.inverses)
    bias = matmul(pull, light * (unshrunk - priors)[:, 1:, None])[..., 0] ** 2
    scale = mean_squares(residuals, labels, k, rows.weights, POOLED)
    bias = bias + scale[:, None] * light * (pull**2).sum(2)
    shrinkage, *moves = (
        np.c_[(a - planes) @ np.r_[1, zero], (a - planes)[:, 1:]] ** 2 for a in (unshrunk, *others)
    )
    choice = (FOLDS - 1) / max(len(moves), 1) * sum(moves)
    return root(noise + bias + shrinkage + np.minimum(choice, MOST_CHOICE * noise))


def planes_of_fold(rows: Rows, labels: Array, k: int, fold: Candidate, ridge: Scalar) -> Array:
    """For each cell, the plane through all rows of the fold's cell that overlaps it most."""
    parents, nodes = fold.hierarchy.parents, fold.nodes
    overlap = totals(labels * len(parents) + nodes, rows.weights, k * len(parents))
    return node_planes(rows, nodes, parents, ridge)[overlap.reshape(k, -1).argmax(1)]


def weighted_quantile(values: Array, weights: Array, share: Scalar) -> Array:
    """With one more row at infinity, as conformal prediction has it."""
    xp = namespace(values, weights, share)
    order = xp.argsort(xp.where(weights > 0, values, np.inf))
    total = weights.sum() * (1 + 1 / xp.maximum((weights > 0).sum(), 1))
    below = ratio(xp.cumsum(weights[order]), total)
    return xp.append(values[order], np.inf)[(below < share - 1e-6).sum()]
