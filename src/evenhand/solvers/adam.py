"""Adam (Kingma and Ba, 2015).

Importing a library for these few lines would add a tenth to a whole run.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Moments(NamedTuple):
    first: jax.Array
    second: jax.Array


def adam_step(
    gradient: jax.Array, moments: Moments, count: jax.Array | int
) -> tuple[jax.Array, Moments]:
    """The move to subtract at a rate of 1, with the paper's constants. `count` starts at 1.

    m ← 0.9 m + 0.1 g,    v ← 0.999 v + 0.001 g²,    move = m̂ / (√v̂ + ε)
    """
    first = 0.9 * moments.first + 0.1 * gradient
    second = 0.999 * moments.second + 0.001 * gradient**2
    unbiased_first, unbiased_second = first / (1 - 0.9**count), second / (1 - 0.999**count)
    return unbiased_first / (jnp.sqrt(unbiased_second) + 1e-8), Moments(first, second)
