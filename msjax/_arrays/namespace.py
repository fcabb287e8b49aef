"""Whether a call is direct or traced, and the arrays that each works on."""

from collections.abc import Callable
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer

from .devices import inlining

type Array = np.ndarray | jax.Array
"""A NumPy array in a direct call, a JAX array in a traced one."""

type Scalar = float | Array
type Count = int | np.integer | Array
type Flag = bool | np.bool_ | Array


def namespace(*arrays: object):
    """`jax.numpy` if any of the arrays belongs to JAX, else `numpy`.

    A module cannot be named as a type, so the checker infers it, and holds both to JAX's.
    """
    for a in arrays:  # This runs thousands of times in a call, and `isinstance` is slow here.
        if type(a) is not np.ndarray and a is not None and isinstance(a, jax.Array):
            return jnp
    return jnp if TYPE_CHECKING else np


def on_host(tree: object) -> bool:
    return namespace(*jax.tree.leaves(tree, is_leaf=stays_on_device)) is np


def is_traced(*trees: object) -> bool:
    """Whether a call with these arguments runs under a JAX transformation."""
    # Under `jit` even a constant becomes a tracer, whatever the arguments are.
    leaves = [*jax.tree.leaves(trees), jax.device_put(np.int32(0))]
    return any(isinstance(leaf, Tracer) for leaf in leaves)


def stays_on_device(node: object) -> bool:
    """Whether it is only ever read by programs, and so is no part of a direct call's arrays."""
    return getattr(node, "stays_on_device", False)


def for_call[T](tree: T, *others: object) -> T:
    """Arguments and stored results, with their arrays in the namespace of the present call."""

    def to_host(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        return np.asarray(leaf, np.float64 if leaf.dtype.kind == "f" else None)

    if is_traced(tree, others):
        return jax.tree.map(jnp.asarray, tree)
    return jax.tree.map(to_host, tree, is_leaf=stays_on_device)


def compiled[F: Callable[..., Any]](*static: str) -> Callable[[F], F]:
    """`jit` when given JAX arrays, so that an eager `grad` does not compile each operation."""

    def decorate(function: Any) -> Any:
        fast = cache(lambda: jax.jit(function, static_argnames=static, inline=inlining()))
        return wraps(function)(lambda *args: (function if on_host(args) else fast())(*args))

    return decorate


def float_type() -> np.dtype:
    """The type in which programs compute: JAX's current precision."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def epsilon() -> float:
    return float(np.finfo(float_type()).eps)


def constant[T](tree: T) -> T:
    """The same numbers, with no derivative."""
    return jax.tree.map(lambda a: lax.stop_gradient(a) if isinstance(a, Tracer) else a, tree)
