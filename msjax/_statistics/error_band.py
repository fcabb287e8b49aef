"""How far chance can move the difference of two densities, anywhere in a domain."""

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .._arrays.algebra import length, matmul, ratio
from .._arrays.draws import poisson_counts
from .._arrays.keys import thinned
from .._arrays.loops import loop, repeat, sum_over
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, constant, float_type, for_call, namespace
from .._arrays.rows import take
from .._arrays.tiling import tiled
from .._fields.density import Density
from .._flow.landscape import Landscape
from .._sums.by_sets import WeightSets
from .._sums.sources import Sources

PROBES = 1536  # Places at which every resample's error is taken, before the largest is climbed.
CLIMBS = 3  # An error is about a Gaussian bump, whose top one step nearly reaches.
FEW_ROWS = 10  # A sample's own resamples can be trusted with an error of so many of its kernels.


def error_band(
    pooled: Landscape[Density], in_x: Array, key: PRNGKeyArray, alpha: Array, sets: int
) -> Float[Array, ""]:
    """Each sample is resampled by itself, so the band also holds where the densities differ.

    A small sample may lack a rare value, which its resamples cannot know. So a band of a few rows
    is widened to that of resamples from the pooled rows.
    """
    check_memory(len(in_x) * sets / 3, "The resamples", "Lower `n_resamples`.")
    land, in_x, alpha = constant(for_call((pooled, take(in_x, pooled.field.order), alpha), key))
    xp, n = namespace(in_x), len(in_x)
    counts, samples = poisson_counts(key, xp.ones(n), sets), tiled(xp.stack([in_x, ~in_x], 1))

    def drawn(counts: Array, samples: Array) -> Array:
        return matmul(samples.T.astype(float_type()), counts.astype(float_type()))

    signs, sizes = np.array([1, -1]), xp.stack([in_x.sum(), (~in_x).sum()])
    masses = sum_over(drawn, xp.zeros((2, sets)), counts, samples)
    scale = xp.sqrt(n * (1 / sizes).sum()) * xp.ones(2)
    each = xp.stack([ratio(signs[:, None], masses), ratio(scale[:, None], masses.sum(0))])
    each, usual = (a.astype(float_type()) for a in (each, xp.stack([signs / sizes, scale / n])))
    caps = xp.stack([xp.asarray(np.inf), FEW_ROWS / sizes.min()])

    sources, owners = land.field.frame.mirrored(land.field.sources)
    if land.field.frame.walls:  # An image is drawn with its row.
        counts, samples = (tiled(a.reshape(-1, a.shape[2])[owners]) for a in (counts, samples))
        samples = samples & tiled(sources.weights > 0)[..., None]

    def widen(state: tuple[Array, Array]) -> tuple[Array, Array]:
        turn, band = state
        weights = WeightSets(counts, samples, each[turn], usual[turn])
        errors = _largest_errors(land, sources, weights)
        return turn + 1, xp.maximum(band, xp.minimum(xp.quantile(errors, 1 - alpha), caps[turn]))

    def narrow(state: tuple[Array, Array]) -> Array:
        return (state[0] == 0) | (state[0] == 1) & (state[1] < caps[1])

    return loop(narrow, widen, (xp.zeros((), int), xp.zeros(())))[1] * xp.exp(land.field.unit) * n


def _largest_errors(
    land: Landscape[Density], sources: Sources, weights: WeightSets
) -> Float[Array, " sets"]:
    xp = namespace(land.field.points)
    probes = thinned(land.domain.clip(land.field.points), PROBES)
    errors = abs(weights.everywhere(probes, sources))

    # An error is a smooth bump about a bandwidth wide, so the gradient of its log is a safe step.
    def climb(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        places, largest = state
        sums = weights.each_at(places, sources.points)
        step = ratio(sums[1:], sums[0]).T
        step = step / xp.maximum(1, length(step))[:, None]
        return land.domain.move(places, step), xp.maximum(largest, abs(sums[0]))

    return repeat(CLIMBS, climb, (probes[errors.argmax(0)], errors.max(0)))[1]
