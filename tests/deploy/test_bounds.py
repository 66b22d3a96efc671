"""`federation_fairness` in a deployment, where the coordinator has only sums over all sites."""

import json
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.deploy import wire
from evenhand.deploy.kits.provisioning import add_site
from evenhand.deploy.state_files import read_state
from evenhand.deploy.study_terms import check_operators_file
from evenhand.fairness.tally_sums import WIDTH
from evenhand.privacy.fixed_point import from_fixed
from evenhand.protocol.messages import decode, encode
from evenhand.runs.stored import StoredRun
from tests.deploy import private_harness
from tests.deploy.harness import SITES, Wired, edit, ledger, share
from tests.support import people

NAME, TOLERANCE = "demographic_parity", 0.03
KEYS = {"federation_fairness": {NAME: TOLERANCE}, "training": {"rounds": 2}}
QUICK = KEYS | {"method": "local"}  # It takes the same sums for the bound, and few before.
FIGURES = ("train", "test", "low", "high", "verdict", "test_without", "unlabelled_rows")


def tables(sites=SITES):
    """Women live where the label is rare, so fair sites make an unfair federation."""
    return {
        name: people(400, seed, women=(0.8, 0.2)[seed % 2], shift=(-1, 1)[seed % 2])
        for seed, name in enumerate(sites)
    }


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    wired = Wired(tmp_path_factory.mktemp("bounds"), tables=tables(), **QUICK)
    wired.first = wired.train(run="first")
    assert (wired.first["state"], wired.first["error"]) == ("finished", None)
    wired.first_calls = list(wired.calls)
    return wired


@pytest.fixture(autouse=True)
def _sound_network(wired):
    wired.fault = lambda call: call.deliver()
    wired.calls.clear()


def own_run(wired, site, run="first"):
    return StoredRun(wired.site_kits[site].runs / run)


def figures(bound):
    return {key: asdict(bound)[key] for key in FIGURES}


def assert_as_in_train(wired, run, folder):
    local, rows = evenhand.train(wired.file, folder), people(2000, 99)
    expected = StoredRun(local.path).results
    for site, kit in wired.site_kits.items():
        decided = evenhand.load(kit.runs / run).model().predict(rows)
        assert (decided == local.model(site).predict(rows)).mean() >= 0.999
        bounds = own_run(wired, site, run).results.federation.bounds
        assert bounds.keys() == expected.federation.bounds.keys()
        for name, bound in bounds.items():
            assert figures(bound) == pytest.approx(figures(expected.federation.bounds[name]))
    return expected


def test_the_models_the_verdict_and_each_site_s_cost_are_those_of_train(wired, tmp_path):
    expected = assert_as_in_train(wired, "first", tmp_path)
    bound = wired.first["bounds"][NAME]
    assert bound["train"] <= TOLERANCE and bound["test_without"] > 0.15
    assert bound["high"] == pytest.approx(expected.federation.bounds[NAME].high)
    for site in SITES:
        cost = own_run(wired, site).results.sites[site].shared_cost
        assert cost.accuracy_lost == expected.sites[site].shared_cost.accuracy_lost
        assert cost.share_changed > 0

    page = (wired.coordinator_kit.runs / "first" / "report.html").read_text()
    assert f"{bound['low']:.3f} to {bound['high']:.3f}" in page


def test_every_count_leaves_under_a_mask_and_is_on_record(wired):
    lines = [line for line in ledger(wired.site_kits["east"]) if line.get("run") == "first"]
    assert {line["type"] for line in lines} == {
        *("OpenedRun", "Columns", "Done", "SharedResults"),
        *("DealtShares", "MaskedTerm", "RevealedShares"),
    }
    masked = [line["values"]["of"] for line in lines if line["type"] == "MaskedTerm"]
    assert {"GroupTable", "GroupSizes", "Response", "Hits"} <= set(masked)
    assert masked.count("HeldOutCounts") == 1
    assert "HeldOutCounts" in (wired.site_kits["east"].runs / "first" / "details.json").read_text()
    assert "female" not in json.dumps(wired.first)


def test_held_out_labels_do_not_leave_for_a_bound_that_needs_none(wired):
    (record,) = (wired.site_kits["east"].folder / "state" / wired.first["identity"]).rglob(
        "AskHeldOut*"
    )
    (contribution,) = read_state(record).arrays.values()
    numbers = from_fixed(contribution, np.dtype(float)).reshape(-1, WIDTH)
    of_unfavourable, of_favourable = numbers[:, :2], numbers[:, [2, 3, 6, 7]]
    assert of_unfavourable.sum() == 3 * 80 and not of_favourable.any()


@pytest.mark.parametrize("carried", ["AskHits", "AskHeldOut"])
def test_a_site_refuses_to_show_its_own_counts(wired, carried):
    opening = next(
        call.request
        for call in wired.first_calls
        if call.site == "east" and isinstance(call.request, wire.OpenRun)
    )
    inner = next(call.request.request for call in wired.first_calls if call.carried == carried)
    site = wired.sites["east"]
    assert isinstance(decode(site.answer(encode(opening))), wire.OpenedRun)
    bare = wire.Relay(inner, session=opening.session)
    assert decode(site.answer(encode(bare))) == wire.Refusal("unsafe")


def test_a_site_that_is_lost_between_two_sums_stops_the_run_and_no_sum_goes_on_without_it(wired):
    lost = set()

    def lose_west(call):
        if call.site == "west" and call.carried == "Settle":
            lost.add(call.site)
        return None if call.site in lost else call.deliver()

    wired.fault = lose_west
    stopped = wired.train(run="broken", wait=0.3)
    assert stopped["state"] == "stopped" and "site 'west' did not answer" in stopped["error"]
    assert not stopped["shared"] and "bounds" not in stopped

    wired.fault = lambda call: call.deliver()
    for kit in wired.site_kits.values():
        wired.start(kit)
    wired.restart_coordinator()
    finished = wired.resume("broken")
    assert (finished["state"], finished["missed"]) == ("finished", {})
    assert finished["bounds"] == wired.first["bounds"]
    assert wired.models("broken") == wired.models("first")

    def openings(calls):
        return [
            c.request.counted for c in calls if c.sent and isinstance(c.request, wire.RevealShares)
        ]

    assert openings(wired.calls) == [list(SITES)] * len(openings(wired.first_calls))


def test_a_site_that_is_away_at_the_end_gets_its_model_from_a_resume_that_takes_no_sum(wired):
    wired.fault = lambda call: (
        None if call.site == "west" and isinstance(call.request, wire.CloseRun) else call.deliver()
    )
    assert wired.train(run="away")["shared"].keys() == {"east", "north", "south"}

    wired.fault = lambda call: None if call.site == "east" else call.deliver()
    wired.start(wired.site_kits["west"])
    wired.calls.clear()
    finished = wired.resume("away", timeout=0.3)
    assert finished["shared"].keys() == {*SITES} and finished["missed"] == {}
    assert not any(isinstance(call.request, wire.MaskTerm) for call in wired.calls)
    assert wired.models("away") == wired.models("first")
    assert own_run(wired, "west", "away").results == own_run(wired, "west").results


def test_a_newcomer_learns_its_effect_on_the_gap_and_the_coordinator_does_not(wired):
    kit = add_site(wired.kits, "new")
    people(400, 7, women=0.9, shift=-2).write_csv(kit.folder / "data.csv")
    wired.start(kit)
    wired.order("join", run="first", site="new", timeout=5, wait=5)
    report = wired.report("first")
    results = own_run(wired, "new").results
    del wired.sites["new"], wired.site_kits["new"]

    assert report["joined"] == ["new"] and report["bounds"] == wired.first["bounds"]
    assert "MaskedTerm" not in {line["type"] for line in ledger(kit)}
    bound = results.federation.bounds[NAME]
    assert bound.train_before_join == report["bounds"][NAME]["train"] != bound.train
    assert bound.verdict == "undefined" and "a join takes no sum" in " ".join(results.warnings)
    assert "leave out" in (wired.coordinator_kit.runs / "first" / "report.html").read_text()


def test_the_operator_is_told_at_once_of_a_method_that_cannot_keep_a_bound(wired):
    plan = wired.federation.plan().model_dump(mode="json") | {"method": "fedavg"}
    answer = wired.order(
        "train", run=None, label="y", plan=plan, sites=list(SITES), quorum=None, timeout=1, wait=1
    )
    assert "fedavg cannot honour `federation_fairness`" in answer["error"]


def test_a_site_with_other_groups_stops_the_run_with_the_reason(wired):
    file = wired.site_kits["west"].federation_file
    edit(file, 'sensitive = ["sex"]', 'sensitive = ["sex", "race"]')
    report = wired.train()
    edit(file, 'sensitive = ["sex", "race"]', 'sensitive = ["sex"]')
    assert "compares the same groups at every site" in report["error"] and not report["shared"]


def test_weights_units_blanks_and_unlabelled_rows_are_judged_as_in_train(tmp_path):
    """Only north has a race `c`."""
    own = {
        name: table.with_columns(
            race=pl.col("race") if name == "north" else pl.col("race").replace("c", "a"),
            sex=pl.when(pl.int_range(pl.len()) % 50 > 0).then("sex"),
        )
        for name, table in tables(SITES[:3]).items()
    }
    own["east"] = own["east"].with_columns(w=pl.int_range(pl.len()) % 3 + 1)
    own["north"] = own["north"].with_columns(person=pl.int_range(pl.len()) // 2)
    people(300, 8).drop("y").write_csv(tmp_path / "more.csv")
    wired = Wired(
        tmp_path,
        tables=own,
        sites={
            "east": {"weight": "w"},
            "north": {"unit": "person"},
            "south": {"unlabelled": str(tmp_path / "more.csv"), "fairness": {NAME: 0.2}},
        },
        sensitive=["sex", "race"],
        intersect=False,
        favourable=0,
        fairness={},
        aim="training-rows",
        **KEYS | {"federation_fairness": {NAME: 0.1, "equal_opportunity": 0.1}},
    )
    operators = load_federation(wired.operator_kit.federation_file, needs_data=False)
    check_operators_file(operators, operators.plan())
    assert operators.plan().aim == "training-rows"
    assert wired.train()["error"] is None
    assert (
        assert_as_in_train(wired, "run-1", tmp_path / "local")
        .federation.bounds[NAME]
        .unlabelled_rows
    )


@pytest.mark.parametrize(("ages", "is_judged"), [(("old", "old"), False), (("old", "young"), True)])
def test_two_sites_that_share_totals_judge_a_column_only_if_it_has_two_values(
    ages, is_judged, tmp_path
):
    own = {
        name: table.with_columns(age=pl.lit(age))
        for age, (name, table) in zip(ages, tables(SITES[:2]).items(), strict=True)
    }
    wired = Wired(tmp_path, tables=own, sensitive=["sex", "age"], fairness={}, **QUICK)
    assert "needs sums over the sites" in wired.train()["error"]
    for kit in wired.site_kits.values():
        share(kit, "totals")
    report = wired.train()
    assert (report["bounds"][NAME]["high"] < 1) == is_judged
    assert ("cannot be shown to be met" in " ".join(report["warnings"])) != is_judged


def test_a_private_run_gives_an_allowance_and_says_that_nothing_was_judged(tmp_path, monkeypatch):
    keys = KEYS | private_harness.KEYS
    wired = private_harness.Watched(tmp_path, tables=tables(SITES[:3]), **keys).watch(monkeypatch)
    report = wired.train()
    wired.check_noise(report)
    stored = report["bounds"][NAME]
    assert stored["allowance"] > 0 and (stored["train"], stored["test"]) == (None, None)
    assert "AskHeldOut" not in {call.carried for call in wired.calls}
    own = own_run(wired, "east", "run-1").results
    assert own.federation.bounds[NAME].verdict == stored["verdict"] == "undefined"
    assert own.sites["east"].shared_cost is not None
    page = (wired.coordinator_kit.runs / "run-1" / "report.html").read_text()
    for text in (page, " ".join(own.warnings)):
        assert "was not judged on held-out rows" in text
