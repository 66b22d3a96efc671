"""L-BFGS against SciPy's minimiser and against a linear solve."""

import numpy as np
from scipy import optimize
from scipy.special import expit

from evenhand.solvers import lbfgs


class Counted:
    """A ridge logistic regression's objective, whose columns differ in scale."""

    def __init__(self):
        random = np.random.default_rng(100)
        self.x = random.normal(size=(300, 8)) * np.geomspace(0.2, 5, 8)
        self.y = random.random(300) < expit(self.x @ random.normal(size=8))
        self.values = []

    def __call__(self, point):
        logits = self.x @ point
        self.values.append(np.logaddexp(0, logits).sum() - logits @ self.y + point @ point / 2)
        return self.values[-1], (expit(logits) - self.y) @ self.x + point

    def by_diagonal(self, gradient):
        return gradient / ((self.x**2).sum(axis=0) / 4 + 1)


def test_it_finds_the_minimum_that_scipy_finds():
    objective = Counted()
    found = lbfgs.minimise(objective, np.zeros(8), objective.by_diagonal, 100, 1e-12)
    expected = optimize.minimize(objective, np.zeros(8), jac=True, method="BFGS", tol=1e-9).x
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_with_the_inverse_curvature_it_solves_a_quadratic_in_one_step():
    random = np.random.default_rng(101)
    root, pull, points = random.normal(size=(9, 6)), random.normal(size=6), []
    curvature = root.T @ root

    def objective(point):
        points.append(point)
        return point @ curvature @ point / 2 - pull @ point, curvature @ point - pull

    found = lbfgs.minimise(objective, np.zeros(6), np.linalg.inv(curvature).dot, 10, 1e-9)
    np.testing.assert_allclose(found, np.linalg.solve(curvature, pull))
    assert len(points) == 2


def test_steps_that_are_far_too_long_never_leave_it_worse_off_or_over_its_budget():
    for evaluations in range(1, 16):
        objective = Counted()
        found = lbfgs.minimise(objective, np.zeros(8), lambda each: 10 * each, evaluations, 1e-9)
        tried = list(objective.values)
        assert len(tried) == evaluations + 1
        assert objective(found)[0] == min(tried)
    assert min(tried) < tried[0]


def test_a_step_to_where_the_objective_is_not_a_number_is_shortened():
    def objective(point):
        return (point @ point / 2 if np.abs(point).max() < 2 else np.nan), point

    found = lbfgs.minimise(objective, np.ones(2), lambda each: 20 * each, 20, 1e-12)
    np.testing.assert_allclose(found, 0, atol=1e-9)
