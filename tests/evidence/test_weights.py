"""Weighted figures against Fairlearn's and scikit-learn's, and their intervals by simulation."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import accuracy_score, precision_score, recall_score

import evenhand
from benchmarks.coverage import WEIGHTED_POPULATIONS
from evenhand.errors import EvenhandError
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.evidence.decisions import decide
from evenhand.fairness.counts import gap
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import estimate
from tests.evidence.builders import Site, build, through_json

RATES = {
    "demographic_parity": selection_rate,
    "equal_opportunity": true_positive_rate,
    "predictive_equality": false_positive_rate,
    "accuracy_parity": accuracy_score,
    "predictive_parity": precision_score,
}
FAIRNESS = dict.fromkeys(RATES, 0.1)


def weigh(codes, merit):
    return np.exp(merit * (codes - 0.5))


def fairlearn_gaps(label, decided, group, weight):
    frame = MetricFrame(
        metrics=RATES,
        y_true=label,
        y_pred=decided,
        sensitive_features=group,
        sample_params={name: {"sample_weight": weight} for name in RATES},
    )
    return pytest.approx(frame.difference().to_dict())


def log(rows=600):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.4
    decided, group = y ^ (rng.random(rows) < 0.25), rng.choice(["f", "m"], rows)
    weight = rng.lognormal(size=rows) * (1 + 3 * (decided & (group == "f")))
    return pl.DataFrame({"y": y, "decided": decided, "sex": group, "w": 1000 * weight})


def audited(table, **keys):
    keys = {"label": "y", "sensitive": "sex", "fairness": FAIRNESS, "weight": "w"} | keys
    return evenhand.audit(table, prediction="decided", **keys)


def test_a_runs_gaps_and_accuracy_are_weighted_and_its_counts_are_rows():
    built = build({"a": Site(settings={"fairness": FAIRNESS, "weight": "w"}, weigh=weigh)})
    site, trained = built[1].sites[0], built[2]
    results = build_results(*built).sites["a"]
    for split, rows in (("train", site.train), ("test", site.test)):
        decided = decide(trained.sites[0].model, trained.design, site, rows).decided
        gaps = {name: getattr(one, split) for name, one in results.fairness.items()}
        assert gaps == fairlearn_gaps(rows.label, decided, rows.joint.codes, rows.weight)
    for figure, score in ((results.accuracy, accuracy_score), (results.recall, recall_score)):
        assert figure == pytest.approx(score(rows.label, decided, sample_weight=rows.weight))
    assert build_details(*built).sites["a"].alone.accuracy == results.accuracy
    group = results.groups["sex"]["f"]
    assert results.weight == "w" and group.rows == np.sum(group.counts) == sum(
        rows.joint.codes == 0
    )


def test_stored_results_give_the_same_intervals_again_with_units_and_blanks():
    weighted = Site(settings={"fairness": FAIRNESS}, weigh=weigh, rows_a_unit=2)
    built = build({"a": weighted, "b": Site()})
    built[1].sites[0].test.joint.codes[:7] = -1
    results = through_json(build_results(*built))
    site = results.sites["a"]
    for name, stored in site.fairness.items():
        again = estimate(DEFINITIONS[name], site.tallies())
        assert (again.gap, again.low, again.high) == (stored.test, stored.low, stored.high)
    assert site.fairness["demographic_parity"].unjudged_rows == 7
    pooled, own, other = (
        one.groups["sex"]["f"] for one in (results.federation, *results.sites.values())
    )
    assert pooled.rows == own.rows + other.rows
    np.testing.assert_allclose(pooled.weighted, np.add(own.weighted, other.counts))


def test_an_audit_is_weighted():
    table = log()
    site = audited(table)["sites"]["all"]
    gaps = {name: one["test"] for name, one in site["fairness"].items()}
    assert gaps == fairlearn_gaps(*(column.to_numpy() for column in table))
    assert site["share_positive"] == pytest.approx(np.average(table["decided"], weights=table["w"]))


def test_weights_that_differ_only_between_groups_change_no_interval():
    table = log().with_columns(w=pl.when(pl.col("sex") == "f").then(1e-3).otherwise(70))
    weighted, plain = (audited(table, weight=w)["sites"]["all"]["fairness"] for w in ("w", None))
    for name in FAIRNESS:
        for key in ("test", "low", "high"):
            assert weighted[name][key] == pytest.approx(plain[name][key])


@pytest.mark.parametrize("column", ["sex", "branch"])
def test_a_heavy_row_with_a_blank_counts_by_its_weight(column):
    table = log(4000).with_columns(w=pl.lit(1.0), branch=pl.lit("x"))
    table[0, column] = None
    keys = {"fairness": {"demographic_parity": 0.1}, "site_column": "branch"}
    light = audited(table, **keys)["sites"]["x"]["fairness"]["demographic_parity"]
    table[0, "w"] = 1000.0
    heavy = audited(table, **keys)["sites"]["x"]["fairness"]["demographic_parity"]
    assert (light["verdict"], heavy["verdict"]) == ("met", "inconclusive")
    assert heavy["unjudged_rows"] == 1


@pytest.mark.parametrize(("cell", "named"), [(None, "no number"), (-1.0, "below 0")])
def test_an_audit_refuses_a_weight_that_is_none(cell, named):
    table = log()
    table[3, "w"] = cell
    with pytest.raises(EvenhandError, match=named):
        audited(table)


def test_an_audit_leaves_out_rows_of_weight_zero():
    table = log()
    table[0, "w"] = 0.0
    found = audited(table)
    assert found["sites"] == audited(table[1:])["sites"]
    assert found["warnings"] == ["Left out 1 row with a weight of 0."]
    with pytest.raises(EvenhandError, match="0 in every row"):
        audited(table.with_columns(w=0))


@pytest.mark.parametrize("population", WEIGHTED_POPULATIONS[6:9:2], ids=lambda one: one.name)
def test_intervals_cover_with_heavy_weights_that_follow_the_decision(population):
    rng, parity = np.random.default_rng(1), DEFINITIONS["demographic_parity"]
    truth = gap(parity, population.cells())
    found = [estimate(parity, [population.draw(rng)]) for _ in range(150)]
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.94


def test_it_warns_where_only_the_training_rows_have_heavy_weights():
    def warnings(weighing):
        return " ".join(build_results(*build({"a": Site(weigh=weighing)})).sites["a"].warnings)

    assert "far heavier" in warnings(lambda codes, _: 1 + 99.0 * (np.arange(len(codes)) < 3))
    assert "far heavier" not in warnings(weigh)
