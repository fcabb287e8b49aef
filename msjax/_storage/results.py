"""`save` and `load`, and what each kind of result stores."""

import os
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._arrays.entry import entry
from .._arrays.namespace import for_call, is_traced
from .._arrays.precise import Precise, precise
from .._fields.field import Field, as_field
from .._flow.flows import Flow
from .._inputs.index import Index
from .._statistics.bootstrap import Bootstrap
from .._statistics.cell_fit import CellFit
from .._statistics.comparison import GroupComparison
from .._statistics.difference import DensityDifference
from .._statistics.energy import EnergyTest
from .._statistics.regression.choice import Trade
from .._statistics.regression.result import MorseSmaleRegression
from .._statistics.signature import Signature
from .._statistics.tree import MergeTree
from .._statistics.two_sample import TwoSampleTest
from .._summaries import Result
from .._topology.boundary import Boundary
from .._topology.partition import Partition
from .._topology.ridges import Ridges
from .._topology.saddles import Saddles
from .._topology.skeleton import Skeleton
from .._topology.stability import Stability
from . import archive
from .fields import field_from, field_record, holds_code
from .partitions import partition_from, partition_record

COMPARISON = (
    "p_value groups clustering labels sizes cell_p_values mass_p_values shape_p_values shares "
    "effects intervals count _unit_shares _unit_groups _centres _shown _shown_labels _alpha "
    "_columns"
)
# Each kind's name in a file, and its attributes, which are stored without their underscore.
# This table is the format. If an attribute changes, the old name must still be read.
KINDS: dict[str, tuple[type, str]] = dict(
    flow=(Flow, "destinations values converged steps _columns"),
    merge_tree=(MergeTree, "linkage leaves strengths scores count"),
    saddles=(Saddles, "points values index joins count _columns"),
    boundary=(Boundary, "points normals between curves count _columns"),
    stability=(Stability, "h_min h_max argmin argmax holds_d holds_a n_checked _columns"),
    skeleton=(Skeleton, "curves profiles joins lengths field _corners _direction"),
    ridges=(Ridges, "points values directions converged field"),
    cell_fit=(
        CellFit,
        "intercepts slopes sizes r_squared standard_errors intercept_errors levels "
        "_centres columns",
    ),
    regression=(
        MorseSmaleRegression,
        "complex fit persistence ridge y weights held_out_residuals trade _pilot response",
    ),
    trade=(Trade, "cells errors standard_errors"),
    signature=(Signature, "complex volumes positions edges _fit _integral"),
    energy_test=(EnergyTest, "distance p_value"),
    group_comparison=(GroupComparison, COMPARISON),
    two_sample_test=(TwoSampleTest, f"{COMPARISON} x_labels y_labels x_sizes y_sizes"),
    density_difference=(DensityDifference, "signature threshold positive negative"),
    bootstrap=(
        Bootstrap,
        "clustering significant root_persistence threshold label_confidence "
        "mode_covariances boundary_radius",
    ),
)
NAMES = {kind: name for name, (kind, _) in KINDS.items()}
DAMAGE = zipfile.BadZipFile, EOFError, LookupError, TypeError, AttributeError, RuntimeError, OSError


@entry()
def save(result: Result | Field, path: str | os.PathLike[str]) -> None:
    """Write a result, or a field that was made from data, to a file that every later version reads.

    The file is a NumPy `.npz` with no pickle in it, and holds the sample. An earlier file at `path`
    is replaced only once the new one is whole. A function is left out: see `load`.

    Args:
        result: any result, or a field from `kde`, `kernel_regression`, `grid_field` or their sums.
        path: where to write. No suffix is added.

    Returns:
        Nothing.

    Raises:
        TypeError: if `result` is neither, or is a field made from a function.
        ValueError: if it is traced or batched.
        OSError: if the file cannot be written.

    Example:
        >>> import tempfile, msjax
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     msjax.save(msjax.mode_clustering([0.0, 0.1, 5.0], 0.5), f"{folder}/c.npz")
        ...     msjax.load(f"{folder}/c.npz").predict([4.0])
        array([1])
    """
    if not isinstance(result, Result | Field):
        raise TypeError(
            f"`result` is a {type(result).__name__}. Pass a result or a field, and then the path."
        )
    if isinstance(result, Field) and holds_code(result):
        raise TypeError("`result` is made from a function, which no file holds. Keep its code.")
    single = result.frame.scale.ndim == 1 if isinstance(result, Field) else result._readable
    if is_traced(result) or not single:
        raise ValueError("A traced or batched result cannot be saved. Take one member of it.")
    archive.write(_record(for_call(result)), Path(path))


@entry()
def load(path: str | os.PathLike[str], *, field: Field | None = None) -> Result | Field:
    """Read what `save` wrote, in this version or an earlier one. No flow is run again.

    Args:
        path: the file.
        field: if the result was made from a function, that field again. Without it the result
            keeps its numbers and can be simplified, but whatever evaluates the function fails.

    Returns:
        The result or the field, for the present device.

    Raises:
        ValueError: if the file is damaged, is another program's, or has a later format.
        OSError: if it cannot be opened.

    Example:
        >>> import tempfile, msjax
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     msjax.save(msjax.kde([0.0], 1.0), f"{folder}/p.npz")
        ...     msjax.load(f"{folder}/p.npz")([0.0]).round(3)
        array([0.399])
    """
    field = field and for_call(as_field(field, "field"))
    with Path(path).open("rb") as file:
        try:
            return _restored(archive.read(file), field)
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {str(error).rstrip('.')}.") from error
        except DAMAGE as error:
            raise ValueError(f"Cannot load {path}: it is damaged ({error}).") from error


def _record(value: Any) -> Any:
    if isinstance(value, Field):
        return dict(kind="field", field=field_record(value))
    if isinstance(value, Precise):
        return dict(kind="positions", values=value.whole)
    if isinstance(value, Partition):
        found = partition_record(value)
    elif (kind := NAMES.get(type(value))) is not None:
        parts = {name.lstrip("_"): _record(getattr(value, name)) for name in KINDS[kind][1].split()}
        found = dict(kind=kind, **parts)
    else:
        return value
    index = getattr(value, "_index", None)
    return found | dict(row_index=index and dict(names=index.names, levels=list(index.levels)))


def _restored(r: Any, given: Field | None) -> Any:
    if not isinstance(r, dict):
        return r
    match r["kind"]:
        case "field":
            return field_from(r["field"], given)
        case "positions":
            return precise(r["values"])
        case "clustering" | "complex":
            found = partition_from(r, given)
        case name:
            kind, parts = KINDS[name]
            found = kind(**{part: _restored(r[part.lstrip("_")], given) for part in parts.split()})
    index = r["row_index"]
    return (
        replace(found, _index=Index.from_levels(index["names"], index["levels"]))
        if index
        else found
    )
