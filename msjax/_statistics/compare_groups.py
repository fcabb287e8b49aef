"""Whether groups differ, in which cells, and by how much."""

from collections.abc import Hashable, Sequence

import numpy as np
from jaxtyping import PRNGKeyArray

from .._arrays import progress
from .._arrays.capacity import Capacity
from .._arrays.entry import entry
from .._arrays.namespace import is_traced
from .._arrays.rows import unsort
from .._fields.density import density_of
from .._fields.domains import Support
from .._fields.ranges import tamed
from .._inputs.arguments import as_alpha, as_count, as_key, as_sample
from .._inputs.categories import as_categories, split_off
from .._inputs.checks import check_aligned
from .._inputs.types import Bandwidth, Data
from .by_replicates import by_replicates
from .by_rows import by_rows
from .cells import check_one_source, domain_of, given_cells
from .clustering import Clustering
from .comparison import GroupComparison, comparison_of
from .mode_clustering import mode_clustering
from .study import study_of

type Labels = Data | Sequence[Hashable] | str | int


@entry()
def compare_groups(
    data: Data,
    groups: Labels,
    *,
    key: PRNGKeyArray,
    replicates: Labels | None = None,
    clustering: Clustering | Data | None = None,
    bandwidth: Bandwidth = None,
    domain: Support = None,
    n_permutations: int = 999,
    alpha: float = 0.05,
) -> GroupComparison:
    """Test whether groups differ in any cluster's mass or shape, and estimate each change of mass.

    With `replicates`, each one is reduced to its share, position, spread and orientation in each
    cell, and those are compared by moderated F tests. Without, rows are permuted as in
    `two_sample_test`.

    Args:
        data: the rows of all groups, of shape (n, d), as an array, a list or a frame.
        groups: a label of any type for each row, or the name of a column of the frame. The first
            in sorted order, or in that of a categorical type, is the reference.
        key: a JAX random key.
        replicates: likewise, each row's donor, batch or block of a chain. Rows of one replicate
            are not independent. One that appears in several groups is a pairing.
        clustering: a `Clustering`, of these rows or of others; or each row's cell, from 0, with -1
            for none. It must not depend on the groups, or the p-values are too small. None means
            `mode_clustering(data, bandwidth)`.
        bandwidth: as in `mode_clustering`.
        domain: as in `kde`.
        n_permutations: how many to draw. Replicates that can be dealt in fewer than 2,000 ways are
            not permuted: Bonferroni's correction stands in.
        alpha: the intervals have the confidence 1 − `alpha`.

    Returns:
        The p-value of the whole, and each cell's p-values, shares and effects.

    Raises:
        ValueError: if a value or a label is missing, there is one group, a group has one replicate,
            both `clustering` and `bandwidth` are given, or the call is traced.
        TypeError: if `key` is not a JAX random key, or another column is not numeric.

    Source:
        Variances are moderated as in Smyth (2004).

    Example:
        >>> import jax, numpy as np, msjax
        >>> high = np.arange(100) < np.array([[20], [22], [18], [41], [38], [41]])
        >>> data, donors = 9.0 * high.ravel(), np.repeat(range(6), 100)
        >>> groups, key = np.where(donors < 3, "control", "treated"), jax.random.key(0)
        >>> g = msjax.compare_groups(data, groups, replicates=donors, bandwidth=1, key=key)
        >>> g.shares.round(2).tolist(), g.effects[1].round(2), bool(g.p_value < 0.05)
        ([[0.8, 0.2], [0.6, 0.4]], array([-0.42,  1.  ]), True)
    """
    count, key, level = as_count(n_permutations, "n_permutations"), as_key(key), as_alpha(alpha)
    data, (groups, replicates) = split_off(data, groups=groups, replicates=replicates)
    check_aligned(data=data, groups=groups, replicates=replicates, clustering=clustering)
    sample = as_sample(data)
    if is_traced(sample.values, key, level):
        raise ValueError(
            "`compare_groups` cannot be traced. Call it directly, or use `two_sample_test`."
        )
    sorts = as_categories(groups, n := len(sample.values), "groups")
    if len(sorts.names) < 2:
        raise ValueError("`groups` has the same label in every row. Pass two groups or more.")
    if replicates is None and len(sorts.names) > n / 2 > 1:
        raise ValueError(
            f"`groups` has {len(sorts.names):,} labels in {n:,} rows. Pass categories."
        )
    study = (
        None if replicates is None else study_of(sorts, as_categories(replicates, n, "replicates"))
    )
    check_one_source(clustering, bandwidth)
    clustering = (
        mode_clustering(data, bandwidth, domain=domain) if clustering is None else clustering
    )
    cells = given_cells(
        density_of(sample, bandwidth, domain or domain_of(clustering)),
        sample,
        clustering,
        Capacity(),
    )
    with progress.reporting("compare_groups"):
        if study:
            z = unsort(tamed(cells.density.points, np.ones(n)), cells.density.order)
            p = by_replicates(study, z, cells.labels, cells.capacity, count, key)
        else:
            p = by_rows(sorts.codes, len(sorts.names), cells, count, key)
    return comparison_of(sample, sorts, cells, p, study, float(level))._indexed_as(data)
