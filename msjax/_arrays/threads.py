"""Host threads that see the caller's JAX settings."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from typing import Any

import jax

from .devices import tuning
from .entry import entry

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available() -> int:
    return min(CORES, tuning().threads)


def as_caller[T](function: Callable[[Any], T]) -> Callable[[Any], T]:
    """These settings belong to a thread, so a worker is told the caller's."""
    config: Any = jax.config
    double, device = config.jax_enable_x64, config.jax_default_device

    def call(item: Any) -> T:
        with entry(), jax.enable_x64(double), jax.default_device(device):
            return function(item)

    return call


def in_threads[T](function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """`map`, on all cores."""
    call = as_caller(function)
    if len(items) > available():
        return _pool(available()).map(call, items)
    # The caller takes a share, which spares waking one thread and then the caller.
    others = _pool(available()).map(call, items[1:])
    return chain([function(items[0])], others)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="msjax")
