"""One step along the flow: the exponential Rosenbrock method of order 3(2).

With the gradient g and curvature H at a point, the linearised flow has moved by
(exp(τH) - 1) H⁻¹ g at time τ. The step takes the longest τ that stays within a trust
radius and the box. The next evaluation shows how far the gradient strayed from its
linear prediction, which corrects the step and sets the next radius.

In this file, points lie along the last axis.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from .._arrays.eigen import eigenvectors, krylov_eigenvectors, row_products
from .._arrays.keys import generic_directions
from .._arrays.namespace import Array, Scalar, epsilon
from .domain import pressed_faces, touching_distance
from .goals import Aim, Goal, aimed

# An error along the path mostly shifts the timing. Within limits, it may be so many times larger.
ALONG, LEAST_ALONG, ERROR_ALONG = 4, 0.004, 0.02
FAR = 8.0  # The error allowed across the path grows with the reach; past this, also along it.
WORST = 4.0  # A step whose correction is this many times too large is taken back.
SAFETY = 0.9  # Of the radius that would just meet the error, so that few steps are taken back.
LOG_TIMES = (-20.0, 20.0)  # The range of log τ, with the largest derivative scaled to 1.
BISECTIONS = 14  # They find τ to a quarter of a per cent.


class Settings(NamedTuple):
    direction: float  # Climb this times the field.
    error: float  # The correction to aim for, across the path.
    goal: int
    tail_curvature: float
    normals: Float[Array, "d d"] | None

    @property
    def climbs(self) -> bool:
        return self.goal == Goal.EXTREMUM.value


class Place(NamedTuple):
    """What is known at each point: parts of its jet, and its distances to the walls."""

    gradient: Float[Array, "d m"]
    curvature: Float[Array, "d d m"]
    noise: Float[Array, " m"]
    reach: Float[Array, " m"]
    width: Float[Array, " m"]
    below: Float[Array, "d m"]
    above: Float[Array, "d m"]
    tolerance: Float[Array, " m"]  # A flow arrives once all that is left of it is shorter.


class Memory(NamedTuple):
    """What a flow carries from one step to the next."""

    last: Float[Array, "d m"]  # The step just taken.
    expected: Float[Array, "d m"]  # The gradient that it predicted here.
    rate: Float[Array, " m"]  # 1/τ for that step, or 0 if there is nothing to check.
    radius: Float[Array, " m"]
    longest: Float[Array, " m"]  # A limit on the radius.
    across: Float[Array, "d m"]  # In a search for a saddle, the way across it. Otherwise 0.


class Step(NamedTuple):
    move: Float[Array, "d m"]
    memory: Memory
    arrived: Bool[Array, " m"]
    accepted: Bool[Array, " m"]  # Whether the point that it started from is on the flow.
    rising: Int[Array, " m"]  # The number of free directions of positive curvature.


class _Model(NamedTuple):
    """The climbed field at each point, scaled to a size of 1, in the directions left free."""

    size: Float[Array, " m"]
    gradient: Float[Array, "d m"]
    curvature: Float[Array, "d d m"]
    noise: Float[Array, " m"]
    rates: Float[Array, "d m"]
    axes: Float[Array, "d d m"]
    outward: Float[Array, "d m"]  # ±1 on a face.
    pressed: Bool[Array, "d m"]
    free: Float[Array, "d d m"] | None  # The projector, if faces are slanted.

    def unheld(self, vectors: Array) -> Array:
        return vectors * ~self.pressed if self.free is None else _out_of(self.free, vectors)


class _Verdict(NamedTuple):
    """On the last step. The vectors are in the eigenvectors' coordinates."""

    came: Float[Array, "d m"]
    correction: Float[Array, "d m"]
    accepted: Bool[Array, " m"]
    radius: Float[Array, " m"]


def step(powers: int, settings: Settings, here: Place, memory: Memory) -> Step:
    """With some `powers`, it stays within a Krylov space, which spares most of the eigenvectors."""
    model = _linearised(powers, settings, here, memory)
    came, correction, accepted, radius = _judged(settings, here, model, memory)
    rising = model.rates > 50 * model.noise + 8 * epsilon()
    pull = _into(model.axes, model.unheld(model.gradient)) + model.rates * correction
    aim = aimed(settings.goal, Aim(pull, model.rates, _into(model.axes, memory.across)), rising)
    aim = _tipped(aim, model, rising)

    # A step that must be partly undone has crossed a ridge or a kink: close in on it.
    overshot = (aim.pull * came).sum(0) < 0
    radius = jnp.where(overshot, jnp.minimum(radius, _length(came) / 2), radius)
    # Until a search sees its saddle, it is a bisection, whose steps must not grow again.
    limit = jnp.where(rising.any(0), np.inf, jnp.where(overshot, radius, memory.longest))
    longest = jnp.where(settings.climbs, memory.longest, limit)

    time = _longest_time(settings, here, model, aim, correction, radius)
    remaining = _length(_travel(aim, np.exp(LOG_TIMES[1]))) + _length(correction)
    move = inside = _out_of(model.axes, correction + _travel(aim, time))
    if settings.normals is None:
        inside = jnp.clip(move, -here.below, here.above)
        move = move + 2 * touching_distance() * model.outward * model.pressed
    last = jnp.where(accepted, inside - _out_of(model.axes, correction), 0)
    expected = model.size * model.unheld(model.gradient + _out_of(model.curvature, inside))
    rate, across = accepted * model.size / time, _out_of(model.axes, aim.across)
    return Step(
        jnp.where(accepted, move, -memory.last),
        Memory(last, expected, rate, radius, longest, across),
        accepted & (remaining < here.tolerance),
        accepted,
        rising.sum(0),
    )


def _linearised(powers: int, settings: Settings, here: Place, memory: Memory) -> _Model:
    size = jnp.maximum(abs(here.gradient).max(0), abs(here.curvature).max((0, 1)))
    size = jnp.maximum(size, np.finfo(size.dtype).tiny)
    gradient, curvature = (settings.direction * a / size for a in here[:2])
    noise, touching = here.noise / size, [a < touching_distance() for a in (here.below, here.above)]
    pressed, free = pressed_faces(settings.normals, gradient, noise, *touching)
    if settings.normals is None:
        within = curvature * (~pressed * ~pressed[:, None])
    else:
        within = jnp.einsum("ijm,jkm,klm->ilm", free, curvature, free, precision="highest")
    # The directions that are held get a rate of -1, and so stay put.
    within = within + free - np.eye(len(free))[..., None]
    given = [_out_of(free, a) for a in (gradient, memory.expected / size, memory.last)]
    eigen = krylov_eigenvectors(within, given, powers) if powers else eigenvectors(within)
    outward = touching[1].astype(size.dtype) - touching[0]
    slanted = None if settings.normals is None else free
    return _Model(size, gradient, curvature, noise, *eigen, outward, pressed, slanted)


def _judged(settings: Settings, here: Place, model: _Model, memory: Memory) -> _Verdict:
    """How far the gradient strayed from its prediction puts the last step right."""
    error, rates, size = settings.error, model.rates, model.size
    surprise = _into(model.axes, model.unheld(model.gradient - memory.expected / size))
    damping = jnp.maximum(3 * memory.rate / size + jnp.maximum(-rates, 0), rates)
    checked = (memory.rate > 0) & (abs(surprise) > model.noise) & settings.climbs
    correction = jnp.where(checked, surprise / jnp.maximum(damping, 1e-30), 0)
    came = _into(model.axes, memory.last)
    along = jnp.maximum(error, jnp.clip(ALONG * error, LEAST_ALONG, ERROR_ALONG))
    # In the tails, flows have fanned out, and few are left near a boundary.
    fanned = jnp.clip(settings.tail_curvature * here.reach / here.width, 1, FAR)
    aside = _aside(correction, came) / jnp.minimum(error * fanned, along)
    excess = jnp.maximum(aside, _length(correction) / along)
    excess = excess / jnp.maximum(here.width, here.reach / FAR)
    radius = _next_radius(memory, excess, error).clip(max=jnp.minimum(here.reach, memory.longest))
    return _Verdict(came, correction, ~(excess > WORST), radius)


def _tipped(aim: Aim, model: _Model, rising: Array) -> Aim:
    """Rounding must not move a point, except to tip it off a saddle, always the same way."""
    lean = _into(model.axes, generic_directions(len(model.axes), 1) - 4 * model.outward)
    least = jnp.maximum(model.noise, epsilon() * model.rates)
    tip = jnp.where(rising & (aim.rates > 0), jnp.where(lean < 0, -least, least), 0)
    return aim._replace(pull=jnp.where(abs(aim.pull) > model.noise, aim.pull, tip))


def _longest_time(
    settings: Settings, here: Place, model: _Model, aim: Aim, correction: Array, radius: Array
) -> Array:
    """The longest that stays within the radius and the walls, by bisection of its log."""
    normals, (start, stop) = settings.normals, LOG_TIMES
    facing = model.axes if normals is None else (normals[:, :, None, None] * model.axes).sum(1)
    shifted = _out_of(facing, correction)
    below, above = jnp.maximum(here.below + shifted, 0), jnp.maximum(here.above - shifted, 0)
    # Going a little too far, and being clipped, is how a point lands exactly on a face.
    slack = 2 * jnp.minimum(settings.error, ERROR_ALONG) if normals is None else settings.error / 4
    stiffness = 2 * abs(aim.rates).clip(settings.tail_curvature / model.size / here.width**2)

    def halve(i: Array, best: Array) -> Array:
        trial = best + (stop - start) * jnp.exp2(-1.0 - i)
        stride = _travel(aim, jnp.exp(trial))
        length, offset = _length(stride), row_products(facing, stride[None])
        beyond = jnp.maximum(-offset - below, offset - above).max(0)
        fits = (length <= radius) & (beyond <= slack * length + touching_distance())
        # A long step that changes the slope by half can hop an extremum, and look right by chance.
        steady = (length <= here.width) | ((stride * (stiffness * stride - aim.pull)).sum(0) <= 0)
        return jnp.where(fits & steady, trial, best)

    return jnp.exp(lax.fori_loop(0, BISECTIONS, halve, jnp.full_like(radius, start)))


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors * vectors).sum(0))


def _into(basis: Array, vectors: Array) -> Array:
    return (basis * vectors[:, None]).sum(0)


def _out_of(basis: Array, coordinates: Array) -> Array:
    return (basis * coordinates).sum(1)


def _aside(vectors: Array, way: Array) -> Array:
    """The length of the part that is at right angles to `way`."""
    way = way / jnp.maximum(_length(way), 1e-18)
    return _length(vectors - way * (vectors * way).sum(0))


def _next_radius(memory: Memory, excess: Array, least: float) -> Array:
    last, factor = _length(memory.last), jnp.clip(SAFETY * jnp.cbrt(1 / excess), 0.2, 2.0)
    # A step that was all correction has no length, and must not leave a radius of 0.
    shrunk = jnp.maximum(last, jnp.minimum(least, memory.radius)) * factor
    return jnp.where(excess < 1, jnp.maximum(memory.radius, last * factor), shrunk)


def _travel(aim: Aim, time: Scalar) -> Array:
    """The linearised flow, in the eigenvectors' coordinates."""
    growth = jnp.minimum(aim.rates * time, 40)
    series = time * (1 + growth * (1 / 2 + growth / 6))
    return aim.pull * jnp.where(abs(growth) < 0.02, series, (jnp.exp(growth) - 1) / aim.rates)
