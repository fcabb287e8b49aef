"""All that flows and searches need to know of the kind of field that they run on."""

import math
from typing import NamedTuple

# Between these, the ascent of a rough density ends in another basin once in a thousand times.
FEW_COLUMNS, MANY_COLUMNS = 4.5, 16


class Course(NamedTuple):
    """How to flow on a field in one direction. The defaults assume nothing about it."""

    step_error: float = 0.005  # To aim for in one step, in bandwidths.
    exit_error: float = 0.02  # The same on the way off a saddle, which attracts its neighbours.
    loose_error: float = 0.02  # A step that may err by so much needs few of the curvature's axes.
    cost: int = 8  # The evaluations that a start takes, against those of a density's ascent.
    trail: int = 24  # Bins that a flow remembers.
    # Stamps that a bin needs. Flows that fan out can run beside a boundary for a long way,
    # with a chance to adopt the wrong label at every step.
    witnesses: int = 6
    creeps_after: float = 0  # Steps after which a flow that no longer rises has arrived.
    plateaus: bool = True  # Whether ends that lie apart can be one extremum.
    thorough: bool = True  # Whether passes must be looked for far from the starts, too.
    tail_curvature: float = 0  # Far out, that of the log of the field's size, or 0 if unknown.
    farthest: float = math.inf  # The reach at which the field has vanished in any precision.
    hidden_dips: bool = True  # Whether a long chord can be flat but for a dip near its end.


DETAILED = Course(step_error=0.003)
"""A field as rough as a terrain, whose flows pass beside hundreds of boundaries."""

GAUSSIANS = Course(tail_curvature=1, farthest=100, hidden_dips=False)
"""Any sum of Gaussians, such as a difference of densities."""

AWAY_FROM_MASS = GAUSSIANS._replace(
    step_error=0.001, exit_error=0.1, cost=32, creeps_after=math.inf, plateaus=False
)
"""These flows fan out, and magnify their errors. Only a lattice makes a density flat."""

TOWARD_MASS = AWAY_FROM_MASS._replace(
    step_error=0.02, cost=1, trail=6, witnesses=2, creeps_after=96, thorough=False
)
"""These converge and forget their errors, nearly all within 96 steps. Passes lie among the data."""


def toward_mass(columns: int) -> Course:
    """With more columns, an ascent passes between more kernels, and so beside more boundaries."""
    if columns < FEW_COLUMNS:
        return TOWARD_MASS
    error = TOWARD_MASS.step_error * (FEW_COLUMNS / min(columns, MANY_COLUMNS)) ** 2
    return TOWARD_MASS._replace(step_error=error, loose_error=error, witnesses=Course().witnesses)
