"""Where cells lie, in plain ranges of few columns."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from ..._arrays.namespace import Array

MOST_COLUMNS = 5  # A longer rule is not read.
WORTH_SAYING = 0.02  # Of a cell's size. A bound that keeps out fewer other rows is left unsaid.


class Rule(NamedTuple):
    text: str
    purity: float  # The share of the rows within its ranges that belong to the cell.


def rule(x: Float[Array, "n d"], inside: Bool[Array, " n"], names: Sequence[Hashable]) -> Rule:
    """Ranges that hold all of a cell's rows, but for a corner if others fill that."""
    if not inside.any():
        return Rule("nowhere", np.nan)
    text, within = _ranges(x, inside, names)
    if (others := within & ~inside).sum() > WORTH_SAYING * inside.sum():
        corner, gone = _ranges(x[within], others[within], names)
        if not (gone & inside[within]).any():
            return Rule(f"{text}, except {corner}", 1.0)
    return Rule(text, float(inside.sum() / within.sum()))


def _ranges(x: Array, inside: Array, names: Sequence[Hashable]) -> tuple[str, Bool[Array, " n"]]:
    """Of the bounds that these rows keep, those that keep out most others; and who is left in."""
    ends, within, said = np.stack([x[inside].min(0), x[inside].max(0)]), np.ones(len(x), bool), {}
    beyond = np.stack([x < ends[0], x > ends[1]], axis=1)
    while True:
        allowed = len(said) < MOST_COLUMNS or np.isin(range(len(names)), [*said])
        counts = beyond[within].sum(0) * allowed
        side, column = map(int, np.unravel_index(counts.argmax(), counts.shape))
        if counts[side, column] <= WORTH_SAYING * inside.sum():
            break
        nearest = (np.max, np.min)[side](x[beyond[:, side, column], column])
        said.setdefault(column, {})[side] = _short(ends[side, column], nearest)
        within &= ~beyond[:, side, column]
    text = ", ".join(_range(str(names[j]), said[j].get(0), said[j].get(1)) for j in sorted(said))
    return text or "anywhere", within


def _short(end: float, beyond: float) -> str:
    """A bound in few digits that keeps its end in, and the nearest value beyond it out."""
    if float(text := f"{end:.4g}") == end:
        return f"{float(text):.12g}"
    tries = (float(f"{(end + beyond) / 2:.{digits}g}") for digits in range(1, 18))
    return f"{next((a for a in tries if min(end, beyond) < a < max(end, beyond)), end):.15g}"


def _range(name: str, low: str | None, high: str | None) -> str:
    if low is None or high is None:
        return f"{name} ≤ {high}" if low is None else f"{name} ≥ {low}"
    return f"{name} = {low}" if low == high else f"{low} ≤ {name} ≤ {high}"
