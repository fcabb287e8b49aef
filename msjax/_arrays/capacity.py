"""Results whose size varies: exact in a direct call, padded to a capacity in a traced one."""

from typing import Any

import numpy as np

from .errors import refuse_if
from .namespace import Array, namespace, select


def select_exactly(mask: Array, capacity: int | None) -> tuple[Array, Array, Any]:
    """`select`, with exactly `capacity` rows under a trace, and the number that it should hold."""
    xp, (rows, real) = namespace(mask), select(mask, capacity)
    if xp is np:
        return rows, real, len(rows)
    padding = (0, (capacity or len(rows)) - len(rows))
    return xp.pad(rows, padding), xp.pad(real, padding), mask.sum()


def within_capacity(result: Any, count: Any, capacity: int | None, name: str) -> Any:
    found = f"{count} rows" if namespace(count) is np else "more rows"
    message = f"`{name}` is {capacity}, but the result has {found}. Raise it, or simplify more."
    return result if capacity is None else refuse_if(result, count > capacity, message)
