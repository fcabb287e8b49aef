"""Errors that depend on values, in direct and in traced calls."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from .namespace import Array, Flag, is_traced, namespace
from .supervision import give_up, is_supervised


def refuse_if[T](value: T, bad: Flag, message: str) -> T:
    """`value`, or an error if `bad`: at once in a direct call, at run time in a traced one.

    An exported program cannot call Python to raise, so there `value` is filled
    with NaN, -1 or False instead.
    """
    if namespace(bad) is np:
        if bad:
            raise ValueError(message)
        return value
    bad = _check.bind(bad, message=message)
    spoilt = {"f": np.nan, "i": -1, "b": False}
    return jax.tree.map(lambda a: jnp.where(bad, spoilt[jnp.result_type(a).kind], a), value)


def refuse_derivatives_if[T](value: T, bad: Flag, message: str) -> T:
    """`value`, which it is an error to differentiate if `bad`."""
    if not is_traced(value):
        return value

    def motion(primals: Any, dots: Any) -> Any:
        factor = refuse_if(jnp.ones(()), jnp.any(primals[1]), message)
        scaled = jax.tree.map(lambda a: a * factor if a.dtype.kind == "f" else a, dots[0])
        return primals[0], scaled

    same = jax.custom_jvp(lambda value, _: value)
    same.defjvp(motion)
    return same(value, bad)


def _raise_if(bad: Any, *, message: str) -> Any:
    if np.any(bad):
        raise ValueError(message)
    return bad


def _lower(context: Any, bad: Any, *, message: str) -> Any:
    # Only here is it known whether the program is for export, or for a device that is absent.
    module = context.module_context
    absent = jax.default_backend() == "cpu" and tuple(module.platforms) != ("cpu",)
    if module.lowering_parameters.for_export or absent:
        return [bad]

    def call_python(bad: Array) -> Array:
        shape = jax.ShapeDtypeStruct(bad.shape, bad.dtype)
        react = give_up if is_supervised.get() else partial(_raise_if, message=message)
        return io_callback(react, shape, bad)

    def check(bad: Array) -> Array:
        return lax.cond(bad.any(), call_python, lambda bad: bad, bad)

    return mlir.lower_fun(check, multiple_results=False)(context, bad)


_check = Primitive("msjax_check")
_check.def_impl(_raise_if)
_check.def_abstract_eval(lambda bad, *, message: bad)
batching.defvectorized(_check)
mlir.register_lowering(_check, _lower)
