"""The tree in which a density's basins merge, how strong each merge is, and where to cut it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._arrays.capacity import Capacity
from .._arrays.errors import refuse_if
from .._arrays.loops import search
from .._arrays.namespace import Array, Count, namespace
from .._arrays.rows import renumbering, running_maximum, select, take, totals
from .._fields.density import Density
from .._fields.survey import Texture, survey, texture
from .._flow.landscape import landscape
from .._summaries import Result, Table
from .._topology.basins import Basins, find_basins
from .._topology.dendrogram import dendrogram
from .._topology.merging import Edges, always, merge, to_higher
from .._topology.side import Side, survivors
from .._topology.simplification import distinct_basins

# Scores are about standard errors. These were set on samples with and without groups, so that
# those without are split in under 2% of runs, and a thin ring in about 10%.
SURE = 6.0  # A dip this deep is beyond chance. Below it, a strength is discounted.
DOUBTFUL = 3.0  # Chance dips reach this in every sample.
EVIDENCE = 14.0  # What a cut needs: its best score, times the root of the ratio across its gap.
CERTAIN = 8.0  # A merge with this score needs no gap.
EMPTY = 3.0  # Bandwidths from a mode. A saddle beyond lies in a gap, which its score does not see.
FEWEST = 5  # Observations, below which a group is an outlier, and scores 1 at most.
LEAST_STRENGTH = 0.03  # Observations. Weaker merges all count as equally weak.


class Tree(NamedTuple):
    """Leaves go from the highest mode down, and merges from the strongest."""

    leaf_of_node: Int[Array, " nodes+1"]
    tops: Int[Array, " k"]  # Each leaf's highest node.
    edges: Edges  # Between leaves. There is one valid edge fewer than there are leaves.
    strengths: Float[Array, " k"]
    scores: Float[Array, " k"]
    heights: Float[Array, " n"]  # At the starts.
    texture: Texture

    @property
    def leaf_count(self) -> Int[Array, ""]:
        return self.edges.valid.sum() + 1

    def cut(
        self, basins: Basins[Density], count: Array | None, capacity: Capacity
    ) -> Side[Density]:
        """So many clusters, or with None, the natural number."""
        side = survivors(basins, search(Tree.owners, self, count), capacity)
        if count is None:
            return side
        most = f"at most {self.leaf_count:,}" if namespace(self.tops) is np else "fewer"
        problem = f"`n_clusters` is too high: this density has modes for {most} clusters."
        message = f"{problem} Ask for fewer, or pass a smaller bandwidth."
        labels = refuse_if(side.label_of_node, count > self.leaf_count, message)
        return replace(side, label_of_node=labels)

    def owners(self, count: Array | None) -> Int[Array, " nodes"]:
        """The highest node of each node's cluster, once the strongest merges are undone."""
        leaves = namespace(self.tops).arange(len(self.tops))
        undone = (self.natural_count() if count is None else count) - 1
        kept = self.edges._replace(valid=self.edges.valid & (leaves >= undone))
        return take(self.tops, take(merge(kept, leaves, always).owner, self.leaf_of_node[:-1]))

    def natural_count(self) -> Int[Array, ""]:
        """The widest gap in log strength, among the cuts that chance cannot explain."""
        xp, scores = namespace(self.scores), self.scores
        number = xp.arange(len(scores)) + 2
        logs = xp.log(self.strengths / self.texture.observation + LEAST_STRENGTH)
        gaps = -xp.diff(logs, append=logs[-1:])
        # The merges below a gap show what chance does in this sample.
        real = running_maximum(scores) * xp.exp(gaps / 2) > EVIDENCE
        # Strengths crowd together as their rank grows, so a later gap means more.
        widest = xp.where(real, gaps * (number - 1) ** 0.25, -1).argmax() + 2
        # A weaker merge that needs no gap is undone too, if none that is in doubt comes before it.
        certain = (scores > CERTAIN) & (running_maximum(-scores) < -DOUBTFUL)
        return xp.maximum(xp.where(real.any(), widest, 1), xp.where(certain, number, 1).max())


def basins_of(density: Density, capacity: Capacity) -> Basins[Density]:
    """The basins of a density's own rows."""
    land = landscape(density)
    starts = land.domain.clip(density.points)  # A row of weight 0 may lie outside the box.
    return find_basins((land,), starts, density.weights, density.order, capacity, density.voters)[0]


def grow(basins: Basins[Density], grain: Texture | None) -> Tree:
    density = basins.land.field
    grain = grain or texture(survey(density.points, density.weights, density.points[:, 0]))
    xp, nodes, passes = namespace(basins.labels), basins.nodes, basins.passes
    owner = distinct_basins(basins)
    exits = merge(basins.edges, owner, to_higher).exits
    tops, real = select((owner == xp.arange(len(owner))) & (basins.weights > 0), basins.most_nodes)
    leaf_of_node = renumbering(tops, real, len(owner))[xp.append(owner, np.int32(-1))]

    # Each leaf but the first ends at a pass, and passes go from the highest.
    exits = xp.where(real, take(exits, tops), -1)
    order = xp.argsort(xp.where(exits < 0, len(passes.valid), exits))
    ends, saddles = take((passes.ends, passes.heights), exits[order])
    edges = Edges(leaf_of_node[ends], exits[order] >= 0)
    peaks, modes = take((nodes.heights, nodes.points), tops[order])
    drops = xp.where(edges.valid, xp.clip(peaks - saddles, 0, 1e30), 0)

    heights = density.heights_at(basins.starts)
    leaves = leaf_of_node[basins.labels[basins.order]]
    strengths, sizes = _above(edges, saddles, leaves, heights, density.weights)
    # √p has about the same standard error everywhere, which is taken at the lower mode.
    rows = density.effective_rows(modes, peaks, edges.valid) / grain.observation
    scores = -2 * xp.expm1(-drops / 2) * xp.sqrt(rows)
    gaps = xp.log(xp.maximum(xp.sqrt(2 * drops) / EMPTY, 1))
    # With more dimensions there are more ways round a chance dip, so such dips are shallower.
    raised = scores * (1 + gaps / 2) * xp.sqrt(grain.dimension / 2)
    scores = xp.where(sizes >= 0.99 * FEWEST * grain.observation, raised, xp.minimum(scores, 1))
    strengths = strengths * xp.minimum(scores / SURE, 1) ** 2
    order = xp.lexsort((-scores, -strengths, ~edges.valid))
    merges = take((edges, strengths, scores), order)
    return Tree(leaf_of_node, tops, *merges, heights, grain)


def _above(
    edges: Edges, saddles: Array, leaves: Array, heights: Array, weights: Array
) -> tuple[Array, Array]:
    """For each merge's weaker side, Σ w (1 - √(s / p)) and Σ w over the rows above its saddle."""
    xp, k, tree = namespace(saddles), len(saddles), dendrogram(edges)
    counted = (leaves >= 0) & (weights > 0)
    saddles = xp.where(edges.valid, saddles, -np.inf)
    floors = xp.concatenate([xp.full(k, np.inf), saddles, xp.full(1, -np.inf)])
    entries = tree.climb(xp.maximum(leaves, 0), floors, heights)
    base = xp.where(counted, heights, np.inf).min()  # So that no root overflows.
    parts = weights, weights * xp.exp((base - xp.where(counted, heights, base)) / 2)
    sizes, roots = (
        tree.totals(totals(entries, part, 2 * k + 1, counted))[tree.children] for part in parts
    )
    strengths = sizes - roots * xp.exp(xp.minimum(saddles - base, 160) / 2)[:, None]
    weaker = xp.where(strengths[:, 0] < strengths[:, 1], *sizes.T)
    return xp.where(edges.valid, xp.maximum(strengths.min(1), 0), 0), weaker


class MergeTree(Result):
    """How the basins of a clustering merge, from the weakest merge to the strongest.

    Attributes:
        linkage: the merges as a SciPy linkage matrix, whose leaves are basins and whose
            distances are the strengths.
        leaves: each row's leaf, or -1 if its flow did not converge.
        strengths: for each merge, Σ (1 − √(s / p)) over the rows of its weaker side whose density
            p is above the saddle's s. It is discounted by (score / 6)² where that is below 1.
        scores: how far each merge's dip exceeds chance, roughly in standard errors.
        count: the number of leaves. In a traced call, merges from `count - 1` on are padding.
    """

    linkage: Float[Array, "merges 4"]
    leaves: Int[Array, " n"]
    strengths: Float[Array, " merges"]
    scores: Float[Array, " merges"]
    count: Count

    def _tables(self) -> list[Table]:
        xp, merges = namespace(self.strengths), self.count - 1
        turn = xp.arange(self.strengths.shape[-1])
        rows = xp.maximum(xp.asarray(merges)[..., None] - 1 - turn, 0)
        strength, score = (xp.take_along_axis(a, rows, -1) for a in (self.strengths, self.scores))
        columns = dict(clusters=turn + 2, strength=strength, score=score)
        return [Table("MergeTree, cuts", merges, columns)]


def merge_tree(tree: Tree, nodes: Int[Array, " n"]) -> MergeTree:
    """The tree as users see it. `nodes` has each row's."""
    xp, k, count = namespace(tree.tops), len(tree.tops), tree.leaf_count
    turn = xp.arange(k)
    weakest = xp.where(turn < count - 1, count - 2 - turn, turn)
    edges, strengths, scores = take((tree.edges, tree.strengths, tree.scores), weakest)
    merged = dendrogram(edges)
    sizes = merged.totals(1.0 * (xp.arange(2 * k + 1) < k))[k:-1]
    pairs = xp.where(merged.children < k, merged.children, merged.children - k + count)
    linkage = xp.column_stack([xp.sort(pairs, axis=1), strengths, sizes]) * edges.valid[:, None]
    leaves = tree.leaf_of_node[nodes]
    return MergeTree(linkage[:-1], leaves, strengths[:-1], scores[:-1], count)
