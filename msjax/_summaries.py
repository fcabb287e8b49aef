"""How results print, show in a notebook, and turn into frames."""

import abc
import html
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ._arrays.namespace import is_traced
from ._arrays.pytree import Pytree, static
from ._extras import extra
from ._inputs.arguments import as_choice
from ._inputs.index import Index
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
        """A line that says what is left out."""
        left = dict(row=int(self.count) - MOST_ROWS, column=len(self.coordinates()) - MOST_COLUMNS)
        parts = [f"{n:,} more {what}{'s' * (n > 1)}" for what, n in left.items() if n > 0]
        return [f"... and {' and '.join(parts)}"] * bool(parts)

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

    _index: Index | None = static(default=None, kw_only=True)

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

    @property
    def _readable(self) -> bool:
        return all(table.readable for table in self._tables())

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
        columns = {name: np.asarray(a)[: int(table.count)] for name, a in table.columns.items()}
        own = {str(name): a for name, a in table.coordinates()}
        return frame_of(_beside(own, columns, first=True), library)

    def __repr__(self) -> str:
        if not self._readable:
            return f"<{type(self).__name__}, traced or batched>"
        return "\n".join([*self._heading(), *(table.text() for table in self._tables())])

    def _repr_html_(self) -> str | None:
        if not self._readable:
            return None
        heading = [f"<p>{html.escape(line)}</p>" for line in self._heading()]
        return "".join([*heading, *(table.html() for table in self._tables())])


class ByRow(Result):
    """A result that says something of each of the input's rows."""

    @abc.abstractmethod
    def _per_row(self) -> dict[str, Any]: ...

    def _indexed_as(self, *parts: object) -> Self:
        return replace(self, _index=Index.of(*parts))

    def per_row(self, library: Library = "pandas") -> "DataFrame":
        """A frame with a row for each of the input's, in its order and with its pandas index.

        Args:
            library: `"pandas"`, or `"polars"`, in which the index becomes the first columns.

        Returns:
            A frame of that library, to join to the input.

        Raises:
            ValueError: if the result is traced or batched.
            ModuleNotFoundError: if the library is not installed.

        Example:
            >>> import pandas as pd, msjax
            >>> rows = pd.DataFrame({"age": [20, 21, 60]}, index=["a", "b", "c"])
            >>> msjax.mode_clustering(rows, 3).per_row()["label"].to_dict()
            {'a': 0, 'b': 0, 'c': 1}
        """
        if not self._readable:
            raise ValueError("A traced or batched result has no frame. Take one member of it.")
        columns = {name: np.array(values) for name, values in self._per_row().items()}
        index = self._index
        if index is None or len(index.levels[0]) != len(next(iter(columns.values()))):
            return frame_of(columns, library)  # One point may have come as a series of columns.
        if library != "pandas":
            names = [
                f"index_{j}" if name is None else str(name) for j, name in enumerate(index.names)
            ]
            levels = (a.tolist() if a.dtype == object else a for a in index.levels)
            return frame_of(
                _beside(dict(zip(names, levels, strict=True)), columns, first=False), library
            )
        pandas = extra("pandas", "pandas")
        rows = pandas.MultiIndex.from_arrays(index.levels, names=index.names)
        return pandas.DataFrame(columns, rows if rows.nlevels > 1 else rows.get_level_values(0))


def _beside(theirs: dict[str, Any], ours: dict[str, Any], *, first: bool) -> dict[str, Any]:
    """Users' columns keep their names. Ours come `first` or last, and give way by an underscore."""
    renamed = {}
    for name, values in ours.items():
        while name in theirs:
            name += "_"
        renamed[name] = values
    return renamed | theirs if first else theirs | renamed


def frame_of(columns: dict[str, Any], library: Library) -> "DataFrame":
    return extra(as_choice(library, "library", ("pandas", "polars")), library).DataFrame(columns)


def column_names(names: Any, d: int) -> list[Any]:
    return list(names or (f"x{j}" for j in range(d)))


def _numbers(values: Any, digits: int) -> list[str]:
    values = np.asarray(values).tolist()
    return [f"{v}" if isinstance(v, int) else f"{v:.{digits}g}" for v in values]
