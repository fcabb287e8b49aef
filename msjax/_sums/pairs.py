"""One tile of queries against one tile of sources."""

from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jaxtyping import Float

from .._arrays.algebra import matmul
from .._arrays.distances import Points, offsets, squared_distances
from .._arrays.namespace import Array, epsilon
from .moments import factors
from .sources import log_kernel

FEW_MOMENTS = 6  # Up to so many, a sum for each is faster than one product for each query.


class Pairs(NamedTuple):
    sources: Points
    queries: Points
    log_weights: Float[Array, " size"] | Float[Array, "size m"]
    responses: Float[Array, " size"] | None
    precisions: Float[Array, " size"] | None

    def exponents(self) -> Float[Array, "size m"]:
        precisions = None if self.precisions is None else self.precisions[:, None]
        log_weights = self.log_weights.reshape(len(self.log_weights), -1)
        return log_kernel(squared_distances(self.sources, self.queries), precisions, log_weights)


def largest_term(pairs: Pairs) -> Float[Array, " m"]:
    return pairs.exponents().max(0)


def about_centre(derivatives: int, pairs: Pairs, terms: Array) -> Float[Array, "c k m"]:
    """Moments about the origin of the pairs' coordinates, by one matrix product."""
    sources, a = cast(Array, pairs.sources), pairs.precisions
    i, j = factors(len(sources), max(derivatives, 1))  # A product with one row is slower than this.
    y = jnp.pad(sources, ((1, 0), (0, 0)), constant_values=1)
    features = y[i] * y[j]
    if a is not None and derivatives:  # Each power of the offset comes with one of the precision.
        return matmul(jnp.concatenate([y[:1], y * a, features * a * a][: derivatives + 1]), terms)[
            None
        ]
    if pairs.responses is not None:
        features = jnp.concatenate([features, features * pairs.responses])
    return matmul(features, terms).reshape(-1, len(i), terms.shape[1])


def moved(derivatives: int, sums: Array, queries: Array, adaptive: bool) -> Float[Array, "c k m"]:
    """The moments of `about_centre`, about each query."""
    (i, j), u = factors(len(queries), 2), jnp.pad(-queries, ((1, 0), (0, 0)))

    def shifted(sums: Array) -> Array:
        p, q = i[: sums.shape[1]], j[: sums.shape[1]]
        return sums + u[p] * sums[:, q] + u[q] * (sums[:, p] + u[p] * sums[:, :1])

    if not adaptive:
        return shifted(sums) if derivatives else sums[:, :1]
    total, first, second = jnp.split(sums, [1, len(u) + 1], axis=1)
    second = shifted(second)[:, len(u) :] if derivatives > 1 else second
    return jnp.concatenate([total, shifted(first)[:, 1:], second, first[:, :1]], axis=1)


def product(derivatives: int, shift: Array, pairs: Pairs) -> Float[Array, "c k m"]:
    """Moments about the tile's centre, then moved to each query."""
    sums = about_centre(derivatives, pairs, jnp.exp(pairs.exponents() - shift))
    adaptive = pairs.precisions is not None and derivatives > 0
    return moved(derivatives, sums, cast(Array, pairs.queries), adaptive)


def about_queries(derivatives: int, shift: Array, pairs: Pairs) -> Float[Array, "c k m"]:
    """Moments about each query, with no cancellation however wide the tile is."""
    sources, queries = jax.tree.leaves(pairs.sources), jax.tree.leaves(pairs.queries)
    (d, size), m = sources[0].shape, len(shift)
    i, j = factors(d, derivatives)

    # Sources come last here, from the start, since a transposed factor is several times slower.
    squares = squared_distances(pairs.queries, pairs.sources)
    a = 1 if pairs.precisions is None else pairs.precisions
    exponents = log_kernel(squares, pairs.precisions, -shift[:, None]) + pairs.log_weights.T
    # Thousands of bandwidths out, rounding alone moves an exponent by more than its
    # range. That is divided away, so that the largest term neither overflows nor vanishes.
    terms = jnp.exp(exponents / jnp.maximum(1, epsilon() * abs(shift))[:, None])
    channels = [terms] if pairs.responses is None else [terms, terms * pairs.responses]
    if len(i) <= FEW_MOMENTS:
        u = [1, *(-a * offsets(pairs.queries, pairs.sources, column) for column in range(d))]
        each = [(w * u[p] * u[q]).sum(1) for w in channels for p, q in zip(i, j, strict=True)]
        sums = jnp.stack(each).reshape(len(channels), len(i), m)
    else:
        pad = partial(jnp.pad, pad_width=((1, 0), (0, 0)))
        parts = zip(sources, queries, (1, 0), strict=True)
        y = jnp.add(*(pad(x, constant_values=one) - pad(q).T[..., None] for x, q, one in parts))
        if pairs.precisions is not None:
            y = y * jnp.where(jnp.arange(d + 1)[:, None] > 0, a, 1)
        left = jnp.stack(channels, 1)[:, :, None] * y[:, None, : i.max() + 1]
        sums = jnp.einsum("mis,mjs->ijm", left.reshape(m, -1, size), y, precision="highest")
        sums = sums.reshape(len(channels), -1, d + 1, m)[:, i, j]
    if pairs.precisions is None or not derivatives:
        return sums
    return jnp.concatenate([sums, (terms * a).sum(1)[None, None]], axis=1)
