import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import msjax
from msjax._arrays import devices
from msjax._fields import fine_bandwidth


def test_jit_and_vmap_give_the_direct_clustering_or_an_error(bent, jit):
    data, new = np.split(bent(5000, 2).astype(np.float32), [4900])

    @jit
    @jax.vmap
    def run(h):
        result = msjax.mode_clustering(data, h, min_size=3, max_modes=20)
        return result, result.predict(new), result.memberships(new)

    batch = run(jnp.array([0.4, 0.9]))
    for i, h in enumerate([0.4, 0.9]):
        traced, predicted, shares = jax.tree.map(lambda a, i=i: a[i], batch)
        direct = msjax.mode_clustering(data, h, min_size=3)
        k = direct.count
        assert traced.count == k and traced.modes.shape == (20, 2)
        np.testing.assert_array_equal(traced.labels, direct.labels)
        np.testing.assert_array_equal(predicted, direct.predict(new))
        np.testing.assert_array_equal(traced.predict(new), predicted)
        np.testing.assert_array_equal(traced.simplify(0.1).labels, direct.simplify(0.1).labels)
        np.testing.assert_allclose(traced.modes[:k], direct.modes, atol=1e-4)
        np.testing.assert_allclose(traced.persistence[:k], direct.persistence, atol=1e-6)
        np.testing.assert_allclose(shares[:, :k], direct.memberships(new), atol=1e-4)
    with pytest.raises(Exception, match="`max_modes` is 20"):
        jax.block_until_ready(run(jnp.array([0.4, 0.1])))
    with pytest.raises(Exception, match="`bandwidth` is not positive"):
        jax.block_until_ready(run(jnp.array([0.4, -1])))


def test_jit_and_vmap_give_the_direct_default_where_kernels_are_drawn(bent, jit, monkeypatch):
    monkeypatch.setattr(fine_bandwidth, "CHEAP", 0)
    samples = np.stack([bent(2500, 4, seed) for seed in (1, 2)]).astype(np.float32)

    def run(data):
        c = msjax.mode_clustering(data, max_modes=16)
        return c.labels, c.background, c.cut(3).labels, c.tree.leaves, c.strengths, c.tree.linkage

    *found, strengths, linkages = jit(jax.vmap(run))(samples)
    for i, data in enumerate(samples):
        *direct, strength, linkage = run(data)
        np.testing.assert_array_equal([a[i] for a in found], direct)
        np.testing.assert_allclose(strengths[i, : len(strength)], strength, rtol=1e-3)
        np.testing.assert_allclose(linkages[i, : len(linkage)][-5:], linkage[-5:], rtol=1e-2)


def test_the_default_has_its_derivatives_under_jit_when_it_is_narrowed(blobs, float64, jit):
    random = np.random.default_rng(0)
    inputs = blobs[:150], random.uniform(0.5, 2, 150)
    wanted = int(msjax.mode_clustering(inputs[0], weights=inputs[1]).tree.count) + 1

    def loss(data, weights):
        c = msjax.mode_clustering(data, weights=weights, n_clusters=wanted, method="exact")
        return (c.modes**2).sum() + c.densities[0] + 5 * c.persistence[1], c.labels

    gradients, labels = jit(jax.grad(loss, (0, 1), has_aux=True))(*inputs)
    np.testing.assert_array_equal(labels, loss(*inputs)[1])
    for k, gradient in enumerate(gradients):
        way = 1e-6 * random.normal(size=gradient.shape)
        up, down = (
            loss(*(x + s * way if j == k else x for j, x in enumerate(inputs)))[0] for s in (1, -1)
        )
        assert (gradient * way).sum() == pytest.approx((up - down) / 2, rel=1e-4, abs=0)


def test_a_traced_call_needs_a_capacity(blobs):
    with pytest.raises(ValueError, match="Pass `max_modes`"):
        jax.jit(msjax.mode_clustering)(blobs)


def test_grad_works_without_jit(unoptimised):
    def mode(h):
        return msjax.mode_clustering([-1, 1], h, max_modes=2).modes[1, 0]

    x, h = mode(0.9), 0.9  # Differentiate x = tanh(x / h²).
    assert jax.grad(mode)(h) == pytest.approx(-2 * x * (1 - x**2) / h / (h**2 - 1 + x**2), rel=1e-3)


def test_an_extremum_on_a_face_moves_with_the_face():
    def top(edge):
        field = msjax.field(lambda x: x[0] - (x[1] - x[0] ** 2) ** 2, bounds=([0, 0], [edge, 9]))
        return msjax.flow(field, [1, 1]).destinations[0]

    np.testing.assert_allclose(jax.jit(jax.jacobian(top))(2.0), [1, 4], rtol=1e-4)


def test_every_program_lowers_for_cuda_with_its_tiles(monkeypatch):
    monkeypatch.setattr(devices, "CPU", devices.GPU)
    key = jax.random.key(0)

    def run(x):
        few, flat = x[:3000, :2], x[:, :4]
        return (
            msjax.density_difference(flat, flat + 1, key=key, max_extrema=8).positive,
            msjax.mode_clustering(x, max_modes=8).labels,
            msjax.energy_test(few, few + 1, key=key).p_value,
            msjax.kernel_regression(few, x[:3000, 3]).hessian(few),
            msjax.fit_cells(few, x[:3000, 3], few[:, 0] > 0, num_cells=2).slopes,
            msjax.field(lambda p: p @ p, bounds=([0, 0], [1, 1])).hessian(few),
        )

    sample = jax.ShapeDtypeStruct((200_000, 20), "f4")
    lines = jax.export.export(jax.jit(run), platforms=["cuda"])(sample).mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_jit_gives_the_direct_regression_and_its_complex(blobs, jit):
    x, y = blobs.astype(np.float32), np.sin(3 * blobs[:, 0]).astype(np.float32)

    def run(x, y):
        reg = msjax.morse_smale_regression(x, y, persistence=0.1, ridge=1, max_extrema=6)
        return reg.complex, reg.fit.at(x, reg.labels), reg.pilot.bandwidth

    (traced, *found), (direct, *wanted) = jit(run)(x, y), run(x, y)
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-3)
    np.testing.assert_array_equal(traced.labels, direct.labels)
    np.testing.assert_array_equal(traced.cells[: traced.count], direct.cells)
    drops = traced.min_persistence[: traced.min_count]
    np.testing.assert_allclose(drops, direct.min_persistence, rtol=1e-5)
    with pytest.raises(ValueError, match="Pass `persistence` and `ridge`"):
        jax.eval_shape(lambda y: msjax.morse_smale_regression(x, y, 0.2, max_extrema=6), y)


def test_jit_gives_the_direct_tests(blobs, jit):
    x, y, key = 1e9 + blobs[:150], 1e9 + 1.05 * blobs[150:], jax.random.key(0)

    def run(key):
        t = msjax.two_sample_test(x, y, key=key, n_permutations=199, max_cells=8)
        return msjax.energy_test(x, y, key=key).p_value, t.p_value, t.mass_p_values[:3]

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        for traced, direct in zip(jit(run)(key), run(key), strict=True):
            np.testing.assert_allclose(traced, direct, atol=0.011)


def test_a_trace_gives_the_direct_split_test(blobs, unoptimised):
    def run(x):
        options = dict(key=jax.random.key(0), procedure="split", max_cells=8)
        t = msjax.two_sample_test(x, 1.2 * blobs[150:, 0], 0.3, **options)
        return t.p_value, 1.0 * t.x_labels, t.mass_p_values[:2]

    x = blobs[:150, 0].astype(np.float32)
    for traced, direct in zip(jax.jvp(run, (x,), (x,))[0], run(x), strict=True):
        np.testing.assert_allclose(traced, direct, atol=0.011)


def test_vmap_gives_a_loop_of_differences_with_their_signatures(blobs, jit):
    def run(y):
        d = msjax.density_difference(blobs[:150, 0], y, 0.3, key=jax.random.key(0), max_extrema=4)
        return d.threshold, d.positive[:2], d.signature.strengths[:2], d.signature.volumes[:2]

    ys = (blobs[150:, 0] + [[0.3], [-0.5]]).astype(np.float32)
    for traced, *direct in zip(jit(jax.vmap(run))(ys), *map(run, ys), strict=True):
        np.testing.assert_allclose(traced, direct, atol=2e-3)


def test_vmap_gives_a_loop_of_fits(blobs):
    ys, labels = np.sin(np.arange(1, 4)[:, None] * blobs[:, 0]), np.arange(400) % 2
    found = jax.vmap(lambda y: msjax.fit_cells(blobs, y, labels).slopes)(ys)
    np.testing.assert_allclose(
        found, [msjax.fit_cells(blobs, y, labels).slopes for y in ys], atol=1e-5
    )
