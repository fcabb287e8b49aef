"""Each kind of argument, converted and checked."""

import math
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .._arrays.capacity import Capacity
from .._arrays.errors import refuse_if
from .._arrays.namespace import Array, namespace
from .._arrays.rows import concatenate
from .checks import check_dimension, finite, require
from .containers import as_numbers
from .types import Columns


class Sample(NamedTuple):
    values: Float[Array, "n d"]
    columns: Columns
    parts: dict[str, slice]  # The rows that each argument gave.

    def part(self, name: str) -> "Sample":
        return Sample(self.values[self.parts[name]], self.columns, {name: slice(None)})


def as_sample(data: Any, name: str = "data", expected: Columns = None) -> Sample:
    """A sample of at least one row. A flat array is so many points on a line."""
    values, columns = as_numbers(data, name, expected)
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass (n, d), one row for each point.")
    if values.size == 0:
        missing = "rows" if len(values) == 0 else "columns"
        raise ValueError(f"`{name}` has no {missing}. Pass at least one point.")
    check_dimension(values.shape[1], name)
    return Sample(finite(values, name, columns), columns, {name: slice(None)})


def as_two_samples(x: Any, y: Any, least: int = 1) -> tuple[Sample, Bool[np.ndarray, " n"]]:
    """The rows of x and then those of y, whose columns are matched by name; and which are x's."""
    first = as_sample(x, "x")
    second = as_sample(y, "y", first.columns)
    if (d := first.values.shape[1]) != second.values.shape[1]:
        raise ValueError(
            f"`y` has {second.values.shape[1]} columns, but `x` has {d}. Pass the same columns."
        )
    for name, sample in (("x", first), ("y", second)):
        if len(sample.values) < least:
            raise ValueError(f"`{name}` has too few rows to be split. Pass at least {least}.")
    pooled, n = concatenate(first.values, second.values), len(first.values)
    parts = dict(x=slice(n), y=slice(n, None))
    return Sample(pooled, first.columns or second.columns, parts), np.arange(len(pooled)) < n


def as_queries(points: Any, d: int, expected: Columns, name: str = "points") -> tuple[Array, bool]:
    """Points in d dimensions, and whether they came as a single point with no row axis."""
    values, columns = as_numbers(points, name, expected)
    single = values.shape == ((d,) if d > 1 else ())
    if single or values.shape == (0,) or (d == 1 and values.ndim == 1):
        values = values.reshape(-1, d)
    if values.ndim != 2 or values.shape[1] != d:
        raise ValueError(
            f"`{name}` has shape {values.shape}, but the field has {d} columns. "
            f"Pass an array of shape (m, {d}), one row for each point."
        )
    return finite(values, name, columns), single


def as_normals(normals: Any, m: int, d: int, single: bool) -> tuple[Float[Array, "m d k"], bool]:
    """A basis for each of m points, and whether each came as one vector."""
    values, _ = as_numbers(normals, "normals")
    values = values[None] if single and values.ndim < 3 and values.shape != (1, d) else values
    values = values.reshape(m, 1) if d == 1 and values.shape == (m,) else values
    if values.shape[:2] != (m, d) or values.ndim > 3 or not 0 < math.prod(values.shape[2:]) <= d:
        raise ValueError(
            f"`normals` has shape {values.shape}, for {m} points in {d} dimensions. "
            f"Pass ({m}, {d}), or ({m}, {d}, k) for k normals at each point."
        )
    bases = finite(values, "normals").reshape(m, d, math.prod(values.shape[2:]))
    nonzero = (bases != 0).any(1).all(1)
    return require(bases, nonzero, "normals", "is 0", "Pass directions."), values.ndim == 2


def as_response(value: Any, n: int, name: str = "y", what: str = "response") -> Float[Array, " n"]:
    """One finite number for each of n rows."""
    values, _ = as_numbers(value, name)
    values = values[:, 0] if values.shape == (n, 1) else values
    if values.shape != (n,):
        raise ValueError(
            f"`{name}` has shape {values.shape}, but the data have {n} rows. "
            f"Pass one {what} for each row."
        )
    return finite(values, name)


def as_labels(
    labels: Any, n: int, cells: Any, name: str = "labels", limit: str = "num_cells"
) -> tuple[Int[Array, " n"], int]:
    """Each row's cell, or -1 for none, and the number of cells."""
    values = as_response(labels, n, name, "label")
    cells = as_capacity(cells, "num_cells", isinstance(values, Tracer)).rows
    whole = (values == values.round()) & (values >= -1)
    remedy = "Number the cells from 0, and give -1 to rows in none."
    values = require(values, whole, name, "is not a cell's number", remedy)
    if cells is not None:
        values = require(values, values < cells, name, "is too high", f"Raise `{limit}`.")
    return values.astype(int), cells or max(int(values.max()) + 1, 1)


def as_weights(weights: Any, n: int) -> Float[Array, " n"]:
    """Weights in units of the mean positive weight."""
    if weights is None:
        return np.ones(n)
    values = as_response(weights, n, "weights", "weight")
    values = require(values, values >= 0, "weights", "is negative", "Pass weights of 0 or more.")
    values = refuse_if(values, ~(values > 0).any(), "`weights` are all zero. Make one positive.")
    values = values / values.max()
    return values * ((values > 0).sum() / values.sum())


def as_lengths(value: Any, d: int, name: str) -> Float[Array, " d"]:
    """One positive number for each column."""
    values, _ = as_numbers(value, name)
    if values.shape not in [(), (d,)]:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass a number, or {d} of them.")
    values, remedy = finite(values, name, axis="column"), "Pass a number above 0."
    return require(values, values > 0, name, "is not positive", remedy, axis="column") * np.ones(d)


def as_bandwidth(bandwidth: Any, d: int, columns: Columns) -> Array:
    """One positive number for each column, or a (d, d) positive definite covariance."""
    values, _ = as_numbers(bandwidth, "bandwidth", columns)
    xp = namespace(values)
    if values.shape not in [(), (d,), (d, d)]:
        raise ValueError(
            f"`bandwidth` has shape {values.shape}, but the data have {d} columns. "
            f"Pass a number, one for each column, a ({d}, {d}) covariance, or a rule's name."
        )
    if values.ndim < 2:
        return as_lengths(values, d, "bandwidth")
    values = finite(values, "bandwidth", axis="column")
    spread = xp.sqrt(xp.where(xp.diag(values) > 0, xp.diag(values), 1))
    correlation = values / spread / spread[:, None]
    least = xp.linalg.eigvalsh(correlation)[0]
    bad = (abs(correlation - correlation.T).max() > 1e-5) | ~(least > 1e-12)
    problem = "`bandwidth` is not symmetric and positive definite. A matrix is the kernel's"
    message = f"{problem} covariance: pass one of full rank, or one number for each column."
    return refuse_if((values + values.T) / 2, bad, message)


def as_bounds(bounds: Any, d: int | None, columns: Columns = None) -> tuple[Array, Array]:
    """The lower and upper corners of a box. With no `d`, they decide it."""
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError("`bounds` is not a pair. Pass (lower, upper), two corners of the box.")
    corners = [as_numbers(corner, "bounds", columns).values for corner in bounds]
    d = d or max(1, *(corner.size for corner in corners))
    if any(corner.shape not in [(), (d,)] for corner in corners):
        raise ValueError(
            f"`bounds` has corners of shapes {corners[0].shape} and {corners[1].shape}, for {d} "
            "columns. Pass (lower, upper), each a number or one for each column."
        )
    lower, upper = (finite(c, "bounds", axis="column") * np.ones(d) for c in corners)
    remedy = "Pass (lower, upper), in that order."
    lower = require(lower, lower <= upper, "bounds", "has lower > upper", remedy, axis="column")
    return lower, upper


def as_number(value: Any, name: str, least: float = -np.inf, *, strictly: bool = False) -> Array:
    """One finite number that is at least, or strictly above, `least`."""
    number, _ = as_numbers(value, name)
    if number.shape != ():
        raise ValueError(f"`{name}` has shape {number.shape}. Pass a single number.")
    number = finite(number, name)
    remedy = f"Pass a number {'above' if strictly else 'of at least'} {least:g}."
    good = number > least if strictly else number >= least
    return require(number, good, name, "is too low", remedy)


def as_alpha(alpha: Any) -> Array:
    alpha = as_number(alpha, "alpha", 0, strictly=True)
    return require(alpha, alpha < 1, "alpha", "is too high", "Pass a level between 0 and 1.")


def as_key(key: Any) -> PRNGKeyArray:
    shape, dtype = getattr(key, "shape", None), getattr(key, "dtype", float)
    if shape == () and jnp.issubdtype(dtype, jax.dtypes.prng_key):
        return key
    if shape == (2,) and dtype == np.uint32:
        return jax.random.wrap_key_data(key)
    raise TypeError("`key` is not one JAX random key. Make one with `jax.random.key(0)`.")


def as_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, Tracer):
        raise TypeError(
            f"`{name}` sets a shape, so it cannot be traced. Make it a static argument."
        )
    if not isinstance(value, numbers.Integral) or value < least:  # pyright: ignore
        raise ValueError(f"`{name}` is {value!r}. Pass a whole number of at least {least}.")
    return int(value)


def as_cluster_count(value: Any) -> Array | None:
    """A whole number, or None for the automatic cut."""
    if value is None or (isinstance(value, str) and as_choice(value, "n_clusters", ("auto",))):
        return None
    count = as_number(value, "n_clusters", 1)
    return require(count, count == count.round(), "n_clusters", "is not whole", "Round it.")


def as_capacity(value: Any, name: str, traced: bool) -> Capacity:
    if value is None and traced:
        raise ValueError(
            f"Under a JAX transformation a result needs a fixed shape. Pass `{name}`, the most "
            "rows that it may have; its count then says how many are real."
        )
    return Capacity(None if value is None else as_count(value, name), name)


def as_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` is {value!r}. Pass one of {', '.join(map(repr, choices))}.")
    return value


def is_exact(method: Any) -> bool:
    return as_choice(method, "method", ("auto", "exact")) == "exact"
