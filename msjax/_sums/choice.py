"""The cheapest way to sum, for the accuracy and the number of evaluations that are wanted."""

import math

import jax
import numpy as np
from jax.sharding import Mesh

from .._arrays.devices import tuning
from .._arrays.namespace import is_traced, namespace
from .by_grid import ByGrid, build_grid, coarsest_step
from .by_products import ByProducts, suits_products
from .by_tiles import ByTiles
from .gaussian_sum import Accuracy, GaussianSum
from .sources import Sources
from .tiles import cut_into_tiles

# Knots a side of the grid in each dimension, by the padded number of sources. A grid then costs
# about as much to build as its sources do to spread.
KNOTS = {
    1: {math.inf: 1024},
    2: {35_840: 256, 358_400: 512, 1_433_600: 768, math.inf: 1536},
    3: {35_840: 80, 358_400: 128, 1_433_600: 192, math.inf: 256},
    4: {143_360: 48, 358_400: 56, math.inf: 72},
}
MOST_KNOTS = {1: 4096, 2: 2048, 3: 256, 4: 72}  # No array of a grid takes much over 100 MB.
FINER = 3  # A grid that is to serve the tails has so many times the knots a side, if it may.
LEAST_PAIRS = 4000  # What a query costs besides, in short batches and in tiles that lie near.
FEWEST_FOR_GRID = 3584  # Sources. Below this a grid saves less than it takes to compile.
FEWEST_TO_SCREEN = 3584  # Sources. Fewer have too few tiles to skip any.
LEAST_FOR_PRODUCTS = 0.01  # Seconds of summing. Less does not repay another compilation.
LEAST_FOR_ASCENTS = 0.5  # The same on kernels of one width, where plain tiles skip nearly as well.


def gaussian_sum(
    sources: Sources, exact: bool, mesh: Mesh | None, most: int | None = None
) -> GaussianSum:
    """A sum that is right to rounding. A trace is padded to the `most` sources that are present."""
    (n, d), extent = sources.points.shape, 0
    if namespace(*sources[:3]) is np and n > FEWEST_FOR_GRID and d in KNOTS:
        ends = np.quantile(sources.points[:: n // 1024], [0.01, 0.99], axis=0)
        extent = int(np.ptp(ends, axis=0).max())
    sources = sources.merged(most)
    # Small tiles pay by being skipped, or by keeping many moments in the cache.
    size = tuning().sources * (2 if exact and d <= 6 else 1)
    many = not exact and len(sources.points) > FEWEST_TO_SCREEN
    return ByTiles(cut_into_tiles(sources, size, mesh, many), Accuracy.ROUNDING, exact, extent)


def cheapest(
    total: GaussianSum, evaluations: float, accuracy: Accuracy, exact: bool
) -> GaussianSum:
    """The same sum, made ready for about so many evaluations."""
    tiles = total.tiles
    plain = ByTiles(*(given := (tiles, accuracy, exact or total.every_pair, total.extent)))
    if plain.every_pair or accuracy is Accuracy.ROUNDING:
        return plain
    if not suits_grid(plain, evaluations):
        dense = tiles.precisions is not None or accuracy is Accuracy.VALUE
        least = math.inf if accuracy is Accuracy.TAILS else LEAST_FOR_ASCENTS
        worth_it = _seconds(plain, evaluations) > (LEAST_FOR_PRODUCTS if dense else least)
        return ByProducts(*given) if worth_it and suits_products(tiles) else plain
    grid = build_grid(tiles, _knots(plain), accuracy.value)
    if tiles.mesh is not None and not is_traced(grid):
        grid = jax.device_put(jax.device_get(grid))  # Each process reads its own copy.
    return ByGrid(*given, grid)


def suits_grid(total: GaussianSum, evaluations: float) -> bool:
    """A grid is a convolution, so it needs kernels of one width."""
    tiles, d = total.tiles, total.tiles.lower.shape[1]
    if d not in KNOTS or tiles.precisions is not None or total.size <= FEWEST_FOR_GRID:
        return False
    building = (_knots(total) ** d + total.size * 4**d / 8) / tuning().knots_per_second
    return not total.every_pair and _seconds(total, evaluations) >= building + 0.005


def _seconds(total: GaussianSum, evaluations: float) -> float:
    """By tiles. A sample fills about half of its padded size, and half of them are skipped."""
    return evaluations * (total.size / 4 + LEAST_PAIRS) / tuning().pairs_per_second


def _knots(total: GaussianSum) -> int:
    """The grid follows the bandwidth, in few sizes, since each is compiled."""
    d = total.tiles.lower.shape[1]
    knots = next(knots for size, knots in KNOTS[d].items() if total.size <= 1.01 * size)
    needed = 4 + total.extent / coarsest_step(d, total.accuracy.value)
    needed *= FINER if total.accuracy is Accuracy.TAILS else 1
    if d > 2 and total.extent and 1.2 * needed <= knots // 2:
        knots //= 2
    while knots < needed and knots < MOST_KNOTS[d]:
        knots = min(2 * knots if d < 3 else knots * 3 // 2, MOST_KNOTS[d])
    return knots
