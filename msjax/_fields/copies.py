"""Resampled copies of a density. They are weights on one sample, so they share its tiles."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .._arrays.draws import poisson_counts
from .._arrays.keys import distinct_bins
from .._arrays.namespace import Array, float_type
from .._arrays.rows import take
from .._arrays.tiling import tiled
from .._sums.by_sets import BySets, WeightSets, by_sets
from .._sums.sources import Sources
from .abstract import Jet
from .density import Density, density_jet
from .frame import Frame

BIN = 0.25  # Rows in a bin this wide act as one at their mean, which narrows the kernel by 0.25%.


class Copies(NamedTuple):
    """Each row is drawn a Poisson number of times, with mean 1."""

    frame: Frame
    sources: Sources
    masses: Float[Array, " 1+sets"]  # Of the sample and of each copy, without any images.
    drawn: Float[Array, "n sets"]
    sum: BySets

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], sets: Int[Array, " m"]) -> Jet:
        """At each point, that of its own copy."""
        return density_jet(self.frame, z, replace(self.sum, sets=sets)(z, mask, 2))

    def root_errors(self, z: Float[Array, "m d"]) -> Float[Array, "m sets"]:
        """√p* − √p at each point, in units of the root of the density's `level`."""
        weights = np.c_[self.sources.weights, self.drawn].astype(float_type())
        masses, counts = self.masses, tiled(weights)
        ones = np.ones((*counts.shape[:2], 1), bool), np.ones_like(weights[:1])
        sums = WeightSets(counts, *ones, np.zeros(1)).everywhere(z, self.sources)
        roots = np.sqrt(sums * (masses[0] / np.maximum(masses, 1e-300)))
        return roots[:, 1:] - roots[:, :1]


def copies_of(density: Density, key: PRNGKeyArray, sets: int) -> Copies:
    points, weights, _, kernels = take(density.sources, np.flatnonzero(density.sources.present))
    rows, bins = distinct_bins(points, BIN)
    # Two bins may share a key. A row that is not in its bin is a bin of its own.
    strays = abs(points - points[rows[bins]]).max(1) > BIN
    _, bins = np.unique(np.where(strays, np.arange(len(bins)), rows[bins]), return_inverse=True)
    base = np.bincount(bins, weights)

    def mean(values: Array) -> Array:
        return np.bincount(bins, weights * values) / base

    drawn = np.zeros((len(base), sets), np.float32)
    tiles = zip(poisson_counts(key, weights, sets), tiled(weights), tiled(bins), strict=True)
    for counts, weight, tile in tiles:
        present, local = np.unique(tile, return_inverse=True)
        members = local == np.arange(len(present))[:, None]
        drawn[present] += (members * weight).astype(np.float32) @ counts.astype(np.float32)
    sources = Sources(np.stack([*map(mean, points.T)], 1), base, None, jax.tree.map(mean, kernels))
    masses = np.r_[base.sum(), drawn.sum(0, dtype=float)]
    sources, owners = density.frame.mirrored(sources)
    return Copies(density.frame, sources, masses, drawn := drawn[owners], by_sets(sources, drawn))
