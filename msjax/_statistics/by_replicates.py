"""Tests in which each replicate is reduced to a few statistics in each cell, and counts once.

Each statistic gets a weighted F test, whose variance is moderated as in Smyth (2004).
Permutations of the replicates calibrate it where there are enough, and otherwise Bonferroni does.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray
from scipy.special import digamma, fdtrc, gammaln, polygamma

from .._arrays.algebra import ratio, root
from .._arrays.memory import check_memory
from .._arrays.namespace import Array
from .._arrays.rows import totals
from .evidence import PValues, features, tail_shares
from .study import Study

# Of the level, since most studies are after a change of mass. Shape has the rest.
MASS_SHARE = 0.75
FEWEST_DEALS = 2000  # Distinct ones. Fewer give too coarse a p-value to share among cells.
# Degrees of freedom from the other cells, whose statistics are not independent.
MOST_BORROWED = 4.0
LEAST_VARIANCE = 0.5  # Of what independent rows would give. Less is luck, or counts that tie.
FEWEST_ROWS = 3  # Of a replicate in a cell. The mean of fewer is far from Gaussian.
FEWEST_SUCCESSIVE = 16  # Pairs of replicates. Fewer say too little of their correlation.
AT_ONCE = 2**21  # Numbers in one batch of permutations.


class _Statistics(NamedTuple):
    """Statistics of one kind, whose variances can borrow from each other."""

    values: Float[Array, "u k f"]
    noise: Float[Array, "u k f"]  # The variance that a unit's rows give. ∞ if it has too few.


def by_replicates(
    study: Study, z: Array, labels: Array, k: int, count: int, key: PRNGKeyArray
) -> PValues:
    exact = _log_deals(study) > np.log(FEWEST_DEALS)
    check_memory(
        4 * count * exact * len(study.groups), "The permutations", "Lower `n_permutations`."
    )
    deals = _deals(study, count * exact, key)
    parts = [_centred(study, part) for part in _reduced(study, z, labels, k)]
    inflation = _serial_inflation(study, parts[:2])

    def tested(part: _Centred) -> Float[Array, "deals k f"]:
        size = max(AT_ONCE // (part.y.size * study.groups.max()), 1)
        batches = (deals[start : start + size] for start in range(0, len(deals), size))
        found = [_p_values(study, part, inflation, batch) for batch in batches]
        return np.concatenate(found).reshape(len(deals), k, -1)

    mass, *shapes = map(tested, parts)
    mass = mass[..., 0]
    shape = len(shapes) * np.stack([p.min(2) * p.shape[2] for p in shapes]).min(0)
    both = np.minimum(mass / MASS_SHARE, shape / (1 - MASS_SHARE))

    def adjusted(p: Float[Array, "deals k"], tests: int) -> Array:
        surprise = -np.log(p.T + 1e-300)
        return tail_shares(surprise, surprise.max(0)) if exact else np.minimum(1, tests * p[0])

    cells = adjusted(both, k)
    # Of two cells that hold all rows, each one's share is the other's.
    masses = 1 if k == 2 and labels.min() >= 0 else k
    return PValues(cells.min(), cells, adjusted(mass, masses), adjusted(shape, k))


def _log_deals(study: Study) -> float:
    """The log of the number of ways to deal the groups within the blocks."""
    within = np.bincount(study.blocks * (study.groups.max() + 1) + study.groups)
    return gammaln(np.bincount(study.blocks) + 1).sum() - gammaln(within + 1).sum()


def _deals(study: Study, count: int, key: PRNGKeyArray) -> Int[Array, "1+count u"]:
    """Each unit's group. The first deal is the true one."""
    random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    orders = (study.blocks + random.random((count, len(study.blocks)))).argsort(1)
    return np.vstack([study.groups, study.groups[orders]])


def _reduced(study: Study, z: Array, labels: Array, k: int) -> list[_Statistics]:
    """The logit of each cell's share, and then its position, spread and orientation."""
    u, sizes = len(study.groups), np.bincount(study.units)[:, None, None]
    places = np.where(labels < 0, -1, study.units * k + labels)

    def sums(values: Array) -> Float[Array, "u k f"]:
        return np.stack([totals(places, a, u * k).reshape(u, k) for a in values.T], axis=2)

    ones, *parts = features(z, labels, k)
    counts = sums(ones)
    share = (counts / sizes).mean(0)
    # Half a row of the usual unit keeps the logit finite, and favours no size of unit.
    half = 0.5 / np.exp(np.log(sizes).mean())
    logits = np.log((counts / sizes + half) / (1 - counts / sizes + half))
    noise = share * (1 - share) / (sizes * ((share + half) * (1 - share + half)) ** 2)
    found = [_Statistics(logits, np.where(noise > 0, noise, np.inf))]
    for part in parts:
        spread = root(ratio(sums(part**2).sum(0), counts.sum(0)))
        known = (counts >= FEWEST_ROWS) & (spread > 0)
        means = ratio(sums(part), counts * spread)
        found.append(_Statistics(means, np.where(known, ratio(1, counts), np.inf)))
    return found


class _Centred(NamedTuple):
    """Statistics about the means of their blocks. Nothing here depends on the groups."""

    y: Float[Array, "u kf"]
    weights: Float[Array, "u kf"]
    free: Int[Array, " kf"]  # Degrees of freedom.
    least: Float[Array, " kf"]  # The variance that is believed.


def _by_block(study: Study, a: Array) -> Array:
    starts = np.flatnonzero(np.diff(study.blocks, prepend=-1))
    return np.add.reduceat(a, starts, axis=-2, dtype=float)


def _centred(study: Study, found: _Statistics) -> _Centred:
    y, noise = (a.reshape(len(a), -1) for a in found)
    known = np.isfinite(np.asarray(noise))
    noise, count = np.where(known, noise, 0), known.sum(0)

    def about_means(w: Array) -> Array:
        return known * (y - ratio(_by_block(study, w * y), _by_block(study, w))[study.blocks])

    # A unit varies by itself and by its rows.
    free = count - (_by_block(study, known) > 0).sum(0)
    own = np.maximum(ratio((about_means(known) ** 2).sum(0), free) - ratio(noise.sum(0), count), 0)
    w = known * ratio(1, own + noise)
    w = w * ratio(count, w.sum(0))
    return _Centred(about_means(w), w, free, LEAST_VARIANCE * ratio((w * noise).sum(0), count))


def _serial_inflation(study: Study, parts: list[_Centred]) -> float:
    """The factor on a mean's variance if successive replicates are alike, as in a chain."""
    order, sizes = np.lexsort((study.replicates, study.groups)), np.bincount(study.groups)
    y, w = (np.hstack([part[i] for part in parts])[order] for i in (0, 1))
    groups, g = study.groups[order], len(sizes)
    successive = groups[1:] == groups[:-1]
    left = (y - ratio(totals(groups, w * y, g), totals(groups, w, g))[groups]) * np.sqrt(w)
    products, squares = (left[1:] * left[:-1])[successive].sum(0), (left**2).sum(0)
    if successive.sum() < FEWEST_SUCCESSIVE or not squares.any():
        return 1
    # Taking out each group's mean lowers the correlation by one over its size.
    return 1 + 2 * max((products[squares > 0] / squares[squares > 0]).mean() + 1 / sizes.mean(), 0)


def _p_values(
    study: Study, found: _Centred, inflation: float, deals: Array
) -> Float[Array, "deals kf"]:
    (y, w, free, least), others = found, np.arange(1, study.groups.max() + 1)
    members = 1.0 * (deals[:, None] == others[:, None])
    scores, each = (members @ (w * y)).mT, _by_block(study, members[..., None] * w)
    each = (each * root(ratio(1, _by_block(study, w)))).transpose(0, 3, 1, 2)
    information = (members @ w).mT[..., None] * np.eye(len(others)) - each @ each.mT
    values, axes = np.linalg.eigh(information)
    seen = values > 1e-9
    between = ratio(seen * (scores[..., None, :] @ axes)[..., 0, :] ** 2, values).sum(2)
    rank, within = seen.sum(2), np.maximum((w * y * y).sum(0) - between, 0)
    variance, df = _moderated(np.maximum(ratio(within, free - rank), least), free - rank)
    # Any other deal parts the neighbours.
    variance = variance * np.where((deals == study.groups).all(1), inflation, 1)[:, None]
    f = ratio(between, rank * variance)
    return np.where((rank > 0) & (free > rank), fdtrc(rank.clip(1), df.clip(1), f), 1)


def _moderated(variances: Array, df: Array) -> tuple[Array, Array]:
    """Each variance, drawn toward the others as far as they agree, and its degrees of freedom."""
    used, half = (df > 0) & (variances > 0), df.clip(1) / 2
    count = used.sum(1, keepdims=True)

    def mean(a: Array) -> Array:
        return ratio((a * used).sum(1, keepdims=True), count)

    logs = np.log(np.where(used, variances, 1)) - digamma(half) + np.log(half)
    chance = polygamma(1, np.arange(1, int(df.max(initial=1)) + 1) / 2)[df.clip(1) - 1]
    excess = mean((logs - mean(logs)) ** 2) * ratio(count, count - 1) - mean(chance)
    borrowed = np.minimum(1 + 2 / np.maximum(excess, 1e-9), np.clip(count - 2, 1e-9, MOST_BORROWED))
    prior = np.exp(mean(logs) + digamma(borrowed / 2) - np.log(borrowed / 2))
    return (df * variances + borrowed * prior) / (df + borrowed), df + borrowed
