"""Statistics with the Morse-Smale complex, in JAX."""

from . import datasets
from ._fields.bandwidth import select_bandwidth
from ._fields.density import Density, kde
from ._fields.field import Field
from ._fields.function import field
from ._fields.regression import KernelRegression, kernel_regression
from ._flow.flows import Flow, flow, flow_lines
from ._statistics.clustering import Clustering, mode_clustering
from ._statistics.least_squares import CellFit, fit_cells
from ._statistics.regression import MorseSmaleRegression, morse_smale_regression
from ._topology.boundary import Boundary, boundary
from ._topology.complex import MorseSmale, morse_smale
from ._topology.saddles import Saddles, saddles
from ._topology.stability import Stability, projected_hessian, stability

__all__ = [
    "Boundary",
    "Clustering",
    "Density",
    "Field",
    "Flow",
    "MorseSmale",
    "Saddles",
    "Stability",
    "boundary",
    "datasets",
    "field",
    "flow",
    "flow_lines",
    "kde",
    "mode_clustering",
    "morse_smale",
    "projected_hessian",
    "saddles",
    "select_bandwidth",
    "stability",
]
