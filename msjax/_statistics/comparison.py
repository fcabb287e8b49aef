"""What a comparison of groups finds."""

from collections.abc import Hashable

from jaxtyping import Float, Int

from .._arrays.keys import scrambled
from .._arrays.namespace import Array, Count, constant
from .._arrays.precise import precise
from .._arrays.pytree import static
from .._arrays.rows import totals
from .._inputs.arguments import Sample
from .._inputs.categories import Categories
from .._inputs.types import Columns
from .._summaries import ByRow, Table
from .cells import Cells
from .clustering import Clustering
from .effects import effects_of
from .evidence import PValues
from .study import Study

SHOWN = 20_000  # Rows that are kept for a picture. More would only hide each other.


class GroupComparison(ByRow):
    """The result of `compare_groups`.

    Given the cells, each of the three kinds of cell p-values controls the chance of one or
    more false rejections among all cells. Each interval holds for its own cell.

    Attributes:
        p_value: for the hypothesis that all groups come from one distribution.
        groups: their names, sorted, or in the order of a categorical type.
        clustering: the one that gave the cells, or None if they came otherwise.
        labels: each row's cell, or -1 for none.
        sizes: the rows in each cell.
        mass_p_values: for the hypothesis that a cell holds the same share of each group.
        shape_p_values: for the hypothesis that the groups are alike within a cell.
        cell_p_values: for both at once.
        shares: each group's share in each cell. With replicates, it is the mean of theirs.
        effects: log2 of each group's share over the first group's, so the first row is 0.
            A group with no row in a cell counts as having half a row.
        intervals: the lower and the upper end of each effect's confidence interval.
        count: the number of cells. In a traced call, later rows are padding.
    """

    p_value: Float[Array, ""]
    groups: tuple[Hashable, ...] = static()
    clustering: Clustering | None
    labels: Int[Array, " n"]
    sizes: Int[Array, " k"]
    cell_p_values: Float[Array, " k"]
    mass_p_values: Float[Array, " k"]
    shape_p_values: Float[Array, " k"]
    shares: Float[Array, "g k"]
    effects: Float[Array, "g k"]
    intervals: Float[Array, "g k 2"]
    count: Count
    _unit_shares: Float[Array, "u k"]
    _unit_groups: Int[Array, " u"]
    _centres: Float[Array, "k d"]
    _shown: Float[Array, "m d"]
    _shown_labels: Int[Array, " m"]
    _alpha: float = static()
    _columns: Columns = static()

    def _heading(self) -> list[str]:
        level = f"{100 * (1 - self._alpha):g}% intervals"
        return [
            f"Comparison of {len(self.groups)} groups, p = {self.p_value:.3g}",
            f"Fold changes are against {self.groups[0]}, with {level}",
        ]

    def _per_row(self) -> dict[str, Array]:
        return dict(label=self.labels)

    def _tables(self) -> list[Table]:
        return [self._table(dict(size=self.sizes))]

    def _table(self, columns: dict[str, Array]) -> Table:
        columns |= dict(p_value=self.cell_p_values)
        columns |= dict(mass_p=self.mass_p_values, shape_p=self.shape_p_values)
        names = [*map(str, self.groups)]
        names = names if len(set(names)) == len(names) else [*map(repr, self.groups)]
        columns |= {f"share_{name}": self.shares[..., j, :] for j, name in enumerate(names)}
        for j, name in enumerate(names[1:], 1):
            columns[f"log2_fold_{name}"] = self.effects[..., j, :]
            columns[f"low_{name}"] = self.intervals[..., j, :, 0]
            columns[f"high_{name}"] = self.intervals[..., j, :, 1]
        title = "Cells, with their centres"
        return Table(title, self.count, columns, self._centres, self._columns)


def comparison_of(
    sample: Sample, groups: Categories, cells: Cells, p: PValues, study: Study | None, alpha: float
) -> GroupComparison:
    labels, k, names = cells.labels, cells.capacity, groups.names
    found = effects_of(groups.codes, len(names), labels, k, study, alpha)
    sizes, rows = totals(labels, 1, k), scrambled(len(labels))[:SHOWN]
    centres = constant(cells.density.frame.centres(precise(sample.values), labels, k))
    return GroupComparison(
        *(p.whole, names, cells.clustering, labels, sizes, p.cells, p.mass, p.shape),
        *(found.shares, found.effects, found.intervals, cells.size),
        *(found.unit_shares, found.unit_groups, centres, constant(sample.values[rows])),
        *(labels[rows], alpha, sample.columns),
    )
