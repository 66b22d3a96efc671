"""What raises an alarm, and what does not."""

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics

import evenhand
from tests.monitoring.years import alarms, changed, year
from tests.support import federation, people

INCOME = pl.col("income")


def monitor(run, rows, site="north", **keys):
    return evenhand.monitor(run, rows, site=site, by="month", **keys)


def test_unchanged_years_rarely_raise_an_alarm_even_where_the_tolerance_never_held():
    """Each year has a small site of its own, and far more rows than that site."""
    tables = {f"site {seed}": people(150, seed=seed) for seed in range(20)}
    run = evenhand.train(federation(tables, fairness={"demographic_parity": 0.02}))
    years = [monitor(run, year(500, 200 + at), site) for at, site in enumerate(run.sites)]
    assert sum(bool(results["alarms"]) for results in years) <= 1
    assert "violated" in {results["fairness"]["demographic_parity"]["verdict"] for results in years}


@pytest.mark.parametrize(
    ("column", "value", "share", "said"),
    [
        ("income", INCOME + 6, 1, "are over"),
        ("income", 50 + (INCOME - 50) * 1.6, 1, "PSI"),
        ("income", INCOME / 12, 1, "100.0% of rows are under"),
        ("skill", None, 0.08, "are blank, against 0.0%"),
        ("colour", pl.lit("mauve"), 0.08, "are new or rare categories, such as 'mauve'"),
        ("colour", pl.lit("red"), 0.3, "are 'red'"),
        ("sex", pl.lit("female"), 0.4, "are 'female'"),
    ],
)
def test_a_column_that_moves_is_named_promptly_and_alone(run, column, value, share, said):
    results = monitor(run, changed(year(), column, value, share=share))
    assert results["drifted"] == results["periods"][-1]["drifted"] == [column]
    alarm = alarms(results)[column]
    assert alarm["raised"] in ("7", "8") and alarm["since"] == "7" and said in alarm["message"]


def test_a_late_change_is_not_drowned_by_good_months(run):
    results = monitor(run, changed(year(300, months=30), "income", INCOME + 7, since=30))
    assert alarms(results)["income"]["raised"] == "30"


def test_evidence_adds_up_where_no_month_alone_would_do(run):
    rows = changed(year(80), "income", INCOME + 3.5, since=1)
    assert monitor(run, rows)["drifted"] == ["income"]
    assert monitor(run, rows.filter(month=12))["drifted"] == []


def test_a_shift_below_the_least_size_raises_no_alarm_however_sure(run):
    rows = changed(year(3000, months=2), "income", INCOME + 2.5, since=1)
    assert monitor(run, rows)["drifted"] == ["income"]
    assert monitor(run, rows, min_psi=0.1)["drifted"] == []


def test_a_change_that_has_ended_is_remembered_and_dated(run):
    rows = year(1500, months=5)
    results = monitor(run, changed(rows, "income", INCOME * (1 + (pl.col("month") == 2)), since=1))
    assert results["drifted"] == ["income"]
    assert [bool(period["drifted"]) for period in results["periods"]] == [0, 1, 0, 0, 0]


def test_outcomes_that_change_alarm_with_no_drift(run):
    rarer = monitor(
        run, pl.concat([year(months=6), year(seed=7, shift=-0.8).filter(pl.col("month") > 6)])
    )
    assert rarer["drifted"] == [] and alarms(rarer)["intercept"]["since"] == "7"
    noisy = monitor(run, changed(year(), "y", 1 - pl.col("y"), share=0.2))
    assert {"accuracy", "auc", "slope"} <= set(alarms(noisy)) and noisy["drifted"] == []


def test_a_late_violation_is_reported_though_the_whole_year_is_within(run):
    lowered = pl.when(sex="female").then(pl.col("skill") - 1).otherwise("skill")
    results = monitor(run, changed(year(1000), "skill", lowered, since=12))
    parity, last = results["fairness"]["demographic_parity"], results["periods"][-1]
    assert (parity["verdict"], parity["since"]) == ("violated", "12")
    assert parity["between"] == ["male", "female"]
    assert last["fairness"]["demographic_parity"]["to_date"]["verdict"] != "violated"
    assert alarms(results)["demographic_parity"]["raised"] == "12"


def test_rows_of_one_unit_count_as_one():
    trained_on = people(1500).with_row_index("person")
    run = evenhand.train(federation({"north": trained_on}, unit="person"))
    few = people(40, seed=9).with_row_index("person")
    rows = few[np.tile(np.arange(40), 120)].with_columns(month=np.repeat(np.arange(12), 400))
    assert monitor(run, rows)["alarms"] == []
    unaware = monitor(run, rows.drop("person"))
    assert unaware["drifted"] and "`unit`" in unaware["warnings"][0]


@pytest.mark.parametrize("floor", [5, 11])
def test_categories_that_training_barely_named_raise_no_alarm(floor):
    def with_codes(rows, seed):
        codes = np.random.default_rng(seed).integers(200, size=rows.height)
        return rows.with_columns(code=pl.format("code {}", pl.Series(codes)))

    tables = {"north": with_codes(people(250 * floor), 0)}
    run = evenhand.train(federation(tables, privacy={"floor": floor}))
    assert "code" in run.model().feature_names_in_
    assert monitor(run, with_codes(year(), 1))["alarms"] == []


def test_appending_periods_leaves_the_earlier_ones_as_they_were(run):
    rows = changed(changed(year(200), "income", INCOME + 8, since=4), "sex", pl.lit("x"), 9, 0.1)
    rows = changed(rows, "y", None, since=11)
    whole, early = (
        monitor(run, one)["periods"] for one in (rows, rows.filter(pl.col("month") < 7))
    )
    assert whole[:6] == early
    assert monitor(run, rows.reverse())["drifted"] == whole[-1]["drifted"] == ["income", "sex"]


def test_each_periods_figures_are_scikit_learns_and_fairlearns(run):
    rows = year(months=3)
    decided = evenhand.predict(run, rows, site="north", keep=["y", "sex", "month"], risk=True)
    for month, period in enumerate(monitor(run, rows)["periods"], 1):
        one, so_far = decided.filter(month=month), decided.filter(pl.col("month") <= month)
        label, prediction, sex = (one[name].to_numpy() for name in ("y", "prediction", "sex"))
        expected = {
            "accuracy": metrics.accuracy_score(label, prediction),
            "auc": metrics.roc_auc_score(label, one["score"]),
            "recall": metrics.recall_score(label, prediction),
            "precision": metrics.precision_score(label, prediction),
        }
        for name, value in expected.items():
            figure = period["performance"][name]
            assert (
                figure["low"] < figure["value"] == pytest.approx(value) and value < figure["high"]
            )
        assert period["performance"]["auc"]["to_date"]["value"] == pytest.approx(
            metrics.roc_auc_score(so_far["y"], so_far["score"])
        )
        calibration = period["calibration"]
        assert calibration["brier"] == pytest.approx(metrics.brier_score_loss(label, one["risk"]))
        assert calibration["expected"] == pytest.approx(one["risk"].mean())
        for name, gap in period["fairness"].items():
            difference = getattr(fairlearn, f"{name}_difference")
            assert gap["gap"] == pytest.approx(
                difference(label, prediction, sensitive_features=sex)
            )
