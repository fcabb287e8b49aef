"""The level regions of an array: equal values that touch along an axis."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy.sparse import coo_array, csgraph

from .._arrays.namespace import Array

FEWEST = 3  # Values of a plateau. Two equal ones may lie astride a smooth ridge.


class Regions(NamedTuple):
    numbers: Int[Array, "*shape"]
    has_lower: Bool[Array, " k"]  # Whether it is a plateau, and touches a lower value.
    has_higher: Bool[Array, " k"]


def level_regions(v: np.ndarray, holes: np.ndarray | None, wraps: np.ndarray) -> Regions | None:
    """None if no two neighbours are equal."""
    v = v if holes is None else np.where(holes, np.nan, v)

    def rises(axis: int) -> np.ndarray:
        """From the value before each."""
        found = v - np.roll(v, 1, axis)
        found.swapaxes(0, axis)[0] *= 1 if wraps[axis] else np.nan
        return found

    def pairs(numbers: np.ndarray, test: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        masks = (test(rises(axis), 0) for axis in range(v.ndim))
        return np.hstack([[numbers[m], np.roll(numbers, 1, j)[m]] for j, m in enumerate(masks)])

    links = pairs(np.arange(v.size, dtype=np.int32).reshape(v.shape), np.equal)
    if not links.size:
        return None
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (v.size, v.size))
    k, numbers = csgraph.connected_components(graph, directed=False)
    wide, touches = np.bincount(numbers) >= FEWEST, np.zeros((2, k), bool)
    numbers = numbers.reshape(v.shape)
    for test, ends in ((np.greater, touches), (np.less, touches[::-1])):
        for found, regions in zip(ends, pairs(numbers, test), strict=True):
            found[regions] = True
    return Regions(numbers, wide & touches[0], wide & touches[1])
