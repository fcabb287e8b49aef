"""The kind of cells, their number and the ridge, by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from ..._arrays.keys import scrambled
from ..._arrays.namespace import Array
from ..._arrays.order import first_of_run, z_order
from .candidates import Candidate
from .joining import node_planes
from .planes import Rows

FOLDS = 5  # Each makes its cells anew, from four fifths of the rows.
ENOUGH = 8000  # Rows held out. Once so many have been, the other folds add little.
# They span all that can matter, in steps within which the held-out error hardly changes.
RIDGES = (0.001, 0.03, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
WORST = 1.5  # Ranges of y. A larger error counts as this, so that one wild row decides nothing.
MARGIN = 2.0  # Standard errors by which cells must beat one plane, on the same rows.
# More than a few cells are only worth reading if each has so many rows for a coefficient.
FEW, ROOMY = 12, 10
EXACT = 1e-9  # Of the variance of y. A smaller gain is rounding.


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


class Trial(NamedTuple):
    """How one kind of cells did on the rows that were held out, for each number of them."""

    folds: list[Candidate]
    counts: Sequence[int]
    ridges: Float[Array, " counts"]  # The best for each.
    residuals: Float[Array, "counts held"]


class Validation(NamedTuple):
    rows: Rows
    held: list[Bool[Array, " n"]]
    ridges: Float[Array, " r"]

    @property
    def tested(self) -> Array:
        """The rows that were held out, fold after fold."""
        return np.concatenate([np.flatnonzero(held) for held in self.held] or [np.zeros(0, int)])

    @property
    def shares(self) -> Float[Array, " held"]:
        return (weights := self.rows.weights[self.tested]) / weights.sum()

    def trial(self, make: Callable[[Rows], Candidate], counts: Sequence[int]) -> Trial:
        folds, found = [], []
        for held in self.held:
            folds.append(fold := make(kept := self.rows.without(held)))
            nodes, parents = fold.nodes, fold.hierarchy.parents
            planes = node_planes(kept, nodes, parents, self.ridges[:, None]).swapaxes(0, 1)
            new, pieces = (
                Rows(self.rows.values[held], self.rows.weights[held]),
                fold.pieces.labels[held],
            )
            each = (new.residuals(planes[:, fold.hierarchy.cut(k).nodes[pieces]]) for k in counts)
            found.append([residuals.astype(np.float32) for residuals in each])
        worst = WORST * np.ptp(self.rows.values[self.rows.weights > 0, -1])
        residuals = np.concatenate(found or [np.zeros((len(counts), len(self.ridges), 0))], axis=2)
        residuals = residuals.clip(-worst, worst)
        best = np.array([(r**2 @ self.shares).argmin() for r in residuals])
        return Trial(folds, counts, self.ridges[best], residuals[np.arange(len(counts)), best])

    def standard_error(self, losses: Float[Array, "*c held"]) -> Float[Array, "*c"]:
        return np.sqrt((losses - (losses @ self.shares)[..., None]) ** 2 @ self.shares**2)

    def fewest(self, trials: list[Trial], wanted: int | None) -> tuple[int, int]:
        """The trial and its row with the fewest cells within one standard error of the best.

        It is that of the difference, since all were tried on the same rows.
        Of two that will do, the earlier is taken.
        """
        losses = np.stack([trial.residuals for trial in trials]).astype(float) ** 2
        errors = losses @ self.shares
        if wanted is not None:
            return int(errors[:, row := trials[0].counts.index(wanted)].argmin()), row
        n, width = (self.rows.weights > 0).sum(), self.rows.x.shape[1] + 1
        errors[:, np.array(trials[0].counts) > max(FEW, n / (ROOMY * width))] = np.inf
        best = np.unravel_index(errors.argmin(), errors.shape)
        gain = losses[0, 0] - losses[best]
        if gain @ self.shares <= MARGIN * self.standard_error(gain) + EXACT:
            return 0, 0
        good = errors <= errors[best] + self.standard_error(losses - losses[best]) + EXACT
        return int(good[:, row := int(good.any(0).argmax())].argmax()), row
