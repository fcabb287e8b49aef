"""Choosing, moving and combining the rows of arrays, and of records of arrays."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int

from .namespace import Array, Flag, Scalar, namespace

type Combining = Literal["set", "add", "min", "max"]


def select(mask: Array, most: int | None = None) -> tuple[Array, Array]:
    """The indices at which `mask` holds, or the first `most` of them, and which are real.

    Traced indices are padded with one past the end, which `take` clips and `scatter` drops.
    """
    if namespace(mask) is np:
        rows = np.flatnonzero(mask)[:most]
        return rows, np.ones(len(rows), bool)
    size = len(mask) if most is None else min(most, len(mask))
    # `jnp.nonzero` takes two running sums, and each is slow to compile.
    places = jnp.cumsum(mask) - 1
    rows = scatter(jnp.full(size, len(mask), int), places, jnp.arange(len(mask)), where=mask)
    return rows, rows < len(mask)


def marked(mask: Array) -> tuple[Array, Array]:
    """`select`, where the real rows need not come first. A trace is spared their packing."""
    if namespace(mask) is np:
        return select(mask)
    return jnp.where(mask, jnp.arange(len(mask)), len(mask)), mask


def take[T](tree: T, rows: Array | np.integer) -> T:
    """These rows of every leaf. Indices out of range are clipped."""
    return jax.tree.map(lambda a: namespace(a, rows).asarray(a).take(rows, 0, mode="clip"), tree)


def scatter[T](
    target: T, rows: Array, values: object, how: Combining = "set", where: Array | None = None
) -> T:
    """`target`, with `values` combined into the `rows` of every leaf."""
    return overwrite(copied(target), rows, values, how, where)


def overwrite[T](
    target: T, rows: Array, values: object, how: Combining = "set", where: Array | None = None
) -> T:
    """`scatter`, for a `target` that is given up, as one donates an argument to `jit`."""

    def into(leaf: Array, new: Array) -> Array:
        if namespace(leaf, rows, new, where) is jnp:
            leaf = jnp.asarray(leaf)
            at = rows if where is None else jnp.where(where, rows, len(leaf))
            return getattr(leaf.at[at], how)(jnp.asarray(new, leaf.dtype), mode="drop")
        at, new, leaf = rows, np.asarray(new, leaf.dtype), np.asarray(leaf)
        if where is not None:
            at, new = rows[where], new[where] if new.ndim else new
        if how == "set":
            leaf[at] = new
        else:
            {"add": np.add, "min": np.minimum, "max": np.maximum}[how].at(leaf, at, new)
        return leaf

    return jax.tree.map(into, target, values)


def copied[T](tree: T) -> T:
    return jax.tree.map(lambda a: a.copy() if namespace(a) is np else a, tree)


def totals(labels: Int[Array, " n"], values: Scalar, count: int, where: Flag = True) -> Array:
    """The sum of the values that have each of `count` labels. The label -1 counts for none."""
    xp = namespace(labels, values, where)
    zeros = xp.zeros((count, *np.shape(values)[1:]), xp.asarray(values).dtype)
    return overwrite(zeros, labels, values, "add", (labels >= 0) & where)


def renumbering(rows: Array, real: Array, n: int) -> Int[Array, " n+1"]:
    """Each old row's place in `rows`. Other rows, and the index -1, get -1."""
    xp = namespace(rows)
    return scatter(xp.full(n + 1, -1), rows, xp.arange(len(rows)), where=real)


def unsort[T](tree: T, order: Array) -> T:
    """Undo `take(tree, order)` for a permutation."""
    return overwrite(jax.tree.map(lambda a: namespace(a, order).empty_like(a), tree), order, tree)


def concatenate[T](*trees: T) -> T:
    return jax.tree.map(lambda *leaves: namespace(*leaves).concatenate(leaves), *trees)


def running_maximum(a: Array) -> Array:
    return np.maximum.accumulate(a) if namespace(a) is np else lax.cummax(jnp.asarray(a))


def smallest(a: Array, count: int) -> Array:
    """For each row, the columns of its `count` least values, from the least."""
    count = min(count, a.shape[1])
    if namespace(a) is jnp:
        return lax.top_k(-a, count)[1]
    columns = np.argpartition(a, count - 1, axis=1)[:, :count]
    return np.take_along_axis(columns, np.take_along_axis(a, columns, 1).argsort(1), 1)


def quantile(values: Array, real: Array, share: float) -> Array:
    """Along the first axis, over the real rows."""
    xp = namespace(values, real)
    ordered = xp.sort(xp.where(real, values.T, np.inf).T, axis=0)
    return take(ordered, (share * (real.sum() - 1) + 0.499).astype(int))
