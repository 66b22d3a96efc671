"""Adam and AdaMax (Kingma and Ba, 2015).

Importing a library for these few lines would add a tenth to a whole run.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

Arrays = tuple[jax.Array, ...]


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


def minimise_by_adamax(
    objective: Callable[[Arrays], jax.Array],
    start: Arrays,
    rates: Callable[[jax.Array], Arrays],
    steps: int,
) -> Arrays:
    """AdaMax with short memories, for a run of few steps. `rates` gives each array's, by step.

    m ← (m + g) / 2,    v ← max(0.9 v, g²),    x ← x − rate · m / (√v + ε)
    """

    def step(done: jax.Array, last: tuple[Arrays, Arrays, Arrays]) -> tuple[Arrays, Arrays, Arrays]:
        point, first, second = last
        gradient = jax.grad(objective)(point)
        first = jax.tree.map(lambda m, g: 0.5 * m + 0.5 * g, first, gradient)
        second = jax.tree.map(lambda v, g: jnp.maximum(0.9 * v, g * g), second, gradient)
        point = jax.tree.map(
            lambda x, m, v, rate: x - rate * m / (jnp.sqrt(v) + 1e-6),
            point,
            first,
            second,
            rates(done),
        )
        return point, first, second

    zeros = jax.tree.map(jnp.zeros_like, start)
    point: Arrays = jax.lax.fori_loop(0, steps, step, (start, zeros, zeros))[0]
    return point
