"""Whether two samples differ, and in which cells."""

from typing import Any, Literal

import jax
from jaxtyping import Int, PRNGKeyArray

from .._arrays import progress
from .._arrays.capacity import Capacity
from .._arrays.draws import deal
from .._arrays.entry import entry
from .._arrays.namespace import Array, constant, for_call, is_traced, namespace
from .._arrays.rows import take, totals, unsort
from .._fields.density import Density, density_of
from .._fields.domains import Support
from .._fields.ranges import tamed
from .._flow.flows import warn_unless
from .._flow.landscape import landscape
from .._inputs.arguments import as_capacity, as_choice, as_count, as_key, as_two_samples
from .._inputs.categories import Categories
from .._inputs.types import Bandwidth, Data
from .._summaries import Table
from .._sums.energies import coarse_energies
from .._topology.complex import Capacities, merged_complex, raw_sides
from .._topology.simplification import Thresholds
from .by_rows import by_rows
from .cells import Cells, check_one_source, domain_of, given_cells, mode_cells
from .clustering import Clustering
from .comparison import GroupComparison, comparison_of
from .evidence import PValues, moment_evidence, tail_shares

SPLIT_THRESHOLDS = Thresholds(0.005, 1.0)  # As in a signature, so that ripples make no cells.
DEALS_PER_CELL = 100  # With fewer, Bonferroni's correction could leave no way to reject.


class TwoSampleTest(GroupComparison):
    """The result of `two_sample_test`: a `GroupComparison` of the groups `"x"` and `"y"`.

    Attributes:
        p_value, mass_p_values, shape_p_values, groups, clustering, sizes, count: as there.
        labels: those of x, and then those of y.
        shares, effects, intervals: as there, for y against x, with 95% confidence.
        cell_p_values: as there; under `"split"`, for the shape alone.
        x_labels, y_labels: each row's cell.
        x_sizes, y_sizes: the rows of each sample in each cell.
    """

    x_labels: Int[Array, " n"]
    y_labels: Int[Array, " m"]
    x_sizes: Int[Array, " k"]
    y_sizes: Int[Array, " k"]

    def _heading(self) -> list[str]:
        return [f"Two-sample test, p = {self.p_value:.3g}"]

    def _tables(self) -> list[Table]:
        return [self._table(dict(x_size=self.x_sizes, y_size=self.y_sizes))]


@entry()
def two_sample_test(
    x: Data,
    y: Data,
    bandwidth: Bandwidth = None,
    *,
    key: PRNGKeyArray,
    n_permutations: int = 999,
    procedure: Literal["pooled", "split"] = "pooled",
    clustering: Clustering | Data | None = None,
    domain: Support = None,
    max_cells: int | None = None,
) -> TwoSampleTest:
    """Test whether two samples come from one distribution, and find where they differ.

    Distances are measured in bandwidths, so with the default no column's unit matters.
    Values far outside the middle 98% of a column are drawn in, so that no wild row decides it.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: a second one, of shape (m, d).
        bandwidth: as in `kde`. A rule is applied to the pooled sample.
        key: a JAX random key.
        n_permutations: how many to draw. `"split"` draws at least 100 for each cell.
        procedure: `"pooled"` takes the mode clusters of the pooled sample as cells. It
            combines each one's mass, position, spread and orientation with the global
            energy distance, and calibrates that by permutations, which is exact.
            `"split"` is the test of Chen, Genovese and Wasserman (2017). It takes the cells
            of the density difference of half of the rows, runs an energy test on the other
            half in each, and corrects by Bonferroni. Its `p_value` is blind to mass.
        clustering: cells of your own, as in `compare_groups`. Labels are for the rows of x, and
            then those of y. It must not depend on which sample a row is in.
        domain: as in `kde`.
        max_cells: the rows of the result under `jit` or `vmap`. More cells are an error.

    Returns:
        The p-value of the whole, and each cell's p-values, shares and effects.

    Raises:
        ValueError: if the samples differ in their columns, or a value is not finite.
        TypeError: if `key` is not a JAX random key.

    Example:
        >>> import jax, msjax
        >>> a, b, key = jax.random.split(jax.random.key(0), 3)
        >>> x = msjax.datasets.paper_mixture(a, 500).data
        >>> y = msjax.datasets.paper_mixture(b, 500, spreads=[0.2, 0.2, 0.5, 0.2]).data
        >>> bool(msjax.two_sample_test(x, y, key=key).p_value < 0.01)
        True
    """
    split = as_choice(procedure, "procedure", ("pooled", "split")) == "split"
    count, key = as_count(n_permutations, "n_permutations"), as_key(key)
    check_one_source(clustering, bandwidth)
    if split and clustering is not None:
        raise ValueError('`procedure="split"` makes its own cells. Leave out `clustering`.')
    pooled, in_x = as_two_samples(x, y, least=1 + split)
    density = density_of(pooled, bandwidth, domain or domain_of(clustering))
    traced = is_traced(density, key) and not isinstance(clustering, Clustering)
    capacity = as_capacity(max_cells, "max_cells", traced)
    density, groups = constant(for_call((density, 1 * ~in_x), key))
    with progress.reporting("two_sample_test"):
        if split:
            cells, p = _split(density, take(groups == 0, density.order), count, key, capacity)
        else:
            if clustering is None:
                cells = mode_cells(density, capacity)
            else:
                cells = given_cells(density, pooled, clustering, capacity)
            p = by_rows(groups, 2, cells, count, key)
    found = comparison_of(pooled, Categories(("x", "y"), groups), cells, p, None, 0.05)
    labels = [cells.labels[rows] for rows in pooled.parts.values()]
    sizes = (totals(part, 1, cells.capacity) for part in labels)
    own = dict(zip(("x_labels", "y_labels", "x_sizes", "y_sizes"), (*labels, *sizes), strict=True))
    parts: dict[str, Any] = vars(found) | own
    return TwoSampleTest(**parts)._indexed_as(x, y)


def _split(
    density: Density, in_x: Array, count: int, key: PRNGKeyArray, capacity: Capacity
) -> tuple[Cells, PValues]:
    xp, z, keys = namespace(in_x), density.points, jax.random.split(key, 3)
    turn = xp.asarray(jax.random.permutation(keys[0], len(z)))
    place = unsort(xp.where(in_x[turn], xp.cumsum(in_x[turn]), xp.cumsum(~in_x[turn])), turn)
    first = place % 2 == 0
    halves = [first & in_x, first & ~in_x]
    p, q = (density.reweighted(1.0 * half) * (len(z) / half.sum()) for half in halves)

    x, limits = density.frame.position(z), Capacities(capacity, capacity)
    ms = merged_complex(raw_sides(landscape(p - q), x, capacity), x, SPLIT_THRESHOLDS, limits)
    k, labels = len(ms.cells), xp.where(first, -1, ms.labels)

    deals = deal(keys[1], in_x, labels, k, max(count, DEALS_PER_CELL << (k - 1).bit_length()))
    distances = coarse_energies(deals, tamed(z, density.weights))
    tested = ((deals.x_sizes > 0) & (deals.x_sizes < deals.sizes)).sum()
    shape_p = xp.minimum(1, xp.maximum(tested, 1) * tail_shares(distances))
    deals = deal(keys[2], in_x, xp.where(first, -1, 0), 1, count)
    mass = moment_evidence([deals], [xp.ones((len(z), 1))], labels, k)[0]
    mass_p = tail_shares(mass, mass.max(0))
    warn_unless(unsort(ms.converged, density.order))
    cells = Cells(density, None, unsort(ms.labels, density.order), ms.count, k)
    return cells, PValues(shape_p.min(), shape_p, mass_p, shape_p)
