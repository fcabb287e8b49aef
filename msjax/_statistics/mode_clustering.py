"""Mode clustering: each point belongs to the mode that its ascent reaches."""

from typing import Any

import numpy as np
from jax.sharding import Mesh

from .._arrays import progress
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Scalar, for_call, is_traced
from .._fields.density import kde
from .._flow.flows import warn_unless
from .._inputs.arguments import as_capacity, as_cluster_count, as_number, as_sample
from .._inputs.checks import check_aligned
from .._topology.simplification import Thresholds, simplified
from .clustering import Clustering, clustering_of
from .default_density import default_density, with_enough_modes
from .tree import basins_of, grow


@entry()
def mode_clustering(
    data: Any,
    bandwidth: Any = None,
    *,
    n_clusters: Any = None,
    weights: Any = None,
    persistence: Any = None,
    min_size: Any = None,
    max_modes: int | None = None,
    method: str = "auto",
    mesh: Mesh | None = None,
) -> Clustering:
    """Cluster a sample by the modes of its kernel density estimate.

    With the data alone, it makes a fine estimate and cuts the tree of its basins where the
    merges stop being significant. With a bandwidth, it is the clustering of Chen, Genovese and
    Wasserman (2016). Either way, a cluster is a union of basins of the result's `field`.

    Args:
        data: a sample of shape (n, d), as an array, a list or a frame.
        bandwidth: as in `kde`. None takes the `"neighbours"` rule, widens the kernels of rows in
            sparse places, and past 16 columns uses the first 16 principal axes.
        n_clusters: where to cut the tree: a number, or `"auto"`. None means `"auto"`, unless
            `bandwidth`, `persistence` or `min_size` is given. Then the last two decide. The
            default density is narrowed if it has too few modes for the number.
        weights: one for each row. Only their ratios matter.
        persistence: a mode that rises less than this fraction of the highest density
            above its saddle joins the neighbour across it.
        min_size: a lighter basin, in units of the mean positive weight, joins its
            neighbour across its highest saddle. None means (n log n / 20)^(d/(d+6)), but
            spares a group that is clearly separate. 1 gives the raw basins, whatever the weights.
        max_modes: the rows of the result under `jit` or `vmap`. More modes are an error.
        method: `"auto"` is the fastest way to get at least 99.8% of the labels of the
            true flow. `"exact"` sums every pair and follows every point.
        mesh: as in `kde`.

    Raises:
        ValueError: if `n_clusters` is more than the density has modes, or comes together with
            `persistence` or `min_size`.

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
        >>> c.labels, c.modes.round(3).ravel()
        (array([0, 0, 0, 1, 1]), array([0.1, 5.1]))
    """
    check_aligned(data=data, weights=weights)
    count, thresholds = (
        as_cluster_count(n_clusters),
        _as_thresholds(persistence, min_size, n_clusters),
    )
    by_tree = n_clusters is not None or all(a is None for a in (bandwidth, persistence, min_size))
    if bandwidth is None:
        density, texture = default_density(as_sample(data), weights, method, mesh)
    else:
        density, texture = kde(data, bandwidth, weights=weights, method=method, mesh=mesh), None
    traced = is_traced(density, count, thresholds)
    if traced and max_modes is None and isinstance(n_clusters, int | np.integer):
        max_modes = int(n_clusters)
    capacity = as_capacity(max_modes, "max_modes", traced)
    density, texture, count, thresholds = for_call((density, texture, count, thresholds))

    with progress.reporting("mode_clustering"):
        if texture and count is not None:
            basins, tree = with_enough_modes(density, texture, count, capacity)
        else:
            basins = basins_of(density, capacity)
            tree = search(grow, basins, texture) if by_tree else None
    side = (
        tree.cut(basins, count, capacity) if tree else simplified([basins], thresholds, capacity)[0]
    )
    result = clustering_of(side, tree, thresholds, capacity)
    warn_unless(result.converged)
    return result


def _as_thresholds(
    persistence: Scalar | None, min_size: Scalar | None, n_clusters: object
) -> Thresholds:
    if n_clusters is not None and (persistence is not None or min_size is not None):
        raise ValueError(
            "`n_clusters` and `persistence` or `min_size` each decide the merging. Pass one kind."
        )
    persistence = as_number(0 if persistence is None else persistence, "persistence", 0)
    return Thresholds(persistence, None if min_size is None else as_number(min_size, "min_size", 0))
