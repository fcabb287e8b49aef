"""Points on the boundaries between manifolds, with their normals."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.algebra import length, matmul, normalised, squared_norm
from .._arrays.capacity import count_of
from .._arrays.entry import entry
from .._arrays.loops import repeat, search
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, Count, constant, namespace
from .._arrays.neighbours import nearest, sites
from .._arrays.order import spatial_order
from .._arrays.pytree import static
from .._arrays.rows import concatenate, select, take
from .._flow.curves import for_curves, trace_curves
from .._flow.extrema import identify
from .._flow.landscape import Landscape
from .._flow.loop import follow, start_flows
from .._inputs.arguments import as_count
from .._inputs.types import Columns, Manifolds
from .._summaries import Result, Table
from .partition import Partition, side_of
from .passes import Passes
from .saddles import separating_saddles
from .side import Side
from .transport import normals_by_flow

OFFSET = 0.01  # Bandwidths from a saddle, within which its boundary is as good as flat.
CROWDED = 0.1  # Bandwidths from an extremum, within which a curve is left out.
WIDEST_BRACKET = 1e-3  # Bandwidths. This is what `boundary` promises.
BISECTIONS = 16  # They close a chord of 32 bandwidths to half of that.
POINT_COST = 600  # Evaluations, to find one point by bisection.
STEP_ERROR = 3e-4  # Flows this close place a boundary to 6e-4 bandwidths, the bracket included.


class Boundary(Result):
    """The result of `boundary`.

    Attributes:
        points: points on the boundary.
        normals: unit normals there, toward the second of `between`.
        between: the two maxima, or minima, on either side, the lower number first.
        curves: in two dimensions, the curve that each point is on, which is the number of
            its saddle. A curve's points are consecutive and in order. Otherwise -1.
        count: the number of points. In a traced call, later rows are padding.
    """

    points: Float[Array, "m d"]
    normals: Float[Array, "m d"]
    between: Int[Array, "m 2"]
    curves: Int[Array, " m"]
    count: Count
    _columns: Columns = static()

    def _tables(self) -> list[Table]:
        columns = dict(first=self.between[..., 0], second=self.between[..., 1], curve=self.curves)
        return [Table("Boundary, points", self.count, columns, self.points, self._columns)]


class Samples(NamedTuple):
    """Boundary points in the field's frame."""

    points: Float[Array, "m d"]
    normals: Float[Array, "m d"]
    between: Int[Array, "m 2"]
    curves: Int[Array, " m"]
    valid: Bool[Array, " m"]


@entry()
def boundary(
    ms: Partition,
    side: Manifolds = "descending",
    n_points: int = 512,
    *,
    max_saddles: int | None = None,
) -> Boundary:
    """About `n_points` points on the boundaries between manifolds, to 1e-3 bandwidths.

    On a line these are the saddles. In the plane they are curves, traced from each saddle.
    Otherwise they are found by bisection between points with different labels. They
    carry no derivatives.

    Args:
        ms: the result of `morse_smale`, or of `mode_clustering` for its descending side.
        side: `"descending"` for the boundary between maxima, `"ascending"` between minima.
        n_points: how many points to aim for.
        max_saddles: needed under `jit` or `vmap` in one or two dimensions, as in `saddles`.

    Returns:
        The points, with their normals.

    Raises:
        TypeError: if `ms` is neither a complex nor a clustering.
        ValueError: if it has no such side, or a traced result exceeds `max_saddles`.

    Example:
        >>> import msjax
        >>> msjax.boundary(msjax.mode_clustering([0.0, 4.0], 1.0)).points.round(3)
        array([[2.]])
    """
    merged, n_points = side_of(ms, side), as_count(n_points, "n_points")
    xp, frame = namespace(merged.label_of_node), merged.basins.land.field.frame
    d = len(frame.scale)
    check_memory(20 * n_points * d * d, "The boundary", "Lower `n_points`.")
    with progress.reporting("boundary"):
        found = boundary_points(merged, n_points, max_saddles)
    real = found.valid
    return Boundary(
        constant(frame.to_data(found.points)) * real[:, None],
        constant(normalised(matmul(frame.jacobian(found.points), found.normals[..., None])[..., 0]))
        * real[:, None],
        xp.where(real[:, None], found.between, -1),
        xp.where(real, found.curves, -1),
        count_of(real),
        merged.basins.land.field.columns,
    )


def boundary_points(merged: Side, n_points: int, max_saddles: int | None) -> Samples:
    """The points of `boundary`, in the field's frame."""
    if merged.basins.land.field.dimension > 2:
        found = search(bisected, merged, n_points)
    else:
        found = search(_traced, merged, separating_saddles(merged, max_saddles)[0], n_points)
    rows, real = select(found.valid)
    return take(found, rows)._replace(valid=real)


def _traced(merged: Side, saddles: Passes, n_points: int) -> Samples:
    """Run against the flow from both sides of each saddle, to an extremum or a face."""
    land = merged.basins.land
    xp, (s, d) = namespace(saddles.points), saddles.points.shape
    if land.field.dimension == 1 or not s:
        return Samples(saddles.points, saddles.across, saddles.ends, xp.full(s, -1), saddles.valid)

    def turned(vectors: Array, z: Array) -> Array:
        first, second = land.field.frame.tangents(z).swapaxes(0, 1)
        return (
            second * (vectors * first).sum(1)[:, None] - first * (vectors * second).sum(1)[:, None]
        )

    sides = np.array([-1, 1])[:, None, None]
    starts = (saddles.points + sides * OFFSET * turned(saddles.across, saddles.points)).reshape(
        -1, d
    )
    inside = xp.tile(saddles.valid, 2) & land.domain.within(starts).all(1)
    count = max(3, n_points // max(int(inside.sum()) if xp is np else 2 * s, 1))
    land, starts = for_curves(land, 2 * s, count), land.domain.clip(starts)
    vertices, converged = trace_curves(land.reversed(), starts, inside, count, True)
    # The gradient is the tangent, except close to an extremum, where every flow ends.
    crowded = squared_norm(vertices - vertices[:, -1:]) < CROWDED**2
    valid = inside[:, None] & ~(converged[:, None] & crowded)
    tangents = (
        land.direction * land.field.jet(flat := vertices.reshape(-1, d), valid.ravel()).gradient
    )
    normals = sides[..., None] * turned(normalised(tangents), flat).reshape(2, s, count, d)

    def joined(branches: Array, middle: Array) -> Array:
        """Each curve runs in along one branch, through its saddle, and out along the other."""
        branches = branches.reshape(2, s, count, *middle.shape[1:])
        whole = xp.concatenate([branches[0, :, :0:-1], middle[:, None], branches[1, :, 1:]], axis=1)
        return whole.reshape(-1, *middle.shape[1:])

    curves = xp.repeat(xp.arange(s), 2 * count - 1)
    points, normals = joined(vertices, saddles.points), joined(normals, saddles.across)
    return Samples(points, normals, saddles.ends[curves], curves, joined(valid, saddles.valid))


def labels_reached(
    merged: Side, land: Landscape, z: Float[Array, "m d"], mask: Bool[Array, " m"]
) -> Array:
    """The merged label that each start reaches, by a flow that is accurate all along."""
    flows = follow(land, start_flows(z), mask, step_error=STEP_ERROR)
    nodes = identify(land, merged.basins.nodes, flows.position, flows.converged)[1]
    return merged.labels_of(nodes)


class _Brackets(NamedTuple):
    a: Float[Array, "m d"]
    b: Float[Array, "m d"]
    second: Int[Array, " m"]  # The label at b.


def bisected(merged: Side, n_points: int) -> Samples:
    """Close in along chords that cross the boundary."""
    land = merged.basins.land.for_values(POINT_COST * n_points)
    a, b = _chords_across(merged, n_points)
    xp, domain, chord = namespace(a), land.domain, land.domain.chord(a, b)
    first, second = (labels_reached(merged, land, end, chord.any(1)) for end in (a, b))
    valid = (first >= 0) & (first != second)

    def halve(_: Array, old: _Brackets) -> _Brackets:
        wide = valid & (length(domain.chord(old.a, old.b)) > WIDEST_BRACKET / 2)
        label = labels_reached(merged, land, middle := domain.middle(old.a, old.b), wide)
        left, right = wide & (label == first), wide & (label != first)
        a, b = xp.where(left[:, None], middle, old.a), xp.where(right[:, None], middle, old.b)
        return _Brackets(a, b, xp.where(right, label, old.second))

    a, b, second = repeat(BISECTIONS, halve, _Brackets(a, b, second))
    valid = valid & (second >= 0) & (length(domain.chord(a, b)) < WIDEST_BRACKET)
    normals = normals_by_flow(land, points := domain.middle(a, b), valid)
    normals = normals * xp.sign((normals * chord).sum(1) * (second - first))[:, None]
    between = xp.sort(xp.stack([first, second], axis=1), axis=1)
    return Samples(points, normals, between, xp.full(n_points, -1), valid & normals.any(1))


def _chords_across(
    merged: Side, count: int
) -> tuple[Float[Array, "count d"], Float[Array, "count d"]]:
    """Points among the starts and all over the box, and the nearest with another label, if any."""
    marks, fill = merged.basins.marks, merged.basins.land.domain.fill(count)
    xp, own = namespace(marks.points), (marks.points, merged.labels_of(marks.labels))
    points, labels = concatenate(own, (fill, merged.reached(fill)[0]))
    # Half of the chords set out from landmarks, evenly along their order, if there are enough.
    known, turn = (marks.labels >= 0).sum(), xp.arange(count)
    used = xp.minimum(known, count // 2)
    evenly = (turn * (known / xp.maximum(used, 1))).astype(int)
    a, label = take((points, labels), xp.where(turn < used, evenly, len(marks.labels) + turn))
    points, labels = take((points, labels), spatial_order(points))
    others = nearest(sites(points, labels), a, label >= 0, label)
    return a, xp.where(others[:, None] >= 0, take(points, others), a)
