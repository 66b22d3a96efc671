"""Unlabelled rows join the verdicts that need no label, and reach no other figure."""

from dataclasses import replace

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

from evenhand.evidence.build_results import build_results
from evenhand.evidence.decisions import decide_split, logits_of
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import estimate
from tests.evidence.builders import Site, build, merit_model, through_json

PARITY = "demographic_parity"
FAIRNESS = {PARITY: 0.05, "selection_ratio": 0.8, "equal_opportunity": 0.1}


def with_site(built, **changes):
    plan, holdings, trained = built
    (site,) = trained.sites
    return (
        plan,
        holdings,
        replace(trained, sites=(replace(site, data=replace(site.data, **changes)),)),
    )


def built_site(fairness=FAIRNESS, guarantee=None, **keys):
    settings = {"fairness": fairness, "guarantee": guarantee, "favourable": "grant"}
    built = build(
        {"a": Site(18_800, settings=settings, unlabelled=18_000, risk=merit_model(), **keys)}
    )
    return built, built[1].sites[0]


def decided(built, rows):
    return logits_of(merit_model(), built[2].design, rows) > 0


def judged(built):
    return through_json(build_results(*built)).sites["a"]


@pytest.mark.parametrize(
    "keys", [{}, {"favours_positive": False, "rows_a_unit": 2, "weigh": lambda _, x: 5 + x}]
)
def test_a_label_free_gap_is_of_both_kinds_of_rows_and_nothing_else_changes(keys):
    built, site = built_site(**keys)
    site.unlabelled.judging.joint.codes[:5] = -1
    results, without = (build_results(*one) for one in (built, with_site(built, unlabelled=None)))
    found, plain = through_json(results).sites["a"], without.sites["a"]
    parts = {
        "train": (site.train, site.unlabelled.steering),
        "test": (site.test, site.unlabelled.judging),
    }
    for split, both in parts.items():
        by_part = [
            (decided(built, r), r.joint.codes, r.weight if keys else np.ones(len(r))) for r in both
        ]
        chosen, group, weight = np.hstack(by_part)[:, np.hstack([r.joint.codes for r in both]) >= 0]
        expected = demographic_parity_difference(
            chosen, chosen, sensitive_features=group, sample_weight=weight
        )
        assert getattr(found.fairness[PARITY], split) == pytest.approx(expected)
    parity = found.fairness[PARITY]
    assert (parity.verdict, plain.fairness[PARITY].verdict) == ("met", "inconclusive")
    assert (parity.unlabelled_rows, parity.unjudged_rows, found.rows.steering) == (12_000, 5, 6000)
    assert parity.ruled_out(DEFINITIONS[PARITY]) == parity.high

    assert results.federation == without.federation
    assert found.fairness["equal_opportunity"] == plain.fairness["equal_opportunity"]
    same = {key: getattr(plain, key) for key in ("rows", "fairness", "warnings", "with_unlabelled")}
    assert replace(found, **same) == plain
    assert not any("different people" in warning for warning in found.warnings)

    direct = decide_split(merit_model(), built[2].design, site, site.test).estimates()
    for name, stored in found.fairness.items():
        for one in (direct[name], estimate(DEFINITIONS[name], found.tallies(DEFINITIONS[name]))):
            assert (one.gap, one.low, one.high) == pytest.approx(
                (stored.test, stored.low, stored.high)
            )


def test_many_fair_unlabelled_rows_do_not_outvote_a_violation_on_the_labelled():
    built, site = built_site(guarantee=0.95)
    site.test.joint.codes[:] = decided(built, site.test)
    found = judged(built)
    for name in (PARITY, "selection_ratio"):
        definition, constraint = DEFINITIONS[name], found.fairness[name]
        assert estimate(definition, found.tallies(definition)).verdict(FAIRNESS[name]) == "met"
        assert (constraint.verdict, constraint.violated_on) == ("inconclusive", ("labelled",))
        assert constraint.ruled_out(definition) is None
    told = " ".join(found.warnings)
    assert "on the held-out rows with a label alone" in told and "different people" in told


def test_nor_do_many_fair_labelled_rows_outvote_the_unlabelled():
    built = build({"a": Site(20_150, unlabelled=150)})
    judging = built[1].sites[0].unlabelled.judging
    judging.joint.codes[:] = decided(built, judging)
    constraint = judged(built).fairness[PARITY]
    assert constraint.test < 0.05 and constraint.violated_on == ("unlabelled",)
    assert constraint.verdict == "inconclusive"


def test_a_guarantee_may_rest_on_the_judging_rows_alone():
    built, site = built_site({PARITY: 0.05}, guarantee=0.95)
    found = judged(with_site(built, reserved=site.reserved.take(np.arange(0))))
    assert found.guaranteed and found.rows.reserved == 0
    assert found.guarantee.rows == found.guarantee.unlabelled_rows == 12_000
    built, site = built_site({PARITY: 0.01}, guarantee=0.95)
    found = judged(with_site(built, reserved=site.reserved.take(np.arange(0))))
    assert not found.guaranteed and "12,000 unlabelled judging rows" in " ".join(found.warnings)


def test_a_guarantee_of_a_labelled_rate_gains_nothing_from_unlabelled_rows():
    built, _ = built_site(guarantee=0.95)
    found, plain = (judged(one).guarantee for one in (built, with_site(built, unlabelled=None)))
    assert found.fairness["equal_opportunity"] == plain.fairness["equal_opportunity"]
    assert found.fairness[PARITY].bound < 0.05 < plain.fairness[PARITY].bound
    assert found.finding != "passed"
