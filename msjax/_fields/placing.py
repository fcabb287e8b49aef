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
    frame: Frame
    corners: Precise
    bandwidth: Array


def placing(
    sample: Sample, weights: Array, bandwidth: Bandwidth, y: Array | None = None
) -> Placing:
    """With responses y, a rule is that of a regression."""
    origin, values, spans = centred(sample, weights)
    if bandwidth is None:
        bandwidth = "gradient" if y is None else "cv"
    if isinstance(bandwidth, str):
        h = by_rule(as_choice(bandwidth, "bandwidth", RULES), values, weights, spans, y)
    else:
        h = as_bandwidth(bandwidth, values.shape[1], sample.columns)
    return placed_at(origin, spans, h)


class Centred(NamedTuple):
    origin: Precise
    values: Float[Array, "n d"]
    spans: Ranges


def centred(sample: Sample, weights: Array) -> Centred:
    (n, d), names = sample.values.shape, "` and `".join(sample.parts)
    remedy = "Pass a subsample, or distinct rows with their counts as weights."
    check_memory(n * (8 * d + 16), f"Working on `{names}`", remedy)
    origin, values = about_middle(sample.values, weights)
    return Centred(origin, values, ranges(values, weights))


def placed_at(origin: Precise, spans: Ranges, h: Array, axes: Array | None = None) -> Placing:
    middle = origin + (constant(spans.median) if axes is None else spans.median)
    corners = origin + namespace(spans.least).stack([spans.least, spans.most])
    if h.ndim == 1:
        return Placing(Frame(middle, h, None, axes), corners, h)
    xp = namespace(h)
    scale = xp.sqrt(xp.diag(h))
    return Placing(Frame(middle, scale, xp.linalg.cholesky(h / scale / scale[:, None])), corners, h)
