"""Derivatives of critical points, by the implicit function theorem."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from .._arrays.namespace import Array, compiled, constant, epsilon, matmul, namespace
from .._fields.field import map_plainly, with_tangents_of
from .landscape import Landscape, pressed_faces, touching_distance


def differentiable(
    land: Landscape, points: Float[Array, "m d"], heights: Float[Array, " m"]
) -> tuple[Float[Array, "m d"], Float[Array, " m"]]:
    """The same critical points and heights, which now move with the field and the box."""
    if namespace(points) is np:
        return points, heights
    return with_tangents_of(_moved, lambda _, *found: found, land, points, heights)


@compiled()
def _moved(land: Landscape, points: Array, _: Array) -> tuple[Array, Array]:
    def height(z: Array) -> Array:
        return land.sign * land.field.height(z)

    def one(z: Array) -> tuple[Array, Array]:
        # The residual is the gradient along the free directions, and the distance from
        # the faces that hold the point. One Newton step has the root's derivative.
        normals = land.field.frame.normals
        gradient, (below, above) = jax.grad(height)(z), land.room(z)
        at_lower, at_upper = below < touching_distance(), above < touching_distance()
        fixed = constant(normals) if normals is not None else None
        faces = (a[:, None] for a in (at_lower, at_upper))
        pressed = pressed_faces(fixed, constant(gradient)[:, None], jnp.zeros(1), *faces)[0][:, 0]
        rows = jnp.eye(len(z)) if normals is None else normals
        dual = jnp.linalg.inv(rows).T  # Row j moves along every face but those of column j.
        residual = jnp.where(pressed, jnp.where(at_lower, below, -above), matmul(dual, gradient))
        slope = constant(jnp.where(pressed[:, None], rows, matmul(dual, jax.hessian(height)(z))))
        # Rows are balanced first. A flat direction, where the root is undefined, stays still.
        size = jnp.maximum(abs(slope).max(1), 1e-30)
        inverse = jnp.linalg.pinv(slope / size[:, None], rtol=10 * epsilon())
        z = z - matmul(inverse, (residual - constant(residual)) / size)
        return z, height(z)

    return map_plainly(one, constant(points))
