"""How much each cell's share differs between groups, and how surely."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import stdtrit

from .._arrays.algebra import ratio
from .._arrays.namespace import Array, namespace
from .._arrays.rows import totals
from .study import Study


class Effects(NamedTuple):
    shares: Float[Array, "g k"]
    effects: Float[Array, "g k"]
    intervals: Float[Array, "g k 2"]
    unit_shares: Float[Array, "u k"]
    unit_groups: Int[Array, " u"]


def table(units: Int[Array, " n"], u: int, labels: Int[Array, " n"], k: int) -> Int[Array, "u k"]:
    """The rows of each unit in each cell."""
    return totals(units * k + labels, 1, u * k, labels >= 0).reshape(u, k)


def effects_of(
    groups: Array, g: int, labels: Array, k: int, study: Study | None, alpha: float
) -> Effects:
    """With no `study`, the rows are independent and each group is one unit."""
    xp = namespace(groups, labels)
    units, owners = (study.units, study.groups) if study else (groups, xp.arange(g))
    sizes, members = totals(units, 1, len(owners))[:, None], totals(owners, 1, g)[:, None]
    each = table(units, len(owners), labels, k) / sizes
    shares, rows = totals(owners, each, g) / members, members**2 / totals(owners, 1 / sizes, g)
    # A group with no row in a cell counts as having half a row, and less than any that has some.
    least = xp.minimum(0.5 / rows, xp.where(shares > 0, shares, 1).min(0) / 2)
    logs = xp.log(floored := xp.maximum(shares, least))
    noise = (1 - floored) / (rows * floored)
    widths = NormalDist().inv_cdf(1 - alpha / 2) * xp.sqrt(noise + noise[0])
    if study:
        widths = np.maximum(widths, _jackknife(study, np.asarray(each), np.asarray(least), alpha))
    compared = (xp.arange(g) > 0)[:, None] & shares.any(0)
    effects, widths = compared * (logs - logs[0]) / np.log(2), compared * widths / np.log(2)
    return Effects(shares, effects, xp.stack([effects - widths, effects + widths], 2), each, owners)


def _jackknife(study: Study, each: np.ndarray, least: np.ndarray, alpha: float) -> np.ndarray:
    """Half the interval of each log ratio, by leaving out replicates, with Welch's freedom."""
    g, group = len(least), study.groups
    sums, n = totals(group, each, g)[group], np.bincount(group)[group, None]
    whole, without = (np.maximum(a, least[group]) for a in (sums / n, (sums - each) / (n - 1)))
    influence = np.log(whole / without) * (n - 1) / n
    count, widths = study.replicates.max() + 1, np.zeros(least.shape)
    for other in range(1, g):
        sign = 1 * (group == other) - (group == 0)
        net = totals(study.replicates, influence * sign[:, None], count)
        # Replicates in the first group, in the other and in both are three samples.
        kinds = totals(study.replicates, sign % 3, count)
        samples = [part for kind in (1, 2, 3) if len(part := net[kinds == kind])]
        df = np.array([[max(len(part) - 1, 1)] for part in samples])
        parts = np.stack([len(a) * a.var(0, ddof=1) if len(a) > 1 else a[0] ** 2 for a in samples])
        freedom = np.maximum(ratio(parts.sum(0) ** 2, (parts**2 / df).sum(0)), 1)
        widths[other] = stdtrit(freedom, 1 - alpha / 2) * np.sqrt(parts.sum(0))
    return widths
