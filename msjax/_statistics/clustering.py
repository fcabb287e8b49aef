"""A clustering, and what can be asked of it."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.capacity import Capacity
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, constant, for_call, is_traced, namespace
from .._arrays.rows import scatter, take, totals, unsort
from .._fields.density import Density
from .._inputs.arguments import as_cluster_count, as_queries
from .._inputs.types import ClusterCount, Data
from .._summaries import Table
from .._topology.basins import Basins
from .._topology.partition import Partition
from .._topology.side import Side
from .._topology.simplification import Thresholds
from .background import at_new_points, floors, from_others
from .tree import MergeTree, Tree, grow, merge_tree


class Clustering(Partition[Density]):
    """The result of `mode_clustering`. Modes go from the highest down.

    Attributes:
        labels: each row's cluster, or -1 if its flow did not converge.
        modes: each cluster's mode.
        sizes: the number of rows in each.
        densities: the density at each mode.
        log_densities: its logarithm, which neither overflows nor vanishes.
        persistence: each mode's density above the highest saddle that leads to a higher
            mode. It is infinite for the first.
        converged: whether each row's flow arrived.
        count: the number of clusters. In a traced call, later rows are padding.
    """

    modes: Float[Array, "k d"]
    densities: Float[Array, " k"]
    log_densities: Float[Array, " k"]
    persistence: Float[Array, " k"]
    _tree: Tree | None  # If it did not decide the merging, it is grown only on demand.

    @property
    def bandwidth(self) -> Array:
        """One for each column, or the covariance if it was given as a matrix."""
        return self.field.bandwidth

    @property
    @entry()
    def tree(self) -> MergeTree:
        """How the basins merge, which `cut` can undo."""
        self = for_call(self)
        return search(merge_tree, self._grown(), self._basins.labels)

    @property
    @entry()
    def strengths(self) -> Float[Array, " k"]:
        """How many rows of each cluster stand above the saddle that parts it from the rest.

        That is Σ (1 − √(s / p)) over its rows whose density p is above its highest saddle's s.
        """
        self = constant(for_call(self))
        xp, labels = namespace(self.labels), take(self.labels, self.field.order)
        drops = xp.maximum(self._grown().heights - take(self._parting(), labels), 0)
        return totals(labels, -xp.expm1(-drops / 2) * self.field.weights, len(self.sizes))

    @property
    @entry()
    def background(self) -> Bool[Array, " n"]:
        """Whether each row lies in thin noise between or around the clusters."""
        self = constant(for_call(self))
        heights, least = self._background()
        return unsort(heights, self.field.order) < take(least, self.labels)

    @property
    def _basins(self) -> Basins[Density]:
        return self._sides[0].basins

    def _label(self, *each_side: Int[Array, " m"]) -> Int[Array, " m"]:
        return each_side[0]

    def _with(self, sides: list[Side[Density]], thresholds: Thresholds) -> "Clustering":
        return clustering_of(sides[0], self._tree, thresholds, self._capacity)

    def _grown(self) -> Tree:
        return self._tree or search(grow, self._basins, None)

    def _parting(self) -> Float[Array, " k"]:
        """The height of each cluster's highest pass to another."""
        xp, passes = namespace(self.labels), self._basins.passes
        ends = self._sides[0].labels_of(passes.ends)
        parts = xp.repeat(passes.valid & (ends[:, 0] != ends[:, 1]) & (ends >= 0).all(1), 2)
        none = xp.full(len(self.sizes), -np.inf)
        return scatter(none, ends.ravel(), xp.repeat(passes.heights, 2), "max", parts)

    def _background(self) -> tuple[Float[Array, " n"], Float[Array, " k"]]:
        """Each start's height from the other rows, and the least that each cluster takes."""
        tree, density = self._grown(), self.field
        rows, labels = namespace(self.labels).arange(len(self.labels)), self.labels[density.order]
        heights = from_others(density, tree.heights, rows, True)
        m = tree.texture.dimension
        return heights, floors(heights, density.weights, labels, self._parting(), m)

    @entry()
    def predict(self, points: Data, *, background: bool = False) -> Int[Array, " m"]:
        """The cluster that each point's ascent reaches, which need not have the nearest mode.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.
            background: whether a point that lies in the background gets -1.

        Returns:
            The labels, with -1 where a flow did not converge.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
            >>> c.predict([1.0, 4.0])
            array([0, 1])
        """
        labels = super().predict(points)
        if not background or not len(labels):
            return labels
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        self = for_call(self, x)
        z = self.field.frame.admit(x, "points", self.field.columns)  # Not moved onto the box.
        least = take(constant(self)._background()[1], labels)
        return namespace(labels).where(search(at_new_points, self.field, z) < least, -1, labels)

    @entry()
    def memberships(self, points: Data) -> Float[Array, "m k"]:
        """Each cluster's share of the density at each point.

        That is Σ wᵢ Kᵢ(x) over the cluster's rows, divided by the same over all rows.

        Args:
            points: of shape (m, d), or one point. A frame's columns are matched by name.

        Returns:
            A row for each point, which sums to 1. Under `method="auto"` a share is within 1e-3.

        Raises:
            ValueError: if a point is not finite, or has other columns than the field.

        Example:
            >>> import msjax
            >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
            >>> c.memberships([0.0, 2.6]).round(1)
            array([[1. , 0. ],
                   [0.6, 0.4]])
        """
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        self = for_call(self, x)
        density, k = self.field, len(self.sizes)
        check_memory(3 * len(x) * k, "The memberships", "Pass fewer points, or simplify first.")
        z = density.frame.admit(x, "points", density.columns)
        return density.shares(z, take(self.labels, density.order), k)

    @entry()
    def cut(self, n_clusters: ClusterCount) -> "Clustering":
        """Another cut of the same tree. No flow is run again.

        Args:
            n_clusters: a number, or `"auto"`.

        Returns:
            The clustering that undoes the strongest `n_clusters` − 1 merges.

        Raises:
            ValueError: if the density has fewer modes.

        Example:
            >>> import msjax
            >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
            >>> c.cut(1).labels
            array([0, 0, 0, 0, 0])
        """
        rows = int(n_clusters) if isinstance(n_clusters, int | np.integer) else len(self.sizes)
        self, count = for_call((self, as_cluster_count(n_clusters)))
        tree, capacity = self._grown(), self._capacity.again(rows, is_traced(self))
        side = tree.cut(self._basins, count, capacity)
        found = clustering_of(side, tree, self._thresholds, self._capacity)
        return replace(found, _index=self._index)

    def _per_row(self) -> dict[str, Array]:
        return dict(label=self.labels, background=self.background, converged=self.converged)

    def _tables(self) -> list[Table]:
        columns = dict(size=self.sizes, density=self.densities, persistence=self.persistence)
        if self._tree and np.ndim(self.count) == 0:
            columns["strength"] = self.strengths
        return [Table("Clustering, modes", self.count, columns, self.modes, self.field.columns)]


def clustering_of(
    side: Side[Density], tree: Tree | None, thresholds: Thresholds, capacity: Capacity
) -> Clustering:
    xp, labels, k = namespace(side.label_of_node), side.labels, len(side.values)
    logs = xp.where(xp.arange(k) < side.count, side.heights + side.basins.land.field.unit, -np.inf)
    return Clustering(
        *(labels, totals(labels, 1, k), side.basins.labels >= 0, side.count, [side], thresholds),
        *(capacity, side.positions.whole, side.values, logs, side.persistence, tree),
    )
