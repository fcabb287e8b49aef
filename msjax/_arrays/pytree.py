"""The base of every immutable record that passes through JAX transformations."""

import abc
import dataclasses
import inspect
from typing import Any, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """Marks a field that is part of a record's structure, not one of its leaves."""
    return dataclasses.field(metadata={"static": True}, **options)


class _Record(abc.ABCMeta):
    """`help` lists what `dir` does, which leaves out the plumbing and the constructor."""

    __signature__ = inspect.Signature()

    def __dir__(cls) -> list[str]:
        return [name for name in super().__dir__() if name[0] != "_" or name == "__call__"]


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Pytree(metaclass=_Record):
    """Subclasses are frozen dataclasses and pytrees.

    `equinox.Module` would do, but it wraps each method as it is looked up, which took
    a third of the time of a small clustering.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        record = dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)
        jax.tree_util.register_dataclass(record)
