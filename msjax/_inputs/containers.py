"""Numbers from any array, list, frame or series."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import narwhals as nw
import numpy as np
from jax.core import Tracer
from jax.experimental.multihost_utils import process_allgather

from .._arrays.devices import replicated
from .._arrays.namespace import Array, float_type
from .checks import check_columns, require
from .types import Columns


class Numbers(NamedTuple):
    values: Array
    columns: Columns


def as_numbers(value: Any, name: str, expected: Columns = None) -> Numbers:
    """Any array, list, frame or series as floats. Named columns are put in the `expected` order."""
    if any(isinstance(leaf, Tracer) for leaf in _leaves(value)):
        array = jnp.asarray(value)
        if jnp.iscomplexobj(array):
            raise TypeError(f"`{name}` is complex. Pass real numbers.")
        return Numbers(replicated(array, name).astype(float_type()), None)
    if isinstance(value, jax.Array) and not value.is_fully_addressable:
        value = process_allgather(value, tiled=True)
    if nw.dependencies.is_into_dataframe(value):
        return _from_frame(value, name, expected)
    if nw.dependencies.is_into_series(value):
        labels = nw.maybe_get_index(series := nw.from_native(value, series_only=True))
        values = _from_series(series, name)
        if expected and labels is not None and set(labels) == set(expected):
            values = values[[list(labels).index(column) for column in expected]]
        return Numbers(values, None)
    if remedy := _unreadable(value):
        raise TypeError(f"`{name}` is a {type(value).__name__}, not numbers. {remedy}")
    try:
        array = np.asarray(value)
    except ValueError as error:
        lengths = [np.shape(row) for row in value]
        row = next(i for i, length in enumerate(lengths) if length != lengths[0])
        raise ValueError(
            f"`{name}` has rows of unequal lengths, first at row {row}. Give all the same length."
        ) from error
    if array.dtype.kind in "OUS":
        cells = np.asarray(value, dtype=object)
        is_number = np.frompyfunc(lambda a: a is None or hasattr(a, "__float__"), 1, 1)
        try:
            good = np.asarray(is_number(cells), bool) & (array.dtype.kind == "O" or cells != array)
            require(cells, good, name, "is not a number", "Drop or encode such values first.")
        except ValueError as error:
            raise TypeError(str(error)) from None
    elif array.dtype.kind in "cmM" or array.dtype.names:
        raise TypeError(f"`{name}` has the type {array.dtype}. Convert it to real numbers first.")
    array = array.astype(np.float64, copy=False)
    masked = np.ma.isMaskedArray(value)
    return Numbers(np.where(value.mask, np.nan, array) if masked else array, None)


def _unreadable(value: Any) -> str | None:
    """How to convert a common container that NumPy would take for one object."""
    if isinstance(value, str | os.PathLike):
        return "If it names a file, read that first, as with `pandas.read_csv`."
    if isinstance(value, Mapping):
        return "If it holds columns, pass `pandas.DataFrame` of it."
    methods = (method for method in ("toarray", "collect") if hasattr(type(value), method))
    return next((f"Pass the result of its `.{method}()`." for method in methods), None)


def _leaves(value: Any) -> list[Any]:
    return jax.tree.leaves(value) if isinstance(value, list | tuple) else [value]


def _from_frame(native: Any, name: str, expected: Columns) -> Numbers:
    try:
        frame = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"`{name}` has two columns of one name. Rename one. {error}") from None
    columns = tuple(frame.columns)
    check_columns(columns, expected or columns, name)
    columns = expected or columns
    values = [_from_series(frame.get_column(column), name) for column in columns]
    return Numbers(np.array(values).reshape(len(columns), len(frame)).T, columns)


def _from_series(series: Any, name: str) -> Array:
    if series.dtype == nw.Object:
        return as_numbers(series.to_numpy(), f"{name}[{series.name!r}]").values
    if not (series.dtype.is_numeric() or series.dtype == nw.Boolean):
        raise TypeError(
            f"`{name}` has a column {series.name!r} of type {series.dtype}, which is not numeric. "
            "Drop it, or convert it to numbers."
        )
    return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
