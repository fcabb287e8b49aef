"""The one loop that follows flows. A point that has arrived costs nothing more."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import progress
from .._arrays.algebra import length, squared_norm
from .._arrays.batches import map_rows
from .._arrays.devices import tuning
from .._arrays.keys import generic_directions
from .._arrays.loops import changed, in_blocks, loop
from .._arrays.namespace import Array, Scalar, compiled, epsilon, float_type, namespace
from .._arrays.pytree import Pytree, static
from .._arrays.supervision import permitted
from .._fields.abstract import Jet
from .goals import Goal
from .landscape import Effort, Landscape
from .step import Memory, Place, Settings, Step, step

FIRST_RADIUS = 0.5  # Bandwidths. Within it, no field has had room to turn far.
TIGHT_STEP_ERROR = 1e-4  # Where the path itself is wanted, and not only its end.
DRAFT_TOLERANCE = 0.05  # A draft takes a flow to have arrived when so little is left of it.
PATIENCE = 12  # Steps in which a flow must rise by more than rounding. If not, it is on a plateau.
POWERS = 2  # Of the curvature, in a loose step in many columns. More change no label.


VECTORS = "last", "expected", "across"  # Those of a flow's memory, which turn with the surface.


class Flows(NamedTuple):
    position: Float[Array, "m d"]
    height: Float[Array, " m"]  # At the last evaluation, one short step earlier.
    error: Float[Array, " m"]  # The rounding error of `height`.
    earlier: Float[Array, " m"]  # The height when the steps were last a multiple of the patience.
    converged: Bool[Array, " m"]
    steps: Int[Array, " m"]
    rising: Int[Array, " m"]  # Free directions that curve upward; -1 if f is not finite.
    memory: Memory
    notes: Any  # Whatever a watcher keeps for each flow.


Watcher = Callable[[Flows, Array, Jet], tuple[Flows, Array]]
"""Is shown flows after a step, which of them began it well, and the jet. Says which may stop."""


Evaluator = Callable[[Flows, Array], Jet]


def resolution() -> float:
    """Two extrema nearer than this differ from the saddle between them by less than rounding."""
    return epsilon() ** 0.25


def start_flows(
    starts: Float[Array, "m d"],
    notes: Any = None,
    across: Scalar = 0,
    radius: Scalar = FIRST_RADIUS,
    longest: Scalar = np.inf,
) -> Flows:
    xp, (m, d) = namespace(starts), starts.shape

    vector, number = (partial(xp.full, shape, dtype=float_type()) for shape in ((m, d), m))
    memory = Memory(
        vector(0), vector(0), number(0), number(radius), number(longest), vector(across)
    )
    height, count = xp.zeros(m, starts.dtype), xp.zeros(m, np.int32)
    return Flows(starts, height, height, height - np.inf, count > 0, count, count, memory, notes)


def follow(
    land: Landscape,
    flows: Flows,
    mask: Bool[Array, " m"],
    *,
    polish: bool = False,
    watch: Watcher | None = None,
    most_steps: Scalar | None = None,
    step_error: float | None = None,
    goal: Goal = Goal.EXTREMUM,
    evaluate: Evaluator | None = None,
) -> Flows:
    """Climb until each flow arrives: near enough to tell where, or with `polish`, to rounding.

    With `evaluate`, each flow can climb its own variant of the field.
    """
    xp, d, field = namespace(mask), flows.position.shape[1], land.field
    # The last step is a Newton step, which squares the error that is left.
    draft = land.effort is Effort.DRAFT
    tolerance = epsilon() ** 0.5 if polish else DRAFT_TOLERANCE if draft else resolution() / 2
    step_error = step_error or land.effort.scaled(land.course.step_error)
    tails, normals = float(land.course.tail_curvature), field.frame.normals
    settings = Settings(float(land.direction), step_error, goal.value, tails, normals)
    # Enough to cross the box along its edges in quarter bandwidths. Past 1,000, steps are long.
    usual = 500 + 4 * xp.minimum((land.domain.upper - land.domain.lower).sum(), 1000)
    most = usual if most_steps is None else most_steps

    loose = settings.climbs and step_error >= land.course.loose_error and not polish
    powers = POWERS if loose and d > POWERS + 4 else 0
    rules = _Rules(settings, tolerance, xp.asarray(most, float), powers)
    shared = watch is None and evaluate is None  # A trace compiles such a loop once.
    climb = partial(_shared_climb if shared else _climb, land, rules, watch, evaluate)
    if xp is np:
        progress.announce(int(mask.sum()))
    width = 2 * d * d + 10 * d + 20
    return in_blocks(lambda block, real: climb(block, permitted(real)), flows, mask, width)


class _Rules(Pytree):
    settings: Settings
    tolerance: Scalar
    most_steps: Scalar
    powers: int = static()


def _climb(
    land: Landscape,
    rules: _Rules,
    watch: Watcher | None,
    evaluate: Evaluator | None,
    flows: Flows,
    active: Array,
) -> Flows:
    def advance(state: tuple[Flows, Array], real: Array) -> tuple[Flows, Array]:
        flows = state[0]
        jet = evaluate(flows, real) if evaluate else land.field.jet(flows.position, real)
        moved, accepted = _advance(land, rules, flows, jet, real)
        stop = moved.converged | (moved.rising < 0) | (moved.steps >= rules.most_steps)
        if watch is not None:
            moved, enough = watch(moved, accepted & real, jet)
            stop = stop | enough
        if namespace(stop) is np:
            progress.advance(int(stop.sum()))
        return moved, ~stop

    return loop(lambda s: s[1].any(), lambda s: changed(advance, s, s[1]), (flows, active))[0]


_shared_climb = compiled()(_climb)


def _advance(
    land: Landscape, rules: _Rules, flows: Flows, jet: Jet, real: Array
) -> tuple[Flows, Bool[Array, " m"]]:
    """Step once. Also says which points were on the flow."""
    xp, z, settings, powers = namespace(real), flows.position, rules.settings, rules.powers
    (height, error), frame = land.field.heights(jet), land.field.frame
    # A position that is itself rounded can come no nearer than that.
    tolerances = rules.tolerance + 2 * xp.finfo(z.dtype).eps * xp.sqrt(squared_norm(z))
    lengths = jet.reach, xp.ones_like(jet.reach) if jet.width is None else jet.width
    walls, d = land.domain.to_walls(z), z.shape[1]
    curvature = frame.held(jet.curvature, z, -land.direction)
    here = Place(jet.gradient, curvature, jet.gradient_error, *lengths, *walls, tolerances)
    tile = tuning().rows >> min((d - 1) // 8, 3)  # So that a tile of Hessians stays in the cache.
    cost = 5e-7 + (d**2 * 1e-8 if powers else d**3 * 2.5e-9)
    new = map_rows(step, settings, (here, flows.memory), real, tile, (powers,), seconds=cost)
    sound = xp.isfinite(height + squared_norm(jet.gradient * 0) + squared_norm(new.move))
    if xp is not np or not sound.all():
        other = _retreat(land, flows, xp.isfinite(height), settings.climbs)
        new = jax.tree.map(lambda a, b: xp.where(sound, a.T, b.T).T.astype(a.dtype), new, other)
    height, due = land.direction * height, (flows.steps % PATIENCE == 0) & new.accepted
    climbs = settings.climbs & (flows.steps >= land.course.creeps_after)
    stalled = due & climbs & (abs(height - flows.earlier) <= error)
    # A flow that is only kept back by a region where f is not finite has not arrived.
    earlier = xp.where(xp.isfinite(height), xp.where(due, height, flows.earlier), -np.inf)
    position = land.domain.move(z, new.move)
    carried = {name: frame.carried(getattr(new.memory, name), z, position) for name in VECTORS}
    moved = Flows(
        *(position, height, error, earlier, new.arrived | stalled),
        *(flows.steps + 1, new.rising, new.memory._replace(**carried), flows.notes),
    )
    return moved, new.accepted


def _retreat(land: Landscape, flows: Flows, finite: Array, climbs: bool) -> Step:
    """Where the derivatives are not finite, the last step is taken back and tried shorter.

    If the height is `finite` there, it is a cusp. A climb that has closed in on it has arrived,
    and one that starts on it is nudged off.
    """
    xp, z, old = namespace(finite), flows.position, flows.memory
    came, first = length(old.last), finite & (flows.steps == 0)
    arrived = finite & climbs & ~first & (old.radius < resolution() ** 2) & ~land.domain.on_face(z)
    nudge = resolution() ** 2 * generic_directions(z.shape[1], 1).T
    move = xp.where(first[:, None], nudge, -old.last) * ~arrived[:, None]
    radius = xp.where(first, old.radius, came / 4)
    memory = old._replace(last=0 * old.last, rate=0 * old.rate, radius=radius)
    return Step(move, memory, arrived, finite & False, 1 * (arrived | first | (came > 0)) - 1)
