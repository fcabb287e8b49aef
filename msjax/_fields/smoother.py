"""What the density and the regression share: a sample, placed in its kernel's frame."""

from dataclasses import replace
from functools import partial
from typing import Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from .._arrays.algebra import squared_norm
from .._arrays.devices import checked_mesh
from .._arrays.entry import entry
from .._arrays.namespace import Array, compiled, constant, epsilon, is_traced, namespace
from .._arrays.order import spatial_order
from .._arrays.precise import Precise
from .._arrays.pytree import static
from .._arrays.rows import take, unsort
from .._inputs.arguments import is_exact
from .._inputs.types import Method
from .._sums.choice import cheapest, gaussian_sum
from .._sums.gaussian_sum import Accuracy, GaussianSum
from .._sums.moments import LogSum
from .._sums.sources import Kernels, Sources
from .field import Field
from .placing import Placing
from .ranges import wild_rows


class Smoother(Field):
    """A field made of one Gaussian kernel for each row of a sample."""

    bandwidth: Array
    points: Float[Array, "n d"]  # The sample in the frame, in spatial order.
    weights: Float[Array, " n"]
    responses: Float[Array, " n"] | None  # Less `baseline`, in units of their mean size.
    kernels: Kernels | None
    order: Int[Array, " n"]  # The row of the data that each of `points` came from.
    rows: Float[Array, "n d"] | None  # The sample itself, if `points` are only its shadows.
    sum: GaussianSum
    most_kernels: int | None = static()  # If only a draw of the rows has one.

    @classmethod
    def of(cls, placed: Placing, method: Method = "auto", mesh: Mesh | None = None) -> Self:
        """With a unit of 1 and no baseline."""
        (values, columns, parts), weights, y, frame, corners, h = placed
        xp, zero = namespace(values, weights, y, h), np.float64(0)
        each = [frame.admit(values[rows], name, columns) for name, rows in parts.items()]
        points = xp.asarray(each[0]) if len(each) == 1 else xp.concatenate(each)
        order = spatial_order(constant(points))
        sources = take(Sources(points, xp.asarray(weights), y), order)
        total = _sum(frame.mirrored(sources)[0], is_exact(method), mesh and checked_mesh(mesh))
        rows = None if frame.axes is None else values.copy()
        return cls(frame, corners, zero, zero, columns, h, *sources, order, rows, total, None)

    @property
    def sources(self) -> Sources:
        """The Gaussian on each row. The frame adds their images in any walls."""
        return Sources(self.points, self.weights, self.responses, self.kernels)

    @property
    def exact(self) -> bool:
        return self.sum.every_pair

    @property
    @entry()
    def data(self) -> Float[Array, "n d"]:
        """The sample, in its own order and units."""
        if self.rows is not None:
            return self.rows
        return self.frame.to_data(unsort(self.points, self.order))

    def bulk(self) -> Precise:
        """Without a few wild rows, which would leave no point of the box among the others."""
        if self.frame.rank != self.dimension or self.frame.walls:
            return self.corners
        xp, u = namespace(self.points), self.frame.skew(self.points)
        wild = wild_rows(u, self.weights)
        kept = ((self.weights > 0) & ~wild)[:, None]
        ends = xp.stack([xp.where(kept, u, np.inf).min(0), xp.where(kept, u, -np.inf).max(0)])
        trimmed = self.frame.origin + self.frame.scale * ends
        return jax.tree.map(partial(xp.where, wild.any()), trimmed, self.corners)

    def _tuned(self, evaluations: float, accuracy: Accuracy, exact: bool) -> Self:
        return replace(self, sum=cheapest(self.sum, evaluations, accuracy, exact))

    def reweighted(self, weights: Float[Array, " n"]) -> Self:
        """With other weights, in the order of `points`. A density is not normalised again."""
        sources = self.frame.mirrored(self.sources._replace(weights=weights))[0]
        most = self.most_kernels if is_traced(constant(sources)) else None
        most = most and most * (len(sources.points) // len(weights))  # With their images.
        total = _sum(sources, self.exact, self.sum.tiles.mesh, most)
        return replace(self, weights=weights, sum=total)

    def __repr__(self) -> str:
        n = self.points.shape[-2]
        return f"<{type(self).__name__} of {n:,} points in {self.dimension} dimensions>"


def rounding(z: Float[Array, "m d"], total: LogSum) -> tuple[Array, Array]:
    """What rounding may add to the log of a sum, and to its gradient."""
    xp, value = namespace(z), total.value.astype(z.dtype)
    # Offsets are rounded at the size of a tile, and exponents at their own size.
    offset = 4 + xp.minimum(xp.sqrt(squared_norm(z)), 16)
    offset = offset if total.precision is None else offset * total.precision**0.5
    # The log is rounded at the size of the bound that scaled the sum, also at the centre.
    return epsilon() * (24 + 2 * abs(value)), epsilon() * (offset + 4 * total.slope)


@compiled("exact", "mesh", "most")
def _sum(sources: Sources, exact: bool, mesh: Mesh | None, most: int | None = None) -> GaussianSum:
    return gaussian_sum(constant(sources), exact, mesh, most)
