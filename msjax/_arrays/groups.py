"""Rows laid out in tiles that each belong to one group, so that sums by group are products."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from .algebra import matmul
from .namespace import Array, namespace
from .rows import overwrite, take, totals

LARGEST_TILE = 128  # Sums of this many terms, summed again, also round less than one long sum.


class Groups(NamedTuple):
    rows: Int[Array, "tiles size"]
    real: Bool[Array, "tiles size"]
    owner: Int[Array, " tiles"]
    sizes: Int[Array, " k"]

    def gather(self, values: Array) -> Array:
        """One value, or one row of values, for each row: laid out in tiles, with 0 as padding."""
        return (take(values, self.rows).T * self.real.T).T

    def scatter(self, tiles: Array, n: int) -> Array:
        """Undo `gather`. Rows that are in no group get 0."""
        flat = tiles.reshape(-1, *tiles.shape[2:])
        zeros = namespace(tiles).zeros((n, *flat.shape[1:]), flat.dtype)
        return overwrite(zeros, self.rows.ravel(), flat, where=self.real.ravel())

    def total(self, each_tile: Array) -> Array:
        return totals(self.owner, each_tile, len(self.sizes))

    def products(self, a: Array, b: Array) -> Array:
        """aᵀb over the rows of each group."""
        return self.total(matmul(a.swapaxes(1, 2), b))


def grouped(labels: Int[Array, " n"], k: int) -> Groups:
    """Rows of label -1 are left out."""
    xp, n = namespace(labels), len(labels)
    size = min(max(n // (2 * k), 1), LARGEST_TILE)
    sizes, labels = totals(labels, 1, k), xp.where(labels < 0, k, labels)
    order = xp.argsort(labels.astype(np.int16 if k < 2**15 else np.int32), stable=True)
    tiles = -(-sizes // size)
    tile = xp.arange(tiles.sum() if xp is np else n // size + k)
    owner = xp.minimum(xp.searchsorted(xp.cumsum(tiles), tile, side="right"), k - 1)
    place = (tile - (xp.cumsum(tiles) - tiles)[owner])[:, None] * size + xp.arange(size)
    rows = take(order, (xp.cumsum(sizes) - sizes)[owner, None] + place)
    return Groups(rows, place < sizes[owner, None], owner, sizes)
