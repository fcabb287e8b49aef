"""What users may pass, as types."""

from collections.abc import Hashable, Sequence
from typing import Literal

from narwhals.typing import IntoDataFrame, IntoSeries
from numpy.typing import ArrayLike

from .._arrays.namespace import Count

type Data = ArrayLike | IntoDataFrame | IntoSeries
"""Numbers in an array, a list, or a pandas or Polars frame or series."""

type Rule = Literal["gradient", "scott", "silverman", "cv", "neighbours"]
type Bandwidth = Data | Rule | None
type Bounds = Data | tuple[Data, Data]
type Method = Literal["auto", "exact"]
type Library = Literal["pandas", "polars"]
type Direction = Literal["ascent", "descent"]
type Manifolds = Literal["descending", "ascending"]
type ClusterCount = Count | Literal["auto"]
type ColumnChoice = Hashable | Sequence[Hashable]
type Columns = tuple[Hashable, ...] | None
