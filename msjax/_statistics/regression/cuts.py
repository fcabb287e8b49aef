"""Boxes, from cutting along one column at a time where two planes fit far better than one."""

import heapq
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._arrays.loops import loop
from ..._arrays.namespace import Array, namespace
from .pilot import scouts
from .planes import Rows, best_plane, misfit

TRIED = 16  # Places in each column. The best is then looked at more closely, in as many again.
RIDGE = 1.0  # Rows, times the share of y's variance that is left. No wild slope then earns a cut.
TIE = 1e-7  # Gains that differ by a smaller share are equal, so that rounding chooses nothing.


class Cuts(NamedTuple):
    """A tree. A point goes on to `below`, or to the next node if it is above the threshold."""

    columns: Int[Array, " nodes"]
    thresholds: Float[Array, " nodes"]  # Infinite at a leaf, which is below itself.
    below: Int[Array, " nodes"]

    def leaves(self, z: Float[Array, "m d"]) -> Int[Array, " m"]:
        xp = namespace(z, *self)
        columns, thresholds, below = map(xp.asarray, self)

        def descend(nodes: Array) -> Array:
            return below[nodes] + (z[xp.arange(len(z)), columns[nodes]] > thresholds[nodes])

        return loop(
            lambda nodes: (below[nodes] != nodes).any(), descend, xp.zeros(len(z), below.dtype)
        )

    def boxes(self, d: int) -> Float[np.ndarray, "nodes 2 d"]:
        """Each node's lower and upper corner."""
        corners = np.tile([[-np.inf], [np.inf]], (len(self.below), 1, d))
        for node, (column, threshold, below) in enumerate(zip(*self, strict=True)):
            if below != node:
                corners[below : below + 2] = corners[node]
                corners[below, 1, column] = corners[below + 1, 0, column] = threshold
        return corners


class _Cut(NamedTuple):
    gain: float
    column: int
    threshold: float


def cut_into_boxes(rows: Rows, most: int) -> Cuts:
    """Up to `most` boxes. The cut that gains most comes first, wherever it lies."""
    nodes, queue = [], []

    def add(members: Array) -> None:
        node, cut = len(nodes), _best_cut(Rows(rows.values[members], rows.weights[members]))
        nodes.append((0, np.inf, node))
        if cut.gain > 0:
            heapq.heappush(queue, (-cut.gain, node, cut, members))

    add(np.flatnonzero(scouts(rows.x, rows.weights)))
    while queue and len(nodes) < 2 * most - 1:
        _, node, cut, members = heapq.heappop(queue)
        nodes[node], above = (*cut[1:], len(nodes)), rows.x[members, cut.column] > cut.threshold
        add(members[~above])
        add(members[above])
    return Cuts(*map(np.array, zip(*nodes, strict=True)))


def _best_cut(rows: Rows) -> _Cut:
    best, n = _Cut(0, 0, 0), len(rows.weights)
    if n < 2 * rows.fewest:
        return best
    whole = (rows.values.T * rows.weights) @ rows.values
    values = (
        np.c_[rows.values[:, :-1], rows.residuals(best_plane(whole))] * rows.weights[:, None] ** 0.5
    )
    whole = values.T @ values
    ridge = RIDGE * whole[-1, -1] / whole[0, 0]

    def closer(column: int, places: Array, order: Array) -> tuple[_Cut, Array, Array]:
        """The best of some evenly taken places, and those between it and the next tried."""
        tried = np.unique(np.linspace(0, len(places) - 1, TRIED).round().astype(int))
        ends, ordered = places[tried].tolist(), values[order[: places[-1]]]
        parts = [ordered[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        below = np.cumsum([part.T @ part for part in parts], axis=0)
        gains = whole[-1, -1] - misfit(np.stack([below, whole - below]), ridge).sum(0)
        at = int(np.argmax(gains >= gains.max() - TIE * abs(gains.max())))
        first, last = tried[max(at - 1, 0)], tried[min(at + 1, len(tried) - 1)]
        threshold = rows.x[order[ends[at] - 1 : ends[at] + 1], column].mean()
        left = places[first : last + 1] if len(places) > TRIED else places[:0]
        return _Cut(gains[at], column, float(threshold)), left, order

    left = order = np.zeros(0, int)
    for column, x in enumerate(rows.x.T):
        by_column = np.argsort(x)
        places = np.flatnonzero(np.diff(x[by_column]) > 0) + 1
        places = places[(places >= rows.fewest) & (places <= n - rows.fewest)]
        if len(places) and (found := closer(column, places, by_column))[0].gain > best.gain * (
            1 + TIE
        ):
            best, left, order = found
    while len(left):
        best, left, order = closer(best.column, left, order)
    return best
