"""Stochastic gradient descent with heavy-ball momentum and Polyak–Ruppert averaging.

velocity ← β · velocity − step_size · gradient(weights, batch)
weights  ← weights + velocity
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from evenhand.solvers.batches import Batches

_MOMENTUM = 0.85  # β. It averages about seven gradients, and so settles within one round's steps.


class _Iterate(NamedTuple):
    weights: jax.Array
    velocity: jax.Array
    mean: jax.Array
    cursor: jax.Array


def descend(
    gradient: Callable[[jax.Array, jax.Array], jax.Array],
    start: jax.Array,
    step_size: jax.Array,
    batches: Batches,
    offsets: jax.Array,
    steps: int,
) -> jax.Array:
    """Returns the mean of the later half of the iterates, in which the batches' noise cancels.

    `gradient` takes the weights and a batch's rows. `step_size` may differ for each weight.
    """

    def step(done: jax.Array, last: _Iterate) -> _Iterate:
        slope = gradient(last.weights, batches.rows_at(last.cursor))
        velocity = _MOMENTUM * last.velocity - step_size * slope
        weights = last.weights + velocity
        averaged = jnp.maximum(done - steps // 2 + 1, 1)
        mean = last.mean + (weights - last.mean) / averaged
        return _Iterate(weights, velocity, mean, batches.next_cursor(last.cursor))

    first = _Iterate(start, jnp.zeros_like(start), start, batches.first_cursor(offsets))
    final: _Iterate = jax.lax.fori_loop(0, steps, step, first)
    return final.mean
