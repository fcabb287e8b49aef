"""Find the direction in ten dimensions along which a sample has the most persistent second mode."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import msjax

random = np.random.default_rng(0)
turn = np.linalg.qr(random.normal(size=(10, 10)))[0]
hidden = random.normal(size=(600, 10)) * np.linspace(0.2, 3, 10)
hidden[:, 0] += random.choice([-1, 1], 600)  # The two groups differ along a short axis.
data, planted = hidden @ turn, turn[0]

# Whitened, every direction has variance 1, so one bandwidth suits all.
variances, axes = np.linalg.eigh(np.cov(data.T))
whiten = axes / np.sqrt(variances)
white = (data - data.mean(0)) @ whiten


@jax.jit
@jax.value_and_grad
def loss(direction):
    projected = white @ direction / jnp.linalg.norm(direction)
    # With one mode, this row is padding, and is 0.
    return -msjax.mode_clustering(projected, 0.2, max_modes=16).persistence[1:].max()


# A second mode that is not born yet has no gradient, so start from the best of many guesses.
direction = min(random.normal(size=(300, 10)), key=lambda guess: loss(guess)[0])
optimiser = optax.adam(optax.cosine_decay_schedule(0.2, 80))
state = optimiser.init(direction)
for _ in range(80):
    value, gradient = loss(direction)
    update, state = optimiser.update(gradient, state)
    direction = optax.apply_updates(direction, update)

learnt = whiten @ np.asarray(direction)
learnt /= np.linalg.norm(learnt)
print(f"Persistence of the second mode: {-value:.3f}")
print(f"Cosine with the planted direction, PCA: {abs(axes[:, -1] @ planted):.3f}")
print(f"Cosine with the planted direction, learnt: {abs(learnt @ planted):.3f}")
