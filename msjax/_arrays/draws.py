"""Random resamples and permutations, drawn a tile of rows at a time."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray, UInt8

from .algebra import matmul, ratio
from .loops import scan
from .memory import check_memory
from .namespace import Array, float_type, namespace
from .rows import overwrite, take, totals
from .tiling import tiled

# The chances that a Poisson count of mean 1 is at most 0, 1, ... 8.
POISSON = np.cumsum([1, *np.cumprod(1 / np.arange(1, 9))]) / np.e
MOST_DEALT = 2**24  # Counts of rows travel as float32.


def poisson_counts(key: PRNGKeyArray, weights: Array, sets: int) -> Int[Array, "tiles size sets"]:
    """How often each row is drawn in each resample. A row of weight 0 never is."""
    numbers = namespace(weights).arange(len(tiles := tiled(weights > 0)))
    return scan(lambda _, i, real: (None, _counts(key, i, real, sets)), None, numbers, tiles)[1]


@partial(jax.jit, static_argnames="sets")
def _counts(key: PRNGKeyArray, number: Array, real: Array, sets: int) -> Int[Array, "size sets"]:
    chances = jax.random.uniform(jax.random.fold_in(key, number), (len(real), sets))
    return (real[:, None] * sum(chances > float(step) for step in POISSON)).astype(np.int8)


class Deals(NamedTuple):
    """Rows in order of stratum, and their sample in each deal. The first deal is the true one."""

    rows: Int[Array, "tiles size"]
    strata: Int[Array, "tiles size"]  # -1 is padding.
    in_x: UInt8[Array, "tiles size bytes"]  # A bit for each deal.
    number: int  # Of deals.
    sizes: Int[Array, " k"]
    x_sizes: Int[Array, " k"]

    @property
    def shares(self) -> Float[Array, "tiles size"]:
        """Each row's stratum's share of x."""
        return take(ratio(self.x_sizes, self.sizes), self.strata).astype(float_type())

    def sums(
        self, values: Float[Array, "n f"], labels: Int[Array, " n"], k: int
    ) -> Float[Array, "k f deals"]:
        """Σ (in x − its share) × value, over the rows of each of k labels."""
        xp, kind = namespace(values, labels, self.rows), float_type()

        def add(
            total: Array, rows: Array, strata: Array, in_x: Array, shares: Array
        ) -> tuple[Array, None]:
            present = np.unique(labels[rows]) if xp is np else xp.arange(k)
            members = (labels[rows] == present[:, None, None]) & (strata >= 0)
            spread = (members * values[rows].T).reshape(-1, len(rows)).astype(kind)
            dealt = xp.unpackbits(in_x, axis=1, count=self.number).astype(kind)
            part = matmul(spread, dealt) - matmul(spread, shares)[:, None]
            part = part.reshape(len(present), *total.shape[1:])
            return overwrite(total, present, take(total, present) + part, where=present >= 0), None

        zeros = xp.zeros((k, values.shape[1], self.number))
        return scan(add, zeros, self.rows, self.strata, self.in_x, self.shares)[0]


def deal(key: PRNGKeyArray, in_x: Bool[Array, " n"], strata: Array, k: int, count: int) -> Deals:
    """Permute the samples within each of k strata, `count` times. Stratum -1 is left out."""
    xp, n = namespace(in_x, strata), len(in_x)
    if n > MOST_DEALT:
        raise ValueError(f"There are {n:,} rows; the limit is {MOST_DEALT:,}. Pass a subsample.")
    check_memory(n * count / 24, "The permutations", "Lower `n_permutations`.")
    sizes, x_sizes = totals(strata, 1, k), totals(strata, 1, k, in_x)
    rows = xp.argsort(xp.where(strata < 0, k, strata), stable=True)
    rows = rows[: max(sizes.sum(), 1)] if xp is np else rows
    strata = strata[rows]
    left = xp.where(strata < 0, 0, take(xp.cumsum(sizes), strata) - xp.arange(len(rows)))
    fresh = xp.where(left == take(sizes, strata), take(x_sizes, strata), -1)
    tiles = tiled(left), tiled(fresh, fill=-1), tiled(in_x[rows])
    state = xp.zeros(count + 1, np.int32)
    dealt = scan(partial(_deal, key), state, xp.arange(len(tiles[0])), *tiles)[1]
    return Deals(tiled(rows), tiled(strata, fill=-1), dealt, count + 1, sizes, x_sizes)


def deal_groups(
    key: PRNGKeyArray, groups: Int[Array, " n"], g: int, strata: Array, k: int, count: int
) -> list[Deals]:
    """`deal` for each of g groups against the rest. Of two groups, one says all."""
    # Under one key, a row that is dealt to the first j groups is dealt to the first j + 1 too.
    first = [deal(key, groups <= j, strata, k, count) for j in range(g if g > 2 else 1)]
    return first[:1] + [
        both._replace(in_x=both.in_x & ~earlier.in_x, x_sizes=both.x_sizes - earlier.x_sizes)
        for earlier, both in pairwise(first)
    ]


@jax.jit
def _deal(
    key: PRNGKeyArray, wanted: Array, number: Array, left: Array, fresh: Array, truth: Array
) -> tuple[Array, Array]:
    """A row joins x with the chance (places left in x) / (rows left), which draws no sort."""

    def row(wanted: Array, given: tuple[Array, ...]) -> tuple[Array, Array]:
        draw, fresh = given
        wanted = jnp.where(fresh < 0, wanted, fresh.astype(wanted.dtype))
        return wanted - (draw < wanted), draw < wanted

    chances = jax.random.uniform(jax.random.fold_in(key, number), (len(left), len(wanted)))
    draws = chances * left[:, None]
    wanted, in_x = lax.scan(row, wanted, (draws, fresh))
    return wanted, jnp.packbits(jnp.asarray(in_x).at[:, 0].set(truth), axis=1)
