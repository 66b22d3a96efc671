"""`monotone` holds in what a run serves, though the rows and the constraint pull against it."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import evenhand
from evenhand.config.plan import MethodName
from evenhand.methods import METHODS
from tests.support import federation

MONOTONE = {"overdue": "up", "income": "down"}
GRID = np.linspace(-4, 4, 41)


def borrowers(seed, rows=500):
    """The chance of `y` turns round in both columns, and both go with sex."""
    random = np.random.default_rng(seed)
    female = random.random(rows) < 0.45
    overdue, income = random.normal([female - 0.5, 0.5 - female])
    colour = random.choice(["red", "blue"], rows)
    logit = 2.5 * np.sin(1.5 * overdue) + income**2 - income - 1 + (colour == "red") * overdue
    return pl.DataFrame(
        {
            "overdue": overdue.round(3),
            "income": income.round(3),
            "skill": random.normal(size=rows).round(3),
            "colour": colour,
            "sex": np.where(female, "female", "male"),
            "y": (random.random(rows) < expit(logit)).astype(int),
        }
    )


def trained(monotone=MONOTONE, **keys):
    """With a site that joined afterwards."""
    tables = {f"s{seed}": borrowers(seed) for seed in (100, 101, 102)}
    keys = {"fairness": {"demographic_parity": 0.01}, "training": {"rounds": 4, "knots": 8}} | keys
    run = evenhand.train(federation(tables, monotone=monotone, **keys))
    return evenhand.join(run, "new", borrowers(103))


def moves(run, site, column):
    """By output: how it changes along the column for each of 20 people, signed as it should."""
    rows = borrowers(104, 20).drop(column).join(pl.DataFrame({column: GRID}), how="cross")
    model, sign = run.model(site), 1 if MONOTONE[column] == "up" else -1
    outputs = {
        "score": model.predict_proba(rows)[:, 1],
        "decision": model.predict(rows),
        "risk": model.risk(rows),
    }
    return {name: sign * np.diff(each.reshape(20, -1)) for name, each in outputs.items()}


def assert_holds(run):
    assert len(run.sites) == 4
    for site in run.sites:
        by_column = {column: moves(run, site, column) for column in MONOTONE}
        for column, outputs in by_column.items():
            for name, changes in outputs.items():
                assert changes.min() >= 0, (site, column, name)
        assert max(outputs["risk"].max() for outputs in by_column.values()) > 0.01


def test_without_the_key_these_rows_turn_every_output_round():
    run = trained(monotone={}, fairness={})
    for column in MONOTONE:
        assert max(changes.min() for changes in moves(run, "s100", column).values()) < 0


@pytest.mark.parametrize("method", get_args(MethodName))
def test_it_holds_under_every_method(method):
    assert_holds(trained(method=method))


@pytest.mark.parametrize("method", ["fhn", "local", "fair-fedavg"])
@pytest.mark.parametrize("mitigation", METHODS["fhn"].mitigations[1:])
def test_it_holds_under_every_other_mitigation(mitigation, method):
    assert_holds(trained(method=method, mitigation=mitigation, use_sensitive=True))


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "logistic"},
        {"model": "mlp"},
        {"interactions": [["overdue", "colour"], ["income", "overdue"]]},
        {"interactions": [["overdue", "colour"]], "method": "local"},
        {"fairness": {"equalized_odds": 0.02}, "decision": {"share": 0.3}},
        {"fairness": {"selection_ratio": 0.95}, "favourable": 0, "aim": "training-rows"},
        {"fairness": {"demographic_parity": 0.25}, "guarantee": 0.8},
    ],
    ids=str,
)
def test_it_holds_with_other_models_and_constraints(keys):
    assert_holds(trained(**keys))


def test_the_constraint_holds_beside_it():
    for results in trained().results["sites"].values():
        assert results["fairness"]["demographic_parity"]["train"] <= 0.01
