"""Run a whole call as one program, which still reports its progress and can be stopped."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import io_callback

from . import progress
from .namespace import Array
from .threads import as_caller

TICK = 0.1  # Seconds between two looks at the clock and at Ctrl-C.


class _Line(NamedTuple):
    """Between a caller and its program."""

    flows: SimpleQueue[int | None]  # The size of each block that sets out, and then None.
    stop: Event


# A compiled program serves many calls. They run one at a time, so it reports to the latest.
_runner, _lines = ThreadPoolExecutor(1, thread_name_prefix="msjax"), list[_Line]()
is_supervised = ContextVar("is_supervised", default=False)


def supervised[T](
    function: Callable[..., T], fixed: dict[str, Hashable], **given: object
) -> T | None:
    """`function(**fixed, **given)` under `jit`, or None if it refused its input."""
    line = _Line(SimpleQueue(), Event())

    def run(given: dict[str, object]) -> T:
        _lines[:] = [line]
        is_supervised.set(True)
        return jax.block_until_ready(_program(function, tuple(fixed.items()), given))

    job, under_way = _runner.submit(as_caller(run), given), 0
    job.add_done_callback(lambda _: line.flows.put(None))
    try:
        while under_way is not None:
            with suppress(Empty):
                under_way, done = line.flows.get(timeout=TICK), under_way
                progress.announce(under_way or 0)
                progress.advance(done)
            progress.advance()
        return None if line.stop.is_set() else job.result()
    finally:
        line.stop.set()


@partial(jax.jit, static_argnums=(0, 1))
def _program[T](function: Callable[..., T], fixed: tuple, given: dict[str, object]) -> T:
    return function(**dict(fixed), **given)


def permitted(mask: Array) -> Array:
    """The flows of a block that may set out: in a supervised program, none once it is to stop."""
    if not is_supervised.get():
        return mask
    return mask & io_callback(_report, jax.ShapeDtypeStruct((), bool), mask.sum())


def _report(flows: Array) -> np.bool_:
    _lines[0].flows.put(int(flows))
    return np.bool_(not _lines[0].stop.is_set())


def give_up(bad: Array) -> Array:
    """In place of an error, which cannot name its cause as well as a call on the host does."""
    _lines[0].stop.set()
    return bad
