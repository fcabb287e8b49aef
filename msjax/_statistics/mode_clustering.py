"""Mode clustering: each point belongs to the mode that its ascent reaches."""

import numpy as np
from jax.sharding import Mesh

from .._arrays import progress
from .._arrays.entry import entry
from .._arrays.loops import search
from .._arrays.namespace import Scalar, for_call, is_traced
from .._fields.density import kde
from .._fields.domains import Support
from .._flow.flows import warn_unless
from .._inputs.arguments import as_capacity, as_cluster_count, as_sample
from .._inputs.checks import check_aligned
from .._inputs.types import Bandwidth, ClusterCount, Data, Method
from .._topology.simplification import as_thresholds, simplified
from .clustering import Clustering, clustering_of
from .default_density import default_density, with_enough_modes
from .resident import clustered_in_place, is_resident
from .tree import basins_of, grow


@entry()
def mode_clustering(
    data: Data,
    bandwidth: Bandwidth = None,
    *,
    n_clusters: ClusterCount | None = None,
    weights: Data | None = None,
    domain: Support = None,
    persistence: Scalar | None = None,
    min_size: Scalar | None = None,
    max_modes: int | None = None,
    method: Method = "auto",
    mesh: Mesh | None = None,
) -> Clustering:
    """Cluster a sample by the modes of its kernel density estimate.

    A row belongs to the mode at which dx/dt = ∇p(x) ends, and a cluster is a union of such basins
    of the result's `field`. With the data alone, it makes a fine estimate and cuts the tree of its
    basins where the merges stop being significant.

    Args:
        data: a sample of shape (n, d), as an array, a list or a frame.
        bandwidth: as in `kde`. None takes the `"neighbours"` rule, widens the kernels of rows in
            sparse places, and past 16 columns uses the first 16 principal axes.
        n_clusters: where to cut the tree: a number, or `"auto"`. None means `"auto"`, unless
            `bandwidth`, `persistence` or `min_size` is given. Then the last two decide. The
            default density is narrowed if it has too few modes for the number.
        weights: one for each row. Only their ratios matter.
        domain: as in `kde`.
        persistence: a mode that rises less than this fraction of the highest density
            above its saddle joins the neighbour across it.
        min_size: a lighter basin, in units of the mean positive weight, joins its
            neighbour across its highest saddle. None means (n log n / 20)^(d/(d+6)), but
            spares a group that is clearly separate. 1 gives the raw basins, whatever the weights.
        max_modes: the rows of the result under `jit` or `vmap`. More modes are an error.
        method: `"auto"` is the fastest way to get at least 99.8% of the labels of the
            true flow. `"exact"` sums every pair and follows every point.
        mesh: as in `kde`.

    Returns:
        The labels and the modes.

    Raises:
        TypeError: if `data` is not numeric.
        ValueError: if a value is not finite; if `n_clusters` is more than the density has modes, or
            comes with `persistence` or `min_size`; or if a traced result exceeds `max_modes`.

    Source:
        With a bandwidth, Chen, Genovese and Wasserman (2016).

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
        >>> c.labels, c.modes.round(3).ravel()
        (array([0, 0, 0, 1, 1]), array([0.1, 5.1]))
    """
    check_aligned(data=data, weights=weights)
    count, given = as_cluster_count(n_clusters), persistence is not None or min_size is not None
    if given and n_clusters is not None:
        problem = "`n_clusters` and `persistence` or `min_size` each decide the merging."
        raise ValueError(f"{problem} Pass one kind.")
    thresholds = as_thresholds(0 if persistence is None else persistence, min_size)
    options = dict(bandwidth=bandwidth, n_clusters=n_clusters, weights=weights, method=method)
    options |= dict(persistence=persistence, min_size=min_size)
    if domain is None and mesh is None and is_resident(data, options):
        capacity = as_capacity(max_modes, "max_modes", False)
        if result := clustered_in_place(mode_clustering, data, options, capacity):
            return result
    by_tree = n_clusters is not None or (bandwidth is None and not given)
    if bandwidth is None:
        density, texture = default_density(as_sample(data), weights, domain, method, mesh)
    else:
        density = kde(data, bandwidth, weights=weights, domain=domain, method=method, mesh=mesh)
        texture = None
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
    if tree:
        side = tree.cut(basins, count, capacity)
    else:
        (side,) = simplified([basins], thresholds, capacity)
    result = clustering_of(side, tree, thresholds, capacity)
    warn_unless(result.converged)
    return result._indexed_as(data)
