"""Merging by persistence and by size, on one side of a complex or on both."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxtyping import Bool, Int

from .._arrays.capacity import Capacity
from .._arrays.loops import search
from .._arrays.namespace import Array, Scalar, epsilon, namespace
from .._arrays.rows import take
from .._fields.field import Field
from .._inputs.arguments import as_number
from .basins import Basins
from .merging import Offer, merge, smallest_first, to_higher
from .side import Side, survivors

# A light basin of a density is clearly separate if it has so many rows, and log p falls to its
# saddle by LEAST_DROP + SMALL_GROUPS / rows. Tails leave small groups behind lesser gaps.
FEWEST_APART, LEAST_DROP, SMALL_GROUPS = 5, 3.0, 50.0


class Thresholds(NamedTuple):
    persistence: Scalar  # A fraction of the field's range.
    min_size: Scalar | None  # None is the rule of Chen, Genovese and Wasserman (2016).


def as_thresholds(persistence: Scalar, min_size: Scalar | None) -> Thresholds:
    size = None if min_size is None else as_number(min_size, "min_size", 0)
    return Thresholds(as_number(persistence, "persistence", 0), size)


def simplified[F: Field](
    raw: Sequence[Basins[F]], thresholds: Thresholds, capacity: Capacity
) -> list[Side[F]]:
    """With the maxima alone, the field's range starts at 0."""
    span = sum(basins.land.level(basins.nodes.heights[0]) for basins in raw)
    limits = thresholds.persistence * span, thresholds.min_size
    return [survivors(basins, search(_owners, basins, *limits), capacity) for basins in raw]


def distinct_basins(basins: Basins, least_drop: Scalar = 0.0) -> Int[Array, " k"]:
    """Each node's owner, once those have merged that no start reached, or that rise too little.

    `least_drop` is in the field's level. A rise within rounding error is always too little.
    """
    land, nodes, passes = basins.land, basins.nodes, basins.passes
    top, bottom = land.level(nodes.heights), land.level(passes.heights)

    def shallow(offer: Offer) -> Bool[Array, " k"]:
        height, error, level = take((passes.heights, passes.errors, bottom), offer.edge)
        unseen = nodes.heights - height <= nodes.errors + error
        return to_higher(offer) & (unseen | (top - level < least_drop))

    owner = namespace(top).arange(len(basins.weights))
    for rule in (lambda _: basins.weights == 0, shallow):
        owner = merge(basins.edges, owner, rule).owner
    return owner


def _owners(basins: Basins, least_drop: Array, least_weight: Array | None) -> Int[Array, " k"]:
    """Each node's owner, after `distinct_basins` and then the merging of light ones."""
    xp, nodes, passes = namespace(basins.weights), basins.nodes, basins.passes

    def not_separate(offer: Offer, size: Array) -> Bool[Array, " k"]:
        drop = nodes.heights - take(passes.heights, offer.edge)
        return (size < 0.99 * FEWEST_APART) | ((drop - LEAST_DROP) * size < SMALL_GROUPS)

    n, d = basins.weighed, basins.land.domain.dimension
    least = (n * xp.log(n) / 20) ** (d / (d + 6)) if least_weight is None else least_weight
    # A limit of 1 keeps every basin, whatever its rows weigh. Rounding decides nothing.
    least = xp.where(least > 1, least * (1 - 16 * epsilon()), 0)
    light = smallest_first(basins.weights, least, not_separate if least_weight is None else None)
    return merge(basins.edges, distinct_basins(basins, least_drop), light).owner
