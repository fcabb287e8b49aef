"""Bandwidths from the data."""

from typing import get_args

from jaxtyping import Float

from .._arrays.loops import search
from .._arrays.namespace import Array, constant, namespace
from .._arrays.precise import about_middle
from .._inputs.types import Rule
from .leave_one_out import SIZES, best_factors
from .ranges import Ranges, tamed

RULES = get_args(Rule.__value__)


def rule_factor(rule: str, weights: Float[Array, " n"], spans: Ranges) -> Float[Array, ""]:
    """The bandwidth for a standard deviation of 1."""
    n, d = weights.sum() ** 2 / (weights**2).sum(), (spans.most > spans.least).sum()
    return {
        "gradient": (4 / (d + 4) / n) ** (1 / (d + 6)),
        "scott": n ** (-1 / (d + 4)),
        "silverman": (4 / (d + 2) / n) ** (1 / (d + 4)),
    }[rule]


def by_rule(
    rule: str,
    data: Float[Array, "n d"],
    weights: Array,
    spans: Ranges,
    y: Array | None = None,
    most_rows: int = SIZES[-1],
) -> Float[Array, " d"]:
    if rule == "cv":
        start = constant(by_rule("gradient", data, weights, spans))
        y = None if y is None else tamed(about_middle(y, weights)[1][:, None], weights)[:, 0]
        return start * search(best_factors, (data - spans.median) / start, weights, y, most_rows)
    xp = namespace(data, weights)
    varies = spans.most > spans.least
    share = weights / weights.sum()
    n, factor = 1 / (share**2).sum(), rule_factor(rule, weights, spans)
    clip = (spans.high > spans.low) & (rule == "gradient")
    low, high = xp.where(clip, spans.low, spans.least), xp.where(clip, spans.high, spans.most)
    width = xp.where(varies, high - low, 1)  # In this unit, no square overflows or vanishes.

    def variance(j: int) -> Array:
        column = (xp.clip(data[:, j], low[j], high[j]) - spans.median[j]) / width[j]
        return (share * (column - (share * column).sum()) ** 2).sum()

    variances = xp.stack([variance(j) for j in range(data.shape[1])]) / xp.maximum(1 - 1 / n, 1e-12)
    # Any positive bandwidth gives a constant column the same labels.
    return xp.where(varies, factor * width * xp.sqrt(xp.where(varies, variances, 1)), 1)
