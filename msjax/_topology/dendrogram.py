"""A sequence of merges as a binary tree, and sums over its branches, with no loop over merges."""

from typing import NamedTuple

from jaxtyping import Float, Int

from .._arrays.loops import loop, repeat
from .._arrays.namespace import Array, namespace
from .._arrays.rows import scatter, take
from .merging import Edges, merge, to_higher


class Dendrogram(NamedTuple):
    """Nodes 0 to k - 1 are leaves, and node k + j is merge j. Node 2k is above every root."""

    children: Int[Array, "k 2"]  # The one with the lower-numbered leaf first. 2k is padding.
    ancestors: Int[Array, "steps 2k+1"]  # Row s is each node's ancestor 2^s generations up.

    def totals(self, values: Float[Array, "2k+1 ..."]) -> Float[Array, "2k+1 ..."]:
        """The sum of each node's value and those of all its descendants."""

        def double(step: Array, sums: Array) -> Array:
            return scatter(sums, self.ancestors[step], sums, "add")

        return repeat(len(self.ancestors), double, values)

    def climb(self, nodes: Array, heights: Float[Array, " 2k+1"], floors: Array) -> Array:
        """Each node's last ancestor whose height is at least its floor. The root is lowest."""

        def halve(turn: Array, nodes: Array) -> Array:
            above = self.ancestors[len(self.ancestors) - 1 - turn][nodes]
            return namespace(nodes).where(heights[above] >= floors, above, nodes)

        return repeat(len(self.ancestors), halve, nodes)


def dendrogram(edges: Edges) -> Dendrogram:
    """For k edges among k leaves, which merge in their order. The valid ones have no cycle."""
    xp, k = namespace(*edges), len(edges.valid)
    leaves, merged = xp.arange(k), merge(edges, xp.arange(k), to_higher)
    exits = xp.where(merged.exits < 0, k, merged.exits)

    # Each leaf joins the branch of an elder, which has not yet left itself.
    def gone(elders: Array) -> Array:
        return exits[elders] < exits

    elders = loop(lambda e: gone(e).any(), lambda e: xp.where(gone(e), e[e], e), merged.targets)
    order = xp.lexsort((exits, elders))
    branch, node, joins = elders[order], k + exits[order], exits[order] < k
    follows = (leaves > 0) & (branch == xp.roll(branch, 1))
    tips = scatter(leaves, branch, node, "max", joins)
    pairs = xp.stack([xp.where(follows, xp.roll(node, 1), branch), tips[order]], axis=1)
    children = scatter(xp.full((k, 2), 2 * k), exits[order], pairs, where=joins)

    merges, real = xp.repeat(k + leaves, 2), children.ravel() < 2 * k
    parents = scatter(xp.full(2 * k + 1, 2 * k), children.ravel(), merges, where=real)

    def square(step: Array, table: Array) -> Array:
        return scatter(table, xp.asarray(step + 1)[None], take(table[step], table[step])[None])

    steps = k.bit_length()
    return Dendrogram(children, repeat(steps - 1, square, xp.tile(parents, (steps, 1))))
