"""Labels of any type, such as a group or a donor for each row."""

import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from jaxtyping import Int

from .._arrays.namespace import Array
from .checks import require


class Categories(NamedTuple):
    names: tuple[Hashable, ...]  # Sorted, or in the order of a categorical type.
    codes: Int[Array, " n"]


def as_categories(value: Any, n: int, name: str) -> Categories:
    levels, missing = getattr(getattr(value, "dtype", None), "categories", None), False
    # A Polars categorical has a pool of strings there, and no order.
    levels = levels.to_list() if levels is not None and hasattr(levels, "to_list") else None
    if nw.dependencies.is_into_series(value):
        series = nw.from_native(value, series_only=True)
        value, missing = series.to_numpy(), series.is_null().to_numpy()
    # NumPy would make text of a list's numbers, and columns of its tuples.
    values = np.fromiter(value, object) if isinstance(value, list | tuple) else np.asarray(value)
    if values.shape != (n,):
        raise ValueError(
            f"`{name}` has shape {values.shape}, but the data have {n} rows. "
            "Pass one label for each row, or with a frame, the name of a column."
        )
    complaint = name, "is missing", "Drop such rows, or give them a label."
    require(values, ~np.broadcast_to(missing, n), *complaint)
    if values.dtype.kind == "O":
        seen: dict[Hashable, int] = {}
        codes = np.fromiter((seen.setdefault(label, len(seen)) for label in values), int, n)
        names = list(seen)
    else:
        names, codes = np.unique(values, return_inverse=True)
        names = list(names) if values.dtype.kind in "mM" else names.tolist()
    require(values, np.array([a is not None and a == a for a in names])[codes], *complaint)
    ordered = sorted(names, key=levels.index if levels else _across_types)
    place = {label: i for i, label in enumerate(ordered)}
    return Categories(tuple(ordered), np.array([place[label] for label in names])[codes])


def _across_types(label: Any) -> tuple[str, Any]:
    if isinstance(label, numbers.Real):
        return "", label
    return type(label).__name__, label if isinstance(label, str | tuple) else str(label)


def split_off(data: Any, **labels: Any) -> tuple[Any, list[Any]]:
    """A frame without the columns that `labels` name, and those columns in place of the names."""
    named: dict[str, Any] = {key: a for key, a in labels.items() if isinstance(a, str | int)}
    if not named:
        return data, list(labels.values())
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    columns = frame.columns if isinstance(frame, nw.DataFrame) else []
    for key, column in named.items():
        if column not in columns:
            raise ValueError(
                f"`{key}` is {column!r}, but the data's named columns are {columns}. "
                "Pass one of them, or one label for each row."
            )
    found = labels | {key: frame.get_column(column).to_native() for key, column in named.items()}
    return frame.drop(list(set(named.values()))).to_native(), list(found.values())
