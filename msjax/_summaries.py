"""How results print."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays.namespace import is_traced

MOST_ROWS, MOST_COLUMNS = 10, 6


def summary(title: str, count: Any, points: Any, names: Any, **columns: Any) -> str:
    """A short table: for each of the first `count` points, some `columns` and its position."""
    if is_traced(points) or np.ndim(points) != 2:
        return f"<{title}, traced or batched>"
    count, points = int(count), np.asarray(points)
    shown = min(count, MOST_ROWS)
    names = names or [f"x{j}" for j in range(points.shape[1])]
    table = [["", *map(str, range(shown))]]
    table += [[name, *_numbers(values[:shown], 4)] for name, values in columns.items()]
    for name, values in list(zip(names, points[:shown].T, strict=True))[:MOST_COLUMNS]:
        # Far from 0, as with Unix times, positions need more digits to differ.
        spread = np.ptp(values) if shown > 1 else 0
        digits = 4 + int(np.log10(max(abs(values).max() / spread, 1))) if spread else 6
        table.append([str(name), *_numbers(values, min(digits, 12))])
    if len(names) > MOST_COLUMNS:
        table.append(["..."] * (shown + 1))
    widths = [max(map(len, column)) for column in table]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in zip(*table, strict=True)]
    rest = [f"... and {count - shown:,} more"] * (count > shown)
    return "\n".join([f"{title}: {count:,}", *lines, *rest])


def _numbers(values: Any, digits: int) -> Sequence[str]:
    return [
        f"{v}" if isinstance(v, int) else f"{v:.{digits}g}" for v in np.asarray(values).tolist()
    ]
