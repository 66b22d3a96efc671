"""The evidence for `federation_fairness`, on models that are written down."""

from dataclasses import replace

import numpy as np
import pytest

from evenhand.across_sites.outcome import SharedBound
from evenhand.evidence.bounds import judge_bound
from evenhand.evidence.build_results import build_results, merge_results
from evenhand.evidence.codec import to_json
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import pool, tally
from evenhand.fairness.tally_sums import from_sums, to_sums
from tests.evidence.builders import Site, build, merit_model, through_json

NAME = "demographic_parity"
HELD = SharedBound(NAME, 0.1, gap=0.09, holds=True)
# Each is fair, but most women are at the site that selects few.
APART = {
    "strict": Site(6000, {"f": 0.8, "m": 0.2}, model=merit_model(threshold=1)),
    "lenient": Site(6000, {"f": 0.2, "m": 0.8}, model=merit_model(threshold=-1)),
}


def judged(sites=APART, bound=HELD, own_only=None):
    plan, holdings, trained = build(sites)
    with_own = tuple(replace(site, own_only=own_only) for site in trained.sites)
    trained = replace(trained, sites=with_own, shared_bounds=(bound,))
    return build_results(plan, holdings, trained), trained


def held_out(trained, site, model):
    return model.decide(model.logits(trained.design.take(site.data.test.source)))


def test_fair_sites_can_make_a_federation_that_is_violated():
    results, trained = judged(own_only=merit_model(east=1.0))
    assert [site.fairness[NAME].low for site in results.sites.values()] == [0, 0]
    group = np.concatenate([site.data.test.joint.codes for site in trained.sites])
    bound = results.federation.bounds[NAME]
    for found, kind in ((bound.test, "model"), (bound.test_without, "own_only")):
        decided = np.concatenate([held_out(trained, s, getattr(s, kind)) for s in trained.sites])
        assert found == pytest.approx(abs(decided[group == 0].mean() - decided[group == 1].mean()))
    stored = to_json(results)["federation"]["fairness"]
    assert (stored[NAME]["verdict"], stored[NAME]["train"]) == ("violated", 0.09)
    assert stored["equal_opportunity"].keys() == {"test", "low", "high"}
    assert through_json(results) == results
    assert not results.warnings


def test_a_sites_cost_is_paired():
    results, trained = judged({"a": Site(8000)}, own_only=merit_model(threshold=0.3))
    (site,), cost = trained.sites, results.sites["a"].shared_cost
    ours, without = (held_out(trained, site, model) for model in (site.model, site.own_only))
    lost = (without == site.data.test.label).astype(int) - (ours == site.data.test.label)
    margin = 1.96 * lost.std() / len(lost) ** 0.5
    assert cost.accuracy_lost == pytest.approx(lost.mean())
    assert cost.accuracy_without - cost.accuracy_lost == pytest.approx(results.sites["a"].accuracy)
    assert (cost.low, cost.high) == pytest.approx(
        (lost.mean() - margin, lost.mean() + margin), abs=1e-3
    )
    assert cost.share_changed == (ours != without).mean()


def test_sites_that_mean_different_things_give_no_verdict():
    results, _ = judged({"a": Site(), "b": Site(column="race")})
    assert results.federation.bounds[NAME].verdict == "undefined"


def test_a_column_with_one_value_at_every_site_is_not_met():
    def verdict(race_at_b):
        sites = {
            name: Site(4000, {f"{race} & f": 0.5, f"{race} & m": 0.5}, column="race & sex")
            for name, race in (("a", "x"), ("b", race_at_b))
        }
        results, _ = judged(sites, replace(HELD, tolerance=0.3))
        return results.federation.bounds[NAME].verdict

    assert (verdict("x"), verdict("y")) == ("inconclusive", "met")


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        ({"gap": 0.2, "holds": False}, "does not hold on the training rows, where it is 0.2000."),
        ({"gap": 0.2, "holds": False, "is_blocked": True}, "own constraints stand in its way"),
        ({"gap": None, "holds": False}, "is undefined"),
        ({"gap": None, "holds": False, "why_unmeasured": "No sum left."}, "rows. No sum left."),
        ({"allowance": 0.02}, "up to 0.0200 past its tolerance"),
        ({"gap": 0.11, "holds": False, "allowance": 0.02}, "within that allowance"),
        ({"gap": 0.13, "holds": False, "allowance": 0.02}, "beyond that allowance"),
        ({"allowance": 1.0}, "is not promised"),
    ],
)
def test_the_run_says_what_training_found(outcome, words):
    bound = replace(HELD, **outcome)
    results, _ = judged({"a": Site(200)}, bound)
    assert words in " ".join(results.warnings)
    assert through_json(results).federation.bounds[NAME].outcome(NAME) == bound


def test_a_join_is_judged_with_the_earlier_sites_and_replaces_their_warnings():
    run, _ = judged({"strict": APART["strict"]}, replace(HELD, gap=0.15, holds=False))
    after = replace(HELD, gap=0.3, holds=False, is_after_join=True, gap_before_join=0.15)
    merged = merge_results(run, judged({"lenient": APART["lenient"]}, after)[0])
    bound = merged.federation.bounds[NAME]
    assert (bound.verdict, bound.train, bound.train_before_join) == ("violated", 0.3, 0.15)
    assert bound.test_before_join == run.federation.bounds[NAME].test < 0.1
    unmet, moved = merged.warnings
    assert "where it is 0.3000" in unmet
    assert "from 0.1500 to 0.3000" in moved


def test_sites_that_hold_out_unlike_shares_are_pointed_out():
    plan, holdings, trained = build(APART)
    first, second = trained.sites
    first = replace(first, data=replace(first.data, test=first.data.test.take(np.arange(300))))
    trained = replace(trained, sites=(first, second), shared_bounds=(HELD,))
    assert "another mix of sites" in build_results(plan, holdings, trained).warnings[0]


@pytest.mark.parametrize("has_units", [False, True])
@pytest.mark.parametrize("has_weights", [False, True])
def test_summed_counts_give_the_verdict_of_the_sites_own(has_units, has_weights):
    random, groups = np.random.default_rng(0), ("a", "b", "c")

    def at_site(rows, highest_group, is_plain=False):
        codes = random.integers(0, highest_group + 1, rows)
        codes[:3] = -1
        label, selected = random.random((2, rows)) < 0.3 + 0.1 * codes
        unit = np.arange(rows) // 3 if has_units and not is_plain else None
        weight = random.lognormal(0, 0.5, rows) if has_weights and not is_plain else None
        return tally("g", groups, codes, label, selected, unit, weight)

    sites = [at_site(900, 2), at_site(400, 1), at_site(300, 2, is_plain=True)]
    summed = from_sums("g", groups, sum(to_sums(site).round(6) for site in sites))
    assert summed.is_weighted == has_weights
    assert (summed.effective is not None) == (has_units or has_weights)
    for name in DEFINITIONS:
        ours, whole = (
            judge_bound(replace(HELD, definition=name), [one]) for one in (summed, pool(sites, str))
        )
        assert (ours.verdict, ours.unjudged_rows) == (whole.verdict, whole.unjudged_rows)
        assert vars(ours.gap) == pytest.approx(vars(whole.gap), abs=1e-6)


def test_unlabelled_rows_join_the_verdict_but_cannot_outvote_the_others():
    sites = {"a": Site(3000, unlabelled=1500, rows_a_unit=2), "b": Site()}
    results, trained = judged(sites)
    bound = results.federation.bounds[NAME]
    rows = [site.data.judging(needs_label=False) for site in trained.sites]
    group = np.concatenate([own.joint.codes for own in rows])
    decided = merit_model().logits(trained.design.take(np.hstack([r.source for r in rows]))) > 0
    assert bound.test == pytest.approx(abs(decided[group == 0].mean() - decided[group == 1].mean()))
    assert bound.unlabelled_rows == 1000
    assert "held-out and unlabelled rows" in results.warnings[0]

    results, _ = judged(APART | {"vast": Site(100_000, unlabelled=99_000)})
    bound = results.federation.bounds[NAME]
    assert bound.test < 0.05
    assert (bound.verdict, bound.violated_on) == ("inconclusive", ("labelled",))
