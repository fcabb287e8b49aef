"""Tile sizes for each kind of device, and the two ways to split work over a mesh."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec, get_abstract_mesh

QUERIES, SAMPLE = "queries", "sample"


class Tuning(NamedTuple):
    """The defaults are for a CPU, whose tile of pairs stays in its cache."""

    queries: int = 32  # The fewest rows in a tile of queries.
    pairs: int = 0  # A small sample gets more queries in a tile, to make up this many pairs.
    sources: int = 256  # Rows in a tile of the sample.
    group: int = 1  # Tiles of the sample summed in one round, at most.
    strips: int = 8  # Short runs of the sample in one matrix product.
    neighbours: int = 32  # Queries in a tile of the search for neighbours.
    rows: int = 64  # Rows in a tile of a program that treats each row alone.
    batch: int = 2048  # Rows in one call of a program.
    numbers: int = 2**17  # In one call's rows or results, at most: padding costs in every round.
    block: int = 2**12  # Rows that flow together in a traced call.
    resident: float = math.inf  # From so many rows, a clustering of a device array stays there.
    square: int = 512  # Rows and columns in a tile of pairs that many sets of weights share.
    threads: int = 32  # Calls in flight at once. Past this, the interpreter's lock limits them.
    largest_jacobi: int = 24  # Up to this dimension, rotations beat the library for eigenvectors.
    screened: int = 3  # From this dimension on, a screening finds the tiles that can be skipped.
    pairs_per_second: float = 2e9  # Rough rate of the exact sum, to weigh it against the grid.
    knots_per_second: float = 2e8  # Rough rate of building a grid.
    # Higher levels of optimisation take longer to compile, and run no faster.
    compiler_options: tuple[tuple[str, int], ...] = (
        ("xla_cpu_prefer_vector_width", 512),
        ("xla_backend_optimization_level", 1),
    )


CPU = Tuning()
# A GPU needs hundreds of millions of pairs in a round to hide its launches.
GPU = Tuning(
    queries=256,
    pairs=2**31,
    sources=1024,
    group=256,
    strips=256,
    neighbours=4096,
    rows=4096,
    batch=4096,
    numbers=2**24,
    block=2**17,
    resident=500_000,  # With fewer, the host is done long before one program would be compiled.
    square=4096,
    threads=4,  # Each holds a round of a gigabyte or two.
    largest_jacobi=0,
    screened=2**31,  # Screening takes one tile at a time.
    pairs_per_second=2.5e11,
    knots_per_second=5e9,
    compiler_options=(),
)


def tuning() -> Tuning:
    chosen = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    platform = getattr(chosen, "platform", chosen) or jax.default_backend()
    return CPU if platform == "cpu" else GPU


def inlining() -> jax.Inline:
    """Inlined late, a program is optimised once for all its calls within a larger one.

    XLA then fails on some sharded results, and the gain has been measured only on a CPU.
    """
    return jax.Inline.XLA_LATE if tuning() is CPU and jax.device_count() == 1 else jax.Inline.AUTO


@cache
def known_options(options: tuple[tuple[str, int], ...]) -> dict[str, int]:
    """XLA drops options between releases, and refuses to compile with one that it does not know."""

    def known(name: str, value: int) -> bool:
        try:
            jax.jit(lambda: None, compiler_options={name: value}).lower().compile()
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return {name: value for name, value in options if known(name, value)}


def checked_mesh(mesh: Mesh) -> Mesh:
    """Its axes are explicit only under `jax.set_mesh`, since all arrays must then name it."""
    if not set(mesh.axis_names) <= {QUERIES, SAMPLE}:
        raise ValueError(
            f"`mesh` has the axes {mesh.axis_names}. Name them {QUERIES!r}, to split the "
            f"points that flow, or {SAMPLE!r}, to split the data."
        )
    return Mesh(mesh.devices, mesh.axis_names) if get_abstract_mesh().empty else mesh


def present(mesh: Mesh | None, axis: str) -> tuple[str, ...]:
    """The axis, if the mesh has it. A collective over no axis does nothing."""
    return (axis,) * (mesh is not None and axis in mesh.axis_names)


def replicated(a: jax.Array, name: str) -> jax.Array:
    """Bookkeeping sorts and gathers rows, which an axis that is explicitly sharded forbids."""
    sharding = jax.typeof(a).sharding
    if sharding.mesh.explicit_axes and get_abstract_mesh().empty:
        problem = f"`{name}` is sharded over a mesh with explicit axes, but no mesh is set."
        raise ValueError(f"{problem} Make the call under `with jax.set_mesh(mesh):`.")
    return jax.reshard(a, sharding.update(spec=PartitionSpec())) if any(sharding.spec) else a


def axis_size(mesh: Mesh | None, axis: str) -> int:
    return 1 if mesh is None else mesh.shape.get(axis, 1)


def place[T](tree: T, mesh: Mesh | None) -> T:
    """Send host arrays to the device, or split their leading axes over the mesh."""
    if mesh is None:
        return jax.device_put(tree)
    sharding = NamedSharding(mesh, PartitionSpec(present(mesh, SAMPLE)))

    def send(a: Any) -> Any:
        if isinstance(a, jax.Array):
            explicit = SAMPLE in mesh.explicit_axes
            return (jax.reshard if explicit else jax.device_put)(a, sharding)
        return jax.make_array_from_callback(np.shape(a), sharding, np.asarray(a).__getitem__)

    return jax.tree.map(send, tree)


def on_each_device[T](function: Callable[..., T], mesh: Mesh | None) -> Callable[..., T]:
    """Run `function(shard, *rest)` on each device's share of a sample."""
    if mesh is None:
        return function

    def mapped(shard: Any, *rest: Any) -> T:
        specs = (PartitionSpec(present(mesh, SAMPLE)), *[PartitionSpec()] * len(rest))
        options: Any = dict(mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False)
        return jax.shard_map(function, **options)(shard, *rest)

    return mapped


def agreed[T](tree: T, mesh: Mesh | None) -> T:
    """The same bits on every device. A GPU adds in no fixed order, and hosts must not diverge."""
    if mesh is None:
        return tree
    options: Any = dict(in_specs=PartitionSpec(), out_specs=PartitionSpec(), check_vma=False)
    return jax.shard_map(lambda a: lax.pmax(a, mesh.axis_names), mesh=mesh, **options)(tree)


def sum_over_sample[T](a: T, mesh: Mesh | None) -> T:
    return lax.psum(a, present(mesh, SAMPLE))


def max_over_sample[T](a: T, mesh: Mesh | None) -> T:
    return lax.pmax(a, present(mesh, SAMPLE))
