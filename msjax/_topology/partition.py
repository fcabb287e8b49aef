"""What a clustering and a complex share: points, labelled by one side or by two."""

import abc
from dataclasses import replace
from typing import Self, cast, get_args

from jaxtyping import Bool, Int

from .._arrays import progress
from .._arrays.capacity import Capacity
from .._arrays.entry import entry
from .._arrays.namespace import Array, Count, Scalar, for_call, is_traced
from .._arrays.pytree import static
from .._fields.field import Field
from .._flow.flows import warn_unless
from .._inputs.arguments import as_choice, as_number, as_queries
from .._inputs.types import Data, Manifolds
from .._summaries import ByRow
from .basins import or_nearest
from .side import Side
from .simplification import Thresholds, simplified

SIDES = get_args(Manifolds.__value__)


class Partition[F: Field](ByRow):
    labels: Int[Array, " n"]
    sizes: Int[Array, " k"]
    converged: Bool[Array, " n"]
    count: Count
    _sides: list[Side[F]]
    _thresholds: Thresholds
    _capacity: Capacity = static()

    @abc.abstractmethod
    def _label(self, *each_side: Int[Array, " m"]) -> Int[Array, " m"]:
        """The label of points that have these labels on each side."""

    @abc.abstractmethod
    def _with(self, sides: list[Side[F]], thresholds: Thresholds) -> "Partition[F]":
        """The result for the same basins, merged in another way."""

    @property
    def field(self) -> F:
        """The field whose flows give the labels."""
        return self._sides[0].basins.land.field

    @entry()
    def predict(self, points: Data) -> Int[Array, " m"]:
        """The label of each new point, by its flows.

        A point whose flows end where no labelled point's did gets the nearest one's label.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            The labels, with -1 where a flow did not converge.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> ms = msjax.morse_smale(msjax.kde([0.0, 0.1, 5.0], 1.0), bounds=(-2, 7))
            >>> ms.cells[ms.predict([-1.0, 6.0]), 0]
            array([0, 1])
        """
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        self = for_call(self, x)
        basins = self._sides[0].basins
        z = basins.land.domain.enter(x)
        with progress.reporting("predict"):
            labels, arrived = zip(*(side.reached(z) for side in self._sides), strict=True)
        warn_unless(converged := arrived[0] & arrived[-1])
        return or_nearest(basins, self.labels, z, self._label(*labels), converged)

    @entry()
    def simplify(self, persistence: Scalar) -> Self:
        """The result that this `persistence` would have given. No flow is run again.

        It starts from the raw basins, so it can have more clusters than a cut of the tree.

        Args:
            persistence: an extremum that stands out from its saddle by less than this fraction of
                the field's range joins the neighbour across it. A clustering's range starts at 0.

        Returns:
            A result of the same kind.

        Raises:
            ValueError: if `persistence` is negative, or a traced result exceeds its capacity.

        Example:
            >>> import msjax
            >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
            >>> c.count, c.simplify(0.9).count
            (2, 1)
        """
        self, persistence = for_call((self, as_number(persistence, "persistence", 0)))
        thresholds = self._thresholds._replace(persistence=persistence)
        rows = max(len(side.values) for side in self._sides)
        raw = [side.basins for side in self._sides]
        capacity = self._capacity.again(rows, is_traced(self))
        found = self._with(simplified(raw, thresholds, capacity), thresholds)
        return cast(Self, replace(found, _index=self._index))


def side_of(ms: object, side: str) -> Side:
    if not isinstance(ms, Partition):
        kind = type(ms).__name__
        raise TypeError(f"`ms` is a {kind}. Pass the result of `morse_smale` or `mode_clustering`.")
    return for_call(ms._sides[SIDES.index(as_choice(side, "side", SIDES[: len(ms._sides)]))])
