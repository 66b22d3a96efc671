"""Sites that lack columns, have reversed labels, or hold a column in other units."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import evenhand
from tests.support import federation, people

NEW_PEOPLE = people(4_000, seed=99)
SMALL_SITES = {name: people(250, seed) for seed, name in enumerate("abc")}
REVERSED = 1 - pl.col("y")


def train(tables, **keys):
    return evenhand.train(federation(tables, **{"fairness": {}} | keys))


def auc(run, site, rows=NEW_PEOPLE):
    return roc_auc_score(rows["y"], run.model(site).decision_function(rows))


def told(run, words):
    sites = run.results["sites"]
    return [name for name in sites if any(words in text for text in sites[name]["warnings"])]


def twins(rows, seed):
    """Only `first` bears on the label, and `second` is nearly the same column."""
    rng = np.random.default_rng(seed)
    first, other = rng.normal(size=(2, rows))
    return pl.DataFrame(
        {
            "first": first,
            "second": 0.9 * first + np.sqrt(1 - 0.9**2) * rng.normal(size=rows),
            "other": other,
            "sex": rng.choice(["f", "m"], rows),
            "y": (rng.random(rows) < expit(1.5 * first + other)).astype(int),
        }
    )


def best_auc(rows, columns):
    model = LogisticRegression(C=np.inf).fit(rows[columns], rows["y"])
    return roc_auc_score(rows["y"], model.decision_function(rows[columns]))


@pytest.fixture(scope="module")
def without_fault():
    run = train(SMALL_SITES)
    return {site: auc(run, site) for site in SMALL_SITES}


def test_a_small_site_gets_the_model_that_all_the_rows_would_give_on_its_columns():
    new, whole = twins(8_000, 9), {"a": twins(3_000, 0), "b": twins(3_000, 1)}
    tiny = twins(30, 2).drop("first")
    best = best_auc(new, ["second", "other"])
    assert best > best_auc(new, ["other"]) + 0.1

    trained, joined = train(whole | {"tiny": tiny}), evenhand.join(train(whole), "tiny", tiny)
    for run in (trained, joined):
        assert list(run.model("tiny").feature_names_in_) == ["other", "second"]
        assert auc(run, "tiny", new.drop("first")) > best - 0.02
        assert told(run, "lacks 'first'") == ["tiny"]


def test_a_large_site_that_lacks_a_column_does_not_cost_the_others_their_use_of_it():
    new = twins(8_000, 9)
    run = train({"large": twins(8_000, 0).drop("first"), "a": twins(600, 1), "b": twins(600, 2)})
    assert min(auc(run, site, new) for site in "ab") > best_auc(new, ["first", "other"]) - 0.01


@pytest.mark.parametrize(
    "keys",
    [
        {"interactions": [["income", "skill"]], "fairness": {"demographic_parity": 0.05}},
        {"model": "mlp", "training": {"hidden": 2}},
        {"model": "logistic", "monotone": {"skill": "up"}},
        {"method": "local", "interactions": [["colour", "skill"]]},
        {"method": "fedavg", "interactions": [["colour", "skill"]], "training": {"rounds": 2}},
    ],
)
def test_a_site_that_drops_a_column_is_served_without_it_just_as_it_was_judged(keys, tmp_path):
    test = people(500, seed=7)
    sites = {"a": {"drop": ["skill"], "test": test}}
    evenhand.train(federation(SMALL_SITES, sites=sites, **{"fairness": {}} | keys), tmp_path)
    run = evenhand.load(tmp_path)

    assert auc(run, "a", test.drop("skill")) == pytest.approx(run.results["sites"]["a"]["auc"])
    assert "skill" in run.model("b").feature_names_in_
    assert not told(run, "lacks")
    effects = json.loads((tmp_path / "details.json").read_text())["sites"]["a"]["effects"]
    assert "skill" not in str(effects)


@pytest.mark.parametrize("method", ["fhn", "fedavg-finish"])
def test_the_largest_site_is_told_of_its_reversed_labels_and_harms_nobody(method, without_fault):
    run = train(SMALL_SITES | {"large": people(6_000, 5).with_columns(y=REVERSED)}, method=method)

    assert told(run, "The label 'y' seems to be reversed") == ["large"]
    assert all(auc(run, site) > before - 0.005 for site, before in without_fault.items())
    assert run.results["sites"]["large"]["auc"] > 0.85
    assert run.results["warnings"] == []


def test_a_site_that_joins_is_told_of_its_labels_and_its_units():
    newcomer = people(300, 5).with_columns(y=REVERSED, income=pl.col("income") * 12)
    run = evenhand.join(train(SMALL_SITES), "new", newcomer)
    assert told(run, "seems to be reversed") == told(run, "'income' seems to be in") == ["new"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [(REVERSED.alias("y"), "cannot tell which half"), (pl.col("income") / 24, "'income' about 2")],
)
def test_of_two_sites_that_disagree_neither_is_blamed_alone(fault, words):
    run = train({"a": people(600, 0), "b": people(6_000, 1).with_columns(fault)})

    (warning,) = run.results["warnings"]
    assert words in warning
    assert auc(run, "a") > auc(train({"a": people(600, 0)}), "a") - 0.005


def test_a_method_that_averages_still_tells_a_site_that_it_runs_against_the_rest():
    tables = SMALL_SITES | {"d": people(250, 5).with_columns(y=REVERSED)}
    assert told(train(tables, method="fedavg"), "seems to be reversed") == ["d"]


@pytest.mark.parametrize(("factor", "words"), [(24, "times larger"), (1 / 2.2, "times smaller")])
def test_the_largest_site_is_told_of_its_units_and_harms_nobody(factor, words, without_fault):
    run = train(SMALL_SITES | {"large": people(6_000, 5).with_columns(pl.col("income") * factor)})

    assert told(run, "'income' seems to be in other units") == ["large"]
    assert told(run, words) == ["large"]
    assert all(auc(run, site) > before - 0.005 for site, before in without_fault.items())
    assert "income" not in run.model("large").feature_names_in_


@pytest.mark.parametrize("scale", [1, 1 / 24])
def test_a_scale_converts_a_column_or_vouches_for_it(scale):
    tables = SMALL_SITES | {"d": people(250, 5).with_columns(pl.col("income") * 24)}
    run = train(tables, sites={"d": {"scale": {"income": scale}}})
    assert not told(run, "other units") and "income" in run.model("d").feature_names_in_


def test_sites_whose_labels_are_noise_or_whose_people_are_richer_are_not_accused():
    noise = people(3_000, 5).with_columns(pl.col("y").shuffle(seed=0))
    richer = people(3_000, 6).with_columns(pl.col("income") * 1.5)
    assert not told(train(SMALL_SITES | {"noise": noise, "richer": richer}), "seems to be")


def test_a_site_with_mostly_the_next_grade_is_not_in_other_units():
    def graded(table, cut):
        return table.with_columns(grade=1 + (pl.col("skill") > cut))

    tables = {name: graded(table, 2) for name, table in SMALL_SITES.items()}
    assert not told(train(tables | {"d": graded(people(seed=5), -2)}), "seems to be")


@pytest.mark.parametrize("study", ["stroke", "students"])
def test_real_sites_that_merely_differ_are_not_accused(study, public_data):
    from benchmarks.studies import STUDIES

    run = evenhand.train(STUDIES[study](0))
    assert not told(run, "seems to be")
    assert not any("alf of the sites" in warning for warning in run.results["warnings"])


def test_a_site_with_none_of_the_features_is_refused():
    run = train(SMALL_SITES)
    with pytest.raises(evenhand.EvenhandError, match="'new' has none of the federation's features"):
        evenhand.join(run, "new", people().select("sex", "y", pay="income"))
