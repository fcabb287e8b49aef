"""Carry directions along flows by their linearisation.

A boundary is made of flows that end at a saddle. Against the flow, it attracts both the
points near it and their normals, so that is the stable way to extend it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.algebra import compose, matmul, normalised, ratio, sandwich, squared_norm
from .._arrays.namespace import Array, namespace
from .._fields.abstract import Jet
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


class Seen(NamedTuple):
    matrix: Float[Array, "m d d"]
    scores: Float[Array, "m k"]
    witnesses: Float[Array, "m k d"]


type Visit = Callable[[Array, Jet, Array, Array], Seen]
"""Is shown the position, the jet, exp(τH) over the last step, and the matrix."""


def walk(
    land: Landscape, starts: Array, matrix: Array, mask: Array, visit: Visit, k: int, back: bool
) -> Walk:
    """Follow flows, or with `back` run against them to a face, and keep the least of k scores."""
    xp, (m, d) = namespace(starts), starts.shape

    def watch(flows: Flows, accepted: Array, jet: Jet) -> tuple[Flows, Array]:
        old: Walk = flows.notes
        gradient, curvature = xp.nan_to_num(jet.gradient), xp.nan_to_num(jet.curvature)
        jet = jet._replace(gradient=gradient, curvature=curvature)
        rates, axes = xp.linalg.eigh(land.direction * (old.curvature + jet.curvature) / 2)
        # Only the ratios of the growths matter. The floor keeps the matrix of full rank.
        growth = xp.exp(xp.maximum(old.time[:, None] * (rates - rates[:, -1:]), -4))
        matrix, score, witness = visit(old.here, jet, compose(axes, growth), old.matrix)
        better = accepted[:, None] & (score < old.least)
        notes = Walk(
            flows.position,
            jet.curvature,
            ratio(1, flows.memory.rate),
            xp.where(accepted[:, None, None], matrix, old.matrix),
            xp.where(better, score, old.least),
            xp.where(better[..., None], witness, old.witness),
            old.checked + accepted,
        )
        return flows._replace(notes=notes), accepted & land.domain.on_face(old.here) & back

    def zeros(*shape: int) -> Array:
        return xp.zeros((m, *shape), starts.dtype)

    records = zeros(k) + np.inf, zeros(k, d), xp.zeros(m, np.int32)
    notes = Walk(starts, zeros(d, d), zeros(), matrix + zeros(d, d), *records)
    flows = start_flows(starts, notes, longest=LONGEST_STEP)
    climbed = land.reversed() if back else land
    return follow(climbed, flows, mask, watch=watch, step_error=10 * TIGHT_STEP_ERROR).notes


def normals_by_flow(land: Landscape, points: Array, mask: Bool[Array, " m"]) -> Float[Array, "m d"]:
    """The normal at points on a boundary: the saddle's way across, carried back to each."""
    xp = namespace(points)

    def visit(z: Array, jet: Jet, growth: Array, spread: Array) -> Seen:
        push = land.direction * jet.gradient
        outward = xp.sign(xp.subtract(*land.domain.to_walls(z))) * land.field.frame.skew(push) > 0
        free = land.domain.along(z, land.domain.touching(z) & outward)
        spread = matmul(free, matmul(growth, spread))  # The derivative of the flow by its start.
        spread = spread / xp.maximum(abs(spread).max((1, 2), keepdims=True), 1e-30)
        rates, axes = xp.linalg.eigh(sandwich(free, land.direction * jet.curvature))
        size = xp.maximum(abs(rates).max(1), 1e-30)
        # The flow is nearest to its saddle where it is slowest, with some direction rising.
        speed = squared_norm(matmul(free, push[..., None])[..., 0] / size[:, None])
        normal = matmul(axes[:, None, :, -1], spread)
        return Seen(spread, xp.where(rates[:, -1] > 1e-5 * size, speed, np.inf)[:, None], normal)

    found = walk(land, points, xp.eye(points.shape[1]), mask, visit, 1, False)
    return normalised(found.witness[:, 0])
