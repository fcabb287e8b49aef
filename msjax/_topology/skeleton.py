"""The flow lines that lead from each saddle to the two extrema that it joins."""

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array, csgraph

from .._arrays import progress
from .._arrays.algebra import length
from .._arrays.entry import entry
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, is_traced
from .._arrays.neighbours import nearest, sites
from .._arrays.pytree import static
from .._arrays.rows import take
from .._fields.field import Field
from .._flow.curves import for_curves, trace_curves
from .._flow.landscape import Landscape
from .._flow.loop import resolution
from .._inputs.arguments import as_count
from .._inputs.types import Manifolds
from .._summaries import Result, Table
from .partition import Partition, side_of
from .passes import Passes
from .saddles import separating_saddles
from .side import Side


class Skeleton(Result):
    """The result of `skeleton`. Curves are in the order of `saddles`.

    Attributes:
        curves: each one's points, from one extremum to the other. The middle one is the saddle.
        profiles: f at those points.
        joins: the two maxima, or minima, at its ends, the lower number first.
        lengths: the length of each, in the flow's coordinates, scaled to determinant 1.
        field: the field.
    """

    curves: Float[Array, "s m d"]
    profiles: Float[Array, "s m"]
    joins: Int[Array, "s 2"]
    lengths: Float[Array, " s"]
    field: Field
    _corners: Float[Array, "2 d"]
    _direction: int = static()

    def _tables(self) -> list[Table]:
        middle = self.curves.shape[1] // 2
        columns = dict(first=self.joins[:, 0], second=self.joins[:, 1], length=self.lengths)
        columns |= dict(value=self.profiles[:, middle])
        title = "Skeleton, curves with their saddles"
        return [Table(title, len(self.joins), columns, self.curves[:, middle], self.field.columns)]


@entry()
def skeleton(ms: Partition, side: Manifolds = "descending", *, n_points: int = 257) -> Skeleton:
    """From each saddle, the flow lines to the two extrema that it joins: filaments, or valleys.

    A line that ends at an extremum which has been merged goes on from there, over the highest
    passes within its manifold, to the extremum that is left.

    Args:
        ms: the result of `morse_smale`, or of `mode_clustering` for its descending side.
        side: `"descending"` for the curves between maxima, `"ascending"` between minima.
        n_points: the points of each curve. An even number is raised by one.

    Returns:
        The curves, which carry no derivatives.

    Raises:
        TypeError: if `ms` is neither a complex nor a clustering.
        ValueError: if it has no such side, or the call is traced.

    Example:
        >>> import msjax
        >>> s = msjax.skeleton(msjax.mode_clustering([0.0, 0.0, 8.0], 1.0), n_points=3)
        >>> s.curves.round(1).ravel(), s.joins
        (array([0. , 4.1, 8. ]), array([[0, 1]]))
    """
    merged, half = side_of(ms, side), as_count(n_points, "n_points", 3) // 2 + 1
    if is_traced(merged):
        raise ValueError("`skeleton` cannot be traced. Call it on a finished result.")
    land = merged.basins.land
    with progress.reporting("skeleton"):
        saddles = separating_saddles(merged, None)[0]
        check_memory(20 * half * saddles.points.size, "The curves", "Lower `n_points`.")
        halves = _to_survivors(merged, _branches(land, saddles, half))
    z = np.concatenate([halves[0, :, :0:-1], halves[1]], axis=1)
    field, lengths = land.field.facing(0), length(np.diff(z, axis=1)).sum(1)
    profiles = field.derivative(z.reshape(-1, z.shape[2]), 0).reshape(z.shape[:2])
    found = field.frame.to_data(z), profiles, saddles.ends, lengths * field.frame.length
    return Skeleton(*found, field, land.domain.corners, land.direction)


def _branches(land: Landscape, passes: Passes, count: int) -> Float[np.ndarray, "2 s count r"]:
    """From each pass, the flows toward its first end and toward its second."""
    (s, r), steps = passes.points.shape, np.array([-1, 1])[:, None, None] * passes.across
    starts = land.domain.move(passes.points, 4 * resolution() * steps).reshape(-1, r)
    lines = trace_curves(for_curves(land, 2 * s, count), starts, np.ones(2 * s, bool), count)[0]
    lines = np.array(lines).reshape(2, s, count, r)
    lines[:, :, 0] = passes.points
    return lines


def _to_survivors(merged: Side, lines: np.ndarray) -> Float[np.ndarray, "2 s count r"]:
    """Lines that end at merged extrema, continued to those that own them."""
    land, nodes, passes = merged.basins.land, merged.basins.nodes, merged.basins.passes
    flat, count = lines.reshape(-1, *lines.shape[2:]), lines.shape[2]
    among = sites(nodes.points, np.where(nodes.valid, 0, -1))
    ends = np.asarray(nearest(among, flat[:, -1], np.ones(len(flat), bool)))
    flat[:, -1] = nodes.points[ends]
    onward, exits = _ways_up(merged)
    routes = [[] for _ in ends]
    for route, node in zip(routes, ends, strict=True):
        while onward[node] >= 0:
            route.append(node)
            node = onward[node]
    left = np.unique([node for route in routes for node in route]).astype(int)
    crossed = take(passes, exits[left])
    links = {}
    for node, pair, sides, true in zip(
        left,
        crossed.ends,
        _branches(land, crossed, count).swapaxes(0, 1),
        crossed.is_saddle,
        strict=True,
    ):
        down, up = (sides if pair[0] == node else sides[::-1])[:, : count if true else 1]
        links[node] = np.concatenate([down[::-1], up, nodes.points[onward[node], None]])
    for line, route in zip(flat, routes, strict=True):
        if route:
            whole = np.concatenate([line, *(links[node] for node in route)])
            arcs = np.r_[0, np.cumsum(length(np.diff(whole, axis=0)))]
            line[1:] = whole[np.searchsorted(arcs, np.linspace(0, arcs[-1], count)[1:])]
            line[-1] = whole[-1]
    return flat.reshape(lines.shape)


def _ways_up(merged: Side) -> tuple[Int[np.ndarray, " k"], Int[np.ndarray, " k"]]:
    """For each node, the next on the highest way to its owner, or -1; and the pass to that."""
    passes, labels = merged.basins.passes, np.asarray(merged.label_of_node[:-1])
    k, pairs = len(labels), np.sort(passes.ends, axis=1)
    within = np.flatnonzero(passes.valid & (labels[pairs[:, 0]] == labels[pairs[:, 1]]))
    pairs, first = np.unique(pairs[within], axis=0, return_index=True)
    # Passes go from the highest, so the tree of the least numbers is that of the highest.
    graph = coo_array((within[first] + 1.0, tuple(pairs.T)), (k, k))
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    owners = np.unique(labels, return_index=True)[1]
    onward = csgraph.dijkstra(tree, False, owners, True, min_only=True)[1]
    exits = np.zeros(k, int)
    exits[np.where(onward[tree.row] == tree.col, tree.row, tree.col)] = tree.data - 1
    return onward, exits
