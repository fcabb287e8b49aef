"""The default pilots: their bandwidths, and the rows that they leave out."""

import numpy as np
from jaxtyping import Bool, Float

from ..._arrays.namespace import Array, constant, namespace
from ..._arrays.neighbours import nearest, sites
from ..._arrays.order import z_order
from ..._arrays.precise import about_middle
from ..._arrays.rows import scatter, take
from ..._fields.bandwidth import by_rule, rule_factor
from ..._fields.leave_one_out import SIZES
from ..._fields.placing import centred, placing
from ..._fields.ranges import ranges, tamed, wild_rows
from ..._fields.regression import KernelRegression
from ..._inputs.arguments import Sample
from ..._inputs.checks import FARTHEST
from ..._inputs.types import Bandwidth, Method

# The factor on the "cv" bandwidth in 1, 2, ... dimensions. In few, more cells predict better. In
# many, sparse rows make a staircase of the pilot, whose cells predict worse and take far longer.
SMOOTHER = (0.7, 0.7, 1.0, 1.4, 2.0)
LEAST_SPACINGS = 0.3  # Of σ n^(-1/d), the distance between neighbouring rows.
MOST_SPREADS = 1.5  # Smoothed more, a column sends all flows to its two faces, on the least hint.
JOINED = 1.4  # The factor where cells are joined. Finer ones take longer, and are undone.
FINEST = 0.05  # Spreads. A finer bandwidth only makes more pieces than are ever kept.
MOST_SCOUTS = 2**15  # Rows that find the pieces. Planes are then fitted to all.
MOST_AXES = 3  # Columns along which residuals flow. A kernel estimate sees little in more.


def scouts(x: Float[Array, "n d"], weights: Array) -> Bool[Array, " n"]:
    """The rows that have weight, or of very many, some that are taken evenly through space."""
    rows = np.flatnonzero(weights > 0)
    if len(rows) <= MOST_SCOUTS:
        return weights > 0
    rows = rows[z_order(x[rows])][np.arange(MOST_SCOUTS) * len(rows) // MOST_SCOUTS]
    return scatter(np.zeros(len(x), bool), rows, True)


def wild(x: Array, y: Array, weights: Array) -> Bool[Array, " n"]:
    """Rows that would each decide a plane, by their place or by their response."""
    spans, real = ranges(x, weights), weights > 0
    z = np.clip((x - spans.median) / by_rule("gradient", x, weights, spans), -FARTHEST, FARTHEST)
    offsets = y - np.median(y[real])
    usual = tamed(offsets[:, None], weights)[:, 0]
    far = real & (offsets != usual) & (abs(offsets) > np.hypot.reduce(usual[real]))
    if far.any():  # The top of a narrow peak has high neighbours.
        rows = np.where(real, np.arange(len(y)), -1)
        far &= (offsets == usual)[nearest(sites(z, rows), z, far, rows)]
    return far | wild_rows(z, weights)


def pilot_bandwidth(x: Array, y: Array, weights: Array, joined: bool = False) -> Float[Array, " d"]:
    x = about_middle(x, weights)[1]
    xp, spans = namespace(x, y, weights), ranges(x, weights)
    n, d = (weights > 0).sum(), xp.maximum((spans.most > spans.least).sum(), 1)
    spread = by_rule("gradient", x, weights, spans) / rule_factor("gradient", weights, spans)
    factor = JOINED if joined else take(xp.asarray(SMOOTHER), d - 1)
    best = factor * by_rule("cv", x, weights, spans, y, SIZES[1 if joined else -1])
    return constant(xp.clip(best, LEAST_SPACINGS * spread * n ** (-1 / d), MOST_SPREADS * spread))


def bends(
    sample: Sample, residuals: Array, weights: Array, bandwidth: Bandwidth, method: Method
) -> KernelRegression:
    """The kernel regression of the overall plane's residuals.

    With no bandwidth given, it lies along the few columns in which they bend most.
    """
    if bandwidth is not None:
        return KernelRegression.through(
            placing(sample, weights, bandwidth, None, residuals), residuals, method
        )
    rows = centred(sample, weights, None)
    spreads = rows.by_rule("gradient") / rule_factor("gradient", weights, rows.spans)
    weights = weights * scouts((rows.values - rows.spans.median) / spreads, weights)
    h = np.maximum(
        pilot_bandwidth(sample.values, residuals, weights, joined=True), FINEST * spreads
    )
    rows, widths = rows._replace(weights=weights), h / spreads
    order = np.argsort(np.where(rows.spans.most > rows.spans.least, widths.round(3), np.inf))[
        :MOST_AXES
    ]
    used = np.sort(order[: max((widths[order] < 0.99 * MOST_SPREADS).sum(), 1)])
    axes = np.eye(len(h))[:, used] if len(h) > max(len(used), 2) else None
    return KernelRegression.through(rows.placed(h, axes), residuals, method)
