"""Sources cut into compact tiles, each with bounds that say when it can be skipped."""

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from .._arrays.algebra import matmul, ratio
from .._arrays.devices import SAMPLE, axis_size, place, tuning
from .._arrays.namespace import Array, float_type, namespace
from .._arrays.precise import Precise, split
from .._arrays.pytree import Pytree, static
from .._arrays.tiling import padded, padded_size, tiled, tiled_points
from .sources import Sources


class Tiles(Pytree):
    """Every leaf has a row for each tile. Padding has no weight."""

    points: Precise  # Of shape (tiles, d, size).
    log_weights: Float[Array, "tiles size"]
    lower: Float[Array, "tiles d"]
    upper: Float[Array, "tiles d"]
    centre: Float[Array, "tiles d"]
    variance: Float[Array, " tiles"]  # Mean squared distance from the centre.
    log_mass: Float[Array, " tiles"]
    responses: Float[Array, "tiles size"] | None
    log_peak: Float[Array, " tiles"]  # The most by which a response magnifies a term.
    precisions: Float[Array, "tiles size"] | None
    precision_range: Float[Array, "tiles 2"]
    log_draws: Float[Array, "tiles sets size"] | None  # Each resample's factor on the weights.
    many: bool = static()  # Whether there are enough to be worth a search for those to skip.
    mesh: Mesh | None = static()

    @property
    def screened(self) -> bool:
        """Whether the product form finds the tiles that can be skipped, on the present device."""
        return self.many and self.lower.shape[1] >= tuning().screened


def cut_into_tiles(sources: Sources, size: int, mesh: Mesh | None, many: bool) -> Tiles:
    """Tile the sources, and send them to the devices."""
    xp, n, devices = namespace(*sources[:3]), len(sources.points), axis_size(mesh, SAMPLE)
    x, w = tiled_points(sources.points, size, None), tiled(sources.weights, size)
    y = None if sources.responses is None else tiled(sources.responses, size)
    with np.errstate(divide="ignore"):
        log_weights, a, top = xp.log(w), xp.ones((len(w), 1)), 0
        if sources.kernels:  # In many dimensions, heights differ by more than a float can hold.
            a, heights = (tiled(part, size, None) for part in sources.kernels)
            heights = xp.where(w > 0, heights, -1e30)
            top = heights.max(1)
            log_weights, w = log_weights + heights, w * xp.exp(heights - top[:, None])
        log_mass = xp.log(w.sum(1)) + top
    points, (centre, variance) = split(x), _spread(x, w)
    # A direct call pads to a few sizes, so that a nearby n compiles nothing.
    count = devices * -(-(padded_size(n) if xp is np else n) // (size * devices))

    def dealt(a: Array, fill: float = 0.0) -> Array:
        """Padded, and in an order that gives each device every so-many-th tile."""
        a = padded(xp.asarray(a, float_type()), count, fill)
        return a.reshape(-1, devices, *a.shape[1:]).swapaxes(0, 1).reshape(a.shape)

    tiles = Tiles(
        points=jax.tree.map(dealt, points),
        log_weights=dealt(log_weights, -np.inf),
        lower=dealt(points.high.min(2)),
        upper=dealt(points.high.max(2)),
        centre=dealt(centre),
        variance=dealt(variance),
        log_mass=dealt(log_mass, -np.inf),
        responses=None if y is None else dealt(y),
        log_peak=dealt(xp.zeros(len(w)) if y is None else xp.log1p(abs(y).max(1))),
        precisions=dealt(a, 1) if sources.kernels else None,
        precision_range=dealt(xp.stack([a.min(1), a.max(1)], axis=1), 1),
        log_draws=None,
        many=many,
        mesh=mesh,
    )
    return place(tiles, mesh)


def _spread(x: Float[Array, "tiles d size"], weights: Array) -> tuple[Array, Array]:
    """Each tile's mean and variance, measured from its first point so that far ones keep digits."""
    shares, offsets = ratio(weights, weights.sum(1, keepdims=True)), x - x[:, :, :1]
    mean = matmul(offsets, shares[..., None])
    return x[:, :, 0] + mean[..., 0], matmul((offsets - mean) ** 2, shares[..., None]).sum((1, 2))
