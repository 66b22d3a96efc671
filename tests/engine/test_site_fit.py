"""The sites' solver against SciPy and NumPy, on each site's rows as a dense matrix."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit

from evenhand.learning import site_fit
from evenhand.learning.site_rows import SiteRows
from evenhand.pretraining.direction import turned_round
from tests.engine.harness import dense, training_problem
from tests.support import people

TABLES = {"large": people(900, 100), "small": people(60, 101, shift=1.5)}


def stacked(tables=TABLES, model="additive"):
    problem = training_problem(tables, model=model, training={"knots": 8})
    return SiteRows(problem.sites, problem.model)


def by_site(rows):
    """Each site's span of rows, and those rows in the coordinates of the basis."""
    for position, span in enumerate(rows.sites.spans):
        yield span, dense(rows.model, rows.sites.site_design(position)) @ rows.basis.matrix


def prior_of(rows):
    return rows.basis.prior(np.full(len(rows.basis.kinds), 0.3))


def logistic_optimum(x, label, offset, prior):
    def objective(point):
        logits = offset + x @ point
        value = np.logaddexp(0, logits).sum() - logits @ label + point @ (point / prior) / 2
        return value, (expit(logits) - label) @ x + point / prior

    def curvature(point):
        score = expit(offset + x @ point)
        return x.T * (score * (1 - score)) @ x + np.diag(1 / prior)

    start = np.zeros(len(prior))
    return optimize.minimize(objective, start, jac=True, hess=curvature, method="trust-exact").x


@pytest.mark.parametrize("model", ["additive", "logistic"])
def test_each_site_gets_its_own_likeliest_logistic_regression(model):
    rows = stacked(model=model)
    label, prior = rows.sites.label, prior_of(rows)
    offset = np.random.default_rng(100).normal(0, 0.3, len(label))
    closely, quickly = (
        site_fit.fit(rows, site_fit.logistic(rows.sites), offset, prior, steps=steps)
        for steps in (200, 12)
    )
    for position, (span, x) in enumerate(by_site(rows)):
        expected = logistic_optimum(x, label[span], offset[span], prior)
        logits = offset[span] + x @ expected
        np.testing.assert_allclose(closely.coordinates[position], expected, atol=1e-4)
        np.testing.assert_allclose(closely.predictions[span], logits, atol=1e-4)
        assert np.abs(expit(quickly.predictions[span]) - expit(logits)).max() < 0.02


def test_weighted_least_squares_equals_the_normal_equations():
    rows, random = stacked(), np.random.default_rng(101)
    target, prior = rows.sites.label.astype(float), prior_of(rows)
    weight, offset = random.uniform(0, 4, len(target)), random.normal(0, 0.3, len(target))
    found = site_fit.fit(rows, site_fit.least_squares(target, weight), offset, prior, steps=100)
    for position, (span, x) in enumerate(by_site(rows)):
        weighted = x.T * weight[span]
        expected = np.linalg.solve(
            weighted @ x + np.diag(1 / prior), weighted @ (target - offset)[span]
        )
        np.testing.assert_allclose(found.coordinates[position], expected, atol=1e-6)


def test_a_sites_fit_does_not_depend_on_the_labels_of_those_stacked_with_it():
    rows = stacked()
    flipped = turned_round(rows.sites, np.arange(len(rows.sites)) == 0)
    first, second = (
        site_fit.fit(rows, site_fit.logistic(each), np.zeros(len(each.label)), prior_of(rows))
        for each in (rows.sites, flipped)
    )
    np.testing.assert_array_equal(first.coordinates[1], second.coordinates[1])
    assert not np.allclose(first.coordinates[0], second.coordinates[0])


@pytest.mark.parametrize("shift", [0, -6, 6])
def test_an_intercept_is_the_root_of_its_gradient(shift):
    sites = stacked().sites
    logits = np.random.default_rng(102).normal(shift, 2, len(sites.label))
    moved, intercepts = site_fit.with_intercepts(sites, logits)

    def gradient(intercept, span):
        return (expit(logits[span] + intercept) - sites.label[span]).sum() + intercept

    for intercept, span in zip(intercepts, sites.spans, strict=True):
        assert intercept == pytest.approx(optimize.brentq(gradient, -30, 30, (span,)), abs=1e-8)
        np.testing.assert_allclose(moved[span], logits[span] + intercept)
