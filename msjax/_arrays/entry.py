"""What holds during every call from outside, whatever the caller's process is like."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import jax
from jax._src.xla_bridge import backends_are_initialized

_forked_from_jax: list[bool] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forked_from_jax.append(backends_are_initialized()))


@contextmanager
def entry() -> Iterator[None]:
    """A decorator for public calls, and for what JAX or a thread runs later on their behalf."""
    if any(_forked_from_jax):
        raise RuntimeError(
            "This process was forked after JAX had started, so JAX would hang in it. "
            'Start workers with `multiprocessing.get_context("spawn")`.'
        )
    with (
        # A user's strict modes are for their own code.
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        # A GPU's default keeps three digits, which would give a user's function false extrema.
        jax.default_matmul_precision("highest"),
    ):
        yield
