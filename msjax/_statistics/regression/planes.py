"""Planes from sums of products, which add up when cells join."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._arrays.algebra import matmul, ratio, root
from ..._arrays.groups import grouped
from ..._arrays.namespace import Array, Scalar, constant, namespace
from ..._arrays.precise import Precise
from ..._arrays.rows import take
from ..least_squares import spreads, standardised

JITTER = 1e-9  # Of a cell's sums of squares, so that collinear columns have a solution.


class Scale(NamedTuple):
    """Takes values to a mean of 0 and a variance of 1. A constant keeps its unit."""

    origin: Precise
    unit: Array

    @staticmethod
    def of(x: Precise, weights: Float[Array, " n"]) -> "Scale":
        values, origin, unit = standardised(constant(x), constant(weights))
        xp, shares = namespace(values), constant(weights / weights.sum())
        spread = root(spreads(values.reshape(len(values), -1), shares)[1:]).reshape(unit.shape)
        return Scale(origin + unit * matmul(shares, values), unit * xp.where(spread > 0, spread, 1))

    def __call__(self, x: Precise | Array) -> Array:
        return (x - self.origin) / self.unit


class Rows(NamedTuple):
    """Standardised rows of (1, x, y)."""

    values: Float[Array, "n d+2"]
    weights: Float[Array, " n"]

    @staticmethod
    def of(x: Array, y: Array, weights: Array) -> "Rows":
        xp = namespace(x, y, weights)
        return Rows(xp.concatenate([xp.ones((len(x), 1)), x, y[:, None]], axis=1), weights)

    @property
    def x(self) -> Float[Array, "n d"]:
        return self.values[:, 1:-1]

    @property
    def fewest(self) -> int:
        """The rows that a cell needs: two for each coefficient."""
        return 2 * (self.values.shape[1] - 1)

    def without(self, held: Array) -> "Rows":
        return self._replace(weights=self.weights * ~held)

    def grams(self, labels: Int[Array, " n"], k: int) -> Float[Array, "k d+2 d+2"]:
        groups = grouped(labels, k)
        values = take(self.values, groups.rows)
        return groups.products(groups.gather(self.weights)[..., None] * values, values)

    def residuals(self, planes: Float[Array, "*r #n d+1"]) -> Float[Array, "*r n"]:
        return self.values[:, -1] - (self.values[:, :-1] * planes).sum(-1)


class Scatter(NamedTuple):
    """Cells' rows of (x, y), about their means."""

    mass: Float[Array, "*k 1"]
    means: Float[Array, "*k d+1"]
    products: Float[Array, "*k d+1 d+1"]

    @staticmethod
    def of(grams: Array) -> "Scatter":
        mass, sums = grams[..., 0, :1], grams[..., 0, 1:]
        means = ratio(sums, mass)
        return Scatter(mass, means, grams[..., 1:, 1:] - sums[..., None] * means[..., None, :])

    def stiffness(self, ridge: Scalar) -> Float[Array, "*k d d"]:
        """The normal equations for the slopes."""
        xp, own = namespace(self.products), self.products[..., :-1, :-1]
        added = ridge + JITTER * (1 + abs(xp.linalg.diagonal(own)))
        return own + added[..., None] * np.eye(own.shape[-1])

    def plane(self, prior: Array, ridge: Scalar) -> Float[Array, "*k d+1"]:
        """With `ridge` more rows on the `prior` plane, spread as the whole sample is."""
        xp, (x, y) = namespace(self.products, prior), (self.means[..., :-1], self.means[..., -1:])
        pull = self.products[..., :-1, -1] + ridge * prior[..., 1:]
        slopes = xp.linalg.solve(self.stiffness(ridge), pull[..., None])[..., 0]
        expected = prior[..., :1] + (prior[..., 1:] * x).sum(-1, keepdims=True)
        level = expected + ratio(self.mass, self.mass + ridge) * (y - expected)
        return xp.concatenate([level - (slopes * x).sum(-1, keepdims=True), slopes], axis=-1)


def best_plane(grams: Array) -> Float[Array, "*k d+1"]:
    return Scatter.of(grams).plane(0 * grams[..., 0, 1:], 0.0)


def misfit(grams: Array, ridge: Scalar) -> Float[Array, "*k"]:
    """What each cell's best plane leaves of Σ w y², with a ridge on its slopes."""
    added = np.pad(np.full(grams.shape[-1] - 2, ridge), 1) + JITTER * (
        1 + abs(np.linalg.diagonal(grams))
    )
    return np.linalg.cholesky(grams + added[..., None] * np.eye(grams.shape[-1]))[..., -1, -1] ** 2
