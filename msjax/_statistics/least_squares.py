"""Weighted least squares in all cells, to the last digit that their rows hold."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .._arrays.algebra import matmul, ratio, root
from .._arrays.groups import Groups, grouped
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, Scalar, constant, namespace
from .._arrays.precise import Precise
from .._arrays.rows import scatter, take
from .._fields.ranges import tamed

# A direction gets no slope if a cell spreads less in it than so many times the rounding of its
# columns. Collinear columns spread a tenth as much.
ROUNDINGS = 17
# The relative rounding of float32 and of float64.
SINGLE, DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
LEAST_SPREAD = 1e-13  # Of standardised columns. Below it, the solution's own rounding decides.


class Design(NamedTuple):
    """The rows of each cell about its mean, in tiles."""

    groups: Groups
    rows: Float[Array, "tiles size 1+d"]  # Of (1, x).
    y: Float[Array, "tiles size 1"]
    weights: Float[Array, "tiles size 1"]
    centres: Float[Array, "k d"]
    means: Float[Array, " k"]


def design(x: Array, y: Array, labels: Array, k: int, weights: Array) -> Design:
    xp, (n, d) = namespace(x, y, labels, weights), x.shape
    check_memory(12 * (k * (d + 1) + n) * (d + 1), "The fit", "Number the cells without gaps.")
    groups, both = grouped(labels, k), xp.concatenate([x, y[:, None]], axis=1)
    w = groups.gather(weights)[..., None]
    # Measured from one of its own rows, a cell's constant column is exactly 0.
    member = scatter(xp.zeros(k, int), labels, xp.arange(n), "max", (labels >= 0) & (weights > 0))
    origin = constant(take(both, member))
    offsets = take(both, groups.rows) - origin[groups.owner, None]
    mean = ratio(groups.products(w, offsets)[:, 0], groups.total(w.sum(1)))
    offsets = offsets - mean[groups.owner, None]
    rows = xp.concatenate([xp.ones_like(w), offsets[..., :d]], axis=2)
    return Design(groups, rows, offsets[..., d:], w, (origin + mean)[:, :d], (origin + mean)[:, d])


def spreads(x: Float[Array, "n d"], weights: Float[Array, " n"]) -> Float[Array, " 1+d"]:
    """1, and each column's variance: what a unit of ridge adds to the normal equations."""
    xp, x, shares = namespace(x, weights), tamed(x, weights), weights / weights.sum()
    return xp.concatenate([xp.ones(1), matmul(shares, (x - matmul(shares, x)) ** 2)])


class Standardised(NamedTuple):
    """From an origin and in a unit in which no square overflows or vanishes."""

    values: Array
    origin: Precise
    unit: Array


def standardised(x: Precise, weights: Float[Array, " n"]) -> Standardised:
    origin = constant(take(x, weights.argmax()))
    unit = constant((abs((moved := x - origin).T) * (weights > 0)).max(-1))
    unit = namespace(unit).where(unit > 0, unit, 1)
    return Standardised(moved / unit, origin, unit)


class Plane(NamedTuple):
    centre: Float[Array, "#k d"]
    mean: Float[Array, " #k"]
    slopes: Float[Array, "#k d"]

    def about(self, cells: Design) -> Float[Array, "k 1+d"]:
        """Its coefficients about each cell's mean."""
        rise = self.mean + ((cells.centres - self.centre) * self.slopes).sum(1) - cells.means
        return namespace(rise).concatenate([rise[:, None], self.slopes + 0 * cells.centres], axis=1)


def overall_plane(x: Array, y: Array, weights: Array, noise: Scalar = SINGLE) -> Plane:
    xp = namespace(x, y, weights)
    whole, zeros = design(x, y, xp.zeros(len(x), int), 1, weights), xp.zeros(1 + x.shape[1])
    coefficients = solve(whole, zeros, zeros[None], noise).coefficients
    return Plane(whole.centres, whole.means, coefficients[:, 1:])


class Solution(NamedTuple):
    coefficients: Float[Array, "k 1+d"]
    rows: Float[Array, "tiles size 1+d"]  # In the basis in which they were solved for.
    inverses: Float[Array, "k 1+d 1+d"]  # From a pull in that basis to coefficients.


def solve(
    cells: Design, penalty: Float[Array, " 1+d"], prior: Array, noise: Scalar = SINGLE
) -> Solution:
    """Shrunk toward `prior`. `noise` is the columns' rounding."""
    xp, basis = namespace(cells.rows, penalty), _basis(cells, penalty, noise)
    rows, gram = _normal_equations(cells, basis, penalty)
    dropped = xp.eye(basis.shape[1]) * ~basis.any(1, keepdims=True)
    inverses = matmul(xp.linalg.inv(gram + dropped), basis.mT)
    pull = cells.groups.products(cells.weights * cells.y, rows)
    pull = pull + matmul((penalty * prior)[:, None], basis)
    return Solution(matmul(pull, inverses)[:, 0], rows, inverses)


def _normal_equations(cells: Design, basis: Array, penalty: Array) -> tuple[Array, Array]:
    rows, added = matmul(cells.rows, basis[cells.groups.owner]), matmul(basis.mT * penalty, basis)
    return rows, cells.groups.products(cells.weights * rows, rows) + added


def _basis(cells: Design, penalty: Array, noise: Scalar) -> Float[Array, "k 1+d 1+d"]:
    """One that makes the normal equations the identity, since they square the condition number.

    A first, rough one lets a second see the thin directions. Those within rounding get 0.
    """
    xp, eps = namespace(cells.rows, penalty), np.finfo(cells.rows.dtype).eps
    cells, penalty = constant((cells, penalty))
    squares = cells.groups.products(cells.weights, cells.rows**2) + penalty
    identity, scale = xp.eye(len(penalty)), ratio(1, root(squares))
    values, axes = xp.linalg.eigh(_normal_equations(cells, identity * scale, penalty)[1])
    sizes = xp.sqrt(xp.maximum(values, 0) + 10 * eps)[:, None]
    values, turn = xp.linalg.eigh(_normal_equations(cells, scale.mT * axes / sizes, penalty)[1])
    # This product, times its transpose, is the equations.
    axes, sizes, _ = xp.linalg.svd(matmul(axes * sizes, turn * root(values)[:, None]))
    rounding = (noise * scale[:, 0, 1:] * root(squares[:, 0, :1])).max(1, keepdims=True)
    kept = (sizes > xp.maximum(ROUNDINGS * xp.clip(rounding, eps, SINGLE), LEAST_SPREAD))[:, None]
    return scale.mT * axes * ratio(kept, sizes[:, None])
