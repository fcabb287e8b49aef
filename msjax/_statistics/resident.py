"""A direct clustering of a large device array, which leaves it on its device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import progress
from .._arrays.capacity import Capacity
from .._arrays.devices import tuning
from .._arrays.namespace import is_traced
from .._arrays.supervision import supervised
from .._flow.flows import warn_unless
from .._inputs.arguments import as_bandwidth, as_weights
from .._topology.side import Side
from .clustering import Clustering, clustering_of
from .tree import Tree

MOST_MODES = 1024  # That allows about as many raw modes as the default density has kernels.


def is_resident(data: Any, *others: object) -> bool:
    """Whether `data` should stay where it is. A value that is not finite is named on the host."""
    large = isinstance(data, jax.Array) and data.ndim == 2 and len(data) >= tuning().resident
    if not large or is_traced(data, others):
        return False
    return len(data.devices()) == 1 and bool(jnp.isfinite(data).all())


def clustered_in_place(
    cluster: Callable[..., Clustering], data: Any, options: dict[str, Any], capacity: Capacity
) -> Clustering | None:
    """The traced call, without its padding. None if it was refused, as for too many modes."""
    (n, d), options = data.shape, {name: a for name, a in options.items() if a is not None}
    words: dict[str, Any] = {name: a for name, a in options.items() if isinstance(a, str)}
    # These are checked before anything is compiled.
    checks = dict(
        bandwidth=partial(as_bandwidth, d=d, columns=None), weights=partial(as_weights, n=n)
    )
    numbers = {
        name: checks.get(name, np.asarray)(a) for name, a in options.items() if name not in words
    }
    with progress.reporting("mode_clustering"):
        padded = supervised(cluster, {**words, "max_modes": MOST_MODES}, data=data, **numbers)
    if padded is None:
        return None
    (side,), tree, k = padded._sides, padded._tree, int(padded.count)
    rows = side.positions, side.heights, side.saddle_heights, side.values, side.persistence
    side = Side(side.basins, side.label_of_node, *_first(k, rows), k)
    if tree:
        merges = _first(int(tree.leaf_count), (tree.tops, tree.edges, tree.strengths, tree.scores))
        tree = Tree(tree.leaf_of_node, *merges, tree.heights, tree.texture)
    if not padded.converged.all():
        warn_unless(np.asarray(padded.converged))
    return capacity.checked(clustering_of(side, tree, padded._thresholds, capacity), k)


def _first[T](count: int, tree: T) -> T:
    return jax.tree.map(lambda a: a[:count], tree)
