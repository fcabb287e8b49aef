"""Principal axes, and classical multidimensional scaling."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .algebra import matmul, ratio
from .entry import entry
from .keys import generic_directions
from .namespace import Array, compiled, constant, epsilon, namespace


def principal_axes(
    points: Float[Array, "n d"], weights: Float[Array, " n"], count: int
) -> Float[Array, "d count"]:
    """The directions in which the points lie farthest from 0."""
    xp = namespace(points, weights)
    scaled = ratio(points, constant(abs(points.T * (weights > 0)).max()))
    scatter = matmul(scaled.T * weights, scaled)
    axes = (np.linalg.eigh if xp is np else _eigh)(scatter)[1]
    axes = axes * xp.where(matmul(generic_directions(len(axes), 1).T, axes) < 0, -1, 1)
    return axes[:, ::-1][:, :count]


@jax.custom_jvp
def _eigh(matrix: Float[Array, "d d"]) -> tuple[Array, Array]:
    values, axes = jnp.linalg.eigh(matrix)
    return values, axes


@_eigh.defjvp
@entry()
def _turning(primals: tuple[Array], dots: tuple[Array]) -> tuple[Any, Any]:
    """Two axes of equal spread are undefined, so they do not turn into each other."""
    values, axes = _eigh(*primals)
    gaps, change = values - values[:, None], matmul(matmul(axes.T, dots[0]), axes)
    turn = change * ratio(abs(gaps) > 100 * epsilon() * values[-1], gaps)
    return (values, axes), (jnp.diag(change), matmul(axes, turn))


@compiled()
def in_the_plane(points: Float[Array, "n d"], weights: Float[Array, " n"]) -> Float[Array, "n 2"]:
    """The plane that keeps the distances of the points best: their first two principal axes."""
    points = namespace(points, weights).pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    centred = points - ratio(matmul(weights, points), weights.sum())
    return matmul(centred, principal_axes(centred, weights, 2))
