"""Carry directions along flows by their linearisation.

A boundary is made of flows that end at a saddle. Against the flow, it attracts both the
points near it and their normals, so that is the stable way to extend it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.namespace import Array, matmul, namespace, squared_norm
from .._fields.field import Jet
from .._flow.landscape import Landscape
from .._flow.loop import TIGHT_STEP_ERROR, Flows, follow, start_flows

LONGEST_STEP = 0.15  # Bandwidths. Curvature is taken as linear over a step.


class Walk(NamedTuple):
    here: Float[Array, "m d"]  # The position that the next step will check.
    curvature: Float[Array, "m d d"]  # At the one before.
    time: Float[Array, " m"]  # Between the two.
    matrix: Float[Array, "m d d"]  # What is carried.
    least: Float[Array, "m k"]  # The least of each score so far.
    witness: Float[Array, "m k d"]  # A vector from where it was reached.
    checked: Int[Array, " m"]


Visit = Callable[[Array, Jet, Array, Array], tuple[Array, Array, Array]]
"""(position, jet, exp(τH) over the last step, matrix) -> (new matrix, scores, witnesses)."""


def walk(
    land: Landscape,
    starts: Array,
    matrix: Array,
    mask: Array,
    visit: Visit,
    scores: int,
    back: bool,
) -> Walk:
    """Follow flows, or with `back` run against them to a face, and keep each least score."""
    xp, (m, d) = namespace(starts), starts.shape

    def watch(flows: Flows, accepted: Array, jet: Jet) -> tuple[Flows, Array]:
        old: Walk = flows.notes
        jet = jet._replace(
            gradient=xp.nan_to_num(jet.gradient), curvature=xp.nan_to_num(jet.curvature)
        )
        rates, axes = xp.linalg.eigh(land.sign * (old.curvature + jet.curvature) / 2)
        # Only the ratios of the growths matter. The floor keeps the matrix of full rank.
        growth = xp.exp(xp.maximum(old.time[:, None] * (rates - rates[:, -1:]), -4))
        matrix, score, witness = visit(old.here, jet, compose(axes, growth), old.matrix)
        better = accepted[:, None] & (score < old.least)
        rate = flows.memory.rate
        notes = Walk(
            flows.position,
            jet.curvature,
            xp.where(rate > 0, 1 / xp.where(rate > 0, rate, 1), 0),
            xp.where(accepted[:, None, None], matrix, old.matrix),
            xp.where(better, score, old.least),
            xp.where(better[..., None], witness, old.witness),
            old.checked + accepted,
        )
        return flows._replace(notes=notes), accepted & land.on_face(old.here) & back

    def zeros(*shape: int) -> Array:
        return xp.zeros((m, *shape), starts.dtype)

    records: Any = zeros(scores) + np.inf, zeros(scores, d), xp.zeros(m, np.int32)
    notes = Walk(starts.copy(), zeros(d, d), zeros(), matrix + zeros(d, d), *records)
    flows = start_flows(starts, notes, longest=LONGEST_STEP)
    course = land.reversed() if back else land
    return follow(course, flows, mask, watch=watch, step_error=10 * TIGHT_STEP_ERROR).notes


def compose(axes: Float[Array, "m d k"], values: Float[Array, "m k"]) -> Float[Array, "m d d"]:
    """The symmetric matrix with these eigenvectors and eigenvalues."""
    return matmul(axes * values[:, None], axes.swapaxes(1, 2))


def sandwich(outer: Float[Array, "m d d"], inner: Float[Array, "m d d"]) -> Float[Array, "m d d"]:
    return matmul(matmul(outer, inner), outer)


def unit(vectors: Float[Array, "m d"]) -> Float[Array, "m d"]:
    xp = namespace(vectors)
    vectors = vectors / xp.maximum(
        abs(vectors).max(-1, keepdims=True), xp.finfo(vectors.dtype).tiny
    )
    return vectors / xp.sqrt(xp.maximum(squared_norm(vectors), 1))[..., None]


def normals_by_flow(land: Landscape, points: Array, mask: Bool[Array, " m"]) -> Float[Array, "m d"]:
    """The normal at points on a boundary: the saddle's way across, carried back to each."""
    xp = namespace(points)

    def visit(z: Array, jet: Jet, growth: Array, spread: Array) -> tuple[Array, Array, Array]:
        push = land.sign * jet.gradient
        outward = xp.sign(xp.subtract(*land.room(z))) * land.field.frame.skew(push) > 0
        free = land.along(land.touching(z) & outward)
        spread = matmul(free, matmul(growth, spread))  # The derivative of the flow by its start.
        spread = spread / xp.maximum(abs(spread).max((1, 2), keepdims=True), 1e-30)
        rates, axes = xp.linalg.eigh(sandwich(free, land.sign * jet.curvature))
        size = xp.maximum(abs(rates).max(1), 1e-30)
        # The flow is nearest to its saddle where it is slowest, with some direction rising.
        speed = squared_norm(matmul(free, push[..., None])[..., 0] / size[:, None])
        normal = matmul(axes[:, None, :, -1], spread)
        return spread, xp.where(rates[:, -1] > 1e-5 * size, speed, np.inf)[:, None], normal

    return unit(walk(land, points, xp.eye(points.shape[1]), mask, visit, 1, False).witness[:, 0])
