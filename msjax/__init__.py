"""Statistics with the Morse-Smale complex, in JAX."""

import importlib
from types import ModuleType

from . import datasets
from ._fields.array import grid_field
from ._fields.density import Density, kde
from ._fields.domains import Box, Sphere
from ._fields.field import Field
from ._fields.function import field
from ._fields.placing import select_bandwidth
from ._fields.regression import KernelRegression, kernel_regression
from ._flow.flows import Flow, flow, flow_lines
from ._statistics.bootstrap import Bootstrap, bootstrap
from ._statistics.cell_fit import CellFit, fit_cells
from ._statistics.clustering import Clustering
from ._statistics.compare_groups import compare_groups
from ._statistics.comparison import GroupComparison
from ._statistics.difference import DensityDifference, density_difference
from ._statistics.energy import EnergyTest, energy_test
from ._statistics.mode_clustering import mode_clustering
from ._statistics.regression.fitting import morse_smale_regression
from ._statistics.regression.result import MorseSmaleRegression
from ._statistics.signature import Signature, signature
from ._statistics.tree import MergeTree
from ._statistics.two_sample import TwoSampleTest, two_sample_test
from ._storage.results import load, save
from ._topology.boundary import Boundary, boundary
from ._topology.complex import MorseSmale, morse_smale
from ._topology.ridges import Ridges, ridges
from ._topology.saddles import Saddles, saddles
from ._topology.skeleton import Skeleton, skeleton
from ._topology.stability import Stability, projected_hessian, stability

__version__ = "0.3.2"
__all__ = [
    "Bootstrap",
    "Boundary",
    "Box",
    "CellFit",
    "Clustering",
    "Density",
    "DensityDifference",
    "EnergyTest",
    "Field",
    "Flow",
    "GroupComparison",
    "KernelRegression",
    "MergeTree",
    "MorseSmale",
    "MorseSmaleRegression",
    "Ridges",
    "Saddles",
    "Signature",
    "Skeleton",
    "Sphere",
    "Stability",
    "TwoSampleTest",
    "bootstrap",
    "boundary",
    "compare_groups",
    "datasets",
    "density_difference",
    "energy_test",
    "field",
    "fit_cells",
    "flow",
    "flow_lines",
    "grid_field",
    "kde",
    "kernel_regression",
    "load",
    "mode_clustering",
    "morse_smale",
    "morse_smale_regression",
    "projected_hessian",
    "ridges",
    "saddles",
    "save",
    "select_bandwidth",
    "signature",
    "skeleton",
    "stability",
    "two_sample_test",
]


def __getattr__(name: str) -> ModuleType:
    """`plot` and `estimators` need extras, so they are imported on use."""
    if name in ("plot", "estimators"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
