"""The solvers on plain functions, with no model or loss, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from evenhand.solvers import conjugate_gradient, momentum
from evenhand.solvers.adam import Moments, adam_step
from evenhand.solvers.adamax import minimise_by_adamax
from evenhand.solvers.batches import Batches, batch_sizes

RANDOM = np.random.default_rng(0)
ROWS = np.array([60, 7, 240])


def test_a_pass_of_batches_takes_each_row_of_a_site_once():
    batches = Batches.of(ROWS, np.array([10, 7, 40]))
    cursor, taken = batches.first_cursor(jnp.array([5, 0, 233])), np.zeros(ROWS.sum())
    for _ in range(6):
        np.add.at(taken, batches.rows_at(cursor), np.asarray(batches.scale) / 6)
        cursor = batches.next_cursor(cursor)
    assert_allclose(taken, 1)


def test_no_batch_is_larger_than_its_site():
    assert batch_sizes(ROWS, None).tolist() == [16, 7, 20]
    assert batch_sizes(ROWS, 100).tolist() == [60, 7, 100]


def test_momentum_finds_each_sites_mean():
    values = jnp.asarray(RANDOM.normal(size=ROWS.sum()) + np.repeat([1, -2, 5], ROWS))
    batches = Batches.of(ROWS, batch_sizes(ROWS, None))

    def gradient(means, rows):
        errors = batches.scale * (means[batches.site] - values[rows])
        return jax.ops.segment_sum(errors, batches.site, len(ROWS))

    found = momentum.descend(gradient, jnp.zeros(3), 0.05 / ROWS, batches, jnp.zeros(3, int), 600)
    expected = [part.mean() for part in np.split(np.asarray(values), ROWS.cumsum()[:-1])]
    assert_allclose(found, expected, atol=0.01)


def test_conjugate_gradients_solve_a_system_in_as_many_steps_as_it_has_rows():
    root, target = RANDOM.normal(size=(5, 5)), RANDOM.normal(size=5)
    matrix = root @ root.T + np.eye(5)
    found = conjugate_gradient.solve(lambda x: matrix @ x, target, steps=5)
    assert_allclose(found, np.linalg.solve(matrix, target), atol=1e-8)


def test_adam_moves_by_the_sign_of_a_steady_gradient():
    moments = Moments(jnp.zeros(2), jnp.zeros(2))
    for count in (1, 2, 3):
        move, moments = adam_step(jnp.array([40.0, -0.002]), moments, count)
        assert_allclose(move, [1, -1], rtol=1e-3)


def test_adamax_finds_a_minimum_and_leaves_an_array_whose_rate_is_zero():
    free, held = minimise_by_adamax(
        lambda point: [2 * (array - 3) for array in point],
        start=(np.zeros(2), np.zeros(2)),
        rates=lambda done: (0.2 * (1 - done / 200), 0),
        steps=200,
    )
    assert_allclose([free, held], [[3, 3], [0, 0]], atol=0.01)
