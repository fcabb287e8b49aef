"""Tests in which the rows are independent, and are permuted among the groups."""

import jax
from jaxtyping import Float, PRNGKeyArray

from .._arrays.algebra import ratio
from .._arrays.draws import Deals, deal_groups
from .._arrays.namespace import Array, namespace
from .._arrays.rows import take
from .._fields.ranges import tamed
from .._sums.energies import coarse_energies
from .cells import Cells
from .evidence import PValues, combined, features, moment_evidence, surprise, tail_shares

# The global energy distance weighs this much for each cell, beside 1 for each statistic of a cell,
# so that it keeps about 40% of the say however many cells there are.
ENERGY_WEIGHT = 2.5


def by_rows(groups: Array, g: int, cells: Cells, count: int, key: PRNGKeyArray) -> PValues:
    """Cells that ignore the groups stay the same under every permutation."""
    density, k, keys = cells.density, cells.capacity, jax.random.split(key)
    xp, (groups, labels) = namespace(groups), take((groups, cells.labels), density.order)
    z = tamed(density.points, density.weights)
    described = features(z, labels, k)

    deals = deal_groups(keys[0], groups, g, xp.zeros(len(z), int), 1, count)
    mass, *moments = moment_evidence(deals, described, labels, k)
    overall = _energy_evidence(deals, z) + xp.log(ENERGY_WEIGHT * xp.maximum(cells.size, 1))
    p, mass_p = tail_shares(combined([overall, mass, *moments])), tail_shares(mass, mass.max(0))

    # Dealt within cells, a difference in mass cannot pass for one in shape.
    deals = deal_groups(keys[1], groups, g, labels, k, count)
    parts = [_energy_evidence(deals, z), *moment_evidence(deals, described, labels, k)[1:]]
    shape = combined([part[None] for part in parts])
    shape_p = tail_shares(shape, shape.max(0))
    return PValues(p, xp.minimum(1, 2 * xp.minimum(mass_p, shape_p)), mass_p, shape_p)


def _energy_evidence(each: list[Deals], z: Float[Array, "n d"]) -> Float[Array, "k deals"]:
    """The part of the energy that lies between the groups, as in Rizzo and Székely (2010)."""
    xp = namespace(z)
    shares = xp.stack([ratio(deals.x_sizes, deals.sizes) for deals in each])
    weights = shares * (1 - shares) ** 2
    energies = xp.stack([coarse_energies(deals, z) for deals in each])
    return surprise((ratio(weights, weights.max(0))[..., None] * energies).sum(0))
