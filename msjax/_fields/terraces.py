"""The plateaus of an array, which are equal values that touch along an axis, and the ways off."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from .._arrays.loops import loop, roots
from .._arrays.namespace import Array, Scalar, namespace
from .._arrays.pytree import Pytree, static
from .._arrays.rows import concatenate, marked, scatter, take, totals


class Terraces(Pytree):
    """Nodes are numbered as in the flattened array."""

    values: Float[Array, " n"]  # NaN in holes.
    # For a descent and an ascent, the node by which to leave each node's plateau, or -1 if it is
    # on none. Where no way leads on, that is the plateau's middle.
    rims: Int[Array, "2 n"]
    shape: tuple[int, ...] = static()
    wraps: tuple[bool, ...] = static()

    def summits(self, places: Float[Array, "m d"], direction: Scalar) -> Float[Array, "m d"]:
        """For places on a plateau, where a climb from value to value ends. Both are in steps."""
        xp = namespace(places, self.values)
        rims = xp.asarray(self.rims)[1 * (direction > 0)]
        nodes = (xp.round(places).astype(int) % np.array(self.shape) * self._strides).sum(1)
        rows, real = marked(take(rims, nodes) >= 0)
        nodes = take(nodes, rows)

        def climb(state: tuple[Array, Array]) -> tuple[Array, Array]:
            rim = take(rims, state[0])
            here = xp.where(rim < 0, state[0], rim)
            return self._steepest(here, direction).astype(int), here

        ends = loop(lambda state: (state[0] != state[1]).any(), climb, (nodes, nodes - 1))[0]
        moved = ends[:, None] // self._strides % np.array(self.shape)
        return scatter(places, rows, moved, where=real)

    @property
    def _strides(self) -> Int[np.ndarray, " d"]:
        return np.cumprod((1, *self.shape[:0:-1]))[::-1]

    def _neighbours(self, nodes: Int[Array, " m"], step: int) -> Iterator[Int[Array, " m"]]:
        """Along each axis. Past an end that does not wrap, a node is its own."""
        for size, stride, wrap in zip(self.shape, self._strides.tolist(), self.wraps, strict=True):
            at = nodes // stride % size
            to = (at + step) % size if wrap else (at + step).clip(0, size - 1)
            yield nodes + (to - at) * stride

    def _steepest(self, nodes: Int[Array, " m"], direction: Scalar) -> Int[Array, " m"]:
        """The highest neighbour, if it is higher than the node."""
        best, xp = nodes, namespace(nodes, self.values)
        for step in (-1, 1):
            for other in self._neighbours(nodes, step):
                rise = take(self.values, other) - take(self.values, best)
                best = xp.where(direction * rise > 0, other, best)
        return best


def terraces(v: Array, holes: np.ndarray | None, wraps: np.ndarray) -> Terraces | None:
    """None if it is known that no two neighbours are equal."""
    xp, everyone = namespace(v), namespace(v).arange(v.size, dtype=np.int32)
    values, rims = (v if holes is None else xp.where(holes, np.nan, v)).ravel(), 0 * everyone - 1
    found, links = Terraces(values, rims, v.shape, tuple(wraps.tolist())), []
    for others in found._neighbours(everyone, 1):
        rows, real = marked((values == take(values, others)) & (others != everyone))
        links.append((take(everyone, rows), take(others, rows), real))
    a, b, real = concatenate(*links)
    if not len(a):
        return None

    def join(first: Array) -> Array:
        ends = first[a], first[b]
        return roots(scatter(first, xp.maximum(*ends), xp.minimum(*ends), "min", real))

    first = loop(lambda first: ((first[a] != first[b]) & real).any(), join, everyone)
    nodes, real = marked(take(totals(first, 1, v.size), first) > 1)
    nodes = take(everyone, nodes)
    each = [_rim(found, nodes, first[nodes], real, direction) for direction in (-1, 1)]
    return replace(found, rims=xp.stack([scatter(rims, nodes, rim, where=real) for rim in each]))


def _rim(array: Terraces, nodes: Array, plateaus: Array, real: Array, direction: int) -> Array:
    """Of the nodes of each one's plateau that have its highest neighbour, the most central."""
    xp, n, off_centre = namespace(nodes), len(array.values), 0
    sizes = xp.maximum(totals(plateaus, 1, n, real)[plateaus], 1)
    for size, stride in zip(array.shape, array._strides.tolist(), strict=True):
        at = 1.0 * (nodes // stride % size)
        off_centre += (at - totals(plateaus, at, n, real)[plateaus] / sizes) ** 2
    for cost in (-direction * take(array.values, array._steepest(nodes, direction)), off_centre):
        real = real & (cost == scatter(xp.full(n, np.inf), plateaus, cost, "min", real)[plateaus])
    return scatter(xp.full(n, n, np.int32), plateaus, nodes, "min", real)[plateaus]
