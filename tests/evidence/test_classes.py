"""Verdicts and figures for a label with classes, in an audit and in a run."""

import json

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference, true_positive_rate_difference
from sklearn import metrics

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.evidence.outlook import outlook, reaches
from evenhand.fairness.definitions import DEFINITIONS_FOR_CLASSES
from evenhand.runs.stored import StoredRun
from tests.support import GRADES, cli, graded_federation, graded_people

EVERY = dict.fromkeys(DEFINITIONS_FOR_CLASSES, 0.2)
PARITY = {"demographic_parity": 0.2}


def decisions(rows=1500, seed=0):
    """`p` is the label at 60% of the rows, and otherwise leans to a merit for men."""
    table, random = graded_people(rows, seed), np.random.default_rng(seed)
    guess = np.array(GRADES)[random.integers((table["sex"] == "male").to_numpy(), 3)]
    right = random.random(rows) < 0.6
    return table.with_columns(
        p=np.where(right, table["y"].to_numpy(), guess), w=random.lognormal(0, 0.5, rows)
    )


def audit(frame, fairness=EVERY, **keys):
    keys = {"prediction": "p", "label": "y", "sensitive": "sex", "classes": GRADES} | keys
    return evenhand.audit(frame, fairness=fairness, **keys)["sites"]["all"]


def fairlearn_gaps(frame, compared, weight=None):
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()
    by = {"sensitive_features": frame["colour"].to_numpy(), "sample_weight": weight}
    cells = {
        (label, given): true_positive_rate_difference(y == label, p == given, **by)
        for label in GRADES
        for given in compared
    }
    shares = [demographic_parity_difference(y == given, p == given, **by) for given in compared]
    return {
        "demographic_parity": max(shares),
        "equal_opportunity": max(cells[given, given] for given in compared),
        "equalized_odds": max(cells.values()),
    }


@pytest.mark.parametrize(("favourable", "weight"), [(None, None), ("pass", None), (None, "w")])
def test_gaps_are_the_widest_of_fairlearns_for_each_class(favourable, weight):
    frame = decisions().drop_nulls("colour")
    site = audit(frame, sensitive="colour", favourable=favourable, weight=weight)
    expected = fairlearn_gaps(
        frame, [favourable] if favourable else GRADES, weight and frame["w"].to_numpy()
    )
    assert {name: one["test"] for name, one in site["fairness"].items()} == pytest.approx(expected)
    assert site["favourable"] == favourable


def test_each_classs_figures_are_scikit_learns():
    frame = decisions()
    site, (y, p, w) = audit(frame, weight="w"), (frame[name].to_numpy() for name in "ypw")
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        y, p, labels=GRADES, sample_weight=w
    )
    assert list(site["by_class"]) == GRADES
    found = site["by_class"].values()
    assert [one["recall"] for one in found] == pytest.approx(recall)
    assert [one["precision"] for one in found] == pytest.approx(precision)
    confusion = metrics.confusion_matrix(y, p, labels=GRADES)
    assert [one["confusion"] for one in found] == confusion.tolist()
    assert site["accuracy"] == pytest.approx(metrics.accuracy_score(y, p, sample_weight=w))
    assert site["accuracy_low"] < site["accuracy"] < site["accuracy_high"]
    assert [site[key] for key in ("recall", "precision", "auc", "share_positive")] == [None] * 4


@pytest.mark.parametrize("design", [{}, {"unit": "u"}, {"weight": "w"}])
def test_the_favourable_class_is_judged_as_it_would_be_against_the_rest(design):
    row = pl.int_range(pl.len())
    frame = decisions().with_columns(
        u=row // 3,
        **{name: pl.when(row % 97 != at).then(name) for at, name in enumerate(["sex", "y", "p"])},
    )
    fairness = {"demographic_parity": 0.2, "equal_opportunity": 0.2}
    ours = audit(frame, fairness, favourable="merit", **design)
    binary = audit(frame, fairness, classes=None, positive="merit", **design)
    # With weights, each class has its own heaviest row, which the interval allows for.
    within = 0.005 if "weight" in design else 1e-9
    for name in fairness:
        for key in ("test", "low", "high", "worst_case", "unjudged_rows"):
            expected = pytest.approx(binary["fairness"][name][key], abs=within)
            assert ours["fairness"][name][key] == expected


def test_a_class_that_no_row_has_is_undefined_and_never_met():
    frame = decisions().filter(pl.col("y") != "fail")
    site = audit(frame, dict.fromkeys(EVERY, 0.9))
    assert site["by_class"]["fail"]["recall"] is None
    assert site["groups"]["sex"]["male"]["rates"]["recall of fail"] is None
    verdicts = [one["verdict"] for one in site["fairness"].values()]
    assert verdicts == ["met", "inconclusive", "inconclusive"]
    assert sum("with the label 'fail'" in text for text in site["warnings"]) == 2
    merit = audit(frame, {"equal_opportunity": 0.9}, favourable="merit")
    assert merit["fairness"]["equal_opportunity"]["verdict"] == "met"


def test_shares_need_no_label_and_count_the_rows_without_one():
    frame = decisions()
    half = frame.with_columns(y=pl.when(pl.int_range(pl.len()) % 2 == 0).then("y"))
    whole, *others = audit(frame, PARITY), audit(frame, PARITY, label=None), audit(half, PARITY)
    for site in others:
        assert site["fairness"] == whole["fairness"]
        assert site["by_class"]["merit"]["share_given"] == (frame["p"] == "merit").mean()
        rates = [one["groups"]["sex"]["male"]["rates"] for one in (site, whole)]
        assert rates[0]["share given pass"] == rates[1]["share given pass"]


def test_rows_with_no_site_count_against_every_site():
    frame = decisions().with_columns(at=pl.when(pl.int_range(pl.len()) >= 7).then(pl.lit("all")))
    assert audit(frame, site_column="at")["fairness"]["demographic_parity"]["unjudged_rows"] == 7


def test_a_class_that_nobody_is_given_is_pointed_out():
    def said(frame, **keys):
        return " ".join(audit(frame, PARITY, **keys)["warnings"])

    no_merit = decisions().with_columns(pl.col("p").replace("merit", "pass"))
    assert "None of the rows is given 'merit'" in said(no_merit)
    assert "constant" not in said(no_merit)
    assert "constant: all rows are given a class other than" in said(no_merit, favourable="merit")
    assert "constant: all rows are given 'pass'" in said(no_merit.with_columns(p=pl.lit("pass")))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"classes": None}, "list them under `classes`"),
        ({"positive": "pass"}, "in place of `positive`"),
        ({"classes": ["fail", "pass"]}, "three or more"),
        ({"classes": ["fail", "pass", "good"]}, "'merit', which `classes` does not list"),
        ({"favourable": "merrit"}, "not under `classes`"),
        ({"prediction": "w"}, "holds scores"),
        ({"fairness": {"predictive_parity": 0.1}}, "defined for two classes"),
    ],
)
def test_what_an_audit_cannot_judge_is_refused(keys, reason):
    with pytest.raises(evenhand.EvenhandError, match=reason):
        audit(decisions(100), **keys)


def test_the_command_takes_classes(tmp_path):
    frame = decisions().select("sex", pl.col("y", "p").replace_strict(GRADES, [1, 2, 3]))
    frame.write_csv(tmp_path / "log.csv")
    options = "--label y --prediction p --sensitive sex --fairness equalized_odds=0.02 --classes"
    result = cli("audit", tmp_path / "log.csv", *options.split(), "1,2,3", "--json")
    site = json.loads(result.stdout)["sites"]["all"]
    assert site == audit(frame, {"equalized_odds": 0.02}, classes=[1, 2, 3])
    assert site["fairness"]["equalized_odds"]["verdict"] == "violated"


def test_a_runs_figures_are_those_of_its_predictions(tmp_path):
    tables = {"a": graded_people(400), "b": graded_people(400, 1).filter(pl.col("y") != "merit")}
    test = {"a": graded_people(300, 2), "b": graded_people(300, 3).filter(pl.col("y") != "merit")}
    sites = {name: {"test": table} for name, table in test.items()}
    settings = graded_federation(tables, sites=sites, fairness=EVERY, mitigation="none")
    run = evenhand.train(settings, out=tmp_path / "run")
    stored, logs = StoredRun(tmp_path / "run"), []
    for name, table in test.items():
        predicted = evenhand.predict(run, table, site=name)
        logs.append(table.with_columns(p=predicted["prediction"]))
        site, audited = stored.results_json["sites"][name], audit(logs[-1])
        for definition, judged in site["fairness"].items():
            assert judged == audited["fairness"][definition] | {"train": judged["train"]}
    pooled = stored.results_json["federation"]["fairness"]
    for definition, judged in audit(pl.concat(logs))["fairness"].items():
        assert pooled[definition] == {key: judged[key] for key in ("test", "low", "high")}

    site, y = stored.results.sites["a"], test["a"]["y"].to_numpy()
    scores = (
        evenhand.predict(run, test["a"], site="a")
        .select(f"score_{name}" for name in GRADES)
        .to_numpy()
    )
    aucs = [metrics.roc_auc_score(y == name, scores[:, at]) for at, name in enumerate(GRADES)]
    assert [one.auc for one in site.by_class.values()] == pytest.approx(aucs, abs=1e-4)
    places = [GRADES.index(label) for label in y]
    assert site.brier == pytest.approx(metrics.brier_score_loss(places, scores), abs=1e-4)
    trained_on = tables["a"].with_columns(
        p=evenhand.predict(run, tables["a"], site="a")["prediction"]
    )
    for definition, judged in audit(trained_on)["fairness"].items():
        assert site.fairness[definition].train == pytest.approx(judged["test"])
    assert stored.results.sites["b"].by_class["merit"].auc is None
    assert list(stored.details.sites["a"].by_class) == GRADES


def test_the_outlook_is_near_what_a_fair_model_then_shows():
    settings = graded_federation({"a": graded_people(8000)}, fairness=dict.fromkeys(EVERY, 0.01))
    (site,) = prepare(load_federation(settings), 0).sites
    random, label = np.random.default_rng(0), site.test.label
    decided = np.where(random.random(len(label)) < 0.4, label, random.permutation(label))
    frame = pl.DataFrame({"y": label, "p": decided, "sex": site.test.joint.codes})
    shown = audit(frame, classes=[0, 1, 2])["fairness"]
    for reach in reaches(site):
        judged = shown[reach.definition.name]
        assert reach.tightest == pytest.approx(judged["high"] - judged["test"], rel=0.25)
    assert "unlabelled" not in outlook([site]).warnings[0]
