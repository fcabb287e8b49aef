"""Derivatives of critical points, by the implicit function theorem."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays.algebra import matmul
from .._arrays.autodiff import map_plainly
from .._arrays.entry import entry
from .._arrays.namespace import Array, compiled, constant, epsilon, namespace
from .domain import pressed_faces, touching_distance
from .landscape import Landscape


def differentiable(
    land: Landscape, points: Float[Array, "m d"], heights: Float[Array, " m"]
) -> tuple[Float[Array, "m d"], Float[Array, " m"]]:
    """The same critical points and heights, which now move with the field and the box."""
    if namespace(points) is np:
        return points, heights
    return _found(*jax.tree.map(jnp.asarray, (land, points, heights)))


@jax.custom_jvp
def _found(land: Landscape, points: Array, heights: Array) -> tuple[Array, Array]:
    return points, heights


@_found.defjvp
@entry()
def _motion(primals: tuple[Any, ...], dots: tuple[Any, ...]) -> tuple[Any, Any]:
    """It is taken at points that move in their turn, so derivatives of any order are right."""
    land, found = primals[0], _found(*primals)
    return found, jax.jvp(lambda moved: _stepped(land, moved, found[0]), (land,), dots[:1])[1]


@compiled()
def _stepped(land: Landscape, moved: Landscape, points: Array) -> tuple[Array, Array]:
    """One Newton step toward the critical points of `moved`, which has their first derivative."""

    def one(z: Array) -> tuple[Array, Array]:
        at_lower, at_upper = (room < touching_distance() for room in land.domain.to_walls(z))
        normals, gradient = constant((land.field.frame.normals, jax.grad(_height)(z, land)))
        columns = gradient[:, None], jnp.zeros(1), at_lower[:, None], at_upper[:, None]
        pressed = pressed_faces(normals, *columns)[0][:, 0]

        # Across a curved surface, a spring holds the point.
        curved = land.field.frame.rank > land.field.frame.freedom
        stiffness = abs(jax.hessian(_height)(*constant((z, land)))).max() if curved else 0

        def residual(z: Array, land: Landscape) -> Array:
            """The gradient along the free directions, and the distance from the holding faces."""
            normals, (below, above) = land.field.frame.normals, land.domain.to_walls(z)
            gradient = jax.grad(_height)(z, land)
            if normals is not None:  # Entry j is along every face but those of column j.
                gradient = matmul(jnp.linalg.inv(normals).T, gradient)
            gradient = gradient + stiffness * (land.field.frame.onto(z) - z)
            return jnp.where(pressed, jnp.where(at_lower, below, -above), gradient)

        slope, change = jax.jacfwd(residual)(z, land), residual(z, moved) - residual(z, land)
        # Rows are balanced first. A flat direction, where the root is undefined, stays still.
        size = constant(jnp.maximum(abs(slope).max(1), 1e-30))
        z = z - matmul(jnp.linalg.pinv(slope / size[:, None], rtol=10 * epsilon()), change / size)
        return z, _height(z, moved)

    return map_plainly(one, points)


def _height(z: Float[Array, " d"], land: Landscape) -> Float[Array, ""]:
    return land.direction * land.field.height(land.field.frame.onto(z))
