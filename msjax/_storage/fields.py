"""Fields as records: their rows, weights and bandwidths, from which all sums are made again."""

from dataclasses import replace
from typing import cast

import numpy as np

from .._arrays.namespace import Array
from .._arrays.precise import precise
from .._arrays.pytree import Pytree
from .._arrays.rows import take, unsort
from .._fields.array import GridField, grid_field
from .._fields.curved import Curved
from .._fields.density import Density
from .._fields.field import Combination, Field
from .._fields.frame import Frame
from .._fields.function import Function
from .._fields.globe import Globe
from .._fields.placing import Placing
from .._fields.regression import KernelRegression, LocalLinear
from .._fields.rings import Rings
from .._fields.smoother import Smoother
from .._fields.walls import Walls
from .._inputs.arguments import Sample
from .._sums.sources import Kernels
from .archive import Record

SMOOTHERS = dict(density=Density, local_mean=KernelRegression, local_linear=LocalLinear)


class _Absent(Pytree):
    def __call__(self, x: Array) -> Array:
        raise ValueError(
            "This result was made from a function, which no file holds. To evaluate it, "
            "make the field again and load with `msjax.load(path, field=f)`."
        )


def holds_code(f: Field) -> bool:
    if isinstance(f, Combination):
        return any(holds_code(cast(Field, term)) for term in f.terms)
    return type(f) not in (*SMOOTHERS.values(), GridField)


def field_record(f: Field) -> Record:
    common = dict(coordinates=_frame_record(f.frame), bounds=f.corners.whole, columns=f.columns)
    common |= dict(log_unit=f.unit, baseline=f.baseline)
    if holds_code(f):
        return dict(kind="function", **common)
    if isinstance(f, Combination):
        factors = [
            c * np.exp(f.unit - term.unit) for c, term in zip(f.coefficients, f.terms, strict=True)
        ]
        terms = [field_record(cast(Field, term)) for term in f.terms]
        return dict(kind="sum", terms=terms, factors=np.array(factors))
    if isinstance(f, GridField):
        periodic = np.asarray(f.frame.half_periods) < np.inf
        return dict(
            kind="array", values=f.values(periodic), bounds=f.corners.whole, periodic=periodic
        )
    f = cast(Smoother, f)
    weights, responses, kernels = unsort((f.weights, f.responses, f.kernels), f.order)
    own = dict(data=f.data, weights=weights, bandwidth=f.bandwidth, exact=f.exact)
    if responses is not None:
        own["responses"] = responses * np.exp(f.unit)
    if kernels is not None:
        own |= dict(widths=kernels.precisions**-0.5, log_heights=kernels.log_heights)
    return dict(
        kind=next(name for name, kind in SMOOTHERS.items() if type(f) is kind), **common, **own
    )


def field_from(r: Record, given: Field | None) -> Field:
    """`given` stands in for a function."""
    match r["kind"]:
        case "sum":
            return Combination.of([field_from(term, given) for term in r["terms"]], *r["factors"])
        case "array":
            return grid_field(r["values"], r["bounds"], periodic=r["periodic"])
    frame, corners = _frame_from(r["coordinates"]), precise(r["bounds"])
    if r["kind"] == "function":
        if given is None:
            return Function(
                frame, corners, r["log_unit"], r["baseline"], r["columns"], _Absent(), 1.0
            )
        if given.dimension != len(frame.scale) or not np.allclose(
            given.frame.scale / frame.scale, 1
        ):
            raise ValueError("`field` has other columns or scales than the one it was made from")
        return given
    sample = Sample(r["data"], r["columns"], dict(data=slice(None)))
    responses = r["responses"] / np.exp(r["log_unit"]) if "responses" in r else None
    placed = Placing(sample, r["weights"], responses, frame, corners, r["bandwidth"])
    f = SMOOTHERS[r["kind"]].of(placed, "exact" if r["exact"] else "auto")
    if "widths" in r:
        kernels = take(Kernels(r["widths"] ** -2, r["log_heights"]), f.order)
        drawn = int((kernels.log_heights > -np.inf).sum())
        most = drawn if drawn < len(f.weights) else None
        f = replace(f, kernels=kernels, most_kernels=most).reweighted(f.weights)
    return replace(f, unit=r["log_unit"], baseline=r["baseline"])


def _frame_record(frame: Frame) -> Record:
    found: Record = dict(
        origin=frame.origin.whole, scale=frame.scale, shear=frame.normals, axes=frame.axes
    )
    if frame.walls:
        found |= dict(walls=frame.walls.corners.whole, has_wall=frame.walls.present)
    if isinstance(frame, Curved):
        found |= dict(limits=frame.limits.whole)
        found |= dict(turn=frame.turn) if isinstance(frame, Globe) else dict(periodic=frame.wraps)
    return found


def _frame_from(r: Record) -> Frame:
    flat = precise(r["origin"]), r["scale"], r["shear"], r["axes"]
    walls = Walls.of(precise(r["walls"]), r["has_wall"]) if "walls" in r else None
    if "turn" in r:
        return Globe(*flat, limits=precise(r["limits"]), turn=r["turn"])
    if "periodic" in r:
        return Rings(
            *flat, walls, limits=precise(r["limits"]), periodic=tuple(r["periodic"].tolist())
        )
    return Frame(*flat, walls)
