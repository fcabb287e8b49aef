"""How sure a mode clustering is."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from .._arrays import progress
from .._arrays.algebra import length, matmul
from .._arrays.entry import entry
from .._arrays.keys import bin_keys, mix, representatives, scrambled, thinned
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, Scalar, for_call, is_traced
from .._arrays.neighbours import nearest, sites
from .._arrays.rows import scatter, unsort
from .._fields.copies import copies_of
from .._fields.density import Density
from .._inputs.arguments import as_alpha, as_count, as_key
from .._summaries import ByRow, Table
from .._topology.boundary import boundary_points
from .._topology.side import Side
from .clustering import Clustering
from .resamples import Resamples

PROBES = 2048  # Rows at which the error in √p is taken. It is smooth over a bandwidth.
PILOT = 32  # Resamples in which a point must keep its label to count as sure.
WIDTHS = (1.0, 0.35)  # Bandwidths. A bin is sure if its row that is nearest to another cluster is.
DEEP = 0.999  # A row with such a membership flips only if its whole basin does, or all but.
FLOWS_PER_ROOT = 8  # Times √n: the unsure rows that flow by themselves, if bins of rows allow it.
RAYS, KEPT_RAYS = 48, 12  # Points of the boundary from which to look both ways, and the worst ways.
FIRST_RUNGS = 0.03 * 3.0 ** np.arange(6)  # Bandwidths along a ray.
RUNGS = 1.2 ** np.arange(-1, 8)  # Times the distance that the pilot resamples reached.


class Bootstrap(ByRow):
    """The result of `bootstrap`.

    Attributes:
        clustering: the clustering.
        significant: whether each mode's persistence in √p exceeds `threshold`.
        root_persistence: that persistence.
        threshold: the 1 − α quantile of max − min of the resampled error in √p.
        label_confidence: for each row, the share of resamples in which its ascent ends at a
            mode inside its own cluster. It is 1 if the first 32 resamples all agree.
        mode_covariances: each mode's covariance, over the resamples that keep it.
        boundary_radius: the distance from the boundary within which a resample's boundary
            lies, with chance 1 − α. It covers the whole box, so sparse tails often set it.
            It is in the flow's coordinates, scaled to determinant 1, and 0 with one cluster.
    """

    clustering: Clustering
    significant: Bool[Array, " k"]
    root_persistence: Float[Array, " k"]
    threshold: Float[Array, ""]
    label_confidence: Float[Array, " n"]
    mode_covariances: Float[Array, "k d d"]
    boundary_radius: Scalar

    def _heading(self) -> list[str]:
        sure = np.mean(self.label_confidence >= 0.95)
        radius = f"boundary radius {self.boundary_radius:.3g}"
        return [f"Bootstrap: {sure:.1%} of labels have a confidence of 0.95 or more; {radius}"]

    def _per_row(self) -> dict[str, Array]:
        return self.clustering._per_row() | dict(confidence=self.label_confidence)

    def _tables(self) -> list[Table]:
        (modes,) = self.clustering._tables()
        columns = modes.columns | {"significant": self.significant}
        return [modes._replace(title="Modes", columns=columns)]


@entry()
def bootstrap(
    clustering: Clustering, *, key: PRNGKeyArray, n_resamples: int = 200, alpha: Scalar = 0.05
) -> Bootstrap:
    """Resample the rows, at the same bandwidth, to see which parts of a clustering are sure.

    All statements are about the smoothed density, which the estimate is unbiased for. Each row
    counts as one observation, whatever its weight. It cannot run under a JAX transformation.

    Args:
        clustering: the result of `mode_clustering`.
        key: a JAX random key.
        n_resamples: how many to draw.
        alpha: the chance of any false significant mode, and of a boundary beyond the radius.

    Returns:
        Which modes are significant, and how sure the labels, the modes and the boundary are.

    Raises:
        TypeError: if `clustering` is not the result of `mode_clustering`.
        ValueError: if it is traced or batched.

    Example:
        >>> import jax, msjax
        >>> data = msjax.datasets.paper_mixture(jax.random.key(0), 4000).data
        >>> u = msjax.bootstrap(msjax.mode_clustering(data, 0.14), key=jax.random.key(1))
        >>> u.significant
        array([ True,  True,  True,  True])
    """
    if not isinstance(clustering, Clustering):
        kind = type(clustering).__name__
        raise TypeError(f"`clustering` is a {kind}. Pass the result of `mode_clustering`.")
    sets, alpha, key = as_count(n_resamples, "n_resamples", 2), as_alpha(alpha), as_key(key)
    if is_traced(clustering, alpha, key) or np.ndim(clustering.labels) > 1:
        raise ValueError("`bootstrap` cannot be traced or batched. Call it on one finished result.")
    c = for_call(clustering)
    density, k = c.field, int(c.count)
    check_memory(2 * len(c.labels) * sets, "The resamples", "Lower `n_resamples`.")
    modes = density.frame.from_data(c.modes[:k])
    with progress.reporting("bootstrap"):
        copies = copies_of(density, key, sets)
        errors = copies.root_errors(np.concatenate([modes, thinned(copies.sources.points, PROBES)]))
        # An ascent cannot cross a boundary that lies below it all along.
        safe = 2 * np.log(np.exp(c._parting()[:, None] / 2) + abs(errors).max(0) + 1e-300)
        resamples = Resamples(c._sides[0], copies, safe)
        confidence = _confidence(resamples, c.labels[density.order])
        covariances = _covariances(resamples, modes)
        radius = _radius(resamples, alpha) if k > 1 else np.float64(0)

    band = np.quantile(errors.max(0).clip(0) - errors.min(0).clip(None, 0), 1 - alpha)
    tops, saddles = resamples.side.heights[:k], resamples.side.saddle_heights[:k]
    drops = np.where(np.arange(k) > 0, np.exp(tops / 2) - np.exp(saddles / 2), np.inf)
    to_data, unit = density.frame.basis(modes), density.unit / 2
    found = Bootstrap(
        clustering=clustering,
        significant=drops > band,
        root_persistence=drops * np.exp(unit),
        threshold=band * np.exp(unit),
        label_confidence=unsort(confidence, density.order),
        mode_covariances=matmul(matmul(to_data.mT, covariances), to_data),
        boundary_radius=radius * density.frame.length,
    )
    return replace(found, _index=clustering._index)


def _covariances(resamples: Resamples, modes: Float[Array, "k d"]) -> Float[Array, "k d d"]:
    ends = resamples.ends(modes, np.arange(resamples.sets))
    kept = resamples.labels(ends) == np.arange(len(modes))[:, None]
    kept |= kept.sum(1, keepdims=True) < 2
    shares = kept[..., None] / kept.sum(1)[:, None, None]
    offsets = ends - (shares * ends).sum(1, keepdims=True)
    return matmul((kept[..., None] * offsets).mT, offsets) / (kept.sum(1) - 1)[:, None, None]


def _confidence(resamples: Resamples, labels: Array) -> Float[Array, " n"]:
    """Whole bins are found sure in a few resamples. Only what is left flows in all of them."""
    basins, members = resamples.side.basins, np.arange(resamples.sets)
    z, confidence = basins.starts, 1.0 * (labels >= 0)
    if labels.max() < 1:
        return confidence
    marks, groups = basins.marks.points, resamples.side.labels_of(basins.marks.labels)
    other = nearest(sites(marks, groups), z, labels >= 0, labels)
    rows = np.argsort(length(z - marks[other]), stable=True)
    rows, flipped = rows[labels[rows] >= 0], np.full(len(z), -1)

    def leaders(rows: Array, width: float) -> Array:
        keys = bin_keys(z[rows], width) ^ mix(labels[rows].astype(np.uint32))
        return rows[representatives(keys, np.ones(len(rows), bool))]

    def doubtful(first: Array) -> Array:
        new = np.unique(first[flipped[first] < 0])
        flipped[new] = resamples.flips(z[new], labels[new], members[:PILOT]).sum(1)
        return flipped[first] > 0

    rows = rows[doubtful(_by_basin(resamples.side, labels, rows, leaders(rows, WIDTHS[0])))]
    for width in WIDTHS:
        rows = rows[doubtful(leaders(rows, width))]
    # Rows share an answer if they are far closer together than the unsure region is wide.
    rows = rows[scrambled(len(rows))]
    choices = (leaders(rows, width) for width in np.geomspace(0.01, WIDTHS[-1], 12))
    most = FLOWS_PER_ROOT * max(len(z), 10_000) ** 0.5
    first = next((a for a in choices if (a == rows).sum() <= most), leaders(rows, WIDTHS[-1]))
    unsure = np.unique(first[doubtful(first)])
    flipped[unsure] += resamples.flips(z[unsure], labels[unsure], members[PILOT:]).sum(1)
    confidence[rows] = 1 - flipped[first] / resamples.sets
    return confidence


def _by_basin(side: Side[Density], labels: Array, rows: Array, first: Array) -> Array:
    """In many columns a bin holds one row. Those deep within a cluster join their basin's first."""
    basins, heads, k = side.basins, rows[first == rows], int(side.count)
    if k > PILOT:  # Memberships take a pass for each cluster.
        return first
    shares = basins.land.field.shares(basins.starts[heads], labels, k)
    deep = heads[shares[np.arange(len(heads)), labels[heads]] > DEEP]
    keys = mix(basins.labels[basins.order[deep]].astype(np.uint32))
    joined = deep[representatives(keys, np.ones(len(deep), bool))]
    return scatter(np.arange(len(labels)), deep, joined)[first]


def _radius(resamples: Resamples, alpha: Array) -> Scalar:
    """A resample's boundary has moved at least as far as any point whose label it changes."""
    land, members = resamples.side.basins.land, np.arange(resamples.sets)
    planar = land.field.dimension <= 2
    found = boundary_points(resamples.side, 256 if planar else RAYS, None)
    if not len(found.points):
        return np.float64(np.inf)  # The clusters are too far apart for a boundary to be found.
    curve = sites(found.points, np.zeros(len(found.points), int))
    rows = np.unique(np.linspace(0, len(found.points) - 1, RAYS).astype(int))
    origins = np.tile(found.points[rows], (2, 1))
    ways = np.concatenate([found.normals[rows], -found.normals[rows]])

    def reach(rays: Array, rungs: Array, members: Array) -> Float[Array, "rays members"]:
        z = origins[rays, None] + rungs[:, None] * ways[rays, None]
        z = land.domain.clip(z.reshape(-1, z.shape[2]))
        distance = length(z - found.points[nearest(curve, z, np.ones(len(z), bool))])
        labels = resamples.side.reached(z)[0]
        flips = resamples.flips(z, labels, members) & (labels >= 0)[:, None]
        return (flips * distance[:, None]).reshape(len(rays), len(rungs), -1).max(1)

    rough = reach(np.arange(len(ways)), FIRST_RUNGS, members[: PILOT // 2])
    worst = np.argsort(-(rough**2).sum(1), stable=True)[:KEPT_RAYS]
    start = max(np.quantile(rough.max(0), 0.75), FIRST_RUNGS[0] / 3)
    reached = reach(worst, start * RUNGS, members).max(0)
    # The boundary lies between the last rung that flipped and the next.
    return max(np.quantile(reached, 1 - alpha), start * RUNGS[0]) * RUNGS[1] / RUNGS[0]
