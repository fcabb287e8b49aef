"""The energy test of whether two samples come from one distribution."""

from jaxtyping import Float, PRNGKeyArray

from .._arrays import progress
from .._arrays.draws import deal
from .._arrays.entry import entry
from .._arrays.keys import scrambled
from .._arrays.namespace import Array, constant, for_call, namespace
from .._arrays.precise import about_middle
from .._inputs.arguments import as_count, as_key, as_two_samples
from .._inputs.types import Data
from .._summaries import Result, Table
from .._sums.energies import energies
from .evidence import tail_shares


class EnergyTest(Result):
    """The result of `energy_test`.

    Attributes:
        distance: 2 mean‖x − y‖ − mean‖x − x′‖ − mean‖y − y′‖, self-pairs included.
        p_value: (1 + the permutations at least as far apart) / (1 + all that were drawn).
    """

    distance: Float[Array, ""]
    p_value: Float[Array, ""]

    def _tables(self) -> list[Table]:
        columns = dict(distance=self.distance[..., None], p_value=self.p_value[..., None])
        return [Table("Energy test", 1, columns)]


@entry()
def energy_test(x: Data, y: Data, *, key: PRNGKeyArray, n_permutations: int = 999) -> EnergyTest:
    """The permutation test of the energy distance, in the data's units.

    That is 2 mean‖x − y‖ − mean‖x − x′‖ − mean‖y − y′‖. One wild row can dominate it, as it cannot
    `two_sample_test`. Time grows as (n + m)² × `n_permutations`, and memory as (n + m) ×
    `n_permutations`.

    Args:
        x: a sample of shape (n, d), as an array, a list or a frame.
        y: a second one, of shape (m, d).
        key: a JAX random key.
        n_permutations: how many to draw.

    Returns:
        The distance and its p-value.

    Raises:
        ValueError: if the samples differ in their columns, or a value is not finite.
        TypeError: if `key` is not a JAX random key.

    Source:
        The test of Székely and Rizzo.

    Example:
        >>> import jax, msjax
        >>> float(msjax.energy_test([0, 2], [1, 5], key=jax.random.key(0)).distance.round(4))
        2.0
    """
    count = as_count(n_permutations, "n_permutations")
    (sample, in_x), key = as_two_samples(x, y), as_key(key)
    pooled, in_x = for_call((about_middle(sample.values, key)[1], in_x), key)
    xp, order = namespace(pooled), scrambled(len(pooled))  # Mixed, the true sums round no worse.
    with progress.reporting("energy_test"):
        deals = deal(key, in_x[order], xp.zeros(len(order), int), 1, count)
        (distances,) = energies(deals, pooled[order])
    return EnergyTest(xp.maximum(distances[0], 0), tail_shares(constant(distances)))
