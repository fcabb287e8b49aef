"""The persistence and ridge of a Morse-Smale regression, by cross-validation."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import ratio
from .._arrays.capacity import Capacity
from .._arrays.keys import scrambled
from .._arrays.namespace import Array, Scalar
from .._arrays.order import first_of_run, z_order
from .._arrays.precise import precise
from .._arrays.rows import unsort
from .._flow.landscape import Effort, landscape
from .._topology.basins import or_nearest
from .._topology.complex import MorseSmale, merged_complex, raw_sides
from .least_squares import design, overall_plane, solve, spreads, standardised

FOLDS = 5  # Each costs a complex, and leaves the pilot four fifths of its rows.
ENOUGH = 2000  # Rows held out. Once so many have been, the other folds add little.
PLANE = 2.0  # A persistence that leaves one cell.
# Both span all that can matter, in steps within which the held-out error hardly changes.
PERSISTENCES = (0.0, 0.003, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.3, 0.45, 0.7)
RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
WORST = 1.5  # Ranges of y. A larger error counts as this, so that one wild row decides nothing.
MARGIN = 2.0  # Standard errors by which cells must beat the plane.
ROOMY = 20  # Rows for each coefficient, past which cells that saw y hardly sway the ridge.


def folds(z: Float[Array, "n d"], weights: Array) -> Iterator[Array]:
    """Which rows each fold holds out. Their order does not matter, and copies stay together."""
    rows = np.flatnonzero(weights > 0)
    rows = rows[z_order(z[rows])]
    first = first_of_run(z[rows])
    distinct = np.cumsum(first == np.arange(len(rows))) - 1
    fold = np.full(len(z), -1)
    fold[rows] = scrambled(distinct[-1] + 1)[distinct] % FOLDS
    for k in range(min(FOLDS, distinct[-1] + 1) * (distinct[-1] > 0)):
        if np.isin(fold, range(k)).sum() < ENOUGH:
            yield fold == k


def choose(
    whole: MorseSmale, y: Array, weights: Array, persistence: Scalar | None, ridge: Scalar | None
) -> tuple[Scalar, Scalar]:
    """Fill in what is None.

    An extremum near a persistence may merge in the folds and not in the `whole` sample, so a
    persistence stands for the number of extrema that it leaves there.
    """
    tried = np.array(PERSISTENCES if persistence is None else [float(persistence)])
    counts, first = np.unique((_drops(whole)[:, None] >= tried).sum(0), return_index=True)
    tried, ridges = tried[first], np.array(RIDGES if ridge is None else [float(ridge)])
    z = whole.field.frame.from_data(whole._points)
    x, y = (standardised(precise(a), weights).values for a in (z, y))
    penalties = ridges[:, None] * spreads(x, weights)
    sizes = None if persistence is None else whole.simplify(tried[0]).sizes
    refit = sizes is None or sizes[sizes < ROOMY * (x.shape[1] + 1)].sum() > len(x) / 2

    def gains_in(held: Array) -> Float[Array, "persistences ridges held"]:
        kept, worst = weights * ~held, WORST * np.ptp(y[weights > 0])
        ms, plane = _refitted(whole, kept > 0) if refit else whole, overall_plane(x, y, kept)

        def losses(labels: Array) -> Float[Array, "ridges held"]:
            cells, own = design(x, y, labels, int(labels.max()) + 1, kept), labels[held]
            found = solve(cells, penalties, plane.about(cells)).coefficients[:, own]
            rise = np.einsum("rmd,md->rm", found[..., 1:], x[held] - cells.centres[own])
            return np.minimum(abs(cells.means[own] + found[..., 0] + rise - y[held]), worst) ** 2

        cuts = np.r_[PLANE, _drops(ms) * (1 - 1e-6), 0]
        cuts = cuts[np.where(tried > 0, np.minimum(counts, len(cuts) - 1), -1)]
        each = [losses(_seen(ms, ms.simplify(cut).labels, kept)) for cut in cuts]
        return (losses(np.zeros(len(x), int))[:1] - np.stack(each)) * weights[held]

    found = [*map(gains_in, folds(z, weights))]
    if not found:
        return np.float64(PLANE) if persistence is None else tried[0], ridges[-1]
    gains = np.concatenate(found, axis=2)
    row, best = np.unravel_index(gains.sum(2).argmax(), gains.shape[:2])
    gain = gains[row, best]
    convincing = gain.mean() > MARGIN * gain.std() / len(gain) ** 0.5 + 1e-12
    return tried[row] if convincing or persistence is not None else np.float64(PLANE), ridges[best]


def _refitted(whole: MorseSmale, kept: Array) -> MorseSmale:
    """All rows, labelled by a pilot from some of them."""
    if (pilot := whole.field.refitted(whole.points, kept)) is whole.field:
        return whole
    draft = raw_sides(landscape(pilot, None, Effort.DRAFT), whole._points, Capacity())
    return merged_complex(draft, whole._points)


def _drops(ms: MorseSmale) -> Float[Array, " k"]:
    """The finite persistences, from the greatest, as fractions of the range."""
    drops = np.r_[ms.max_persistence, ms.min_persistence]
    span = ms.max_values[:1].sum() - ms.min_values[:1].sum()
    return -np.sort(-ratio(drops[np.isfinite(drops)], span))


def _seen(ms: MorseSmale, labels: Int[Array, " n"], kept: Array) -> Int[Array, " n"]:
    """A row in a cell that has no kept row takes the nearest kept row's, as in `predict`."""
    basins, known = ms._sides[0].basins, np.where(kept > 0, labels, -1)
    labels = np.where(np.isin(labels, known), labels, -1)
    starts = unsort(basins.starts, basins.order)
    return np.maximum(or_nearest(basins, known, starts, labels, np.ones(len(labels), bool)), 0)
