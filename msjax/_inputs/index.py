"""The names of a frame's rows, which a result keeps for `per_row`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np


@dataclass(frozen=True, eq=False)
class Index:
    """It is part of a result's structure, which JAX hashes and compares."""

    names: tuple[Hashable, ...]
    levels: tuple[np.ndarray, ...]

    @staticmethod
    def of(*parts: Any) -> "Index | None":
        """Of frames, one below the other. None if the rows are only numbered."""
        kinds = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
        if not all(any(is_kind(part) for is_kind in kinds) for part in parts):
            return None
        index: Any = parts[0].index.append([part.index for part in parts[1:]])
        found = Index.from_levels(
            index.names, [index.get_level_values(j) for j in range(index.nlevels)]
        )
        return None if found == Index((None,), (np.arange(len(index)),)) else found

    @staticmethod
    def from_levels(names: Sequence[Hashable], levels: Sequence[Any]) -> "Index":
        arrays = (np.fromiter(a, object) if isinstance(a, list) else np.array(a) for a in levels)
        return Index(tuple(names), tuple(arrays))

    def __hash__(self) -> int:
        return hash((self.names, len(self.levels[0])))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index) or self.names != other.names:
            return False
        pairs = zip(self.levels, other.levels, strict=True)
        return all(a is b or (a.dtype == b.dtype and _same(a, b)) for a, b in pairs)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    # A missing value among objects has no truth when it is compared, but it has a text.
    return [*map(repr, a)] == [*map(repr, b)] if a.dtype == object else a.tobytes() == b.tobytes()
