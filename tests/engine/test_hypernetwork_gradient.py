"""The hypernetwork's gradient is written by hand, so it is checked against JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from evenhand.methods import hypernetwork


def test_the_gradient_is_that_of_the_documented_loss():
    rng, penalty = np.random.default_rng(0), 0.7
    shapes = (5, 8), (8, 32), (32,), (32, 8), (8, 11), (5, 11)
    *parameters, head, targets = (rng.normal(0, 0.3, shape) for shape in shapes)

    def loss(parameters):
        embeddings, inner, bias, outer = parameters
        basis = embeddings + jnp.tanh(embeddings @ inner + bias) @ outer
        misfit = ((basis @ head - targets) ** 2).sum() + penalty * (basis**2).sum()
        return misfit / 2 + hypernetwork._OUTER_DECAY * (outer**2).sum()

    gram = head @ head.T + penalty * np.eye(8)
    ours = hypernetwork.basis_gradient(gram, targets @ head.T, parameters)
    for found, expected in zip(ours, jax.grad(loss)(parameters), strict=True):
        assert_allclose(found, expected, atol=1e-4)
