"""What msjax is timed against. Each takes points scaled to a bandwidth of 1, and returns labels."""

from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

TOLERANCE = 1e-3  # Bandwidths. A point whose shift is smaller has finished.


def keops_moments(queries, z):
    """Σ k (1, x) for each query."""
    from pykeops.numpy import LazyTensor

    q, x = LazyTensor(queries[:, None]), LazyTensor(z[None])
    moments = LazyTensor(np.c_[np.ones(len(z), z.dtype), z][None])
    return ((-((q - x) ** 2).sum(-1) / 2).exp() * moments).sum(1)


@jax.jit
def vmap_shift(queries, z):
    def shift(q):
        return q + jax.grad(lambda q: jax.nn.logsumexp(-((q - z) ** 2).sum(1) / 2))(q)

    return jax.vmap(shift)(queries)


def mean_shift(z, shift):
    """Gaussian mean shift, in which finished points are dropped."""
    points, active = z.copy(), np.arange(len(z))
    while len(active):
        moved = shift(points[active])
        far = np.linalg.norm(moved - points[active], axis=1) > TOLERANCE
        points[active], active = moved, active[far]
    labels, tree = np.full(len(z), -1), KDTree(points)
    for i in range(len(z)):
        if labels[i] < 0:
            labels[tree.query_ball_point(points[i], 0.25)] = i
    return labels


def keops(z, _):
    z = z.astype(np.float32)
    return mean_shift(z, lambda q: (sums := keops_moments(q, z))[:, 1:] / sums[:, :1])


def plain_vmap(z, _):
    z = z.astype(np.float32)
    sources, batch = jnp.asarray(z), 256 if jax.default_backend() == "cpu" else 2048

    def shift(q):
        padded = np.resize(q, (-(-len(q) // batch), batch, q.shape[1]))
        return np.concatenate(jax.device_get([vmap_shift(b, sources) for b in padded]))[: len(q)]

    return mean_shift(z, shift)


def scikit_learn(z, _):
    from sklearn.cluster import MeanShift

    return MeanShift(bandwidth=np.sqrt(z.shape[1] + 2), bin_seeding=True).fit(z).labels_


def mlpack(z, _):
    from mlpack import mean_shift

    result = mean_shift(input_=z.copy(), radius=np.sqrt(z.shape[1] + 2), labels_only=True)
    return result["output"].ravel().astype(int)


def tomato(z, clusters):
    from gudhi.clustering.tomato import Tomato

    return Tomato(n_clusters=clusters, n_jobs=-1).fit(z).labels_


def installed(n, d):
    """The peers that are here, and that finish at this size within a few minutes."""
    on_cpu = jax.default_backend() == "cpu"
    table = [
        ("KeOps mean shift", keops, "pykeops", n <= 20_000),
        ("vmap mean shift", plain_vmap, "jax", n <= (20_000 if on_cpu else 100_000)),
        ("scikit-learn", scikit_learn, "sklearn", on_cpu and n <= 20_000 and d <= 4),
        ("mlpack", mlpack, "mlpack", n * 4**d <= 30_000_000),
        ("ToMATo", tomato, "gudhi", n * 2**d <= 11_000_000),
    ]
    found = {name: peer for name, peer, module, fits in table if fits and find_spec(module)}
    if "KeOps mean shift" in found:  # The plain baseline stands in only where KeOps is missing.
        del found["vmap mean shift"]
    return found
