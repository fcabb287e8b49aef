"""The base of every immutable record that passes through JAX transformations."""

import dataclasses
from typing import Any, dataclass_transform

import jax


def static() -> Any:
    """Marks a field that is part of a record's structure, not one of its leaves."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Pytree:
    """Subclasses are frozen dataclasses and pytrees.

    `equinox.Module` would do, but it wraps each method as it is looked up, which took
    a third of the time of a small clustering.
    """

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(
            dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)
        )
