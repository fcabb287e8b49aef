"""Whether two samples differ, and in which cells."""

from typing import Literal, NamedTuple

import jax
from jaxtyping import Float, Int, PRNGKeyArray

from .._arrays import progress
from .._arrays.algebra import ratio
from .._arrays.capacity import Capacity
from .._arrays.draws import deal
from .._arrays.entry import entry
from .._arrays.namespace import Array, Count, constant, for_call, is_traced, namespace
from .._arrays.pytree import static
from .._arrays.rows import take, totals, unsort
from .._fields.density import Density, density_of
from .._fields.ranges import tamed
from .._flow.flows import warn_unless
from .._flow.landscape import landscape
from .._inputs.arguments import as_capacity, as_choice, as_count, as_key, as_two_samples
from .._inputs.types import Bandwidth, Columns, Data
from .._summaries import Result, Table
from .._sums.energies import coarse_energies
from .._topology.complex import Capacities, merged_complex, raw_sides
from .._topology.simplification import Thresholds, simplified
from .evidence import combined, features, moment_evidence, surprise, tail_shares
from .tree import basins_of

# The global energy distance weighs this much for each cell, beside 1 for each statistic of a cell,
# so that it keeps about 40% of the say however many cells there are.
ENERGY_WEIGHT = 2.5
SPLIT_THRESHOLDS = Thresholds(0.005, 1.0)  # As in a signature, so that ripples make no cells.
DEALS_PER_CELL = 100  # With fewer, Bonferroni's correction could leave no way to reject.


class TwoSampleTest(Result):
    """The result of `two_sample_test`.

    Given the cells, each of the three kinds of cell p-values controls the chance of one or
    more false rejections among all cells.

    Attributes:
        p_value: for the hypothesis that both samples come from one distribution.
        x_labels, y_labels: each row's cell.
        mass_p_values: for the hypothesis that a cell holds the same share of each sample.
        shape_p_values: for the hypothesis that the samples are alike within a cell.
        cell_p_values: for both at once; under `"split"`, for the shape alone.
        x_sizes, y_sizes: the rows of each sample in each cell.
        count: the number of cells. In a traced call, later rows are padding.
    """

    p_value: Float[Array, ""]
    x_labels: Int[Array, " n"]
    y_labels: Int[Array, " m"]
    cell_p_values: Float[Array, " k"]
    mass_p_values: Float[Array, " k"]
    shape_p_values: Float[Array, " k"]
    x_sizes: Int[Array, " k"]
    y_sizes: Int[Array, " k"]
    count: Count
    _centres: Float[Array, "k d"]
    _columns: Columns = static()

    def _heading(self) -> list[str]:
        return [f"Two-sample test, p = {self.p_value:.3g}"]

    def _tables(self) -> list[Table]:
        columns = dict(x_size=self.x_sizes, y_size=self.y_sizes, p_value=self.cell_p_values)
        columns |= dict(mass_p=self.mass_p_values, shape_p=self.shape_p_values)
        title = "Cells, with their centres"
        return [Table(title, self.count, columns, self._centres, self._columns)]


@entry()
def two_sample_test(
    x: Data,
    y: Data,
    bandwidth: Bandwidth = None,
    *,
    key: PRNGKeyArray,
    n_permutations: int = 999,
    procedure: Literal["pooled", "split"] = "pooled",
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
        max_cells: the rows of the result under `jit` or `vmap`. More cells are an error.

    Returns:
        The p-value of the whole, and those of each cell.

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
    pooled, in_x = as_two_samples(x, y, least=1 + split)
    density = density_of(pooled, bandwidth)
    capacity = as_capacity(max_cells, "max_cells", is_traced(density, key))
    density, in_x = constant(for_call((density, take(in_x, density.order)), key))
    with progress.reporting("two_sample_test"):
        found = (_split if split else _pooled)(density, in_x, count, key, capacity)
    labels, k = unsort(found.labels, density.order), len(found.cell_p)
    warn_unless(labels >= 0)

    x_labels, y_labels = (labels[rows] for rows in pooled.parts.values())
    sizes = totals(x_labels, 1, k), totals(y_labels, 1, k)
    centres = constant(ratio(totals(labels, pooled.values, k), (sizes[0] + sizes[1])[:, None]))
    each = found.cell_p, found.mass_p, found.shape_p, *sizes
    return TwoSampleTest(found.p, x_labels, y_labels, *each, found.cells, centres, pooled.columns)


class _Findings(NamedTuple):
    labels: Int[Array, " n"]  # In the order of the density's points, as `in_x` is.
    cells: Count
    p: Float[Array, ""]
    cell_p: Float[Array, " k"]
    mass_p: Float[Array, " k"]
    shape_p: Float[Array, " k"]


def _pooled(
    density: Density, in_x: Array, count: int, key: PRNGKeyArray, capacity: Capacity
) -> _Findings:
    """Cells that ignore the samples stay the same under every permutation."""
    (side,) = simplified([basins_of(density, capacity)], Thresholds(0.0, None), capacity)
    xp, k, z = namespace(in_x), len(side.values), tamed(density.points, density.weights)
    labels, keys = take(side.labels, density.order), jax.random.split(key)
    described = features(z, labels, k)

    deals = deal(keys[0], in_x, xp.zeros(len(z), int), 1, count)
    mass, *moments = moment_evidence(deals, described, labels, k)
    overall = surprise(coarse_energies(deals, z)) + xp.log(
        ENERGY_WEIGHT * xp.maximum(side.count, 1)
    )
    p, mass_p = tail_shares(combined([overall, mass, *moments])), tail_shares(mass, mass.max(0))

    # Dealt within cells, a difference in mass cannot pass for one in shape.
    deals = deal(keys[1], in_x, labels, k, count)
    parts = [surprise(coarse_energies(deals, z)), *moment_evidence(deals, described, labels, k)[1:]]
    shape = combined([part[None] for part in parts])
    shape_p = tail_shares(shape, shape.max(0))
    cell_p = xp.minimum(1, 2 * xp.minimum(mass_p, shape_p))
    return _Findings(labels, side.count, p, cell_p, mass_p, shape_p)


def _split(
    density: Density, in_x: Array, count: int, key: PRNGKeyArray, capacity: Capacity
) -> _Findings:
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
    mass = moment_evidence(deals, [xp.ones((len(z), 1))], labels, k)[0]
    mass_p = tail_shares(mass, mass.max(0))
    return _Findings(ms.labels, ms.count, shape_p.min(), shape_p, mass_p, shape_p)
