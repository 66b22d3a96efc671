"""Adam (Kingma and Ba, 2015). A library for these few lines would add a tenth to a whole run."""

import jax
import jax.numpy as jnp


def adam_step(
    gradient: jax.Array, first: jax.Array, second: jax.Array, count: jax.Array | int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The move to subtract, for a rate of 1, and the new moments. `count` starts at 1."""
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * second + 0.001 * gradient**2
    move = first / (1 - 0.9**count) / (jnp.sqrt(second / (1 - 0.999**count)) + 1e-8)
    return move, first, second
