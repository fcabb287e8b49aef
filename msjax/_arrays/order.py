"""Orders in which rows that are near in space are near each other."""

import numpy as np
from jaxtyping import Float, Int

from .algebra import matmul, squared_norm
from .keys import generic_directions
from .loops import in_blocks, repeat
from .namespace import Array, compiled, namespace
from .rows import running_maximum, scatter

ORDER_BITS = 30  # A traced key is an int32.
FEWEST_COLUMNS = 8  # From here on, a Z-order cuts across clusters long before it has parted them.
FEWEST_ROWS = 2048  # Fewer make too few tiles for their order to matter.
ROWS_PER_CENTRE = 128  # Half a tile, so that a tile lies within about two groups.
MOST_CENTRES = 96  # Assigning rows to centres then costs far less than summing over them.
SPREAD_ROWS = 64  # Enough to show along which column to cut.
TRAINING_ROWS, TRAINING_ROUNDS = 16, 3  # For each centre. Poor centres only cost time.


@compiled()
def spatial_order(points: Float[Array, "n d"]) -> Int[Array, " n"]:
    """For points centred on 0. It ignores the order of the rows, and keeps ties together.

    In few dimensions it is a Z-order. In more, it goes through the groups of k-means one by one.
    """
    xp, (n, d), order = namespace(points), points.shape, z_order(points)
    if d < FEWEST_COLUMNS or n < FEWEST_ROWS:
        return order
    points = points[order]
    centres = _tour(_centres(points, min(n // ROWS_PER_CENTRE, MOST_CENTRES)))

    def assign(rows: tuple[Array, Array], _: Array) -> tuple[Array, Array]:
        return rows[0], _distances(rows[0], centres).argmin(1)

    unassigned = points, xp.zeros(n, np.int16)
    _, groups = in_blocks(assign, unassigned, xp.ones(n, bool), 8 * len(centres))
    return order[xp.argsort(groups[first_of_run(points)], stable=True)]


@compiled()
def z_order(points: Float[Array, "n d"]) -> Int[Array, " n"]:
    """A Z-order of points centred on 0. It does not depend on the order of the rows."""
    xp = namespace(points)
    n, d = points.shape
    used = min(d, ORDER_BITS)
    bits = min(ORDER_BITS // used, 15)
    bins = np.arange(2**bits, dtype=np.int32)
    interleaved = xp.asarray(sum((bins >> b & 1) << (b * used) for b in range(bits)))
    single = points.astype(np.float32)
    # Squashing gives tails and wild rows few bins. The scale is a geometric mean,
    # rounded so that the order of summation cannot reach the keys.
    logs = xp.log2(1 + squared_norm(single) / d)
    scale = xp.exp2(xp.round(logs.sum(dtype=float) / (2 * max(n, 1))) + 1)
    major = xp.zeros(n, np.int32)
    for j, column in enumerate(single.T[:used]):
        squashed = column / (abs(column) + scale.astype(np.float32))
        bin_ = ((squashed + 1) * 2 ** (bits - 1)).astype(np.int32)
        major = major | xp.take(interleaved, bin_, mode="clip") << j
    minor = matmul(points, generic_directions(d, 1)[:, 0]).astype(np.float32).view(np.uint32)
    if xp is np:  # One wide key sorts several times faster than two narrow ones.
        return np.argsort(major.astype(np.int64) << 32 | minor)
    return xp.lexsort((minor, major))


def in_boxes(points: Float[np.ndarray, "n d"], rows: np.ndarray, size: int) -> np.ndarray:
    """These rows, as the leaves of a k-d tree: each run of `size` fills a small box."""
    if len(rows) <= size:
        return rows
    widest = points[rows[:: 1 + len(rows) // SPREAD_ROWS]].var(0).argmax()
    half = size * (-(-len(rows) // size) // 2)
    rows = rows[np.argpartition(points[rows, widest], half)]
    return np.concatenate([in_boxes(points, part, size) for part in (rows[:half], rows[half:])])


def first_of_run(points: Float[Array, "n d"]) -> Int[Array, " n"]:
    """For points in spatial order, the first row that is equal to each."""
    xp = namespace(points)
    differs = squared_norm(points[1:] - points[:-1]) > 0
    return running_maximum(xp.arange(len(points)) * xp.pad(differs, (1, 0)))


def _distances(points: Float[Array, "n d"], centres: Float[Array, "k d"]) -> Float[Array, "n k"]:
    """Half the squared distances, but for a term that is the same for all centres."""
    # Row by row: one large product would leave the threads of BLAS spinning beside XLA's.
    return squared_norm(centres) / 2 - matmul(points[:, None], centres.T)[:, 0]


def _centres(points: Float[Array, "n d"], k: int) -> Float[Array, "k d"]:
    """A few rounds of Lloyd's method, on rows taken evenly along their order."""
    xp, rows = namespace(points), points[:: len(points) // (k * TRAINING_ROWS)]

    def round_(_: Array, centres: Array) -> Array:
        groups = _distances(rows, centres).argmin(1)
        sums, sizes = scatter((centres, xp.ones(k)), groups, (rows, 1), "add")
        return sums / sizes[:, None]

    return repeat(TRAINING_ROUNDS, round_, rows[np.arange(k) * len(rows) // k])


def _tour(centres: Float[Array, "k d"]) -> Float[Array, "k d"]:
    """From the outermost, each time on to the nearest that is left."""
    xp, k = namespace(centres), len(centres)
    distances = _distances(centres, centres)

    def visit(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        here, turns = state
        turns = scatter(turns, here[None], turn)
        return xp.where(turns < k, np.inf, distances[here]).argmin(), turns

    start = xp.asarray(squared_norm(centres).argmax()), xp.full(k, k)
    return centres[xp.argsort(repeat(k, visit, start)[1])]
