"""Projecting weights onto those that keep `monotone`, against general solvers and raw rows."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression, nnls

from evenhand.config.plan import Plan
from evenhand.encoding.features import CategoryFeature, CurveFeature, Encoding, LinearFeature
from evenhand.models.model import Model, with_named_pairs

KNOTS = (0.0, 0.7, 2.0, 3.0, 11.0)
SIGNS = {"overdue": 1, "income": -1}
PAIRS = [["overdue", "job"], ["job", "income"], ["income", "overdue"]]


def model_of(kind, signs=SIGNS):
    features = [CategoryFeature("job", 0, ("cook", "nurse"))]
    for name in SIGNS:
        start, sign = sum(feature.slots for feature in features), signs.get(name, 0)
        linear = LinearFeature(name, start, 3.0, 2.0, sign)
        features.append(linear if kind == "logistic" else CurveFeature(name, start, KNOTS, sign))
    plan = Plan(model=kind, interactions=PAIRS if kind == "additive" else 0)
    return Model(with_named_pairs(Encoding(tuple(features)), plan), plan.hidden)


def random_weights(model, *sites):
    return np.random.default_rng(0).normal(size=(*sites, *model.weights_shape)).astype(np.float32)


@pytest.mark.parametrize("kind", ["additive", "logistic", "mlp"])
@pytest.mark.parametrize("column", SIGNS)
def test_no_logit_moves_against_a_monotone_column_even_by_rounding(kind, column):
    model, sweep = model_of(kind), np.linspace(-1, 12, 301)
    (other,) = SIGNS.keys() - {column}
    rows = itertools.product(["cook", "pilot", None], [0.1, 2.6, 20.0, None], sweep.tolist())
    encoded = model.encoding.transform(
        pl.DataFrame(list(rows), ["job", other, column], orient="row", infer_schema_length=None)
    )

    def steps(weights):
        logits = model.apply(model.unpack(weights), encoded)
        return SIGNS[column] * np.diff(logits.reshape(-1, len(sweep)))

    weights = random_weights(model, 8)
    assert min(steps(of_site).min() for of_site in weights) < 0
    projected = np.array([steps(of_site) for of_site in model.project(weights)])
    assert projected.min() == 0 and projected.max() > 0
    assert steps(model.start(seed=0)).min() == 0


def test_a_curve_becomes_its_isotonic_regression():
    model, random = model_of("mlp"), np.random.default_rng(1)
    direct, importance = random.normal(size=(200, model.slots)), random.uniform(0.1, 9, model.slots)
    expected = direct.copy()
    for feature in model.encoding.features[1:]:
        knots = slice(feature.start, feature.start + len(KNOTS))
        for line in expected:
            line[knots] = isotonic_regression(
                line[knots], weights=importance[knots], increasing=feature.monotone > 0
            ).x
    assert_allclose(model.project_direct(direct, importance), expected, atol=1e-12)


@pytest.mark.parametrize("position", [-3, -2, -1])
def test_a_pair_becomes_the_nearest_table_in_order(position):
    model, random = model_of("additive"), np.random.default_rng(2)
    direct, importance = random.normal(size=model.slots), random.uniform(0.5, 2, model.slots)
    pair, slots = model.terms[position], model.term_slots[position]
    # Each row of `steps` is one step along a monotone column, which may not be negative.
    cells = np.eye(pair.slots).reshape(*pair.table_shape, -1)
    down, across = (feature.monotone for feature in pair.features)
    both_ways = down * np.diff(cells[:-1], axis=0), across * np.diff(cells[:, :-1], axis=1)
    steps = np.vstack([each.reshape(-1, pair.slots) for each in both_ways])
    # The dual of the projection is a problem of non-negative least squares.
    root = np.sqrt(importance[slots])
    multipliers, _ = nnls(steps.T / root[:, None], -root * direct[slots])
    nearest = direct[slots] + steps.T @ multipliers / importance[slots]

    assert_allclose(model.project_direct(direct, importance)[slots], nearest, atol=1e-3)


def test_weights_in_order_stay_as_they_are_whatever_is_stacked_beside_them():
    model = model_of("additive")
    weights = random_weights(model, 5)
    projected = model.project(weights, np.zeros(model.slots))
    assert projected.dtype == np.float32 and np.isfinite(projected).all()
    assert_array_equal(weights, random_weights(model, 5))
    assert_array_equal(model.project(projected), projected)
    assert_array_equal(model.project(weights[3]), model.project(weights)[3])


def test_a_model_with_no_monotone_column_is_left_alone():
    model = model_of("additive", signs={})
    weights = random_weights(model)
    assert not model.has_monotone and model.project(weights) is weights
