"""A stored run with classes: joining it, resuming it and going on from it."""

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config.classes import METHODS_FOR_CLASSES
from evenhand.federation.local import simulate
from tests.engine.harness import inputs
from tests.support import GRADES, graded_federation, graded_people
from tests.tables.helpers import refused

TABLES = {"north": graded_people(500, 1), "south": graded_people(500, 2)}
NEWCOMER = graded_people(500, 3).filter(pl.col("y") != "fail")


@pytest.mark.parametrize("method", METHODS_FOR_CLASSES)
def test_a_site_that_lacks_a_class_joins_and_no_other_model_changes(method, tmp_path):
    run = evenhand.train(
        graded_federation(TABLES, method=method, training={"rounds": 4}), tmp_path / "run"
    )
    before = evenhand.predict(run, NEWCOMER, site="north")
    evenhand.join(tmp_path / "run", site="west", data=NEWCOMER)
    joined = evenhand.load(tmp_path / "run")
    assert evenhand.predict(joined, NEWCOMER, site="north").equals(before)
    west = joined.results["sites"]["west"]
    assert west["by_class"]["fail"]["recall"] is None
    if method != "fedavg":
        assert west["fairness"]["demographic_parity"]["train"] <= 0.05
        assert west["accuracy"] > west["majority_accuracy"]


def test_a_newcomer_cannot_add_a_class_and_a_run_cannot_go_on_from_one_with_classes():
    settings = graded_federation(TABLES)
    run = evenhand.train(settings)
    odd = NEWCOMER.with_columns(pl.col("y").replace("merit", "honours"))
    with refused("'honours'", "cannot change `classes`", "'fail', 'pass' and 'merit'"):
        evenhand.join(run, site="west", data=odd)
    with refused("`classes`"):
        evenhand.train(settings, from_run=run)


def test_a_resumed_run_equals_an_unbroken_one():
    plan, holdings = inputs(TABLES, classes=GRADES)
    saved = []
    unbroken, _ = simulate(
        plan,
        holdings,
        baselines=False,
        on_round=lambda _, __, checkpoint: saved.append(checkpoint()),
    )
    resumed, _ = simulate(plan, holdings, baselines=False, resume=saved[len(saved) // 2])
    for ours, theirs in zip(resumed.sites, unbroken.sites, strict=True):
        np.testing.assert_array_equal(ours.model.parameters.table, theirs.model.parameters.table)
