import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats.contingency import association, crosstab
from sklearn import metrics

import evenhand
from evenhand.config import Decision
from evenhand.evidence import cautions
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results, merge_results
from evenhand.evidence.cautions import about_training
from evenhand.evidence.codec import to_json
from evenhand.evidence.details import Details
from evenhand.evidence.gaps import ConstraintResults
from evenhand.experiments.federations import hospitals
from tests.evidence.builders import Site, build, merit_model, through_json
from tests.support import federation, people


def results(*built):
    return to_json(build_results(*built))


def details(*built):
    return to_json(build_details(*built))


def judged(site):
    return results(*build({"north": site}))["sites"]["north"]


def test_figures_match_scikit_learn_on_the_held_out_rows():
    plan, holdings, trained = build({"north": Site(model=merit_model(east=0.5, threshold=0.25))})
    site = results(plan, holdings, trained)["sites"]["north"]
    frame, rows = holdings.features, holdings.sites[0]
    logits = (frame["merit"] + 0.5 * (frame["district"] == "east")).to_numpy()
    label, decided = rows.test.label, logits[1500:] > 0.25
    assert site["rows"] == {"train": 1500, "test": 500}
    assert site["accuracy"] == pytest.approx(metrics.accuracy_score(label, decided))
    assert site["recall"] == pytest.approx(metrics.recall_score(label, decided))
    assert site["precision"] == pytest.approx(metrics.precision_score(label, decided))
    assert site["auc"] == pytest.approx(metrics.roc_auc_score(label, logits[1500:]))
    assert site["share_positive"] == decided.mean()
    assert site["majority_accuracy"] == pytest.approx(max(label.mean(), 1 - label.mean()))
    for key, split in (("train", rows.train), ("test", rows.test)):
        shares = [(logits[split.source] > 0.25)[split.joint.codes == g].mean() for g in (0, 1)]
        assert site["fairness"]["demographic_parity"][key] == pytest.approx(np.ptp(shares))


def test_the_ratio_is_of_the_favourable_decision():
    settings = {"fairness": {"selection_ratio": 0.8}, "favourable": "deny"}
    denying = judged(Site(model=merit_model(east=1.5), settings=settings, favours_positive=False))
    granting = judged(Site(model=merit_model(east=1.5)))
    granted = [group["rates"]["share selected"] for group in granting["groups"]["sex"].values()]
    assert (denying["favourable"], granting["favourable"]) == ("deny", "grant")
    ratio = denying["fairness"]["selection_ratio"]["test"]
    assert ratio == pytest.approx((1 - max(granted)) / (1 - min(granted)))


def test_one_group_has_no_gap():
    site = judged(Site(shares={"f": 1}))
    assert site["fairness"]["demographic_parity"] == {
        "tolerance": 0.1,
        **dict.fromkeys(["train", "test", "low", "high"]),
        "verdict": "undefined",
    }
    assert "one group only" in site["warnings"][0]


def test_a_group_that_the_held_out_rows_lack_is_named_and_blocks_met():
    site = judged(Site(20000, shares={"f": 0.5, "m": 0.5, "x": 0}))
    entry = site["fairness"]["demographic_parity"]
    assert (entry["verdict"], entry["left_out"][0]["group"]) == ("inconclusive", "x")
    assert "leaves out 'sex' = 'x'" in site["warnings"][-1]


def test_a_tolerance_that_allows_no_gap_gets_a_warning():
    for fairness in ({"demographic_parity": 0.0}, {"selection_ratio": 1.0}):
        settings = {"fairness": fairness, "favourable": "grant"}
        assert "can never be `met`" in " ".join(judged(Site(settings=settings))["warnings"])


def test_a_miss_in_training_is_never_rounded_to_its_tolerance():
    missed = ConstraintResults(
        tolerance=0.0, train=0.00003, test=None, low=None, high=None, verdict="undefined"
    )
    (warning,) = about_training({"demographic_parity": missed}, "lagrangian")
    assert "0.00003 against a tolerance of 0" in warning


def test_a_model_clearly_under_training_alone_gets_a_warning():
    assert "points under training alone" in " ".join(
        judged(Site(model=merit_model(east=2)))["warnings"]
    )
    assert "training alone" not in " ".join(
        judged(Site(100, model=merit_model(east=0.5)))["warnings"]
    )


def test_a_tiny_group_is_named_with_the_rows_that_it_lacks():
    site = judged(Site(20000, shares={"f": 0.002, "m": 0.998}))
    entry = site["fairness"]["demographic_parity"]
    assert (entry["verdict"], entry["more_rows"][0]["group"]) == ("inconclusive", "f")
    assert any(
        f"'f' rests on {site['groups']['sex']['f']['rows']} rows" in w for w in site["warnings"]
    )


def test_the_hospitals_verdicts_admit_how_few_women_two_of_them_have(public_data, tmp_path):
    sites = evenhand.train(hospitals(), tmp_path / "run").results["sites"]
    for name, women in (("switzerland", 10), ("va", 6)):
        assert sites[name]["fairness"]["equal_opportunity"]["verdict"] in (
            "inconclusive",
            "undefined",
        )
        assert f"The site has only {women} rows with 'sex' = '0' in all." in sites[name]["warnings"]


def test_the_verdict_is_not_met_by_overfitting(tmp_path):
    rng = np.random.default_rng(0)
    noise = {f"noise{index}": rng.normal(size=300) for index in range(100)}
    run = evenhand.train(federation({"north": people(300).with_columns(**noise)}), tmp_path / "run")
    entry = run.results["sites"]["north"]["fairness"]["demographic_parity"]
    assert entry["train"] <= 0.05 < entry["high"]
    assert entry["verdict"] != "met"


def test_warnings_of_a_useless_or_unfair_model_and_none_of_a_good_one():
    assert judged(Site())["warnings"] == []
    useless = " ".join(judged(Site(model=merit_model(threshold=-9)))["warnings"])
    assert "constant" in useless and "no better than" in useless
    assert (
        "not met even on the training rows"
        in judged(Site(model=merit_model(east=2)))["warnings"][0]
    )


@pytest.mark.parametrize(
    ("flagged", "positives", "share", "warned"),
    [
        (0, 0.5, None, True),
        (0.99, 0.95, None, True),
        (0.03, 0.11, None, True),
        (0.04, 0.05, None, False),
        (0.15, 0.11, 0.15, False),
        (0.01, 0.11, 0.01, False),
        (0, 0.11, 0.01, True),
    ],
)
def test_constant_is_judged_against_the_operating_point(flagged, positives, share, warned):
    rank = np.arange(1000) / 1000
    warning = cautions.constant(rank < flagged, rank < positives, Decision(share=share), "rows")
    assert ("constant" in (warning or "")) == warned


@pytest.mark.parametrize(
    ("rows", "east", "finding"),
    [(8000, 0, "passed"), (8000, 1, "not shown"), (200, 0, "too few rows")],
)
def test_the_guarantee(rows, east, finding):
    site = judged(Site(rows, model=merit_model(east), settings={"guarantee": 0.95}))
    assert site["guaranteed"] is (finding == "passed")
    assert site["guarantee"]["finding"] == finding
    assert site["rows"]["reserved"] == rows * 3 // 8
    assert any("too little data" in text for text in site["warnings"]) == (rows == 200)
    assert ("rows_wanted" in site["guarantee"]) == (rows == 200)


def test_held_out_rows_that_contradict_a_guarantee_are_called_out():
    plan, holdings, trained = build({"north": Site(8000, settings={"guarantee": 0.95})})
    test = holdings.sites[0].test
    test.joint.codes[:] = holdings.features["merit"].to_numpy()[test.source] > 0
    site = results(plan, holdings, trained)["sites"]["north"]
    assert site["guaranteed"] and site["fairness"]["demographic_parity"]["verdict"] == "violated"
    assert "contradict the guarantee" in site["warnings"][0]


def test_a_join_gives_what_judging_all_sites_together_would():
    plan, holdings, trained = build({"a": Site(), "b": Site(600), "c": Site(900)})
    parts = [replace(trained, sites=trained.sites[kept]) for kept in (slice(1, 3), slice(1))]
    for make, merge in ((build_results, merge_results), (build_details, Details.merged)):
        run, joined = (through_json(make(plan, holdings, part)) for part in parts)
        together = make(plan, holdings, trained)
        assert json.dumps(to_json(merge(run, joined))) == json.dumps(to_json(together))


def test_federation_wide_figures_pool_the_rows():
    plan, holdings, trained = build({"a": Site(), "b": Site(600, {"F": 0.2, "M": 0.8})})
    federation = results(plan, holdings, trained)["federation"]
    tests = [site.test for site in holdings.sites]
    decided = np.concatenate([holdings.features["merit"].to_numpy()[t.source] > 0 for t in tests])
    codes = np.concatenate([t.joint.codes for t in tests])
    assert federation["accuracy"] == pytest.approx(
        (decided == np.concatenate([t.label for t in tests])).mean()
    )
    assert federation["fairness"]["demographic_parity"]["test"] == pytest.approx(
        abs(decided[codes == 0].mean() - decided[codes == 1].mean())
    )


@pytest.mark.parametrize(
    "other",
    [
        Site(column="race"),
        Site(settings={"favourable": "deny"}, favours_positive=False),
        Site(settings={"groups": {"Sex": {"m": ["m", "x"]}}}),
    ],
    ids=["another column", "another favourable label", "other groups under the same names"],
)
def test_counts_that_mean_different_things_are_not_pooled(other):
    federation = results(*build({"a": Site(), "b": other}))["federation"]
    assert federation["fairness"]["demographic_parity"]["test"] is None
    assert federation["accuracy"] > 0.6


def test_the_same_favourable_label_and_groups_are_pooled_however_they_were_given():
    rule = {"groups": {"sex": {"m": ["m", "x"]}}}
    sites = {"a": Site(settings=rule), "b": Site(settings=rule | {"favourable": " Grant"})}
    assert results(*build(sites))["federation"]["fairness"]["demographic_parity"]["test"] < 0.1


def test_the_effects_drawn_add_up_to_the_models_logit():
    model = merit_model(east=0.7)
    model.parameters.table[4] = 0.5
    plan, holdings, trained = build({"north": Site(model=model)})
    drawn = details(plan, holdings, trained)
    rows, total = holdings.features.filter(abs(holdings.features["noise"]) < 2), 0
    for effect in drawn["sites"]["north"]["effects"]:
        name = effect["feature"]
        if "curve" in effect:
            total += np.interp(rows[name], drawn["encoding"]["points"][name], effect["curve"])
        else:
            total += rows[name].replace_strict(dict(effect["categories"])).to_numpy()
    assert np.ptp(model.logits(trained.encoding.transform(rows)) - total) < 0.005


def test_details_find_the_proxy_the_effects_and_the_calibration():
    plan, holdings, trained = build({"north": Site(20000)})
    site = details(plan, holdings, trained)["sites"]["north"]
    district = holdings.features["district"].to_numpy()[:15000]
    expected = association(crosstab(district, holdings.sites[0].train.joint.codes).count)
    (name, strength), *others = site["proxies"]["sex"]
    assert (name, strength) == ("district", pytest.approx(expected, abs=0.002))
    assert max(strength for _, strength in others) < 0.03
    assert site["effects"][0]["feature"] == "merit"
    assert site["effects"][0]["curve"] == pytest.approx([-4, 0, 4], abs=0.03)
    # Labels were drawn with the model's own scores as their chances.
    rows, scores, positives = np.sum(list(site["calibration"]["sex"].values()), axis=0).T
    assert rows.sum() == 5000
    assert (np.abs(scores - positives) <= 2 * np.sqrt(rows)).all()
