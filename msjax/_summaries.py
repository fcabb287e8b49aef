"""How results print, show in a notebook, and turn into frames."""

import abc
import html
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._arrays.namespace import is_traced
from ._arrays.pytree import Pytree
from ._extras import extra
from ._inputs.arguments import as_choice
from ._inputs.types import Library

if TYPE_CHECKING:
    import pandas
    import polars

    type DataFrame = pandas.DataFrame | polars.DataFrame

MOST_ROWS, MOST_COLUMNS = 10, 6  # Of a printed table, which then fits a terminal.


class Table(NamedTuple):
    """For each of the first `count` rows, some `columns`, and then one vector of the data's."""

    title: str
    count: Any  # pyright: ignore[reportIncompatibleMethodOverride]
    columns: dict[str, Any]
    points: Any = None
    names: Any = None

    @property
    def readable(self) -> bool:
        leaves = [*self.columns.values(), *([] if self.points is None else [self.points[..., 0]])]
        flat = np.ndim(self.count) == 0 and all(np.ndim(leaf) == 1 for leaf in leaves)
        return flat and not is_traced(leaves)

    def coordinates(self) -> list[tuple[Any, np.ndarray]]:
        if self.points is None:
            return []
        points = np.asarray(self.points)[: int(self.count)]
        return list(zip(column_names(self.names, points.shape[1]), points.T, strict=True))

    def cells(self) -> list[tuple[str, ...]]:
        """The rows that are shown, as text, under their header."""
        shown = min(int(self.count), MOST_ROWS)
        table = [["", *map(str, range(shown))]]
        table += [[name, *_numbers(values[:shown], 4)] for name, values in self.columns.items()]
        for name, values in self.coordinates()[:MOST_COLUMNS]:
            # Far from 0, as with Unix times, positions need more digits to differ.
            spread = np.ptp(values[:shown]) if shown > 1 else 0
            digits = 4 + int(np.log10(max(abs(values).max() / spread, 1))) if spread > 0 else 6
            table.append([str(name), *_numbers(values[:shown], min(digits, 12))])
        if len(self.coordinates()) > MOST_COLUMNS:
            table.append(["..."] * (shown + 1))
        return list(zip(*table, strict=True))

    def rest(self) -> list[str]:
        return [f"... and {int(self.count) - MOST_ROWS:,} more"] * (int(self.count) > MOST_ROWS)

    def text(self) -> str:
        rows = self.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([f"{self.title}: {int(self.count):,}", *lines, *self.rest()])

    def html(self) -> str:
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th"] + ["td"] * MOST_ROWS, self.cells(), strict=False)
        )
        caption = f"<caption>{html.escape(self.title)}: {int(self.count):,}</caption>"
        # The classes keep a notebook from typesetting a name that holds dollar signs.
        table = f'<table class="tex2jax_ignore mathjax_ignore">{caption}<thead>{head}</thead>'
        return f"{table}<tbody>{''.join(body)}</tbody></table>{''.join(self.rest())}"


class Result(Pytree):
    """A result prints as a short table, and shows as one in a notebook."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):  # A view, so the caller's own stays as it is.
                object.__setattr__(self, name, frozen := value.view())
                frozen.flags.writeable = False

    @abc.abstractmethod
    def _tables(self) -> list[Table]:
        """The main table comes first."""

    def _heading(self) -> list[str]:
        return []

    def to_frame(self, library: Library = "pandas") -> "DataFrame":
        """The whole of the first table that is printed.

        A column of the data that is named like one of the table's keeps its name, and the table's
        gains an underscore.

        Args:
            library: `"pandas"` or `"polars"`.

        Returns:
            A frame of that library.

        Raises:
            ValueError: if the result is traced or batched.
            ModuleNotFoundError: if the library is not installed.

        Example:
            >>> import msjax
            >>> c = msjax.mode_clustering([0.0, 0.1, 0.2, 5.0, 5.2], 0.5)
            >>> c.to_frame()["size"].tolist()
            [3, 2]
        """
        table = self._tables()[0]
        if not table.readable:
            raise ValueError("A traced or batched result has no frame. Take one member of it.")
        own, columns = {str(name): a for name, a in table.coordinates()}, {}
        for name, values in table.columns.items():
            while name in own:
                name += "_"
            columns[name] = np.asarray(values)[: int(table.count)]
        return frame_of(columns | own, library)

    def __repr__(self) -> str:
        if not all(table.readable for table in self._tables()):
            return f"<{type(self).__name__}, traced or batched>"
        return "\n".join([*self._heading(), *(table.text() for table in self._tables())])

    def _repr_html_(self) -> str | None:
        if not all(table.readable for table in self._tables()):
            return None
        heading = [f"<p>{html.escape(line)}</p>" for line in self._heading()]
        return "".join([*heading, *(table.html() for table in self._tables())])


def frame_of(columns: dict[str, Any], library: Library) -> "DataFrame":
    return extra(as_choice(library, "library", ("pandas", "polars")), library).DataFrame(columns)


def column_names(names: Any, d: int) -> list[Any]:
    return list(names or (f"x{j}" for j in range(d)))


def _numbers(values: Any, digits: int) -> list[str]:
    values = np.asarray(values).tolist()
    return [f"{v}" if isinstance(v, int) else f"{v:.{digits}g}" for v in values]
