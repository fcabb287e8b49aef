"""Neighbouring pieces join, those with the most similar planes first, until one cell is left."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import chdtri

from ..._arrays.namespace import Array, Scalar, namespace
from ..._arrays.rows import take, totals
from .planes import Rows, Scatter, best_plane, misfit

RIDGE = 0.3  # Rows, times the share of y's variance that is noise. A piece of very few needs it.
SAME = 0.01  # Two planes are the same unless they differ at this level. Their cells were picked.


class Pieces(NamedTuple):
    """What cells are made of: boxes, or the cells of a complex."""

    labels: Int[Array, " n"]
    neighbours: Int[Array, "e 2"]
    corners: Float[Array, "k 2 d"]  # All 0, unless they are boxes.


class Hierarchy(NamedTuple):
    """Node 0 is the whole sample. Its first 2k - 1 nodes are the way to k cells."""

    parents: Int[Array, " nodes"]  # Each comes before its children.
    nodes: Int[Array, " k"]  # The finest that holds each piece.

    def cut(self, cells: int) -> "Hierarchy":
        nodes, count = self.nodes, 2 * cells - 1
        while (nodes >= count).any():
            nodes = np.where(nodes >= count, take(self.parents, nodes), nodes)
        return Hierarchy(self.parents[:count], nodes)


def node_planes(
    rows: Rows, labels: Array, parents: Array, ridge: Scalar
) -> Float[Array, "nodes *r d+1"]:
    """Each is shrunk toward its parent's. `labels` are nodes, and `ridge` can be a column."""
    xp, above = namespace(*rows, ridge), np.asarray(parents).tolist()
    grams = list(rows.grams(xp.asarray(labels), len(above)))
    for node in range(len(above) - 1, 0, -1):
        grams[above[node]] = grams[above[node]] + grams[node]
    scatters, planes = Scatter.of(xp.stack(grams)), [best_plane(grams[0]) + 0 * ridge]
    for node, parent in enumerate(above[1:], 1):
        own = Scatter(*(part[node] for part in scatters))
        planes.append(own.plane(planes[parent], ridge))
    return xp.stack(planes)


def touching(corners: Float[Array, "k 2 d"], real: Bool[Array, " k"]) -> Int[Array, "e 2"]:
    """The pairs of boxes that share part of a face."""
    lower, upper = (
        np.maximum(corners[:, None, 0], corners[:, 0]),
        np.minimum(corners[:, None, 1], corners[:, 1]),
    )
    meet = (lower <= upper).all(2) & ((lower == upper).sum(2) == 1)
    return np.argwhere(np.triu(meet & real & real[:, None]))


class _Cells:
    """Pieces as they join. One that has joined another has no rows."""

    def __init__(self, rows: Rows, labels: Array, k: int) -> None:
        plane = best_plane(rows.grams(0 * labels, 1))
        self.grams = Rows.of(rows.x, rows.residuals(plane), rows.weights).grams(labels, k)
        self.sizes = totals(labels, 1, k, rows.weights > 0)
        n, width = self.sizes.sum(), rows.x.shape[1] + 1
        self.noise = misfit(self.grams, 0).sum() / max(n - width * (self.sizes > 0).sum(), n / 2)
        self.misfits = misfit(self.grams, RIDGE * self.noise)

    def losses(self, pairs: Int[Array, "e 2"]) -> Float[Array, " e"]:
        return misfit(self.grams[pairs].sum(1), RIDGE * self.noise) - self.misfits[pairs].sum(1)

    def join(self, a: int, b: int) -> None:
        self.grams[a] += self.grams[b]
        self.sizes[[a, b]] = self.sizes[[a, b]].sum(), 0
        self.misfits[a] = misfit(self.grams[a], RIDGE * self.noise)


def joined(rows: Rows, pieces: Pieces, most: int) -> Hierarchy:
    """From at most so many cells, none of which has too few rows."""
    cells, corners = _Cells(rows, pieces.labels, len(pieces.corners)), pieces.corners.copy()
    sizes, joins, last_resort = cells.sizes, [], cells.grams[:, -1, -1].sum()

    def costs(pairs: Int[Array, "e 2"]) -> Float[Array, " e"]:
        """Boxes stay boxes, which can be read."""
        crooked = (corners[pairs[:, 0]] != corners[pairs[:, 1]]).any(1).sum(1) > 1
        return cells.losses(pairs) + last_resort * crooked

    finest = owner = np.arange(len(sizes))
    cost = costs(pairs := pieces.neighbours[sizes[pieces.neighbours].all(1)])
    for left in range(int((sizes > 0).sum()), 1, -1):
        small = (sizes > 0) & (sizes < rows.fewest)
        due = small[pairs].any(1) | ~small.any()
        if not due.any():  # It has no neighbour.
            a, *others = np.argsort(np.where(sizes > 0, sizes, np.inf))[:left]
            new = np.array([[a, b] for b in others])
            pairs, cost = np.r_[pairs, new], np.r_[cost, costs(new)]
            due = np.r_[due, np.ones(len(new), bool)]
        cells.join(*(pair := pairs[np.where(due, cost, np.inf).argmin()].tolist()))
        a, b = pair
        corners[a] = corners[pair, 0].min(0), corners[pair, 1].max(0)
        owner = np.where(owner == b, a, owner)
        joins, finest = ([], owner) if small.any() or left > most else ([*joins, (a, b)], finest)
        stale = ((pairs == a) | (pairs == b)).any(1)
        new = np.array([[a, c] for c in np.setdiff1d(pairs[stale], pair)], int).reshape(-1, 2)
        pairs, cost = np.r_[pairs[~stale], new], np.r_[cost[~stale], costs(new)]
    return _from_the_top(joins, finest)


def undivided(rows: Rows, pieces: Pieces, hierarchy: Hierarchy) -> Hierarchy:
    """Neighbours with the same plane become one cell, whatever its shape."""
    nodes = hierarchy.nodes
    cells = _Cells(rows, nodes[pieces.labels], len(hierarchy.parents))
    while True:
        pairs = np.unique(nodes[pieces.neighbours], axis=0)
        pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & cells.sizes[pairs].all(1)]
        losses = cells.losses(pairs)
        if not (losses < cells.noise * chdtri(rows.x.shape[1] + 1, SAME)).any():
            return hierarchy._replace(nodes=nodes)
        a, b = sorted(pairs[losses.argmin()].tolist(), key=lambda node: -cells.sizes[node])
        cells.join(a, b)
        nodes = np.where(nodes == b, a, nodes)


def _from_the_top(joins: list[tuple[int, int]], finest: Int[Array, " k"]) -> Hierarchy:
    parents, nodes = [0], np.zeros(len(finest), int)
    for a, b in reversed(joins):
        parents += [nodes[a]] * 2
        nodes[[a, b]] = len(parents) - 2, len(parents) - 1
    return Hierarchy(np.array(parents), nodes[finest])
