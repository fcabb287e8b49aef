"""Pictures of results. Each function takes a result and an optional `ax`, and returns the axes."""

from .._extras import extra

extra("matplotlib", "matplotlib")

from ._bandwidths import bandwidths  # noqa: E402
from ._columns import heatmap, pairs  # noqa: E402
from ._comparison import comparison  # noqa: E402
from ._curves import ridges, skeleton  # noqa: E402
from ._diagrams import persistence  # noqa: E402
from ._graphs import difference, signature  # noqa: E402
from ._partitions import cells, clusters  # noqa: E402
from ._regression import regression  # noqa: E402
from ._tree import tree  # noqa: E402

__all__ = [
    "bandwidths",
    "cells",
    "clusters",
    "comparison",
    "difference",
    "heatmap",
    "pairs",
    "persistence",
    "regression",
    "ridges",
    "signature",
    "skeleton",
    "tree",
]
