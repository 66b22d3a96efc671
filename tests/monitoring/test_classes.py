"""Monitoring a label with classes."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

import evenhand
from tests.monitoring.years import changed
from tests.report.test_html import Page
from tests.support import GRADES, graded_federation, graded_people
from tests.tables.helpers import refused

TABLES = {"north": graded_people(5000, seed=1)}
KEYS = {"fairness": {"demographic_parity": 0.1}, "drop": ["race"]}
YEAR = graded_people(4800, seed=100).with_columns(month=np.repeat(np.arange(1, 13), 400))


@pytest.fixture(scope="module")
def graded():
    return evenhand.train(graded_federation(TABLES, **KEYS))


def raised(results):
    return {(alarm["kind"], alarm["name"], alarm.get("of_class")) for alarm in results["alarms"]}


def test_an_unchanged_year_has_no_alarm_and_the_figures_of_independent_code(graded, tmp_path):
    results = evenhand.monitor(graded, YEAR, tmp_path, by="month")
    assert not results["alarms"] and results["positive"] is None
    decided = evenhand.predict(graded, YEAR)
    label, given = YEAR["y"].to_numpy(), decided["prediction"].to_numpy()
    last = results["periods"][-1]
    accuracy = last["performance"]["accuracy"]["to_date"]["value"]
    assert accuracy == pytest.approx(accuracy_score(label, given))
    assert last["performance"]["recall"]["value"] is None
    gaps = {}
    for name in GRADES:
        figures = results["by_class"][name]["periods"][-1]["performance"]
        auc = roc_auc_score(label == name, decided[f"score_{name}"])
        assert figures["auc"]["to_date"]["value"] == pytest.approx(auc, abs=1e-5)
        recall = recall_score(label == name, given == name)
        assert figures["recall"]["to_date"]["value"] == pytest.approx(recall)
        gaps[f"share given {name}"] = demographic_parity_difference(
            label == name, given == name, sensitive_features=YEAR["sex"].to_numpy()
        )
    parity = results["fairness"]["demographic_parity"]
    assert parity["gap"] == pytest.approx(max(gaps.values()))
    assert parity["rate"] == max(gaps, key=gaps.get)
    assert "Share decided “merit”" in Page((tmp_path / "monitor.html").read_text("utf-8")).text


def test_an_alarm_names_the_class_that_changed(graded):
    demoted = pl.col("y").replace("merit", "pass")
    results = evenhand.monitor(graded, changed(YEAR, "y", demoted, share=0.6), by="month")
    assert {("calibration", "intercept", "merit"), ("performance", "accuracy", None)} <= raised(
        results
    )
    assert not any(of_class == "fail" for _, _, of_class in raised(results))
    assert [period["calibration"]["alarm"] for period in results["periods"]].index(True) == 6


def test_a_shift_in_one_group_breaks_the_constraint_and_moves_the_scores(graded):
    richer = pl.col("income") + 15 * (pl.col("sex") == "male")
    results = evenhand.monitor(graded, changed(YEAR, "income", richer).drop("y"), by="month")
    assert {("constraint", "demographic_parity", None), ("score", "score", "merit")} <= raised(
        results
    )
    assert results["score"]["alarm"] and results["periods"][-1]["performance"]["alarm"] is None


def test_another_run_may_list_the_classes_in_another_order(graded, run):
    turned = evenhand.train(
        graded_federation(TABLES, classes=GRADES[::-1], drop=["race"], fairness={})
    )
    ours, theirs = (evenhand.predict(one, YEAR)["prediction"] for one in (graded, turned))
    against = evenhand.monitor(graded, YEAR, against=turned)["against"]
    assert 0 < against["changed"] == (ours != theirs).sum()
    assert against["put_right"] == ((ours != theirs) & (theirs == YEAR["y"])).sum()
    assert against["to_favourable"] is None
    with refused("their decisions cannot be compared"):
        evenhand.monitor(graded, YEAR, against=run)


def test_only_the_favourable_class_is_compared_and_weights_count():
    def weighed(table):
        return table.with_columns(w=1 + 2 * (pl.col("colour") == "red"))

    keys = KEYS | {"favourable": "pass", "weight": "w"}
    run = evenhand.train(graded_federation({"north": weighed(graded_people(1500))}, **keys))
    rows = weighed(YEAR)
    is_given = (evenhand.predict(run, rows)["prediction"] == "pass").to_numpy()
    expected = demographic_parity_difference(
        is_given,
        is_given,
        sensitive_features=rows["sex"].to_numpy(),
        sample_weight=rows["w"].to_numpy(),
    )
    results = evenhand.monitor(run, rows, against=run)
    assert results["fairness"]["demographic_parity"]["gap"] == pytest.approx(expected)
    assert results["against"]["selected"] == pytest.approx(is_given.mean())
