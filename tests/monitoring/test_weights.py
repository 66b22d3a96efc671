"""A site whose rows are a weighted sample: few of those with a bad outcome were drawn."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.metrics import accuracy_score, brier_score_loss, roc_auc_score

import evenhand
from tests.monitoring.years import alarms, changed, year
from tests.support import federation, people


def sampled(rows):
    chance = np.where(rows["y"].to_numpy() == 1, 1, 0.3)
    is_drawn = np.random.default_rng(len(rows)).random(len(rows)) < chance
    return rows.with_columns(w=50 / chance).filter(is_drawn)


@pytest.fixture(scope="module")
def weighted():
    tables = {"north": sampled(people(6000, seed=1))}
    return evenhand.train(federation(tables, weight="w", drop=["race"]))


def test_figures_are_weighted_and_the_same_people_raise_no_alarm(weighted):
    rows = sampled(year(1500, months=3))
    found = evenhand.monitor(weighted, rows, by="month")
    assert found["weight"] == "w" and not found["alarms"] and not found["warnings"]
    last = rows.filter(month=3)
    decided, period = evenhand.predict(weighted, last, risk=True), found["periods"][-1]
    y, prediction, by = last["y"], decided["prediction"], {"sample_weight": last["w"].to_numpy()}
    for figure, expected in (
        (period["performance"]["accuracy"]["value"], accuracy_score(y, prediction, **by)),
        (period["performance"]["auc"]["value"], roc_auc_score(y, decided["score"], **by)),
        (period["calibration"]["brier"], brier_score_loss(y, decided["risk"], **by)),
        (
            period["fairness"]["demographic_parity"]["gap"],
            demographic_parity_difference(y, prediction, sensitive_features=last["sex"], **by),
        ),
    ):
        assert figure == pytest.approx(expected, abs=1e-5)
    earlier = evenhand.monitor(weighted, rows.filter(pl.col("month") < 3), by="month")
    assert earlier["periods"] == found["periods"][:2]


def test_a_table_with_no_weights_is_taken_for_a_plain_sample_and_says_so(weighted):
    found = evenhand.monitor(weighted, year(1500, months=3), by="month")
    assert "weight" not in found and not found["alarms"]
    assert "no column 'w', the site's `weight`" in found["warnings"][0]


def test_a_change_is_still_found(weighted):
    rows = changed(sampled(year(1500, months=3)), "skill", pl.col("skill") + 1, since=3)
    assert alarms(evenhand.monitor(weighted, rows, by="month"))["skill"]["raised"] == "3"
