"""The site's settings, and tables that lack something."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import evenhand
from evenhand import EvenhandError, Run
from evenhand.runs.finished import FreshRun
from tests.monitoring.years import alarms, changed, year
from tests.support import federation, people

RELEASED = Path(__file__).parents[1] / "released"
WORDS = {0: "repaid", 1: "late"}


def test_what_has_no_outcome_is_never_met_and_never_zero(run):
    results = evenhand.monitor(run, year(months=2).drop("y"), site="north", by="month")
    assert results["fairness"]["equalized_odds"]["verdict"] == "undefined"
    assert results["fairness"]["demographic_parity"]["gap"] is not None
    assert results["periods"][0]["performance"]["accuracy"]["value"] is None
    assert results["periods"][0]["performance"]["alarm"] is None
    assert "no column 'y'" in results["unjudged"][0]


def test_periods_that_await_outcomes_do_not_unsettle_the_others(run):
    results = evenhand.monitor(run, changed(year(), "y", None, since=11), site="north", by="month")
    odds = results["fairness"]["equalized_odds"]
    assert (odds["verdict"], odds["through"], results["labelled"]) == ("met", "10", 4000)
    assert results["periods"][-1]["fairness"]["equalized_odds"]["to_date"]["verdict"] == "undefined"
    assert "'11', '12'" in results["unjudged"][0]


def test_a_group_or_a_sensitive_column_that_is_missing_allows_no_met(run):
    rows = year(months=1)
    for table in (rows.drop("sex"), rows.filter(sex="male")):
        results = evenhand.monitor(run, table, site="north")
        assert {one["verdict"] for one in results["fairness"].values()} == {"undefined"}
        assert [period["period"] for period in results["periods"]] == ["all"]


def test_groups_that_differ_only_in_punctuation_get_a_warning(run):
    rows = changed(year(months=1), "sex", pl.lit("male."), since=1, share=0.1)
    assert "only in punctuation" in evenhand.monitor(run, rows, site="north")["warnings"][0]


def test_outcomes_of_the_accepted_alone_get_a_warning(run):
    rows = year(months=1)
    accepted = pl.Series(run.model("north").predict(rows) == 1)
    results = evenhand.monitor(run, rows.with_columns(y=pl.when(accepted).then("y")), site="north")
    assert "100% of the rows decided positive, and 0%" in results["warnings"][0]


def test_outcomes_may_be_spelt_otherwise_but_not_as_anything(run):
    rows = year(months=1)
    plain = evenhand.monitor(run, rows, site="north")
    respelt = rows.with_columns(pl.col("y").replace_strict({0: "No", 1: "yes"}))
    assert evenhand.monitor(run, respelt, site="north") == plain
    with pytest.raises(EvenhandError, match="holds 'late', 'repaid', but the run's outcomes"):
        evenhand.monitor(run, rows.with_columns(pl.col("y").replace_strict(WORDS)), site="north")


def in_words(rows):
    late = pl.when(pl.col("skill") > 1).then(pl.lit("lost")).otherwise(pl.lit("late"))
    return rows.with_columns(
        y=pl.when(y=1).then(late).otherwise(pl.lit("repaid")),
        branch=pl.Series(["north", "south"] * (rows.height // 2)),
        staff=pl.int_range(rows.height) % 11 == 0,
    )


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("yes", "no")])
def test_exclude_leaves_out_a_truth_value_that_a_later_table_writes_another_way(yes, no):
    is_staff = pl.int_range(pl.len()) % 4 == 0
    table = people(400).with_columns(staff=is_staff)
    run = evenhand.train(federation({"north": table}, exclude={"staff": [True]}, fairness={}))
    rows = year(months=1).with_columns(
        staff=pl.when(is_staff).then(pl.lit(yes)).otherwise(pl.lit(no))
    )
    assert evenhand.monitor(run, rows, site="north")["rows"] == 300


@pytest.mark.parametrize("intersect", [True, False])
def test_a_sites_settings_give_the_gaps_of_an_audit(intersect):
    shared = {
        "label": "y",
        "positive": ["late", "lost"],
        "favourable": "repaid",
        "sensitive": ["sex", "race"],
        "groups": {"race": {"other": ["b", "c"]}},
        "intersect": intersect,
        "fairness": {"selection_ratio": 0.8, "equal_opportunity": 0.2},
    }
    own = {"exclude": {"staff": [True]}, "decision": {"share": 0.3}, "mitigation": "thresholds"}
    table = {"data": in_words(people(3000)), "site_column": "branch", "use_sensitive": intersect}
    if not intersect:
        del own["mitigation"]
    run = evenhand.train(shared | own | table)
    rows = in_words(year(months=3))
    results = evenhand.monitor(run, rows, site="south", by="month")
    counted = rows.filter(branch="south", staff=False)
    assert (results["rows"], results["alarms"]) == (counted.height, [])
    assert {"sex", "race"} <= set(results["columns"])
    decided = evenhand.predict(run, counted, keep=["y", "sex", "race"])
    audited = evenhand.audit(decided, prediction="prediction", **shared)["sites"]["all"]
    for name, one in audited["fairness"].items():
        found = results["fairness"][name]
        assert found["gap"] == pytest.approx(one["test"])
        assert found["low"] <= one["low"] and one["high"] <= found["high"]
    with pytest.raises(EvenhandError, match="has no row of site 'south'"):
        evenhand.monitor(run, rows.filter(branch="north"), site="south")
    if not intersect:
        partial = evenhand.monitor(run, rows.drop("race"), site="south")
        assert partial["fairness"]["equal_opportunity"]["high"] == 1


def test_blanks_in_one_of_two_sensitive_columns_name_that_one():
    run = evenhand.train(federation({"north": people(2000)}, sensitive=["sex", "race"]))
    rows = changed(year(months=2), "race", None, since=1, share=0.2)
    assert evenhand.monitor(run, rows)["drifted"] == ["race"]


def test_a_site_is_judged_on_the_columns_that_it_has():
    tables = {"north": people(800), "south": people(800, seed=1).drop("colour")}
    run = evenhand.train(federation(tables, drop=["race"]))
    rows = changed(year(months=2).drop("colour"), "skill", pl.col("skill") + 1, since=1)
    results = evenhand.monitor(run, rows, site="south")
    assert (list(results["columns"]), results["drifted"]) == (["income", "skill", "sex"], ["skill"])


def test_a_site_that_joined_with_its_own_names_and_units_is_judged_in_full(run, tmp_path):
    def as_kept(rows):
        return rows.with_columns(INCOME_CENTS=pl.col("income") * 100).drop("income")

    folder = shutil.copytree(run.path, tmp_path / "run")
    keys = {"rename": {"INCOME_CENTS": "income"}, "scale": {"income": 0.01}}
    evenhand.join(folder, "west", as_kept(people(800, seed=3)), **keys)
    rows = changed(year(months=2), "skill", pl.col("skill") + 1, since=1)
    results = evenhand.monitor(folder, as_kept(rows), site="west")
    assert results["drifted"] == ["skill"] and results["unjudged"] == []
    by_own_name = evenhand.monitor(folder, as_kept(rows.head(3)), site="west", by="INCOME_CENTS")
    assert "Drift in 'income', since it names the periods." in by_own_name["unjudged"]
    assert evenhand.monitor(folder, rows, site="north") == evenhand.monitor(run, rows, site="north")


def test_a_deployed_site_monitors_from_its_own_folder(tmp_path):
    pytest.importorskip("nvflare")
    from tests.deploy.harness import Wired

    wired = Wired(tmp_path)
    wired.train()
    kit = next(iter(wired.site_kits.values()))
    rows = changed(year(months=2), "skill", pl.col("skill") + 2, since=2)
    results = evenhand.monitor(kit.runs / "run-1", rows, by="month")
    assert results["drifted"] == ["skill"] and results["unjudged"] == []


@pytest.mark.parametrize(
    "folder",
    [
        *(f"0.1.0/runs/{name}" for name in ("additive", "logistic", "mlp", "thresholds", "joined")),
        "format-2/fhn/finished",
    ],
)
def test_an_earlier_run_is_judged_as_far_as_it_allows_and_says_so(folder, tmp_path):
    rows = changed(year(300, months=3), "income", None, since=1, share=0.05)  # as in training
    quiet = evenhand.monitor(RELEASED / folder, rows, tmp_path, site="north", by="month")
    assert quiet["alarms"] == [] and quiet["columns"]["income"]["psi"] is None
    assert any("Train again" in text for text in quiet["unjudged"])
    assert any("Calibration" in text for text in quiet["unjudged"])
    moved = changed(rows, "income", pl.col("income") * 2, since=2)
    assert evenhand.monitor(RELEASED / folder, moved, site="north")["drifted"] == ["income"]


def test_a_run_with_a_risk_model_and_no_reference_has_its_calibration_judged(run):
    """As format 3 stored it."""
    record = run._record
    earlier = Run(FreshRun(replace(record, models=replace(record.models, references={})), None))
    assert evenhand.monitor(earlier, year(), site="north", by="month")["alarms"] == []
    rows = changed(year(shift=-1), "colour", pl.lit("mauve"), share=0.1)
    results = evenhand.monitor(earlier, rows, site="north", by="month")
    assert results["drifted"] == ["colour"] and "intercept" in alarms(results)


@pytest.mark.parametrize("positive", [1, 0])
def test_against_counts_what_predict_shows_with_another_encoding(run, positive):
    tables = {"pilot": people(500, seed=4).rename({"skill": "ability"})}
    keys = {"model": "logistic", "fairness": {}, "positive": positive}
    other = evenhand.train(federation(tables, **keys))
    rows = year(months=2).with_columns(ability="skill")
    against = evenhand.monitor(run, rows, site="north", by="month", against=other)["against"]
    ours = evenhand.predict(run, rows, site="north")["prediction"]
    theirs = evenhand.predict(other, rows)["prediction"]
    assert against["changed"] == (ours != theirs).sum() > 0
    for sex, changes in against["groups"]["sex"].items():
        of_group = rows["sex"] == sex
        assert changes["to_favourable"] == (of_group & (theirs > ours)).sum()
        assert changes["to_unfavourable"] == (of_group & (theirs < ours)).sum()
        assert changes["put_right"] == (of_group & (ours != theirs) & (theirs == rows["y"])).sum()
    assert against["gaps_by_other"]["demographic_parity"] > against["gaps"]["demographic_parity"]
    with pytest.raises(EvenhandError, match=r"--against: .* no column 'ability'"):
        evenhand.monitor(run, rows.drop("ability"), site="north", against=other)
