import math
import pickle
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import msjax
from msjax._arrays import devices

CLUSTER = """
import sys, jax, numpy as np
{start}
import msjax
data = np.load(sys.argv[1])
results = []
for shape, names in {meshes}:
    c = msjax.mode_clustering(data, "gradient", min_size=1, mesh=jax.make_mesh(shape, names))
    tiles = c.field.sum.tiles.points.high
    results.append([*c.labels, len(tiles) // len(tiles.addressable_shards[0].data)])
np.save(sys.argv[2], results)
"""
JOIN = """
jax.distributed.initialize(
    "127.0.0.1:{port}", 2, {rank}, coordinator_bind_address="127.0.0.1:{port}",
    cluster_detection_method="deactivate",
)
"""


@pytest.fixture
def check(bent, tmp_path):
    """Run one process for each way to start. All must give one device's labels."""

    def run(starts, meshes, shards):
        data = bent(5000, 2)
        np.save(tmp_path / "data.npy", data)
        outputs = [tmp_path / f"{rank}.npy" for rank in range(len(starts))]
        scripts = [CLUSTER.format(start=start, meshes=meshes) for start in starts]
        commands = [
            [sys.executable, "-c", s, tmp_path / "data.npy", o]
            for s, o in zip(scripts, outputs, strict=True)
        ]
        processes = [subprocess.Popen(command) for command in commands]
        try:
            assert [process.wait(timeout=240) for process in processes] == [0] * len(starts)
        finally:
            for process in processes:
                process.kill()
        labels = msjax.mode_clustering(data, "gradient", min_size=1).labels
        for output in outputs:
            np.testing.assert_array_equal(np.load(output), [[*labels, count] for count in shards])

    return run


ON_CPU = 'jax.config.update("jax_platforms", "cpu")\n'


def test_several_devices_split_queries_and_the_sample(check):
    meshes = [((4,), ("queries",)), ((2, 2), ("sample", "queries"))]
    check([ON_CPU + 'jax.config.update("jax_num_cpu_devices", 4)'], meshes, shards=[1, 2])


def test_two_processes_split_queries_and_the_sample(check):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    starts = [ON_CPU + JOIN.format(port=port, rank=rank) for rank in (0, 1)]
    check(starts, [((2,), ("queries",)), ((2,), ("sample",))], shards=[1, 2])


def test_a_mesh_with_other_axes_is_refused(blobs):
    with pytest.raises(ValueError, match="`mesh` has the axes"):
        msjax.kde(blobs, mesh=jax.make_mesh((1,), ("x",)))


SHARDED = """
import jax, numpy as np, pytest
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
import msjax
from msjax._arrays.devices import agreed
x = np.random.default_rng(0).normal(size=(400, 2)).astype("f4")
mesh, true = jax.make_mesh((2, 2), ("queries", "sample")), msjax.kde(x, 0.5)(x)
values = lambda x: msjax.kde(x, 0.5, mesh=mesh)(x)
sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P("queries")))
np.testing.assert_allclose(jax.jit(values)(x), true, rtol=1e-4)
with pytest.raises(ValueError, match="jax.set_mesh"):
    jax.jit(values)(sharded)
with jax.set_mesh(mesh):
    for run in (values, jax.jit(values)):
        np.testing.assert_allclose(run(sharded), true, rtol=1e-4)

wide = msjax.datasets.bent_mixture(jax.random.key(0), 5000, 8).data
split, whole = msjax.kde(wide, mesh=mesh), msjax.kde(wide)
assert split.sum.tiles.screened
np.testing.assert_allclose(split.log_density(wide[::9] + 1), whole.log_density(wide[::9] + 1), 1e-3)

copies = [jax.device_put(np.float32([i]), device) for i, device in enumerate(jax.devices())]
unequal = jax.make_array_from_single_device_arrays((1,), jax.NamedSharding(mesh, jax.P()), copies)
shards = jax.jit(lambda a: agreed(a, mesh))(unequal).addressable_shards
assert [shard.data[0] for shard in shards] == [3] * 4
"""


def test_sharded_input_explicit_axes_and_a_screened_split_sample_give_the_plain_values():
    subprocess.run([sys.executable, "-c", SHARDED], check=True)


def test_a_users_products_keep_their_digits_whatever_the_callers_precision():
    def slope(matrix):
        f = msjax.field(lambda x: x @ matrix @ x, bounds=([-1, -1], [1, 1]))
        return f.gradient([0.5, 0.5])

    with jax.default_matmul_precision("bfloat16"):
        lines = jax.jit(slope).lower(np.eye(2)).as_text().splitlines()
    products = [line for line in lines if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_a_round_of_hessians_in_many_columns_fits_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "CPU", devices.GPU)
    sample, points = (jax.ShapeDtypeStruct((n, 128), "f4") for n in (300_000, 256))
    program = jax.jit(lambda x, z: msjax.kde(x, 1.0).sum(z, z[:, 0] > 0, 2)).trace(sample, points)
    shapes = re.findall(r"f32\[([\d,]+)\]", str(program.jaxpr))
    assert 1e8 < max(math.prod(map(int, shape.split(","))) for shape in shapes) <= 2**28


def test_a_field_from_another_device_takes_this_ones_tuning(bent, monkeypatch):
    data = bent(4000, 3)
    with monkeypatch.context() as patch:
        patch.setattr(devices, "CPU", devices.GPU)
        stored = pickle.dumps(made := msjax.kde(data))
        assert not made.sum.tiles.screened
    assert (loaded := pickle.loads(stored)).sum.tiles.screened
    np.testing.assert_allclose(loaded(data[:9]), msjax.kde(data)(data[:9]), rtol=1e-3)


def test_an_option_that_xla_does_not_know_is_left_out():
    known = "xla_backend_optimization_level", 1
    assert devices.known_options((("xla_no_such_option", 1), known)) == dict([known])


CACHED = """
import sys, jax, numpy as np, pytest, msjax
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
assert msjax.mode_clustering([0, 0.1, 5], 0.5).count == 2
checked = jax.jit(lambda x, h: msjax.kde(x, h)(x))
with pytest.raises(Exception, match="`bandwidth` is not positive"):
    checked(np.ones(3), -1.0).block_until_ready()
print(sum(event.endswith("cache_misses") for event in events))
"""


def test_a_second_process_compiles_nothing_and_still_raises_errors(tmp_path):
    command = [sys.executable, "-c", CACHED, tmp_path]
    first, second = (int(subprocess.check_output(command)) for _ in range(2))
    assert first > 3 and second == 0
