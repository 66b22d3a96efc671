"""Awkward federations, trained whole. Gaps are worked out again from `predict`, by Fairlearn."""

import json

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics

import evenhand
from tests.support import federation, people

TRAINING_ROWS = 480
Y = pl.col("y")


def base(seed=0, **options):
    """Every table has the same rows and columns, so that training compiles once."""
    return people(600, seed, **options).with_columns(
        pair=pl.concat_str("sex", "race", separator="/")
    )


TABLES = {
    "plain": base(),
    "ninety-ten": base(1, women=0.1),
    "rare": base(2, shift=-3.2),
    "nearly all positive": base(3).with_columns(y=(np.arange(600) % 20 > 0).astype(int)),
    "women only": base(4, women=1),
    "all negative": base(5).with_columns(y=0),
    "defaults": base(6).with_columns(y=1 - Y),
    "blank sex": base(7).with_columns(sex=pl.when(pl.int_range(600) != 5).then("sex")),
    "blank column": base(8).with_columns(colour=pl.lit(None, pl.String)),
    "little but a proxy": base(8).with_columns(skill=pl.lit(None, pl.Float64)),
    "two columns": base(9),
    "one column": base(9),
    "several": base(10),
    "costly": base(11, shift=-3.2),
}
OWN_KEYS = {
    "rare": {"decision": {"share": 0.15}, "fairness": {"demographic_parity": 0.02}},
    "nearly all positive": {"fairness": {"demographic_parity": 0.001}},
    "defaults": {"favourable": 0, "fairness": {"selection_ratio": 0.8}},
    "two columns": {"sensitive": ["sex", "race"], "fairness": {"demographic_parity": 0.1}},
    "one column": {"sensitive": ["pair"], "fairness": {"demographic_parity": 0.1}},
    "several": {"fairness": {"demographic_parity": 0.1, "equalized_odds": 0.1}},
    "costly": {"decision": {"cost_ratio": 8}, "fairness": {"predictive_equality": 0.03}},
}


def train(tables, **keys):
    keys = {"holdout": {"last": 0.2}, "drop": ["pair", "race"], "sites": OWN_KEYS} | keys
    return evenhand.train(federation(tables, **keys))


@pytest.fixture(scope="module")
def run():
    return train({name: table.with_columns(constant=1) for name, table in TABLES.items()})


def on_training_rows(run, site, column="sex"):
    """The arguments of a Fairlearn metric."""
    rows = TABLES[site].head(TRAINING_ROWS).with_columns(constant=1).drop_nulls(column)
    return {
        "y_true": rows["y"].to_numpy(),
        "y_pred": run.model(site).predict(rows),
        "sensitive_features": rows[column].to_numpy(),
    }


def warnings_of(run, site):
    return " ".join(run.results["sites"][site]["warnings"])


@pytest.mark.parametrize(
    ("site", "name", "oracle"),
    [
        ("plain", "demographic_parity", metrics.demographic_parity_difference),
        ("ninety-ten", "demographic_parity", metrics.demographic_parity_difference),
        ("rare", "demographic_parity", metrics.demographic_parity_difference),
        ("blank sex", "demographic_parity", metrics.demographic_parity_difference),
        ("blank column", "demographic_parity", metrics.demographic_parity_difference),
        ("several", "demographic_parity", metrics.demographic_parity_difference),
        ("several", "equalized_odds", metrics.equalized_odds_difference),
        ("costly", "predictive_equality", metrics.false_positive_rate_difference),
    ],
)
def test_a_constraint_holds_on_the_training_decisions(run, site, name, oracle):
    reported = run.results["sites"][site]["fairness"][name]
    gap = oracle(**on_training_rows(run, site))
    assert gap == pytest.approx(reported["train"]) and gap <= reported["tolerance"] + 1e-12
    assert "constant" not in warnings_of(run, site)


def test_a_site_with_little_but_a_proxy_meets_its_constraint_and_is_told_if_trivially(run):
    rows = on_training_rows(run, site := "little but a proxy")
    assert metrics.demographic_parity_difference(**rows) <= 0.05
    assert rows["y_pred"].mean() > 0.01 or "nearly constant" in warnings_of(run, site)


def test_the_operating_point_sets_who_is_flagged(run):
    rare, costly = on_training_rows(run, "rare"), on_training_rows(run, "costly")
    assert rare["y_true"].mean() == pytest.approx(0.11, abs=0.03)
    assert rare["y_pred"].mean() == pytest.approx(0.15, abs=0.01)
    assert costly["y_pred"].mean() > 1.5 * costly["y_true"].mean()


def test_the_same_decision_for_everyone_is_called_constant(run):
    assert on_training_rows(run, "nearly all positive")["y_pred"].mean() > 0.99
    assert "constant" in warnings_of(run, "nearly all positive")


def test_a_selection_ratio_is_of_the_favourable_outcome(run):
    with pytest.raises(evenhand.EvenhandError, match="`favourable`"):
        train(TABLES, fairness={"selection_ratio": 0.8})
    defaults = on_training_rows(run, "defaults")
    ratio = metrics.demographic_parity_ratio(**defaults | {"y_pred": 1 - defaults["y_pred"]})
    reported = run.results["sites"]["defaults"]["fairness"]["selection_ratio"]
    assert ratio == pytest.approx(reported["train"]) and ratio >= 0.8 - 1e-12


def test_a_site_of_women_gets_a_model_and_no_gap(run):
    reported = run.results["sites"]["women only"]
    assert reported["accuracy"] > reported["majority_accuracy"] and reported["auc"] > 0.75
    gap = reported["fairness"]["demographic_parity"]
    assert [gap[key] for key in ("verdict", "train", "test", "low", "high")] == [
        "undefined",
        *[None] * 4,
    ]


def test_nothing_becomes_nan(run):
    json.dumps(run.results, allow_nan=False)
    for site, table in TABLES.items():
        assert np.isfinite(run.model(site).predict_proba(table.with_columns(constant=1))).all()


def test_a_site_with_no_positive_does_not_harm_the_others():
    fresh = people(20_000, 99)
    alone = train({"plain": TABLES["plain"]})
    beside = train({name: TABLES[name] for name in ("plain", "all negative")})
    before, after = (run.model("plain").score(fresh, fresh["y"]) for run in (alone, beside))
    assert after > before - 0.015
    assert beside.results["sites"]["all negative"]["accuracy"] == 1


def test_a_row_with_no_sensitive_value_is_reported_and_is_no_group(run):
    assert list(run.results["sites"]["blank sex"]["groups"]["sex"]) == ["female", "male"]
    assert "1 row" in warnings_of(run, "blank sex")


@pytest.mark.parametrize("site", ["two columns", "one column"])
def test_two_sensitive_columns_mean_the_column_that_joins_them(run, site):
    gap = metrics.demographic_parity_difference(**on_training_rows(run, site, "pair"))
    assert gap == pytest.approx(
        run.results["sites"][site]["fairness"]["demographic_parity"]["train"]
    )
    assert gap <= 0.1 + 1e-12


@pytest.mark.parametrize(
    ("negative", "positive", "keys"),
    [
        (0, 2, {"positive": 2}),
        (-1, 1, {}),
        ("deny", "grant", {"positive": "grant"}),
        ("good", "bad", {"positive": "bad"}),
        (False, True, {}),
    ],
)
def test_predictions_come_back_in_the_label_values(negative, positive, keys):
    table = TABLES["plain"].with_columns(y=Y.replace_strict({0: negative, 1: positive}))
    run = train({"plain": table}, fairness={}, **keys)
    decided, model = evenhand.predict(run, table), run.model()
    assert (decided["prediction"] == table["y"]).mean() > 0.7
    assert model.predict(table).tolist() == decided["prediction"].to_list()
    assert model.classes_.tolist() == sorted([negative, positive])
    column = model.classes_.tolist().index(positive)
    np.testing.assert_allclose(model.predict_proba(table)[:, column], decided["score"])
    assert (model.classes_[(model.decision_function(table) > 0) * 1] == model.predict(table)).all()


def test_a_model_with_thresholds_needs_the_group_and_says_so():
    table = TABLES["plain"]
    run = train({"plain": table}, mitigation="thresholds", use_sensitive=True)
    decided = evenhand.predict(run, table.head(TRAINING_ROWS), keep=["sex"], explain=True)
    rates = decided.group_by("sex").agg(pl.col("prediction").mean())["prediction"]
    reported = run.results["sites"]["plain"]["fairness"]["demographic_parity"]["train"]
    assert rates.max() - rates.min() == pytest.approx(reported) and reported <= 0.05
    assert "(group)" in decided["reason_2"]
    with pytest.warns(UserWarning, match="1 row in no group"):
        evenhand.predict(
            run, table[:2].with_columns(sex=pl.Series(["male", None]), colour=pl.lit("red"))
        )
    with pytest.raises(evenhand.EvenhandError, match="no column 'sex'"):
        evenhand.predict(run, table.drop("sex"))


def test_overfitting_does_not_earn_a_verdict_of_met():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(300, 100))).hstack(people(300).select("sex", "y"))
    settings = federation({"noise": noise}, fairness={"equalized_odds": 0.05}, model="logistic")
    reported = evenhand.train(settings).results["sites"]["noise"]["fairness"]["equalized_odds"]
    assert reported["train"] <= 0.05 and reported["verdict"] != "met"


def test_a_patients_many_rows_widen_the_interval_to_match():
    patients = people(200).with_row_index("patient")
    visits = patients[np.repeat(np.arange(200), np.random.default_rng(0).integers(1, 41, 200))]
    tables = {"once": patients, "rows": visits, "patients": visits}
    own = {"patients": {"unit": "patient"}}
    run = evenhand.train(federation(tables, sites=own, training={"rounds": 3}))
    gaps = (run.results["sites"][name]["fairness"]["demographic_parity"] for name in tables)
    once, as_rows, as_patients = (gap["high"] - gap["test"] for gap in gaps)
    assert as_patients > 2.5 * as_rows and as_patients > 0.7 * once
