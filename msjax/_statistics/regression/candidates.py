"""The two kinds of piece that compete to make up the cells."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from ..._arrays.capacity import Capacity
from ..._arrays.namespace import Array
from ..._arrays.rows import unsort
from ..._flow.landscape import Effort, landscape
from ..._topology.basins import or_nearest
from ..._topology.complex import MorseSmale, merged_complex, raw_sides
from .cuts import Cuts, cut_into_boxes
from .joining import Hierarchy, Pieces, joined, touching
from .planes import Rows

MOST_PIECES = 1000  # Of a complex. Joining more takes seconds, and ends in the same cells.


class Candidate(NamedTuple):
    """Cells in any number, for all rows, from those that have weight."""

    pieces: Pieces
    hierarchy: Hierarchy
    cuts: Cuts | None = None  # If the pieces are its leaves, and not a complex's cells.

    @property
    def nodes(self) -> Int[Array, " n"]:
        return self.hierarchy.nodes[self.pieces.labels]

    def cut(self, cells: int) -> "Candidate":
        return self._replace(hierarchy=self.hierarchy.cut(cells))


def from_boxes(rows: Rows, most: int) -> Candidate:
    cuts = cut_into_boxes(rows, most)
    corners, leaves = cuts.boxes(rows.x.shape[1]), cuts.leaves(rows.x)
    pieces = Pieces(leaves, touching(corners, cuts.thresholds == np.inf), corners)
    return Candidate(pieces, joined(rows, pieces, most), cuts)


def from_complex(ms: MorseSmale, rows: Rows, most: int) -> Candidate:
    """Cells are neighbours if they share a maximum or a minimum."""
    shared = (ms.cells[:, None] == ms.cells).any(2)
    pieces = as_they_are(ms, rows).pieces._replace(neighbours=np.argwhere(np.triu(shared, 1)))
    return Candidate(pieces, joined(rows, pieces, most))


def as_they_are(ms: MorseSmale, rows: Rows) -> Candidate:
    """The cells of a complex, each a child of the whole sample."""
    k = max(int(ms.count), 1)
    pieces = Pieces(_seen(ms, rows.weights), np.zeros((0, 2), int), np.zeros((k, 2, 1)))
    return Candidate(pieces, Hierarchy(np.zeros(k + 1, int), 1 + np.arange(k)))


def coarse_enough(ms: MorseSmale) -> MorseSmale:
    persistence = 0.002
    while ms.count > MOST_PIECES:
        ms = ms.simplify(persistence := 1.5 * persistence)
    return ms


def refitted(whole: MorseSmale, rows: Rows) -> MorseSmale:
    """All rows, labelled by a field that was fitted to those that have weight."""
    if (field := whole.field.refitted(whole.points, rows.weights > 0)) is whole.field:
        return whole
    draft = raw_sides(landscape(field, None, Effort.DRAFT), whole._points, Capacity())
    return merged_complex(draft, whole._points, whole._thresholds)


def _seen(ms: MorseSmale, weights: Array) -> Int[Array, " n"]:
    """A row in a cell that has no weight takes the nearest weighty row's, as in `predict`."""
    basins, known = ms._sides[0].basins, np.where(weights > 0, ms.labels, -1)
    labels = np.where(np.isin(ms.labels, known), ms.labels, -1)
    starts = unsort(basins.starts, basins.order)
    return np.maximum(or_nearest(basins, known, starts, labels, np.ones(len(labels), bool)), 0)
