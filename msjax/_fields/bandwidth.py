"""Bandwidths from the data."""

from typing import get_args

from jaxtyping import Float

from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Array, constant, namespace
from .._arrays.precise import about_middle
from .._inputs.arguments import as_choice, as_response, as_sample, as_weights
from .._inputs.checks import check_aligned
from .._inputs.types import Data, Rule
from .fine_bandwidth import fine_bandwidth
from .leave_one_out import best_factors
from .ranges import Ranges, ranges, tamed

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
    rule: str, data: Float[Array, "n d"], weights: Array, spans: Ranges, y: Array | None = None
) -> Float[Array, " d"]:
    if rule == "neighbours":
        return fine_bandwidth(data, weights, spans).bandwidth
    if rule == "cv":
        start = constant(by_rule("gradient", data, weights, spans))
        y = None if y is None else tamed(about_middle(y, weights)[1][:, None], weights)[:, 0]
        return start * search(best_factors, (data - spans.median) / start, weights, y)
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


@entry()
def select_bandwidth(
    data: Data, rule: Rule = "gradient", *, y: Data | None = None, weights: Data | None = None
) -> Float[Array, " d"]:
    """One bandwidth for each column, in that column's units.

    Args:
        data: a sample of shape (n, d).
        rule: `"gradient"` is the normal reference for the density's gradient,
            (4 / (d + 4))^(1/(d+6)) n^(-1/(d+6)) σ, where σ is the standard deviation after
            clipping the ⌈n/100⌉ most extreme values at each end (the plain one if that
            gives 0). `"scott"` and `"silverman"` are SciPy's rules, column by column.
            d counts only the columns that vary; a constant one gets a bandwidth of 1.
            `"cv"` minimises the leave-one-out loss, leaving out all copies of a row
            together, and stays above the spacing of a column's tied values. Past 4,096
            rows it uses that many, and scales by n^(-1/(d+4)). It carries no derivatives.
            `"neighbours"` is the fine bandwidth of the default clustering. It scales each
            column by its spread within neighbourhoods, chooses one factor by the leave-one-out
            likelihood, and stays wide enough that rounding and piles make no modes.
        y: responses. With them, `"cv"` minimises the squared error of kernel regression;
            without them, it maximises the likelihood. Other rules do not use them.
        weights: one for each row. n is then the effective sample size, (Σw)² / Σw².

    Returns:
        The kernel's standard deviation in each column.

    Raises:
        ValueError: if the rule is unknown, a value is not finite, or the arguments differ in their
            rows.

    Example:
        >>> import msjax
        >>> msjax.select_bandwidth([4, 5, 9, 9, 9, 9, 9]).round(2)
        array([1.43])
    """
    as_choice(rule, "rule", RULES)
    check_aligned(data=data, y=y, weights=weights)
    values = as_sample(data).values
    weights = as_weights(weights, len(values))
    y = None if y is None else as_response(y, len(values))
    values = about_middle(values, weights)[1]
    return by_rule(rule, values, weights, ranges(values, weights), y)
