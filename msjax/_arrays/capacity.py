"""Results whose size varies: exact in a direct call, padded to a capacity in a traced one."""

from typing import NamedTuple

import numpy as np

from .errors import refuse_if
from .namespace import Array, Count, namespace
from .rows import select
from .tiling import padded


class Capacity(NamedTuple):
    """The most rows that a result may have, if there is a limit, and the argument that set it."""

    rows: int | None = None
    name: str = ""

    def select(self, mask: Array) -> tuple[Array, Array]:
        """`select`, with exactly this many rows under a trace."""
        rows, real = select(mask, self.rows)
        size = len(rows) if namespace(mask) is np else self.rows or len(rows)
        return padded(rows, size), padded(real, size)

    def again(self, rows: int, traced: bool) -> "Capacity":
        """For a result that is made from another one, which has so many rows."""
        return self._replace(rows=max(self.rows or 1, rows) if traced else None)

    def checked[T](self, result: T, count: Count) -> T:
        found = f"{count} rows" if namespace(count) is np else "more rows"
        problem = f"`{self.name}` is {self.rows}, but the result has {found}."
        message = f"{problem} Raise it, or simplify more."
        return result if self.rows is None else refuse_if(result, count > self.rows, message)


def count_of(mask: Array) -> Count:
    """A plain integer in a direct call."""
    return int(mask.sum()) if namespace(mask) is np else mask.sum()
