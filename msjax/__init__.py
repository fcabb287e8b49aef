"""Statistics with the Morse-Smale complex, in JAX."""

from ._fields.bandwidth import select_bandwidth
from ._fields.density import Density, kde
from ._fields.field import Field
from ._fields.function import field
from ._flow.flows import Flow, flow, flow_lines
from ._statistics.clustering import Clustering, mode_clustering
from ._topology.complex import MorseSmale, morse_smale
from . import datasets
