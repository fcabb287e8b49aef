"""The least projected Hessian on a boundary, by flows that sweep it from its critical points."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import compose, matmul, normalised, sandwich, squared_norm
from .._arrays.keys import even_points
from .._arrays.namespace import Array, constant, namespace
from .._arrays.rows import concatenate, select, take
from .._fields.abstract import Jet
from .._flow.extrema import same_place
from .._flow.goals import Goal
from .._flow.landscape import Landscape
from .._flow.loop import follow, start_flows
from .boundary import OFFSET, bisected, labels_reached
from .passes import SEARCH_STEPS, Passes
from .side import Side
from .transport import Seen, Walk, walk

RAYS = 16  # Flows from each critical point past the plane: two for each octant.
MOST_RAYS = 1024  # From all together, but two at least from each. Many lie close to each other.


class _Places(NamedTuple):
    """Points on the boundary, with the projector onto the normal space at each."""

    points: Float[Array, "m d"]
    spaces: Float[Array, "m d d"]
    valid: Bool[Array, " m"]


class Least(NamedTuple):
    """The climbed field's least eigenvalue across a boundary."""

    value: Float[Array, ""]
    place: Float[Array, " d"]
    positive: Bool[Array, ""]  # Even if `value` underflows.
    checked: Int[Array, ""]


def least_on_boundary(merged: Side, saddles: Passes, n_points: int) -> Least:
    land = merged.basins.land.for_polishing()
    xp, (_, d), freedom = namespace(saddles.points), saddles.points.shape, land.field.frame.freedom
    critical = _Places(saddles.points, _outer(saddles.across), saddles.valid)
    seeds = _around(land, critical)
    if freedom > 2:
        found = bisected(merged, n_points)
        seeds = concatenate(seeds, _Places(found.points, _outer(found.normals), found.valid))
    first = _sweep(land, seeds)
    # Where boundaries meet, flows on them slow down near a lower critical point.
    lower = _lower_critical_points(merged, first.witness[:, 2], first.checked > 0)
    second = _sweep(land, _around(land, lower))

    critical = concatenate(critical, lower)
    jet = land.field.jet(critical.points, critical.valid)
    scores = _scores(land, critical.points, jet, critical.spaces)
    scores, places = concatenate(
        (xp.where(critical.valid[:, None], scores, np.inf), critical.points),
        *((sweep.least, sweep.witness[:, 0]) for sweep in (first, second)),
        (xp.full((1, 3), np.inf), xp.zeros((1, d))),
    )
    best, field = scores[:, 0].argmin(), land.field
    bounded = xp.isfinite(scores[best, 0])
    with np.errstate(over="ignore"):  # The flow's coordinates have determinant 1.
        scale = xp.exp(field.unit - 2 * field.frame.log_volume / freedom)
    return Least(
        xp.where(bounded, xp.where(bounded, scores[best, 0], 0) * scale, np.inf)[()],
        xp.where(bounded, constant(field.frame.to_data(places[best])), np.nan),
        scores[:, 1].min() > 0,
        critical.valid.sum() + first.checked.sum() + second.checked.sum(),
    )


def _outer(normals: Float[Array, "m d"]) -> Float[Array, "m d d"]:
    return normals[:, None] * normals[..., None]


def _span(matrix: Float[Array, "m d d"], rank: Array) -> tuple[Array, Array]:
    """Eigenvectors, and which of them are among the `rank` largest and not lost."""
    xp = namespace(matrix)
    values, axes = xp.linalg.eigh(matrix)
    return axes, (xp.arange(matrix.shape[1])[::-1] < rank[:, None] - 0.5) & (values > 1e-6)


def _scores(land: Landscape, z: Array, jet: Jet, spaces: Array) -> Float[Array, "m 3"]:
    """The least projected eigenvalue, the same without the jet's factor, and the flow's speed."""
    xp = namespace(z)
    along = land.domain.along(z, land.domain.touching(z))
    axes, used = _span(sandwich(along, spaces), xp.trace(spaces, axis1=1, axis2=2))
    hessian = land.direction * xp.nan_to_num(land.field.scaled_hessian(jet))
    size = xp.maximum(abs(hessian).max((1, 2)), xp.finfo(z.dtype).tiny)
    # The directions that do not count are given an eigenvalue that is never the least.
    within = sandwich(compose(axes, 1.0 * used), hessian / size[:, None, None])
    least = xp.linalg.eigvalsh(within + compose(axes, 2.0 * z.shape[1] * ~used))[:, 0] * size
    scores = xp.stack([least * xp.exp(jet.log_scale.astype(z.dtype)), least], axis=1)
    speed = squared_norm(jet.gradient / size[:, None]) + xp.where(used.any(1), 0, np.inf)
    return xp.concatenate([xp.where(used.any(1)[:, None], scores, np.inf), speed[:, None]], axis=1)


def _sweep(land: Landscape, seeds: _Places) -> Walk:
    """Run against the flow from points of the boundary, carrying their normal spaces."""
    xp = namespace(seeds.points)

    def visit(z: Array, jet: Jet, growth: Array, spaces: Array) -> Seen:
        grown = sandwich(land.domain.along(z, xp.zeros(z.shape, bool)), sandwich(growth, spaces))
        grown = grown / xp.maximum(abs(grown).max((1, 2), keepdims=True), 1e-30)
        axes, used = _span(grown, xp.trace(spaces, axis1=1, axis2=2))
        spaces = compose(axes, 1.0 * used)
        scores = _scores(land, z, jet, spaces)
        # A flow is also slow at the critical point that it left, where nothing new rises.
        curvature = land.field.frame.held(land.direction * jet.curvature, z, -1)
        rising = (xp.linalg.eigvalsh(curvature) > 0).sum(1) > used.sum(1)
        scores = xp.where((xp.arange(3) < 2) | rising[:, None], scores, np.inf)
        return Seen(spaces, scores, xp.stack([z] * 3, axis=1))

    return walk(land, seeds.points, seeds.spaces, seeds.valid, visit, 3, True)


def _directions(d: int) -> Float[Array, "r d"]:
    half = normalised(2 * even_points(RAYS // 2 if d > 2 else d, d) - 1)
    return np.concatenate([half, -half])


def _around(land: Landscape, critical: _Places) -> _Places:
    """Points of the boundary all around each critical point, off its normal space."""
    xp, d = namespace(critical.points), critical.points.shape[1]
    along = land.domain.along(critical.points, xp.zeros(critical.points.shape, bool))
    ways = matmul(_directions(d), along - critical.spaces)
    starts = (critical.points[:, None] + OFFSET * normalised(ways)).reshape(-1, d)
    owner = xp.repeat(xp.arange(len(ways)), ways.shape[1])
    inside = (land.domain.within(starts) | ~land.domain.open_columns).all(1)
    pairs = xp.maximum(MOST_RAYS // (2 * xp.maximum(critical.valid.sum(), 1)), 1)
    taken = xp.arange(len(owner)) % (ways.shape[1] // 2) < pairs + (d <= 2)
    valid = critical.valid[owner] & taken & inside & (squared_norm(ways).ravel() > 1e-4)
    return _Places(land.domain.clip(starts), critical.spaces[owner], valid)


def _lower_critical_points(merged: Side, starts: Array, mask: Array) -> _Places:
    """Critical points near `starts` with several rising directions, and several labels."""
    land = merged.basins.land.for_polishing()
    xp, d = namespace(starts), starts.shape[1]
    most, goal = 2 * SEARCH_STEPS, Goal.CRITICAL_POINT
    flows = follow(land, start_flows(starts), mask, polish=True, most_steps=most, goal=goal)
    mask = flows.converged & (flows.rising > 1)
    rows, valid = select(mask & (same_place(flows.position, mask) == xp.arange(len(mask))))
    points, rising = take((flows.position, flows.rising), rows)

    curvature = land.direction * xp.nan_to_num(land.field.jet(points, valid).curvature)
    axes = xp.linalg.eigh(
        sandwich(land.domain.along(points, land.domain.touching(points)), curvature)
    )[1]
    spaces = compose(axes, 1.0 * (xp.arange(d)[::-1] < rising[:, None])).astype(points.dtype)
    principal = matmul(axes.swapaxes(1, 2), spaces)
    ways = xp.concatenate([matmul(_directions(d), spaces), principal, -principal], axis=1)
    probes = land.domain.move(points[:, None], 10 * OFFSET * normalised(ways)).reshape(-1, d)
    usable = (valid[:, None] & (squared_norm(ways) > 1e-4)).ravel()
    labels = labels_reached(merged, land, probes, usable).reshape(ways.shape[:2])
    several = ((labels >= 0) & (labels != labels.max(1, keepdims=True))).any(1)
    return _Places(points, spaces, valid & several)
