import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import msjax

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

    def run(starts, meshes, shards, d=2):
        data = bent(5000, d)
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


def test_a_split_sample_is_screened_in_many_dimensions(check):
    start = ON_CPU + 'jax.config.update("jax_num_cpu_devices", 2)'
    check([start], [((2,), ("sample",))], shards=[2], d=8)


def test_two_processes_split_queries_and_the_sample(check):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    starts = [ON_CPU + JOIN.format(port=port, rank=rank) for rank in (0, 1)]
    check(starts, [((2,), ("queries",)), ((2,), ("sample",))], shards=[1, 2])


def test_a_mesh_with_other_axes_is_refused(blobs):
    with pytest.raises(ValueError, match="`mesh` has the axes"):
        msjax.kde(blobs, mesh=jax.make_mesh((1,), ("x",)))
