"""Seeded samples that come with their true density."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float, Int, PRNGKeyArray

from ._arrays.entry import entry
from ._arrays.namespace import Array
from ._fields.field import Field
from ._fields.function import field
from ._inputs.arguments import as_count, as_key


class Dataset(NamedTuple):
    data: Float[np.ndarray, "n d"]
    field: Field  # The density that the data were drawn from.
    components: Int[np.ndarray, " n"]  # The component that each row was drawn from.


@entry()
def paper_mixture(
    key: PRNGKeyArray,
    n: int,
    *,
    spreads: ArrayLike | list[float] = 0.2,
    weights: tuple[float, ...] = (0.2, 0.5, 0.2, 0.1),
) -> Dataset:
    """Four round Gaussians, at (0, 0), (1, 0), (0, 1) and (1, 1).

    Args:
        key: a JAX random key.
        n: the number of rows.
        spreads: one standard deviation, or one for each Gaussian.
        weights: their shares of the rows.

    Returns:
        The rows, their true density, and each one's component.

    Raises:
        TypeError: if `key` is not a JAX random key.

    Source:
        Chen, Genovese and Wasserman (2017).

    Example:
        >>> import jax, msjax
        >>> msjax.datasets.paper_mixture(jax.random.key(0), 500).data.shape
        (500, 2)
    """
    centres = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    shapes = np.eye(2) * np.broadcast_to(np.asarray(spreads), 4)[:, None, None]
    return _draw(_generator(key), n, np.asarray(weights, float), centres, shapes, np.zeros((4, 2)))


@entry()
def bent_mixture(key: PRNGKeyArray, n: int, d: int = 2, *, components: int = 12) -> Dataset:
    """Overlapping, stretched and bent Gaussians of unequal mass. The key also sets their shapes.

    Args:
        key: a JAX random key.
        n: the number of rows.
        d: the number of columns.
        components: the number of Gaussians.

    Returns:
        The rows, their true density, and each one's component.

    Raises:
        TypeError: if `key` is not a JAX random key.

    Example:
        >>> import jax, msjax
        >>> msjax.datasets.bent_mixture(jax.random.key(0), 500, 3).data.shape
        (500, 3)
    """
    random, d, k = _generator(key), as_count(d, "d"), as_count(components, "components")
    weights = random.dirichlet(np.full(k, 2.0))
    centres = random.normal(size=(k, d)) * 5 / d**0.5
    turns = np.linalg.qr(random.normal(size=(k, d, d)))[0]
    shapes = np.exp(random.uniform(np.log(0.3), np.log(1.2), (k, d, 1))) * turns
    bends = np.zeros((k, d))
    bends[:, 1:2] = random.uniform(-0.5, 0.5, (k, 1))
    return _draw(random, n, weights, centres, shapes, bends)


def _generator(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(as_key(key))))


def _draw(
    random: np.random.Generator, n: int, weights: Array, centres: Array, shapes: Array, bends: Array
) -> Dataset:
    """Rows centre + (e + bend e₀²) shape, for standard normal e."""
    weights = weights / weights.sum()
    components = random.choice(len(weights), as_count(n, "n"), p=weights)
    data = random.normal(size=(n, centres.shape[1]))
    for k, (centre, shape, bend) in enumerate(zip(centres, shapes, bends, strict=True)):
        e = data[components == k]
        data[components == k] = centre + (e + bend * e[:, :1] ** 2) @ shape
    spread = np.linalg.norm(shapes, axis=1)
    bounds = (centres - 3 * spread).min(0), (centres + 3 * spread).max(0)
    heights = weights / abs(np.linalg.det(shapes * np.sqrt(2 * np.pi)))
    arguments = heights, centres, np.linalg.inv(shapes), bends
    scale = np.linalg.svd(shapes, compute_uv=False).min()
    return Dataset(data, field(_density, *arguments, bounds=bounds, scale=scale), components)


def _density(x: Array, heights: Array, centres: Array, inverses: Array, bends: Array) -> Array:
    bent = ((x - centres)[..., None] * inverses).sum(1)
    return (heights * jnp.exp(-((bent - bends * bent[:, :1] ** 2) ** 2).sum(1) / 2)).sum()
