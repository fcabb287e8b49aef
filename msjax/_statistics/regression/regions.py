"""A complex whose cells have been joined, or cut along columns."""

from dataclasses import fields
from typing import Any

import numpy as np
from jaxtyping import Int

from ..._arrays.entry import entry
from ..._arrays.keys import row_of_pair
from ..._arrays.namespace import Array, for_call, namespace
from ..._arrays.rows import totals
from ..._inputs.arguments import as_queries
from ..._inputs.types import Data
from ..._topology.complex import MorseSmale
from .choice import Choice
from .cuts import Cuts
from .planes import Scale

PLANE = 2.0  # A persistence that leaves one cell.


class Regions(MorseSmale):
    """The cells of a regression. `cells` has the extrema of the largest piece of each."""

    _pieces: Int[Array, "pieces 2"]  # The cells of the complex itself.
    _cell_of_piece: Int[Array, " pieces"]
    _cuts: Cuts | None  # If there are any, its leaves are the pieces.
    _scale: Scale

    @staticmethod
    def of(
        ms: MorseSmale,
        labels: Array,
        cells: Array,
        cell_of_piece: Array,
        cuts: Cuts | None,
        scale: Scale,
    ) -> "Regions":
        parts: dict[str, Any] = {part.name: getattr(ms, part.name) for part in fields(ms)}
        parts |= dict(labels=labels, sizes=totals(labels, 1, len(cells)), converged=labels >= 0)
        parts |= dict(count=len(cells), cells=cells, _pieces=ms.cells, _cell_of_piece=cell_of_piece)
        return Regions(**parts, _cuts=cuts, _scale=scale)

    def _label(self, *each_side: Int[Array, " m"]) -> Int[Array, " m"]:
        pieces = row_of_pair(self._pieces, *each_side)
        return namespace(pieces).where(pieces < 0, -1, self._cell_of_piece[pieces])

    @entry()
    def predict(self, points: Data) -> Int[Array, " m"]:
        if self._cuts is None:
            return super().predict(points)
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        cuts, scale, cells = for_call((self._cuts, self._scale, self._cell_of_piece), x)
        return cells[cuts.leaves(scale(self.field.frame.resolved(x, x, "points")))]


def regions(choice: Choice, scale: Scale) -> Regions:
    ms, labels, cuts, k = choice.complex, choice.labels, choice.candidate.cuts, len(choice.nodes)
    cells = choice.cell_of_piece
    if k == 1:
        cuts, cells = Cuts(np.zeros(1, int), np.full(1, np.inf), np.zeros(1, int)), np.zeros(1, int)
    if cuts is not None:
        return Regions.of(ms.simplify(PLANE), labels, np.zeros((k, 2), int), cells, cuts, scale)
    # A piece with no weight went where most of its rows' neighbours did.
    overlap = totals(ms.labels * k + labels, 1, len(ms.cells) * k, ms.labels >= 0).reshape(-1, k)
    labels = np.append(cells := overlap.argmax(1), -1)[ms.labels]
    return Regions.of(ms, labels, ms.cells[overlap.argmax(0)], cells, None, scale)
