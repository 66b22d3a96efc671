"""The loss, the penalties and the local steps that minimise their sum."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from evenhand.learning.learner import Learner
from evenhand.learning.schedule import Schedule
from evenhand.models import network
from evenhand.models.losses import LogLoss
from evenhand.models.parameters import BIAS_ROW
from evenhand.models.penalties import Penalty, Regularisation, Strengths
from tests.engine.harness import training_problem
from tests.support import people

LOGITS = np.tile(np.linspace(-8, 8, 33), 2)
TARGET = np.repeat([0.0, 1.0], 33)


@dataclass(frozen=True)
class SquaredLoss:
    def score(self, logits):
        return logits

    def value(self, logits, target):
        return (logits - target) ** 2 / 2

    def gradient(self, logits, target):
        return logits - target

    def curvature(self, logits, target):
        return logits * 0 + 1


def test_the_log_loss_is_scikit_learns():
    loss = LogLoss()
    assert loss.value(LOGITS, TARGET).mean() == pytest.approx(log_loss(TARGET, loss.score(LOGITS)))
    assert loss.value(np.array([-1e4, 1e4]), np.array([1.0, 1.0])).tolist() == [1e4, 0]


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_its_gradient_is_its_slope_and_its_curvature_is_positive(array):
    loss, step = LogLoss(), 1e-5
    slope = (loss.value(LOGITS + step, TARGET) - loss.value(LOGITS - step, TARGET)) / (2 * step)
    assert_allclose(loss.gradient(array(LOGITS), array(TARGET)), slope, atol=1e-6)
    assert (loss.curvature(array(100 * LOGITS), array(TARGET)) > 0).all()


@pytest.mark.parametrize("model", ["additive", "mlp"])
def test_the_penaltys_gradient_is_that_of_its_equation(model):
    model = training_problem(model=model).model
    strengths, mu = Strengths.of(model), 25.0
    weights, anchor = np.random.default_rng(0).normal(0, 0.4, (2, 1, *model.weights_shape))
    proximal = mu * strengths.proximal
    proximal[BIAS_ROW] = 1

    def equation(weights):
        steps, anchor_steps = (jnp.diff(w[0], axis=0) for w in (weights, anchor))
        cauchy = strengths.smoothing[:-1] * 0.3**2 * jnp.log1p((steps / 0.3) ** 2)
        by_step = cauchy + mu * strengths.step_proximal[:-1] * (steps - anchor_steps) ** 2
        by_weight = strengths.ridge * weights**2 + proximal * (weights - anchor) ** 2
        return (by_weight.sum() + by_step.sum()) / 2

    found = Penalty(strengths, anchor, np.array([mu])).add_gradient(0, weights)
    assert_allclose(found, jax.grad(equation)(weights), atol=1e-3)


@pytest.mark.parametrize("model", ["additive", "logistic", "mlp"])
@pytest.mark.parametrize("mitigation", ["none", "fairrep"])
def test_training_and_serving_compute_the_same_logits(model, mitigation):
    problem = training_problem(model=model)
    learner, sites = Learner(problem, [mitigation] * 3, Schedule()), problem.sites
    shape = (3, *problem.model.weights_shape)
    weights = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    served = [
        learner.as_trained(at, weights[at]).logits(
            sites.site_design(at), sites.rows[at].joint.codes
        )
        for at in range(3)
    ]
    assert_allclose(learner.logits(weights), np.concatenate(served), atol=1e-4)


def test_with_a_squared_loss_the_same_steps_solve_ridge_regression():
    problem = training_problem({"one": people(600)}, model="logistic")
    model, sites = problem.model, problem.sites
    schedule = Schedule(local_steps=2_000, batch_size=1_000)
    learner = Learner(problem, ["none"], schedule, SquaredLoss())
    start = model.start(0)[None]
    found = learner.train(start, problem.samples(), Regularisation(start, 0, share=1), 0)

    rows = len(sites.label)
    slot, value = network.entries(model, sites.stacked_design(), sites.site, rows)
    dense = np.zeros((rows, len(start[0])))
    np.put_along_axis(dense, slot, value, axis=1)
    ridge = np.diag(Strengths.of(model).ridge[:, 0])
    expected = np.linalg.solve(dense.T @ dense + ridge, dense.T @ sites.label)
    assert_allclose(dense @ found[0, :, 0], dense @ expected, atol=1e-3)
