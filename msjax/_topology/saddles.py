"""The saddles on the boundaries between manifolds."""

import numpy as np
from jaxtyping import Float, Int

from .._arrays import progress
from .._arrays.capacity import count_of
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Array, Count, namespace
from .._arrays.pytree import static
from .._arrays.rows import concatenate, take
from .._flow.extrema import same_place
from .._flow.implicit import differentiable
from .._inputs.arguments import as_capacity
from .._inputs.types import Columns, Manifolds
from .._summaries import Result, Table
from .basins import roughly, sorted_passes
from .partition import Partition, side_of
from .passes import Passes, find_passes
from .side import Side


class Saddles(Result):
    """The result of `saddles`. They go from the highest, or from the lowest between minima.

    Attributes:
        points: each saddle.
        values: f there.
        index: the number of the Hessian's negative eigenvalues; on a face, of those along it.
        joins: the two maxima, or minima, that it lies between, the lower number first.
        count: the number of saddles. In a traced call, later rows are padding.
    """

    points: Float[Array, "s d"]
    values: Float[Array, " s"]
    index: Int[Array, " s"]
    joins: Int[Array, "s 2"]
    count: Count
    _columns: Columns = static()

    def _tables(self) -> list[Table]:
        columns = dict(value=self.values, index=self.index)
        columns |= dict(first=self.joins[..., 0], second=self.joins[..., 1])
        return [Table("Saddles", self.count, columns, self.points, self._columns)]


@entry()
def saddles(
    ms: Partition, side: Manifolds = "descending", *, max_saddles: int | None = None
) -> Saddles:
    """The critical points through which neighbouring manifolds meet.

    Each is polished on the exact field, and checked by flowing off both of its sides. A pass
    on a face of the box counts. One inside a merged manifold does not.

    Args:
        ms: the result of `morse_smale`, or of `mode_clustering` for its descending side.
        side: `"descending"` for saddles between maxima, `"ascending"` between minima.
        max_saddles: the rows of the result under `jit` or `vmap`. More are an error.

    Returns:
        The saddles, and the pair of extrema that each joins.

    Raises:
        TypeError: if `ms` is neither a complex nor a clustering.
        ValueError: if it has no such side, or a traced result exceeds `max_saddles`.

    Example:
        >>> import msjax
        >>> s = msjax.saddles(msjax.mode_clustering([[-2, 0], [2, 0]], 1.0))
        >>> abs(s.points).round(3), s.joins
        (array([[0., 0.]]), array([[0, 1]]))
    """
    merged = side_of(ms, side)
    land = merged.basins.land
    with progress.reporting("saddles"):
        found, count = separating_saddles(merged, max_saddles)
    xp, real = namespace(found.valid), found.valid
    points, heights = differentiable(land, found.points, found.heights)
    free = land.field.frame.freedom - land.domain.touching(found.points).sum(1)
    return Saddles(
        xp.where(real[:, None], land.field.frame.to_data(points), 0),
        xp.where(real, land.value(heights), 0),
        xp.where(real, free - 1 if land.direction > 0 else 1, -1),
        xp.where(real[:, None], found.ends, -1),
        count,
        land.field.columns,
    )


def separating_saddles(merged: Side, max_saddles: int | None) -> tuple[Passes, Count]:
    """The saddles between different merged labels, which their `ends` now are, and their number."""
    xp = namespace(merged.label_of_node)
    capacity = as_capacity(max_saddles, "max_saddles", xp is not np)
    passes = search(_distinct_saddles, merged)
    (rows, real), count = capacity.select(passes.valid), count_of(passes.valid)
    found = take(passes, rows)._replace(valid=real)
    return capacity.checked((found, count), count)


def _distinct_saddles(merged: Side) -> Passes:
    basins = merged.basins
    xp, passes = namespace(basins.labels), basins.passes
    if not basins.land.course.thorough:  # Merging needed only the highest pass of each pair.
        rough = roughly(basins.land, basins.starts)
        passes = concatenate(passes, find_passes(rough, basins.nodes, basins.marks, True)[1])
    ends = merged.labels_of(passes.ends)
    valid = passes.valid & passes.is_saddle & (ends >= 0).all(1) & (ends[:, 0] != ends[:, 1])
    valid = valid & (same_place(passes.points, valid) == xp.arange(len(valid)))
    across = passes.across * xp.where(ends[:, :1] < ends[:, 1:], 1, -1)
    return sorted_passes(passes._replace(ends=xp.sort(ends, axis=1), across=across, valid=valid))
