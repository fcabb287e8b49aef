"""What a flow is after. Each goal has a rule, which makes that kind of critical point attract.

Ascent and descent are one rule, on the field and on its negative. Points lie along the last axis.
"""

import enum
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float

from .._arrays.namespace import Array

LEAST_MATCH = 0.2  # The cosine below which a rising axis is another way, not the last one turned.


class Goal(enum.IntEnum):
    EXTREMUM = 0
    SADDLE = 1
    CRITICAL_POINT = 2


class Aim(NamedTuple):
    """A linearised flow, in the coordinates of the curvature's eigenvectors."""

    pull: Float[Array, "d m"]  # The gradient.
    rates: Float[Array, "d m"]  # The eigenvalues.
    across: Float[Array, "d m"]  # In a search for a saddle, the way across it.


def aimed(goal: int, flow: Aim, rising: Bool[Array, "d m"]) -> Aim:
    """The goal is no part of the program's shape, so that one compilation serves all."""
    rules = flow, _to_saddle(flow, rising), _to_critical_point(flow)
    return jax.tree.map(partial(lax.select_n, goal), *rules)


def _to_saddle(flow: Aim, rising: Bool[Array, "d m"]) -> Aim:
    """Go downhill across the saddle and uphill along it.

    The way across is the rising axis nearest to the last one. Where none rises, it is kept.
    """
    pull, rates, way = flow
    match = jnp.where(rising, abs(way), 0)
    chosen = (match == match.max(0)) & (match > LEAST_MATCH)
    way = jnp.where(chosen.any(0), chosen * jnp.sign(way), way)
    way = way / jnp.maximum(jnp.sqrt((way * way).sum(0)), 1e-9)
    return Aim(pull - 2 * way * (way * pull).sum(0), jnp.where(chosen, -rates, rates), way)


def _to_critical_point(flow: Aim) -> Aim:
    """Go downhill along every axis that rises, which leads to the nearest of any index."""
    return Aim(jnp.where(flow.rates > 0, -flow.pull, flow.pull), -abs(flow.rates), flow.across)
