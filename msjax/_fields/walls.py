"""Walls beyond which no data can lie, and the mirror images that keep a density's mass inside."""

from itertools import cycle, islice

import numpy as np
from jaxtyping import Float, Int

from .._arrays.algebra import squared_norm
from .._arrays.errors import refuse_if
from .._arrays.memory import check_memory
from .._arrays.namespace import Array, constant, namespace
from .._arrays.order import spatial_order
from .._arrays.precise import Precise
from .._arrays.pytree import Pytree, static
from .._arrays.rows import concatenate, marked, take
from .._sums.sources import Sources

FARTHEST_IMAGE = 6.0  # Widths outside the walls. A farther one adds 1e-8 of a kernel's peak.
NARROWEST_TRACED = 4.3  # Bandwidths between two walls, within which second images pass 1e-4.


class Walls(Pytree):
    corners: Precise  # Where a side has no wall, its entry is not read.
    sides: tuple[tuple[int, ...], ...] = static()  # Of each column: 0 below, and 1 above.

    @staticmethod
    def of(corners: Precise, present: np.ndarray) -> "Walls":
        return Walls(corners, tuple(tuple(np.flatnonzero(sides).tolist()) for sides in present.T))

    @property
    def present(self) -> np.ndarray:
        return np.array([[side in sides for sides in self.sides] for side in (0, 1)])


def beyond(walls: Walls, places: Float[Array, "2 d"], z: Array) -> Float[Array, "m d"]:
    """How far each point lies outside. The walls stand at `places`."""
    xp, u = namespace(places, z), z[:, : places.shape[1]]
    below, above = walls.present
    return xp.maximum(xp.maximum((places[0] - u) * below, (u - places[1]) * above), 0)


def mirrored(
    walls: Walls, places: Float[Array, "2 d"], sources: Sources
) -> tuple[Sources, Int[Array, " m"]]:
    """The sources and their images, in spatial order, and the source that each is or mirrors."""
    xp, points = namespace(places, *sources[:3]), sources.points
    precisions = sources.kernels.precisions if sources.kernels else xp.ones(len(points))
    owners, weights = xp.arange(len(points)), sources.weights * sources.present
    every = points, owners, weights
    for j, sides in enumerate(walls.sides):
        found, column = [every], np.arange(points.shape[1]) == j
        # Between two walls images have images, but a trace cannot tell how many.
        most = None if xp is np and len(sides) > 1 else 1
        for turns in {sides, sides[::-1]}:
            z, owners, weights = every
            for side in islice(cycle(turns), most):
                z = xp.where(column, 2 * places[side, j] - z, z)
                near = (
                    squared_norm(beyond(walls, places, z)) * precisions[owners] < FARTHEST_IMAGE**2
                )
                rows, real = marked(near & (weights > 0))
                if not len(rows):
                    break
                z, owners, weights = take((z, owners, weights * near), rows)
                found.append((z, owners, weights * real))
                held = sum(part[0].size for part in found)
                check_memory(12 * held, "The images in the walls", "Give fewer columns a wall.")
        every = concatenate(*found)
    z, owners, weights = take(every, spatial_order(constant(every[0])))
    narrow = (walls.present.all(0) & (places[1] - places[0] < NARROWEST_TRACED)).any()
    message = "Under a trace, a bandwidth must be below a fifth of the distance between two walls."
    weights = weights if xp is np else refuse_if(weights, narrow, message)
    return take(sources, owners)._replace(points=z, weights=weights), owners


def folded(walls: Walls, places: Float[Array, "2 d"], z: Array) -> Float[Array, "m d"]:
    """Points that have been reflected until they are inside."""
    xp, (lower, upper), (below, above) = namespace(places, z), places, walls.present
    u, width = z[:, : len(lower)], xp.where(below & above, upper - lower, 1)
    once = xp.where(below, lower + abs(u - lower), xp.where(above, upper - abs(upper - u), u))
    inside = xp.where(below & above, upper - abs((u - lower) % (2 * width) - width), once)
    return xp.concatenate([inside, z[:, len(lower) :]], axis=1)
