"""One tile of queries against one tile of the sample."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from .._arrays.namespace import Array, epsilon, matmul
from .moments import factors

WRITTEN_OUT = 24  # Up to this dimension, a sum over columns is written out, and fuses.
FEW_MOMENTS = 6  # Up to so many, a sum for each is faster than one product for each query.


class Pairs(NamedTuple):
    """A tile of sources and one of queries. Each is a sum of parts, from large to small."""

    sources: tuple[Float[Array, "d size"], ...]
    queries: tuple[Float[Array, "d m"], ...]
    log_weights: Float[Array, " size"] | Float[Array, "size m"]
    responses: Float[Array, " size"] | None = None

    def offsets(self, columns: Any = slice(None)) -> Float[Array, "... size m"]:
        """From each query to each source."""
        parts = zip(self.sources, self.queries, strict=True)
        return sum(x[columns, :, None] - q[columns, None, :] for x, q in parts)

    def exponents(self) -> Float[Array, "size m"]:
        log_weights = self.log_weights.reshape(len(self.log_weights), -1)
        return log_weights - sum_of_squares(self.offsets, len(self.sources[0])) / 2


def sum_of_squares(offset: Callable[[Any], Array], d: int) -> Array:
    """The sum of `offset(j)²` over the columns j."""
    if d <= WRITTEN_OUT:
        return sum(jnp.square(offset(j)) for j in range(d))
    return lax.fori_loop(1, d, lambda j, total: total + offset(j) ** 2, offset(0) ** 2)


def largest_term(pairs: Pairs) -> Float[Array, " m"]:
    return pairs.exponents().max(0)


def product(order: int, shift: Array, pairs: Pairs) -> Float[Array, "c k m"]:
    """Moments about the tile's centre by one matrix product, then moved to each query."""
    (sources,), (queries,) = pairs.sources, pairs.queries
    i, j = factors(len(queries), max(order, 1))  # A product with one row is slower than this.
    y = jnp.pad(sources, ((1, 0), (0, 0)), constant_values=1)
    features = y[i] * y[j]
    if pairs.responses is not None:
        features = jnp.concatenate([features, features * pairs.responses])
    sums = matmul(features, jnp.exp(pairs.exponents() - shift)).reshape(-1, len(i), len(shift))
    if not order:
        return sums[:, :1]
    u = jnp.pad(-queries, ((1, 0), (0, 0)))
    return sums + u[i] * sums[:, j] + u[j] * (sums[:, i] + u[i] * sums[:, :1])


def about_queries(order: int, shift: Array, pairs: Pairs) -> Float[Array, "c k m"]:
    """Moments about each query, with no cancellation however wide the tile is."""
    (d, size), m = pairs.sources[0].shape, len(shift)
    i, j = factors(d, order)

    # Sources come last here, from the start, since a transposed factor is several times slower.
    flipped = Pairs(pairs.queries, pairs.sources, -shift)
    exponents = flipped.exponents() + pairs.log_weights.T
    # Thousands of bandwidths out, rounding alone moves an exponent by more than its
    # range. That is divided away, so that the largest term neither overflows nor vanishes.
    terms = jnp.exp(exponents / jnp.maximum(1, epsilon() * abs(shift))[:, None])
    channels = [terms] if pairs.responses is None else [terms, terms * pairs.responses]
    if len(i) <= FEW_MOMENTS:
        u = [1, *(-flipped.offsets(a) for a in range(d))]
        sums = [(w * u[a] * u[b]).sum(1) for w in channels for a, b in zip(i, j, strict=True)]
        return jnp.stack(sums).reshape(len(channels), len(i), m)

    pad = partial(jnp.pad, pad_width=((1, 0), (0, 0)))
    parts = zip(pairs.sources, pairs.queries, (1, 0), strict=True)
    y: Array = sum(pad(x, constant_values=one) - pad(q).T[..., None] for x, q, one in parts)
    left = jnp.stack(channels, 1)[:, :, None] * y[:, None, : i.max() + 1]
    sums = jnp.einsum("mis,mjs->ijm", left.reshape(m, -1, size), y, precision="highest")
    return sums.reshape(len(channels), -1, d + 1, m)[:, i, j]
