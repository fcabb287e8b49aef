"""Errors that name the argument, the row and the column."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from jaxtyping import Float

from .._arrays.errors import refuse_if
from .._arrays.namespace import Array, epsilon, float_type, namespace
from .types import Columns

MOST_COLUMNS = 256  # Every step takes the eigenvectors of a d × d Hessian.
FARTHEST = 1e12  # Bandwidths from the centre. Past this, float64 itself blurs a kernel.
COARSEST = 0.05  # Bandwidths or spreads. Points that are rounded by more have lost their shape.


def check_aligned(**rows: Any) -> None:
    """Refuse arguments that describe the same rows, but name them differently."""
    pandas_like = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    named = [(name, a.index) for name, a in rows.items() if any(test(a) for test in pandas_like)]
    for (first, index), (name, other) in itertools.pairwise(named):
        if len(index) == len(other) and not index.equals(other):
            raise ValueError(
                f"`{name}` and `{first}` have different indexes. To match rows by index, pass "
                f"`{name}.loc[{first}.index]`; to match them by position, `{name}.to_numpy()`."
            )


def check_columns(columns: Sequence[Hashable], expected: Sequence[Hashable], name: str) -> None:
    if set(columns) != set(expected):
        raise ValueError(
            f"`{name}` has the columns {list(columns)}, but the data had {list(expected)}. "
            "Pass those columns, in any order, or a plain array."
        )


def check_dimension(d: int, name: str) -> None:
    if d > MOST_COLUMNS:
        raise ValueError(
            f"`{name}` has {d} columns, and the limit is {MOST_COLUMNS}. If its points are in "
            "columns, transpose it; otherwise lower the dimension first, for example by PCA."
        )


def check_reach(scaled: Float[Array, "n d"], name: str, columns: Columns = None) -> Array:
    """Refuse points so many bandwidths out that squared distances overflow or blur."""
    problem = f"lies more than {FARTHEST:g} bandwidths from the centre"
    remedy = "If that value stands for a missing one, drop the row; otherwise raise the bandwidth."
    return require(scaled, abs(scaled) <= FARTHEST, name, problem, remedy, columns)


def check_digits[T](result: T, x: Array, middle: Array, lengths: Array, name: str) -> T:
    """`result`, unless JAX has rounded traced points by a fair part of their `lengths`."""
    blurred = (epsilon() * abs(middle) > COARSEST * lengths) & (x != middle).any(0)
    problem = f"`{name}` lies too far from 0 for {float_type()}, to which JAX has rounded it."
    remedy = "Subtract its mean before it is traced, or turn on `jax_enable_x64`."
    return refuse_if(result, blurred.any(), f"{problem} {remedy}")


def require(
    values: Array,
    good: Array,
    name: str,
    problem: str,
    remedy: str,
    columns: Columns = None,
    axis: str = "row",
) -> Array:
    """`values`, or an error that names the first place where `good` fails."""
    if namespace(good) is not np:
        return refuse_if(values, ~good.all(), f"`{name}` {problem}. {remedy}")
    if good.all():
        return values
    at = np.unravel_index(np.argmin(good), good.shape)
    places = [f"{axis if len(at) == 1 else 'row'} {i}" for i in at[:1]]
    places += [f"column {(columns[j] if columns else int(j))!r}" for j in at[1:2]]
    raise ValueError(f"`{name}` {problem}{' at ' * bool(at)}{', '.join(places)}. {remedy}")


def finite(values: Array, name: str, columns: Columns = None, axis: str = "row") -> Array:
    good = namespace(values).isfinite(values)
    remedy = "Drop or fill in such values first."
    return require(values, good, name, "is NaN, missing or infinite", remedy, columns, axis)
