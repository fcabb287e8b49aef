"""From a sample and the `bandwidth` argument to the frame in which its kernel is round."""

from typing import NamedTuple

from jaxtyping import Float

from .._arrays.memory import check_memory
from .._arrays.namespace import Array, constant, namespace
from .._arrays.precise import Precise, about_middle
from .._inputs.arguments import Sample, as_bandwidth, as_choice
from .._inputs.types import Bandwidth
from .bandwidth import RULES, by_rule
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

    def placed(self, h: Array, axes: Float[Array, "d r"] | None = None) -> Placing:
        xp, origin, spans = namespace(h), self.origin, self.spans
        median = constant(spans.median) if axes is None else spans.median
        frame = Frame(origin + median, h, None, axes)
        if h.ndim == 2:
            scale = xp.sqrt(xp.diag(h))
            frame = Frame(frame.origin, scale, xp.linalg.cholesky(h / scale / scale[:, None]))
        corners = origin + namespace(spans.least).stack([spans.least, spans.most])
        return Placing(self.sample, self.weights, None, frame, corners, h)


def centred(sample: Sample, weights: Array) -> Centred:
    (n, d), names = sample.values.shape, "` and `".join(sample.parts)
    remedy = "Pass a subsample, or distinct rows with their counts as weights."
    check_memory(n * (8 * d + 16), f"Working on `{names}`", remedy)
    origin, values = about_middle(sample.values, weights)
    return Centred(sample, weights, origin, values, ranges(values, weights))


def placing(sample: Sample, weights: Array, h: Bandwidth, y: Array | None = None) -> Placing:
    """With responses y, a rule for the bandwidth is that of a regression."""
    rows, h = centred(sample, weights), h if h is not None else "gradient" if y is None else "cv"
    if isinstance(h, str):
        h = by_rule(as_choice(h, "bandwidth", RULES), rows.values, weights, rows.spans, y)
    else:
        h = as_bandwidth(h, rows.values.shape[1], sample.columns)
    return rows.placed(h)._replace(responses=y)
