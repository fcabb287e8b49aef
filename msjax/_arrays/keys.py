"""Integer keys for points: hashed lattice bins, and equal keys."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from .capacity import count_of
from .namespace import Array, Count, Scalar, compiled, namespace
from .rows import overwrite, running_maximum, scatter, unsort


def generic_directions(d: int, count: int) -> Float[np.ndarray, "d count"]:
    """Fixed unit vectors that no lattice or symmetry of the data lines up with."""
    angles = np.arange(1, d + 1)[:, None] ** 2 * np.sqrt(np.arange(count) + 2.1)
    vectors = np.sin(angles + np.arange(count))
    return vectors / np.linalg.norm(vectors, axis=0)


def scrambled(n: int) -> Int[np.ndarray, " n"]:
    """A fixed order of n rows that has no pattern."""
    return np.argsort(mix(np.arange(1, n + 1, dtype=np.uint32)))


def mix(key: UInt32[Array, " n"]) -> UInt32[Array, " n"]:
    """Scramble keys, one to one, so that every bit depends on all the others."""
    key = (key ^ key >> 16) * np.uint32(0x9E3779B1)
    key = (key ^ key >> 15) * np.uint32(0x85EBCA77)
    return key ^ key >> 16


def bin_keys(
    points: Float[Array, "n d"], width: Scalar, lattice: Count = 0
) -> UInt32[Array, "... n"]:
    """A hash of the bin that holds each point. Lattices with other numbers are shifted."""
    xp = namespace(points, lattice)
    shift, key = 0.12 + 0.335 * lattice, xp.asarray(1_000_003 * (1 + lattice), np.uint32)
    for multiplier, column in zip(_multipliers(points.shape[1]), points.T, strict=True):
        bins = xp.floor(column * (1 / width) + shift).astype(int).astype(np.uint32)
        key = xp.multiply(key ^ key >> 15, multiplier) + bins
    return mix(key)


@cache
def _multipliers(d: int) -> UInt32[Array, " d"]:
    return mix(np.arange(1, d + 1, dtype=np.uint32)) | np.uint32(1)


def table_size(entries: int) -> int:
    """A power of two that leaves at least three quarters of a hash table empty."""
    return 1 << (4 * max(entries, 256) - 1).bit_length()


def first_in_slot(keys: UInt32[Array, " n"], valid: Bool[Array, " n"]) -> Int[Array, " n"]:
    """The first valid row that shares each row's slot in a hash table. Keys may differ."""
    xp = namespace(keys)
    n, size = len(keys), table_size(len(keys))
    slots = (keys & np.uint32(size - 1)).astype(int)
    first = overwrite(xp.full(size, n, np.int32), slots, xp.arange(n), "min", valid)
    # XLA may compute a key twice and round it differently, so a row's own slot can be empty.
    return xp.where(valid, xp.minimum(first[slots], xp.arange(n)), xp.arange(n))


def representatives(keys: UInt32[Array, " n"], valid: Bool[Array, " n"]) -> Int[Array, " n"]:
    """For each row, an early one with the same key. Nearly all that share a key get the same."""
    first = first_in_slot(keys, valid)
    return namespace(keys).where(keys[first] == keys, first, namespace(keys).arange(len(keys)))


def thinned(points: Float[Array, "n d"], most: int) -> Float[Array, "m d"]:
    """At most so many of the points, spread over all the space that they take up."""
    xp, n = namespace(points), len(points)
    if n <= most:
        return points
    # Those that stand for a coarse bin come first, so that no outlying point is passed over.
    rank = xp.zeros(n, np.int8)
    for width in (0.25, 0.5, 1.0, 2.0):
        rank = rank - (representatives(bin_keys(points, width), xp.ones(n, bool)) == xp.arange(n))
    turn = xp.asarray(scrambled(n))
    return points[turn[xp.argsort(rank[turn], stable=True)[:most]]]


def rank_among_equals(keys: list[Array], score: Array, valid: Bool[Array, " n"]) -> Array:
    """Each row's place, from 0 for the highest score, among valid rows with its keys."""
    xp = namespace(score, valid)
    order = xp.lexsort((-score, *keys, ~valid))
    position = xp.arange(len(order))
    opens = position == 0
    for key in keys:
        opens = opens | (key[order] != xp.roll(key[order], 1))
    rank = position - running_maximum(xp.where(opens, position, 0))
    return xp.where(valid, scatter(xp.zeros_like(rank), order, rank), len(order))


def even_points(n: int, d: int) -> Float[np.ndarray, "n d"]:
    """n points spread evenly over the unit cube, by the generalised golden ratio."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (d + 1))
    return (0.5 + np.arange(1, n + 1)[:, None] * ratio ** -np.arange(1.0, d + 1)) % 1


class DistinctPairs(NamedTuple):
    pairs: Int[Array, "k 2"]  # Sorted, and without those that have a -1.
    labels: Int[Array, " n"]  # Each row's place among them, or -1.
    size: Count


@compiled("capacity")
def distinct_pairs(a: Array, b: Array, capacity: int | None) -> DistinctPairs:
    xp, valid, n = namespace(a, b), (a >= 0) & (b >= 0), len(a)
    if xp is np and (size := (a.max() + 1) * (width := b.max() + 1)) <= 8 * n:  # Spares the sort.
        keys: np.ndarray = np.where(valid, a * width + b, -1).astype(int, copy=False)
        present = np.flatnonzero(np.bincount(keys[valid]))
        place = scatter(np.full(size + 1, -1), present, np.arange(len(present)))
        pairs = np.stack(np.divmod(present, max(width, 1)), axis=1)
        return DistinctPairs(pairs, place[keys], len(present))
    order = xp.lexsort((b, a, ~valid))
    a, b, valid = a[order], b[order], valid[order]
    opens = valid & ((xp.arange(n) == 0) | (a != xp.roll(a, 1)) | (b != xp.roll(b, 1)))
    place, count = xp.where(valid, xp.cumsum(opens) - 1, -1), count_of(opens)
    pairs = xp.full((count if xp is np else capacity, 2), -1)
    pairs = scatter(pairs, place, xp.stack([a, b], axis=1), where=opens)
    return DistinctPairs(pairs, unsort(place, order), count)


def row_of_pair(pairs: Int[Array, "k 2"], a: Array, b: Array) -> Int[Array, " m"]:
    """The row of each (a, b) among distinct pairs, or -1."""
    xp, k = namespace(pairs, a, b), len(pairs)
    both = xp.concatenate([pairs[:, 0], a]), xp.concatenate([pairs[:, 1], b])
    place = distinct_pairs(*both, 1).labels
    rows = scatter(xp.full(len(place) + 1, -1), place[:k], xp.arange(k), where=place[:k] >= 0)
    return rows[place[k:]]


def distinct_bins(z: Float[Array, "n d"], width: float) -> tuple[Array, Int[Array, " n"]]:
    """A row for each bin of a lattice, and each row's bin."""
    first = representatives(bin_keys(z, width), np.ones(len(z), bool))
    return np.unique(first, return_inverse=True)
