"""The cells in which groups are compared."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from .._arrays.capacity import Capacity, count_of
from .._arrays.namespace import Array, Count, for_call, namespace
from .._fields.density import Density
from .._fields.domains import Box, Sphere, Support
from .._fields.globe import Globe
from .._fields.rings import Rings
from .._flow.flows import warn_unless
from .._inputs.arguments import Sample, as_labels
from .._inputs.checks import check_columns
from .._inputs.types import Bandwidth, Data
from .._topology.simplification import Thresholds, simplified
from .clustering import Clustering, clustering_of
from .tree import basins_of


class Cells(NamedTuple):
    density: Density  # Of all rows. Distances are measured in its frame.
    clustering: Clustering | None
    labels: Int[Array, " n"]
    size: Count
    capacity: int


def check_one_source(clustering: object, bandwidth: Bandwidth) -> None:
    if clustering is not None and bandwidth is not None:
        raise ValueError(
            "Both `bandwidth` and `clustering` are given. Each decides the cells: pass one."
        )


def domain_of(clustering: object) -> Support:
    """The circles or the sphere that a clustering lies on, which distances must respect."""
    frame = clustering.field.frame if isinstance(clustering, Clustering) else None
    if isinstance(frame, Rings):
        lower, upper = np.where(frame.wraps, frame.limits.whole, [[-np.inf], [np.inf]])
        return Box(lower, upper, frame.periodic)
    return Sphere() if isinstance(frame, Globe) else None


def mode_cells(density: Density, capacity: Capacity) -> Cells:
    """The clusters that `mode_clustering` finds with this density's bandwidth."""
    thresholds = Thresholds(0.0, None)
    (side,) = simplified([basins_of(density, capacity)], thresholds, capacity)
    found = clustering_of(side, None, thresholds, capacity)
    warn_unless(found.converged)
    return Cells(density, found, found.labels, found.count, len(found.sizes))


def given_cells(
    density: Density, sample: Sample, given: Clustering | Data, capacity: Capacity
) -> Cells:
    """From a clustering of these rows or of others, or from a label for each row."""
    if not isinstance(given, Clustering):
        labels, k = as_labels(given, len(sample.values), capacity.rows, "clustering", capacity.name)
        labels = for_call(labels, density)
        return Cells(density, None, labels, count_of(np.arange(k) <= labels.max()), k)
    given = for_call(given, density)
    field, values = given.field, sample.values
    if field.columns and sample.columns:
        check_columns(sample.columns, field.columns, "data")
        values = values[:, [sample.columns.index(column) for column in field.columns]]
    known = namespace(values, given.labels) is np and values.shape == (
        len(given.labels),
        field.dimension,
    )
    same = known and (abs(field.data - values) < 1e-6 * field.frame.scale).all()
    labels = given.labels if same else given.predict(values)
    return Cells(density, given, labels, given.count, len(given.sizes))
