"""What every Gaussian sum is, however it is computed."""

import abc
import enum

from jaxtyping import Bool, Float

from .._arrays.namespace import Array
from .._arrays.pytree import Pytree, static
from .moments import LogSum
from .tiles import Tiles


class Accuracy(enum.Enum):
    """The error allowed in the log of a sum, for a lone source in the worst place."""

    FLOW = 1e-2  # Enough to tell which way a point goes. Typical errors are 100 times less.
    TAILS = 1.2e-2  # The same for flows that leave the data, where only a fine grid is that good.
    VALUE = 7e-4  # With the tiles that are skipped, this keeps the promise of 1e-3.
    ROUNDING = 0.0


class GaussianSum(Pytree):
    """Σ w exp(-a |z - x|² / 2) over some sources."""

    tiles: Tiles
    accuracy: Accuracy = static()
    every_pair: bool = static()
    extent: int = static()  # Bandwidths that the bulk spans, or 0 if that is not known.

    stays_on_device = True

    @abc.abstractmethod
    def __call__(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int) -> LogSum:
        """The log of the sum where `mask` holds, with so many derivatives."""

    @property
    def size(self) -> int:
        return self.tiles.log_weights.size
