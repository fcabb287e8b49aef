"""Planes in the cells of a complex, as regressions and signatures have them."""

from jaxtyping import Float

from .._arrays.entry import entry
from .._arrays.namespace import Array, constant, for_call
from .._arrays.precise import Precise, precise
from .._arrays.rows import take
from .._inputs.arguments import as_queries
from .._inputs.types import Data
from .._topology.complex import MorseSmale
from .cell_fit import CellFit


@entry()
def piecewise(ms: MorseSmale, fit: CellFit, points: Data, name: str) -> Float[Array, " m"]:
    x, _ = as_queries(points, ms.field.dimension, fit.columns, name)
    fit, labels = for_call(fit, x), ms.predict(x)
    return fit._heights(ms.field.frame.near(precise(x), take(fit.centres, labels)), labels)


def unwrapped(ms: MorseSmale, x: Precise, k: int) -> Precise:
    """The points of a complex, so turned that no seam of a period runs through a cell's plane."""
    frame = ms.field.frame
    return frame.near(x, take(constant(frame.centres(x, ms.labels, k)), ms.labels))
