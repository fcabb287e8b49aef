"""Where data can lie: a box with walls and periodic columns, or the sphere."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from .._arrays.algebra import matmul, normalised, root
from .._arrays.errors import refuse_if
from .._arrays.keys import generic_directions
from .._arrays.namespace import Array, constant, namespace
from .._arrays.precise import Precise, precise
from .._inputs.arguments import Sample
from .._inputs.checks import require
from .._inputs.containers import as_numbers
from .._inputs.types import Columns, Data
from .frame import Frame
from .globe import DEGREE, Globe, on_unit_sphere
from .rings import Rings
from .walls import Walls


@dataclasses.dataclass(frozen=True, eq=False)
class Box:
    """Where the data can lie. A density integrates to 1 over it.

    At a wall each kernel is reflected, so a mode may lie on the wall. Along a periodic column the
    kernel is that of von Mises, with the concentration (period / (2π bandwidth))².

    Attributes:
        lower, upper: each a number, or one for each column. An end may be infinite.
        periodic: whether each column wraps, from its upper end to its lower one.

    Example:
        >>> import msjax
        >>> hours = msjax.Box(0, 24, periodic=True)
        >>> msjax.mode_clustering([23.0, 23.5, 1.5, 2.0], 2.0, domain=hours).modes.round(2)
        array([[0.5]])
    """

    lower: Data
    upper: Data
    periodic: bool | Sequence[bool] | Data = False


@dataclasses.dataclass(frozen=True)
class Sphere:
    """Two columns, longitude and latitude. These and the bandwidth are in degrees.

    The kernel is that of von Mises and Fisher, with the concentration 1 / bandwidth² in radians.
    A density is per square degree. Derivatives are per degree of arc, to the east and to the north.

    Example:
        >>> import msjax
        >>> c = msjax.mode_clustering([[0, 88], [120, 88], [-120, 88]], 5, domain=msjax.Sphere())
        >>> c.modes[:, 1].round(2)
        array([90.])
    """


type Support = Box | Sphere | None


class Chart:
    """A sample in flat coordinates with no seam through it, from which rules choose a bandwidth."""

    def __init__(self, sample: Sample) -> None:
        self.values = sample.values
        self.rank = sample.values.shape[1]  # Of the frame.

    def tied(self, bandwidth: Array, varies: Array) -> Array:
        """From a rule's bandwidth for the columns of `values`, one that the domain allows."""
        return bandwidth

    def framed(self, frame: Frame, corners: Precise) -> tuple[Frame, Precise]:
        """The domain's frame and box, from those of `values`."""
        return frame, corners


def chart_of(domain: Support, sample: Sample, weights: Array) -> Chart:
    if not isinstance(domain, Box | Sphere | None):
        kind = type(domain).__name__
        raise TypeError(
            f"`domain` is a {kind}. Pass `msjax.Box(lower, upper)` or `msjax.Sphere()`."
        )
    if domain is None:
        return Chart(sample)
    # Traced weights would round a sample that is still on the host.
    if namespace(sample.values) is np and namespace(weights) is not np:
        weights = np.ones(len(weights))
    weights = constant(weights / weights.sum())
    return (
        _OfBox(domain, sample, weights) if isinstance(domain, Box) else _OfSphere(sample, weights)
    )


def limits_of(box: Box, d: int | None, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Its corners, and which columns are periodic."""
    given = [as_numbers(a, "domain", columns).values for a in vars(box).values()]
    if namespace(*given) is not np:
        raise ValueError("The ends of a `Box` cannot be traced. Pass plain numbers.")
    d = d or max(a.size for a in given)
    if any(a.shape not in [(), (d,)] for a in given):
        raise ValueError(
            f"`domain` does not fit {d} columns. Pass numbers, or one for each column."
        )
    *ends, periodic = (np.broadcast_to(a, d) for a in given)
    ends, periodic = np.stack(ends), periodic != 0
    require(ends, ends[0] < ends[1], "domain", "is empty", "Pass lower < upper.", axis="column")
    good, remedy = np.isfinite(ends).all(0) | ~periodic, "Give it two finite ends."
    require(ends, good, "domain", "has an endless period", remedy, axis="column")
    return ends, periodic


class _OfBox(Chart):
    def __init__(self, box: Box, sample: Sample, weights: Array) -> None:
        x, xp = sample.values, namespace(sample.values, weights)
        self.ends, self.periodic = limits_of(box, x.shape[1], sample.columns)
        self.values, self.rank = x, x.shape[1] + int(self.periodic.sum())
        if self.periodic.any():  # The seam goes opposite to the mean direction.
            lower, upper = np.where(self.periodic, self.ends, [[0], [1]])
            turns = constant(x - lower) / (upper - lower)
            angles = 2 * np.pi * turns
            mean = xp.arctan2(matmul(weights, xp.sin(angles)), matmul(weights, xp.cos(angles)))
            self.values = x - xp.round(turns - mean / (2 * np.pi)) * (upper - lower) * self.periodic

    def framed(self, frame: Frame, corners: Precise) -> tuple[Frame, Precise]:
        _refuse_a_matrix(frame)
        finite = np.isfinite(self.ends)
        limits, solid = precise(np.where(finite, self.ends, 0)), finite & ~self.periodic
        frame = replace(frame, walls=Walls.of(limits, solid) if solid.any() else None)
        if self.periodic.any():
            frame = Rings(**vars(frame), limits=limits, periodic=tuple(self.periodic.tolist()))
        return frame, jax.tree.map(partial(namespace(corners.low).where, finite), limits, corners)


class _OfSphere(Chart):
    """Lambert's equal-area map about the mean direction, along the sample's principal axes."""

    def __init__(self, sample: Sample, weights: Array) -> None:
        x, xp = sample.values, namespace(sample.values, weights)
        if x.shape[1] != 2:
            raise ValueError(
                f"There are {x.shape[1]} columns. A `Sphere` needs longitude and latitude."
            )
        fixed = constant(v := on_unit_sphere(x))
        pole = normalised(matmul(weights, fixed) + 1e-9 * generic_directions(3, 1)[:, 0])
        flat = fixed - matmul(fixed, pole)[:, None] * pole
        axes = xp.linalg.eigh(matmul(flat.T * weights, flat) - xp.outer(pole, pole))[1]
        first = axes[:, 2] * xp.where(matmul(weights, matmul(flat, axes[:, 2]) ** 3) < 0, -1, 1)
        self.turn, self.rank = xp.stack([first, xp.cross(pole, first), pole], axis=1), 3
        v = matmul(v, self.turn)
        plane = v[:, :2] * xp.sqrt(2 / xp.maximum(1 + v[:, 2:], 1e-6)) / DEGREE
        self.values = plane * (abs(plane).max(0) > 1e-9)  # A great circle has no width.
        # Longitudes are reported as they came: from 0 if any is past 180, and otherwise from -180.
        self.west = xp.where((x[:, 0] > 180).any(), 0.0, -180.0)

    def tied(self, bandwidth: Array, varies: Array) -> Array:
        varies = varies | ~varies.any()
        return root((bandwidth**2 * varies).sum() / varies.sum()) * np.ones(2)

    def framed(self, frame: Frame, corners: Precise) -> tuple[Frame, Precise]:
        _refuse_a_matrix(frame)
        message = "A `Sphere` has one bandwidth or scale for both columns. Pass one number."
        scale = refuse_if(frame.scale, frame.scale[0] != frame.scale[1], message)
        limits = precise(np.array([[0, -90], [360, 90]]) + self.west * np.array([1, 0]))
        return Globe(precise(np.zeros(2)), scale, limits=limits, turn=self.turn), limits


def _refuse_a_matrix(frame: Frame) -> None:
    if frame.normals is not None:
        raise ValueError("`bandwidth` is a matrix, which a `domain` does not take. Pass lengths.")
