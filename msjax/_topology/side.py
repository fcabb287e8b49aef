"""One side of a complex: what is left of its basins after merging."""

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays.capacity import Capacity, count_of
from .._arrays.loops import search
from .._arrays.namespace import Array, Count, namespace
from .._arrays.precise import Precise
from .._arrays.pytree import Pytree
from .._arrays.rows import renumbering, take
from .._fields.field import Field
from .._flow.implicit import differentiable
from .basins import Basins, nodes_reached
from .merging import merge, to_higher


class Side[F: Field](Pytree):
    """The descending or the ascending manifolds, with their extrema in the data's units."""

    basins: Basins[F]
    label_of_node: Int[Array, " k+1"]  # The last entry is -1, for the label -1.
    positions: Precise
    heights: Float[Array, " s"]
    saddle_heights: Float[Array, " s"]
    values: Float[Array, " s"]
    persistence: Float[Array, " s"]
    count: Count

    @property
    def labels(self) -> Int[Array, " n"]:
        return self.label_of_node[self.basins.labels]

    def labels_of(self, nodes: Int[Array, "*m"]) -> Int[Array, "*m"]:
        """The merged label of each node. One that is unknown, or -1, gets -1."""
        return self.label_of_node[namespace(nodes).minimum(nodes, len(self.label_of_node) - 1)]

    def reached(self, z: Float[Array, "m d"]) -> tuple[Int[Array, " m"], Bool[Array, " m"]]:
        """The label that each new start reaches, or -1 if no old one did, and if it arrived."""
        nodes, converged = nodes_reached(self.basins, z)
        return self.labels_of(nodes), converged


def survivors[F: Field](basins: Basins[F], owner: Int[Array, " k"], capacity: Capacity) -> Side[F]:
    """The extrema that own the merged basins."""
    xp, land, nodes, passes = namespace(owner), basins.land, basins.nodes, basins.passes
    exits = search(lambda edges, owner: merge(edges, owner, to_higher).exits, basins.edges, owner)
    alive = (owner == xp.arange(len(owner))) & (basins.weights > 0)
    (rows, real), count = capacity.select(alive), count_of(alive)
    label_of_node = renumbering(rows, real, len(owner))[xp.append(owner, np.int32(-1))]

    exits, rows = take(exits, rows), xp.where(real, rows, 0)
    points, heights = differentiable(land, *take((nodes.points, nodes.heights), rows))
    saddles = differentiable(land, *take((passes.points, passes.heights), exits))[1]
    drop = land.field.difference(land.direction * heights, land.direction * saddles)
    found = (
        label_of_node,
        jax.tree.map(lambda a: xp.where(real[:, None], a, 0), land.field.frame.position(points)),
        xp.where(real, heights, 0),
        xp.where(real & (exits >= 0), saddles, 0),
        xp.where(real, land.value(heights), 0),
        xp.where(real, xp.where(exits >= 0, drop, np.inf), 0),
        count,
    )
    return Side(basins, *capacity.checked(found, count))
