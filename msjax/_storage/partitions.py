"""Clusterings and complexes as records: extrema, the passes between them, and each row's basin."""

from typing import Any, cast

import numpy as np

from .._arrays.algebra import matmul
from .._arrays.capacity import Capacity
from .._arrays.namespace import Array
from .._arrays.order import spatial_order
from .._arrays.precise import precise
from .._arrays.rows import scatter, take, unsort
from .._arrays.tiling import with_blank
from .._fields.density import Density
from .._fields.field import Field
from .._fields.survey import Texture
from .._flow.extrema import Extrema
from .._flow.landscape import Effort, Landscape, landscape
from .._statistics.clustering import Clustering, clustering_of
from .._statistics.regression.cuts import Cuts
from .._statistics.regression.planes import Scale
from .._statistics.regression.regions import Regions
from .._statistics.tree import Tree
from .._topology.basins import Basins
from .._topology.chords import Landmarks
from .._topology.complex import ANY_SIZE, MorseSmale, complex_of
from .._topology.merging import Edges
from .._topology.partition import Partition
from .._topology.passes import Passes
from .._topology.side import Side, survivors
from .._topology.simplification import Thresholds
from .archive import Record
from .fields import field_from, field_record


def partition_record(result: Partition) -> Record:
    land, (persistence, min_size) = result._sides[0].basins.land, result._thresholds
    bounds = land.domain.corners if land.field.frame.axes is None else None
    found: Record = dict(field=field_record(result.field), bounds=bounds, exact=land.exact)
    found |= dict(
        persistence=persistence, min_size=min_size, sides=[*map(_side_record, result._sides)]
    )
    if isinstance(result, Clustering):
        return dict(
            kind="clustering",
            **found,
            tree=result._tree and _tree_record(result._tree, result._basins),
        )
    found = dict(kind="complex", **found, points=cast(MorseSmale, result).points)
    if isinstance(result, Regions):
        cuts, scale = result._cuts, result._scale
        own: Record = dict(
            labels=result.labels, cells=result.cells, cell_of_piece=result._cell_of_piece
        )
        own["cuts"] = cuts and dict(
            columns=cuts.columns, thresholds=cuts.thresholds, below=cuts.below
        )
        found["regions"] = own | dict(origin=scale.origin.whole, unit=scale.unit)
    return found


def partition_from(r: Record, given: Field | None) -> Partition:
    f, thresholds = field_from(r["field"], given), Thresholds(r["persistence"], r["min_size"])
    bounds = None if r["bounds"] is None else precise(r["bounds"])
    land = landscape(f, bounds, Effort.EXACT if r["exact"] else Effort.AUTO)
    if r["kind"] == "clustering":
        f = cast(Density, f)
        side = _side_from(r["sides"][0], land, land.domain.clip(f.points), f.order, f.weights)
        return clustering_of(
            side, r["tree"] and _tree_from(r["tree"], f.order), thresholds, Capacity()
        )
    z = land.domain.enter(x := precise(r["points"]))
    rows = z[order := spatial_order(z)], order, np.ones(len(z))
    sides = [
        _side_from(side, land.facing(way), *rows)
        for side, way in zip(r["sides"], (1, -1), strict=True)
    ]
    ms = complex_of(sides, x, thresholds, ANY_SIZE)
    if (own := r.get("regions")) is None:
        return ms
    cuts = own["cuts"] and Cuts(*(own["cuts"][name] for name in ("columns", "thresholds", "below")))
    return Regions.of(
        ms,
        own["labels"],
        own["cells"],
        own["cell_of_piece"],
        cuts,
        Scale(precise(own["origin"]), own["unit"]),
    )


def _side_record(side: Side) -> Record:
    basins, frame = side.basins, side.basins.land.field.frame
    nodes = take(basins.nodes, np.flatnonzero(basins.nodes.valid))
    passes = take(basins.passes, np.flatnonzero(basins.passes.valid))
    marks, k = take(basins.marks, np.flatnonzero(basins.marks.labels >= 0)), len(nodes.valid)

    def places(part: Extrema | Passes) -> Record:
        return dict(points=frame.to_data(part.points), heights=part.heights, errors=part.errors)

    across = matmul(frame.tangents(passes.points), passes.across[..., None])[..., 0]
    return dict(
        basins=basins.labels,
        extrema=dict(**places(nodes), weights=basins.weights[:k], merged=side.label_of_node[:k]),
        passes=dict(**places(passes), ends=passes.ends, across=across, is_saddle=passes.is_saddle),
        landmarks=dict(
            points=frame.to_data(marks.points), basins=marks.labels, is_extremum=marks.is_extremum
        ),
    )


def _side_from(
    r: Record, land: Landscape[Any], starts: Array, order: Array, weights: Array
) -> Side:
    frame, extrema, passes, marks = land.field.frame, r["extrema"], r["passes"], r["landmarks"]

    def inside(part: Record) -> Array:
        return land.domain.clip(frame.from_data(part["points"]))

    def heights(part: Record) -> tuple[Array, Array]:
        return part["heights"], part["errors"]

    merged, z = extrema["merged"], inside(passes)
    across = matmul(passes["across"][:, None], frame.tangents(z))[:, 0]
    nodes = Extrema(inside(extrema), *heights(extrema), np.ones(len(merged), bool))
    edges = Passes(
        passes["ends"], z, across, *heights(passes), passes["is_saddle"], np.ones(len(z), bool)
    )
    graph = with_blank((nodes, extrema["weights"], edges))
    marks = Landmarks(inside(marks), marks["basins"], marks["is_extremum"])
    basins = Basins(land, starts, order, (weights > 0).sum(), None, *graph, marks, r["basins"])
    merged, everyone = np.r_[merged, -1], np.arange(len(merged) + 1)
    highest = scatter(0 * merged + len(merged), merged, everyone, "min", merged >= 0)
    return survivors(basins, np.where(merged < 0, everyone, highest[merged]), Capacity())


def _tree_record(tree: Tree, basins: Basins) -> Record:
    merges, k = int(tree.leaf_count) - 1, int(basins.nodes.valid.sum())
    found: Record = dict(leaves=tree.leaf_of_node[:k], tops=tree.tops[: merges + 1])
    found |= dict(
        ends=tree.edges.ends[:merges],
        strengths=tree.strengths[:merges],
        scores=tree.scores[:merges],
    )
    found |= dict(dimension=tree.texture.dimension, observation=tree.texture.observation)
    return found | dict(heights=unsort(tree.heights, basins.order))


def _tree_from(r: Record, order: Array) -> Tree:
    merges = Edges(r["ends"], np.ones(len(r["ends"]), bool)), r["strengths"], r["scores"]
    texture, leaves = Texture(r["dimension"], r["observation"]), np.r_[r["leaves"], -1, -1]
    return Tree(leaves, r["tops"], *with_blank(merges), r["heights"][order], texture)
