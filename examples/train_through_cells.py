"""Train a network to find one feature in which the response is linear within every cluster."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import msjax

x, _, component = msjax.datasets.paper_mixture(jax.random.key(0), 600, spreads=0.15)
random = np.random.default_rng(1)
dose = random.uniform(-2, 2, (600, 1))
# Each cluster responds to the same unknown curve, with its own level and gain.
gains, levels = np.array([1.0, -2.0, 0.5, 3.0])[component], np.array([0, 1, 2, 3])[component]
y = levels + gains * np.sin(2 * dose[:, 0]) + 0.1 * random.normal(size=600)
clusters = msjax.mode_clustering(x)


def loss(network):
    feature = jax.vmap(network)(jnp.asarray(dose))
    fit = msjax.fit_cells(feature, y, clusters.labels, num_cells=clusters.count)
    return jnp.mean((fit.at(feature, clusters.labels) - y) ** 2)


@eqx.filter_jit
def step(network, state):
    value, gradient = eqx.filter_value_and_grad(loss)(network)
    update, state = optimiser.update(gradient, state)
    return eqx.apply_updates(network, update), state, value


network = eqx.nn.MLP(1, 1, 16, 2, jnp.tanh, key=jax.random.key(1))
optimiser = optax.adam(0.02)
state = optimiser.init(eqx.filter(network, eqx.is_array))
for number in range(301):
    network, state, value = step(network, state)
    if number % 100 == 0:
        print(f"Step {number}, mean squared error: {value:.3f}")
feature = jax.vmap(network)(jnp.asarray(dose))[:, 0]
correlation = np.corrcoef(feature, np.sin(2 * dose[:, 0]))[0, 1]
print(f"Correlation with the true curve: {abs(correlation):.3f}")
