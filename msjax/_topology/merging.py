"""The one routine that merges basins, and the rules that it runs under.

Nodes are numbered from the highest, and edges sorted from the highest. A merged basin is
known by its highest node, which each of its nodes names as `owner`.
"""

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Bool, Int

from .._arrays.loops import loop, roots
from .._arrays.namespace import Array, namespace
from .._arrays.rows import scatter, take, totals


class Edges(NamedTuple):
    ends: Int[Array, "e 2"]
    valid: Bool[Array, " e"]


class Offer(NamedTuple):
    """For each basin, its highest edge to another. One that has none is its own neighbour."""

    owner: Int[Array, " n"]
    neighbour: Int[Array, " n"]
    edge: Int[Array, " n"]


class Merged(NamedTuple):
    owner: Int[Array, " n"]
    exits: Int[Array, " n"]  # The edge by which each basin last left, or -1.
    targets: Int[Array, " n"]  # The neighbour that it then joined, or itself.


type MergeRule = Callable[[Offer], Bool[Array, " n"]]


def merge(edges: Edges, owner: Int[Array, " n"], rule: MergeRule) -> Merged:
    """Let basins join their neighbour while `rule` says so, many in each round."""
    xp, n, e = namespace(owner, *edges), len(owner), len(edges.valid)
    nodes = xp.arange(n)
    unmerged = Merged(owner, xp.full(n, -1), nodes)
    if not e:
        return unmerged

    def round_(state: tuple[Merged, Array]) -> tuple[Merged, Array]:
        owner, exits, targets = state[0]
        a, b = take(owner, edges.ends[:, 0]), take(owner, edges.ends[:, 1])
        edge = xp.full(n, e)
        for side in (a, b):
            edge = scatter(edge, side, xp.arange(e), "min", edges.valid & (a != b))
        neighbour = xp.where(edge < e, take(a + b, edge) - nodes, nodes)
        goes = (edge < e) & rule(Offer(owner, neighbour, edge))
        # Of two that chose each other, one stays.
        goes = goes & ~(goes[neighbour] & (neighbour[neighbour] == nodes) & (nodes < neighbour))
        root = roots(xp.where(goes, neighbour, nodes))
        highest = scatter(xp.full(n, n), root, nodes, "min")
        exits, targets = xp.where(goes, edge, exits), xp.where(goes, neighbour, targets)
        return Merged(highest[root][owner], exits, targets), goes.any()

    return loop(lambda state: state[1], round_, (unmerged, xp.asarray(True)))[0]


def always(offer: Offer) -> Bool[Array, " n"]:
    """Gives the connected parts."""
    return offer.edge >= 0


def to_higher(offer: Offer) -> Bool[Array, " n"]:
    """The elder rule. The edge by which a basin leaves is the saddle of its persistence."""
    return offer.neighbour < namespace(offer.edge).arange(len(offer.edge))


def smallest_first(
    weights: Array, least: Array, willing: Callable[[Offer, Array], Array] | None = None
) -> MergeRule:
    """Basins lighter than `least` leave, with the result of doing so one at a time.

    `willing` is shown their weights, and can keep some back.
    """

    def rule(offer: Offer) -> Bool[Array, " n"]:
        xp = namespace(offer.edge)
        nodes = xp.arange(len(weights))
        size = totals(offer.owner, weights, len(weights))
        small = (size < least) & (offer.neighbour != nodes)
        small = small if willing is None else small & willing(offer, size)
        # No union made in this round is light enough to come before any of these.
        due = small & (size <= 2 * xp.where(small, size, xp.inf).min())
        other = size[offer.neighbour]
        earlier = (size < other) | ((size == other) & (nodes > offer.neighbour))

        # One that an earlier basin joins has grown, and stays. So it does not hold back another.
        def settle(state: tuple[Array, Array]) -> tuple[Array, Array]:
            joined = state[0] & earlier
            grown = scatter(xp.zeros(len(nodes), bool), offer.neighbour, True, where=joined)
            return due & ~grown, state[0]

        return loop(lambda state: (state[0] != state[1]).any(), settle, (due, ~due))[0]

    return rule
