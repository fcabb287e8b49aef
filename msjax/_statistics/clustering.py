"""Mode clustering: each point belongs to the mode that its ascent reaches."""

from typing import Any

import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.namespace import Array, constant, for_call, is_traced, namespace, scatter, take
from .._arrays.pytree import static
from .._fields.density import Density, kde
from .._fields.field import derivatives
from .._flow.flows import warn_unless
from .._flow.landscape import landscape
from .._inputs import as_capacity, as_choice, as_number, as_queries, check_memory, check_reach
from .._summaries import Result, Table
from .._topology.basins import Basins, find_basins, nodes_reached, or_nearest
from .._topology.survivors import Side, extreme_level, survivors


class Clustering(Result):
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

    labels: Int[Array, " n"]
    modes: Float[Array, "k d"]
    sizes: Int[Array, " k"]
    densities: Float[Array, " k"]
    log_densities: Float[Array, " k"]
    persistence: Float[Array, " k"]
    converged: Bool[Array, " n"]
    count: Any
    _basins: Basins
    _label_of_node: Int[Array, " nodes"]
    _saddle_heights: Float[Array, " k"]
    _min_size: Float[Array, ""]
    _capacity: int | None = static()

    @property
    def field(self) -> Density:
        """The density estimate."""
        return self._basins.land.field  # pyright: ignore[reportReturnType]

    @property
    def bandwidth(self) -> Array:
        """One for each column, or the covariance if it was given as a matrix."""
        return self.field.bandwidth

    def _side(self, side: str) -> Side:
        as_choice(side, "side", ("descending",))
        return Side(self._basins, self._label_of_node)

    def predict(self, points: Any) -> Int[Array, " m"]:
        """The cluster that each point's ascent reaches, which need not have the nearest mode."""
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        self, x = for_call((self, x))
        z = self._basins.land.enter(x)
        with progress.reporting("predict"):
            nodes, converged = nodes_reached(self._basins, z)
        warn_unless(converged)
        return or_nearest(self._basins, self.labels, z, self._label_of_node[nodes], converged)

    def memberships(self, points: Any) -> Float[Array, "m k"]:
        """Each cluster's share of the density at each point. Rows sum to 1."""
        x, _ = as_queries(points, self.field.dimension, self.field.columns)
        self, x = for_call((self, x))
        xp, density, k = namespace(x), self.field, len(self.sizes)
        check_memory(3 * len(x) * k, "The memberships", "Pass fewer points, or simplify first.")
        z = check_reach(density.frame.from_data(x), "points", density.columns)
        labels = take(self.labels, density.order)

        def log_part(cluster: Array) -> Array:
            members = labels == xp.where(cluster < self.count, cluster, 0)
            return derivatives(density.reweighted(density.weights * members), z, 0, log=True)

        logs = np.stack([*map(log_part, range(k))]) if xp is np else lax.map(log_part, xp.arange(k))
        logs = xp.where(xp.arange(k) < self.count, logs.T, -np.inf)
        shares = xp.exp(logs - constant(logs.max(1, keepdims=True)))
        return shares / shares.sum(1, keepdims=True)

    def simplify(self, persistence: Any) -> "Clustering":
        """The clustering that this `persistence` would have given. No flow is run again."""
        self, persistence = for_call((self, as_number(persistence, "persistence", 0)))
        capacity = self._capacity or max(len(self.sizes), 1) if is_traced(self) else self._capacity
        return _clustering(self._basins, persistence, self._min_size, capacity, "max_modes")

    def _tables(self) -> list[Table]:
        columns = dict(size=self.sizes, density=self.densities, persistence=self.persistence)
        return [Table("Clustering, modes", self.count, columns, self.modes, self.field.columns)]


def mode_clustering(
    data: Any,
    bandwidth: Any = None,
    *,
    weights: Any = None,
    persistence: Any = 0.0,
    min_size: Any = None,
    max_modes: int | None = None,
    method: str = "auto",
    mesh: Mesh | None = None,
) -> Clustering:
    """Cluster a sample by the modes of its kernel density estimate.

    Args:
        data: a sample of shape (n, d), as an array, a list or a frame.
        bandwidth: as in `kde`.
        weights: one for each row. Only their ratios matter.
        persistence: a mode that rises less than this fraction of the highest density
            above its saddle joins the neighbour across it.
        min_size: a lighter basin, in units of the mean positive weight, joins its
            neighbour across its highest saddle. None means (n log n / 20)^(d/(d+6)), the
            rule of Chen, Genovese and Wasserman (2016). 1 gives the raw basins, whatever
            the weights.
        max_modes: the rows of the result under `jit` or `vmap`. More modes are an error.
        method: `"auto"` is the fastest way to get at least 99.8% of the labels of the
            true flow. `"exact"` sums every pair and follows every point.
        mesh: as in `kde`.

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
        >>> c.labels, c.modes.round(3).ravel()
        (array([0, 0, 0, 1, 1]), array([0.1, 5.1]))
    """
    persistence = as_number(persistence, "persistence", 0)
    min_size = None if min_size is None else as_number(min_size, "min_size", 0)
    density = kde(data, bandwidth, weights=weights, method=method, mesh=mesh)
    capacity = as_capacity(max_modes, "max_modes", is_traced(density, persistence, min_size))
    with progress.reporting("mode_clustering"):
        result = clustered(*for_call((density, persistence, min_size)), capacity, "max_modes")
    warn_unless(result.converged)
    return result


def clustered(
    density: Density, persistence: Array, min_size: Array, capacity: int | None, name: str
) -> Clustering:
    """`mode_clustering`, for arguments that have been checked."""
    if min_size is None:
        n, d = (density.weights > 0).sum(), (density.bounds[1] > density.bounds[0]).sum()
        min_size = (n * namespace(n).log(n) / 20) ** (d / (d + 6))
    land = landscape(density, None, 1)
    starts = land.clip(density.points)  # A row of weight 0 may lie outside the box.
    (basins,) = find_basins((land,), starts, density.weights, density.order, capacity)
    return _clustering(basins, persistence, min_size, capacity, name)


def _clustering(
    basins: Basins, persistence: Array, min_size: Array, capacity: int | None, name: str
) -> Clustering:
    modes = survivors(basins, persistence * extreme_level(basins), min_size, capacity, name)
    labels = modes.label_of_node[basins.labels]
    xp = namespace(labels)
    real = xp.arange(len(modes.values)) < modes.count
    return Clustering(
        labels=labels,
        modes=modes.points,
        sizes=scatter(xp.zeros(len(real), int), labels, 1, "add", labels >= 0),
        densities=modes.values,
        log_densities=xp.where(real, modes.heights + basins.land.field.unit, -np.inf),
        persistence=modes.persistence,
        converged=basins.labels >= 0,
        count=modes.count,
        _basins=basins,
        _label_of_node=modes.label_of_node,
        _saddle_heights=modes.saddle_heights,
        _min_size=min_size,
        _capacity=capacity,
    )
