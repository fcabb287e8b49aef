"""From a sample and the `bandwidth` argument to the frame in which its kernel is round."""

from typing import NamedTuple

from jaxtyping import Float

from .._arrays.entry import entry
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, constant, namespace
from .._arrays.precise import Precise, about_middle
from .._inputs.arguments import Sample, as_bandwidth, as_choice, as_response, as_sample, as_weights
from .._inputs.checks import check_aligned
from .._inputs.types import Bandwidth, Data, Rule
from .bandwidth import RULES, by_rule
from .domains import Chart, Support, chart_of
from .fine_bandwidth import FineBandwidth, fine_bandwidth
from .frame import Frame
from .ranges import Ranges, ranges


class Placing(NamedTuple):
    sample: Sample
    weights: Float[Array, " n"]
    responses: Float[Array, " n"] | None
    frame: Frame
    corners: Precise
    bandwidth: Array


class Centred(NamedTuple):
    """A sample, with its values from an origin that keeps their digits under a trace."""

    sample: Sample
    weights: Float[Array, " n"]
    origin: Precise
    values: Float[Array, "n d"]
    spans: Ranges
    chart: Chart

    def by_rule(self, rule: str, y: Array | None = None) -> Float[Array, " d"]:
        if rule == "neighbours":
            return self.fine().bandwidth
        return self.tied(by_rule(rule, self.values, self.weights, self.spans, y))

    def fine(self) -> FineBandwidth:
        found = fine_bandwidth(self.values, self.weights, self.spans, self.chart.rank)
        return found._replace(bandwidth=self.tied(found.bandwidth))

    def tied(self, bandwidth: Array) -> Float[Array, " d"]:
        return self.chart.tied(bandwidth, self.spans.most > self.spans.least)

    def placed(self, h: Array, axes: Float[Array, "d r"] | None = None) -> Placing:
        xp, origin, spans = namespace(h), self.origin, self.spans
        median = constant(spans.median) if axes is None else spans.median
        frame = Frame(origin + median, h, None, axes)
        if h.ndim == 2:
            scale = xp.sqrt(xp.diag(h))
            frame = Frame(frame.origin, scale, xp.linalg.cholesky(h / scale / scale[:, None]))
        corners = origin + namespace(spans.least).stack([spans.least, spans.most])
        return Placing(self.sample, self.weights, None, *self.chart.framed(frame, corners), h)


def centred(sample: Sample, weights: Array, domain: Support) -> Centred:
    (n, d), names = sample.values.shape, "` and `".join(sample.parts)
    remedy = "Pass a subsample, or distinct rows with their counts as weights."
    check_memory(n * (8 * d + 16), f"Working on `{names}`", remedy)
    chart = chart_of(domain, sample, weights)
    origin, values = about_middle(chart.values, weights)
    return Centred(sample, weights, origin, values, ranges(values, weights), chart)


def placing(
    sample: Sample, weights: Array, h: Bandwidth, domain: Support, y: Array | None = None
) -> Placing:
    """With responses y, a rule for the bandwidth is that of a regression."""
    rows = centred(sample, weights, domain)
    h = h if h is not None else "gradient" if y is None else "cv"
    if isinstance(h, str):
        h = rows.by_rule(as_choice(h, "bandwidth", RULES), y)
    else:
        h = as_bandwidth(h, rows.values.shape[1], sample.columns)
    return rows.placed(h)


@entry()
def select_bandwidth(
    data: Data,
    rule: Rule = "gradient",
    *,
    y: Data | None = None,
    weights: Data | None = None,
    domain: Support = None,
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
        domain: as in `kde`.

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
    sample = as_sample(data)
    weights = as_weights(weights, len(sample.values))
    y = None if y is None else as_response(y, len(weights))
    return centred(sample, weights, domain).by_rule(rule, y)
