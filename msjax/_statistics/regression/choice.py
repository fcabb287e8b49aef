"""From the rows and a complex to the cells that predict best, with their errors."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._arrays.algebra import ratio, root
from ..._arrays.namespace import Array, Scalar
from ..._arrays.rows import scatter, totals
from ..._topology.complex import MorseSmale
from .candidates import Candidate, as_they_are, coarse_enough, from_boxes, from_complex, refitted
from .joining import node_planes, undivided
from .planes import Rows
from .uncertainty import coefficient_errors, planes_of_fold
from .validation import RIDGES, Trial, Validation, folds

MOST_CELLS = 64  # More could not be read, and the choice takes time for each.
# Every number up to 20, and then steps within which the held-out error hardly changes.
COUNTS = (*range(1, 21), 22, 24, 27, 30, 34, 38, 43, 49, 56, MOST_CELLS)


class Trade(NamedTuple):
    """The held-out error with each number of cells, and its standard error."""

    cells: Int[Array, " c"]
    errors: Float[Array, " c"]
    standard_errors: Float[Array, " c"]


class Choice(NamedTuple):
    complex: MorseSmale
    candidate: Candidate  # Its hierarchy ends at the cells.
    nodes: Int[Array, " k"]  # Each cell's.
    ridge: Scalar
    errors: Float[Array, "k 1+d"]
    residuals: Float[Array, " n"]  # When each row was held out, or NaN if it never was.
    trade: Trade

    @property
    def cell_of_piece(self) -> Int[Array, " pieces"]:
        parents, nodes = self.candidate.hierarchy
        return scatter(0 * parents, self.nodes, np.arange(len(self.nodes)))[nodes]

    @property
    def labels(self) -> Int[Array, " n"]:
        return self.cell_of_piece[self.candidate.pieces.labels]

    def priors(self, rows: Rows) -> Float[Array, "k d+1"]:
        """The plane of each cell's parent."""
        parents = self.candidate.hierarchy.parents
        return node_planes(rows, self.nodes[self.labels], parents, self.ridge)[parents[self.nodes]]


def with_best_ridge(ms: MorseSmale, rows: Rows, zero: Array) -> Choice:
    """The cells of a complex, as they are."""
    test = _validation(rows, None)
    trial = test.trial(lambda kept: as_they_are(refitted(ms, kept), kept), [len(rows.x)])
    choice = _choice(
        ms,
        as_they_are(ms, rows),
        1 + np.arange(max(int(ms.count), 1)),
        test,
        [trial],
        trial,
        0,
        zero,
    )
    return choice._replace(trade=choice.trade._replace(cells=np.array([ms.count])))


def with_best_cells(
    ms: MorseSmale, rows: Rows, zero: Array, ridge: Scalar | None, wanted: int | None, boxes: bool
) -> Choice:
    """The joined cells of a complex, or with `boxes`, those if they do better."""
    ms, test = coarse_enough(ms), _validation(rows, ridge)
    counts = sorted({*COUNTS, wanted or 1})
    makers: list[Callable[..., Candidate]] = [from_boxes] * boxes + [partial(from_complex, ms)]
    trials = [test.trial(partial(make, most=counts[-1]), counts) for make in makers]
    kind, row = test.fewest(trials, wanted)
    # So far the complex has seen the rows held out. Only if it wins even so is it made again.
    if row and kind == boxes:
        trials[kind] = test.trial(
            lambda kept: from_complex(refitted(ms, kept), kept, counts[-1]), counts
        )
        kind, row = test.fewest(trials, wanted)
    elif boxes:
        trials.pop()
    whole = makers[kind](rows, counts[-1]).cut(counts[row])
    if not wanted:
        whole = whole._replace(hierarchy=undivided(rows, whole.pieces, whole.hierarchy))
    return _choice(ms, whole, _in_order(whole, rows), test, trials, trials[kind], row, zero)


def _validation(rows: Rows, ridge: Scalar | None) -> Validation:
    ridges = np.array(RIDGES if ridge is None else [ridge], float)
    return Validation(rows, [*folds(rows.x, rows.weights)], ridges)


def _in_order(whole: Candidate, rows: Rows) -> Int[Array, " k"]:
    """The cells' nodes, along the column in which their means differ most."""
    nodes, labels = np.unique(whole.nodes, return_inverse=True)
    masses = totals(labels, rows.weights, len(nodes))
    means = ratio(totals(labels, rows.x * rows.weights[:, None], len(nodes)), masses[:, None])
    return nodes[np.argsort(means[:, (masses @ means**2).round(6).argmax()], stable=True)]


def _choice(
    ms: MorseSmale,
    whole: Candidate,
    nodes: Array,
    test: Validation,
    trials: list[Trial],
    trial: Trial,
    row: int,
    zero: Array,
) -> Choice:
    rows, ridge = test.rows, trial.ridges[row]
    losses = np.stack([each.residuals for each in trials]).astype(float) ** 2
    losses = losses[(losses @ test.shares).argmin(0), np.arange(len(trial.counts))]
    errors = root(losses @ test.shares)
    trade = Trade(np.array(trial.counts), errors, ratio(test.standard_error(losses), 2 * errors))
    residuals = scatter(np.full(len(rows.x), np.nan), test.tested, trial.residuals[row])
    choice = Choice(ms, whole, nodes, ridge, zero, residuals, trade)
    cut = (fold.cut(trial.counts[row]) for fold in trial.folds)
    others = [planes_of_fold(rows, choice.labels, len(nodes), fold, ridge) for fold in cut]
    return choice._replace(
        errors=coefficient_errors(rows, choice.labels, choice.priors(rows), ridge, others, zero)
    )
