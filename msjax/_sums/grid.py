"""The sum on a grid, in low dimension: spread by cubic splines, convolve, read by splines."""

from collections.abc import Callable
from functools import cache, partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from .._arrays.devices import on_each_device, sum_over_sample
from .._arrays.namespace import Array, namespace
from .._arrays.pytree import Pytree
from .moments import LogSum, factors, from_moments
from .tiles import Tiles

FINEST_STEP = 0.125  # Below this, rounding costs the derivatives more than the splines gain.
LARGEST_PILE = 2**14  # Additions to one float32 cell, past which their rounding shows.

# Row r has the coefficients of 1, t, t², t³ in the weight of the r-th of four nodes.
SPLINE = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6


class Grid(Pytree):
    values: tuple[Float[Array, "*nodes"], ...]  # One for each channel.
    origin: Float[Array, " d"]
    step: Float[Array, " d"]
    left_out: Float[Array, "2 d"]  # The weight below and above the grid, along each axis.
    tolerance: Float[Array, ""]


def _error(step: Array, second_moment: Array) -> Array:
    """The most that aliasing along one axis adds to the log, for a lone source."""
    return 4 * (step / (2 * np.pi)) ** 4 * (3 + second_moment**2)


def coarsest_step(d: int, tolerance: Array) -> Array:
    step = (0.4 * tolerance / (d * _error(1.0, 1.0))) ** 0.25
    return namespace(step).minimum(step, 0.6)


@partial(jax.jit, static_argnames="nodes")
def build_grid(tiles: Tiles, nodes: int, tolerance: float) -> Grid:
    """A grid over as much of the sample as `nodes` a side can cover within `tolerance`."""
    d = tiles.lower.shape[1]
    origin, step = _window(tiles, nodes, coarsest_step(d, tolerance))
    values, left_out = on_each_device(partial(_spread, nodes), tiles.mesh)(tiles, origin, step)
    # The two splines add a variance and a fourth cumulant, which the kernel takes back.
    for delta in step:
        variance = 1 - 2 * delta**2 / 3
        t2 = (delta * (jnp.arange(nodes)[:, None] - jnp.arange(nodes))) ** 2 / variance
        correction = 1 + delta**4 / (360 * variance**2) * (t2**2 - 6 * t2 + 3)
        kernel = jnp.exp(-t2 / 2) * correction / jnp.sqrt(variance)
        values = tuple(jnp.tensordot(a, kernel, (0, 0), precision="highest") for a in values)
    return Grid(values, origin, step, left_out, jnp.asarray(tolerance, step.dtype))


def _window(tiles: Tiles, nodes: int, coarsest: Array) -> tuple[Array, Array]:
    """The widest window about the centre, shrunk to the tiles' corners that lie in it."""
    real = jnp.isfinite(tiles.log_mass)[:, None]
    lower, upper = jnp.where(real, tiles.lower, np.inf), jnp.where(real, tiles.upper, -np.inf)
    width = (nodes - 4) * coarsest
    start = jnp.maximum(jnp.minimum(-width / 2, upper.max(0) - width), lower.min(0))
    first = jnp.where(lower >= start, lower, start + width).min(0)
    last = jnp.where(upper <= start + width, upper, start).max(0)
    step = jnp.clip((last - first) / (nodes - 4), FINEST_STEP, coarsest)
    return (first + last - (nodes - 1) * step) / 2, step


def _locate(
    high: Array, low: Array, origin: Array, step: Array, nodes: int
) -> tuple[Int[Array, "d m"], Float[Array, "d m"], Float[Array, "2 d m"]]:
    """The first of each point's four nodes, its place between the middle two, and its
    distance from the ends of the window, negative outside."""
    place = ((high - origin[:, None]) + low) / step[:, None] - 1
    first = jnp.clip(jnp.floor(place), 0, nodes - 4)
    margin = jnp.stack([place, nodes - 3 - place]) * step[:, None]
    return first.astype(np.int32), jnp.clip(place - first, 0, 1), margin


def _splines(t: Float[Array, " m"], derivative: int = 0) -> Float[Array, "4 m"]:
    coefficients = np.polynomial.polynomial.polyder(SPLINE, derivative, axis=1)
    weights = jnp.zeros((4, len(t)), t.dtype)
    for column in coefficients.T[::-1]:
        weights = weights * t + column[:, None]
    return weights


def _spread(nodes: int, tiles: Tiles, origin: Array, step: Array) -> tuple[Array, Array]:
    count, d, size = tiles.high.shape
    group = max(g for g in range(1, count + 1) if count % g == 0 and g * size <= max(size, 4096))
    real = jnp.isfinite(tiles.log_mass)
    blocks = jnp.where(real, jnp.arange(count) // group + 1, 0).max()
    windows = lax.ScatterDimensionNumbers(tuple(range(1, d + 1)), (), tuple(range(d)))

    def read(block: Array) -> tuple[Array, Array, Array, Array]:
        part = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, block * group, group), tiles)
        high, low = (a.swapaxes(0, 1).reshape(d, -1) for a in (part.high, part.low))
        first, t, margin = _locate(high, low, origin, step, nodes)
        weights = jnp.exp(part.log_weights).ravel()
        whole = [weights] if part.responses is None else [weights, weights * part.responses.ravel()]
        channels = [a * (margin >= 0).all((0, 1)) for a in whole]
        return first, t, channels, (sum(map(abs, whole)) * (margin < 0)).sum(2)

    def tally(block: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        first, _, channels, left_out = read(block)
        return state[0].at[tuple(first // 2)].add(channels[0] > 0), state[1] + left_out

    def add(channel: int, block: Array, values: Array) -> Array:
        first, t, channels, _ = read(block)
        weights = channels[channel]
        for row in t:
            weights = weights[..., None] * _splines(row).T.reshape(-1, *[1] * (weights.ndim - 1), 4)
        return lax.scatter_add(values, first.T, weights, windows, mode="promise_in_bounds")

    empty = jnp.zeros((nodes,) * d, origin.dtype)
    start = jnp.zeros((nodes // 2,) * d, np.int32), jnp.zeros((2, d), origin.dtype)
    piles, left_out = lax.fori_loop(0, blocks, tally, start)
    passes = piles.max() // LARGEST_PILE + 1

    def one_pass(channel: int, k: Array, total: Array) -> Array:
        share = (blocks - k + passes - 1) // passes
        return total + lax.fori_loop(0, share, lambda i, a: add(channel, k + i * passes, a), empty)

    channels = range(1 + (tiles.responses is not None))
    values = tuple(lax.fori_loop(0, passes, partial(one_pass, c), empty) for c in channels)
    return sum_over_sample((values, left_out), tiles.mesh)


@cache
def grid_kernel(order: int) -> Callable[..., tuple[LogSum, Array]]:
    """The kernel that reads a sum and its derivatives up to `order`."""
    return partial(_read, order)


def _read(
    order: int, grid: Grid, high: Float[Array, "d m"], low: Float[Array, "d m"]
) -> tuple[LogSum, Bool[Array, " m"]]:
    """The sum at each query, and whether it is within the grid's tolerance there."""
    d = len(high)
    first, t, margin = _locate(high, low, grid.origin, grid.step, len(grid.values[0]))
    powers = np.eye(d + 1, dtype=int)[:, 1:]
    i, j = factors(d, 2)
    squares = (i == j) & (i > 0)

    bases = [
        jnp.stack([_splines(t[axis], k) / grid.step[axis] ** k for k in range(3)], 1)
        for axis in range(d)
    ]

    def moments(values: Array) -> Float[Array, "k m"]:
        window = partial(lax.dynamic_slice, values, slice_sizes=(4,) * d)
        table: Array = jax.vmap(lambda corner: window(tuple(corner)), in_axes=1)(first)
        # Each axis of four nodes becomes an axis of three derivatives. While a point's table
        # fills a vector register it stays in one piece; then the points go last.
        m, early = len(table), max(d - 2, 0)
        for axis, basis in enumerate(bases[:early]):
            table, basis = table.reshape(m, 3**axis, 4, 1, -1), basis.transpose(2, 0, 1)
            table = reduce(jnp.add, [table[:, :, k] * basis[:, None, k, :, None] for k in range(4)])
        table = table.reshape(m, 3**early, -1).T.reshape((4,) * (d - early) + (3,) * early + (m,))
        for basis in bases[early:]:
            table = reduce(jnp.add, [table[node][..., None, :] * basis[node] for node in range(4)])
        derivatives = table[tuple((powers[i] + powers[j]).T)]
        return derivatives + squares[:, None] * derivatives[0]

    channels = jnp.stack([*map(moments, grid.values)])
    sums = channels[0]
    aliasing = _error(grid.step[:, None], sums[np.flatnonzero(squares)] / sums[0]).sum(0)
    missing = (grid.left_out[..., None] * jnp.exp(-(margin**2) / 2)).sum((0, 1)) / sums[0]
    good = (margin >= 0).all((0, 1)) & (sums[0] > 1e-25) & (aliasing + missing <= grid.tolerance)
    wanted = jnp.where(good, channels[:, : len(factors(d, order)[0])], 1)
    return from_moments(jnp.zeros_like(sums[0]), wanted, d), good
