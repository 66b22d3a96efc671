"""Faults at chosen messages. `test_processes.py` has them with real processes."""

import threading
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.coordinator.quorum import checked_quorum
from evenhand.deploy.run_summary import site_notes
from evenhand.deploy.state_files import read_state
from evenhand.federation.host import SiteHost
from evenhand.methods.averaging import WeightedSum
from evenhand.methods.personalised import Trained
from evenhand.privacy.fixed_point import add
from evenhand.protocol.messages import Done, encode
from evenhand.store.checkpoints import checkpoint_bytes
from tests.deploy.harness import ROUNDS, SITES, Crash, Wired, edit, until


@pytest.fixture
def wired(tmp_path):
    return Wired(tmp_path)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """By method, the models of a run with no fault."""
    wired = Wired(tmp_path_factory.mktemp("unbroken"))
    return cache(lambda method: wired.models(wired.train(method)["name"]))


def away(site, rounds, *, heard=False):
    """The site's replies are lost in these rounds, counted from 0. If `heard`, it acts on them."""

    def fault(call):
        if call.site != site or getattr(call.request, "rounds_done", None) not in rounds:
            return call.deliver()
        return (call.deliver() and None) if heard else None

    return fault


def openings(wired):
    """For each sum, every set of sites over which any site was asked to open it."""
    asked, sets = {}, defaultdict(set)
    for call in wired.calls:
        if isinstance(call.request, wire.MaskTerm):
            asked[call.site] = call.carried, call.request.rounds_done
        elif isinstance(call.request, wire.RevealShares) and call.sent:
            sets[asked[call.site]].add(frozenset(call.request.counted))
    return sets


@pytest.mark.parametrize("method", ["fhn", "fhn-paper", "local", "fairfed"])
def test_the_run_goes_on_with_its_quorum_and_names_who_was_missing(method, tmp_path):
    rounds = 30 if method == "fhn-paper" else ROUNDS
    wired = Wired(tmp_path, training={"rounds": rounds})
    wired.fault = away("west", range(1, rounds), heard=True)
    report = wired.train(method)

    assert (report["state"], report["patience"]["quorum"]) == ("finished", 3)
    assert list(report["missed"]) == ["west"]
    assert list(wired.absences("run-1")) == ["west"]
    if method == "fhn-paper":  # where a site misses only its own turns
        taken = {
            call.request.rounds_done + 1
            for call in wired.calls
            if call.carried == "Personal" and (call.site != "west" or call.request.rounds_done == 0)
        }
        assert report["missed"]["west"] == sorted(set(range(1, rounds + 1)) - taken)
    else:
        assert wired.absences("run-1")["west"] == "rounds 2-5 of 5"
        assert site_notes(report, "west") == ["It missed rounds 2-5: it did not answer."]
    assert report["shared"].keys() == set(SITES)


@pytest.mark.parametrize(
    ("sites", "begun_by", "least"),
    [(1, None, 1), (2, None, 2), (3, None, 3), (3, "0.5.0", 3), (3, "0.4.0", 2), (7, None, 4)],
)
def test_fhn_has_the_quorum_of_a_sum_unless_it_runs_without_masks(sites, begun_by, least):
    cohort = list("abcdefg"[:sites])
    assert checked_quorum(None, Plan(), cohort, begun_by=begun_by) == least


def test_one_of_three_sites_stalls_and_the_run_ends_naming_it_then_resumes(tmp_path):
    wired = Wired(tmp_path, names=SITES[:3], method="fairfed")
    wired.train(run="unbroken")
    wired.fault = away("north", [2])
    report = wired.train(run="broken")

    assert (report["state"], report["rounds_done"]) == ("stopped", 2)
    assert report["error"] == "The run needs 3 sites to go on, but site 'north' did not answer."
    wired.fault = lambda call: call.deliver()
    assert wired.resume("broken")["state"] == "finished"
    assert wired.models("broken") == wired.models("unbroken")
    assert wired.absences("broken") == {}


def test_a_site_s_own_report_has_its_absences_across_restarts_of_both_ends(wired):
    def until_the_crash(call):
        if call.site == "west" and call.is_(wire.MaskTerm, 3):
            raise Crash
        return away("west", [1])(call)

    wired.fault = until_the_crash
    assert wired.train("fhn")["state"] == "stopped"
    wired.start(wired.site_kits["west"])
    wired.restart_coordinator()
    wired.fault = away("west", [4], heard=True)

    assert wired.resume("run-1")["missed"]["west"][-1] == 5
    (said,) = wired.absences("run-1").values()
    assert said in ("rounds 2, 5 of 5", "rounds 2-3, 5 of 5")  # It may be slow to come back.


def test_a_missed_round_that_is_played_again_with_the_site_no_longer_counts(wired, monkeypatch):
    def lost_after_round_3(checkpoint):
        if checkpoint.round == 3:
            raise Crash
        return checkpoint_bytes(checkpoint)

    wired.fault = away("west", [2])
    with monkeypatch.context() as patch:
        patch.setattr("evenhand.deploy.coordinator.run.checkpoint_bytes", lost_after_round_3)
        assert wired.train("local")["missed"] == {"west": [3]}
    wired.fault = lambda call: call.deliver()

    assert wired.resume("run-1")["missed"] == wired.absences("run-1") == {}


@pytest.mark.parametrize("method", ["fhn", "fairfed"])
def test_a_site_that_restarts_within_a_round_changes_no_model(method, wired, unbroken):
    restarted = []

    def fault(call):
        reply = call.deliver()
        if (
            call.site == "east"
            and call.carried in ("Shared", "Reweigh")
            and call.request.rounds_done == 2
            and not restarted
        ):
            restarted.append(wired.start(wired.site_kits["east"]))
            return None
        return reply

    wired.fault = fault
    report = wired.train(method, run="broken", quorum=4)

    assert restarted and report["missed"] == {}
    assert wired.models("broken") == unbroken(method)


@pytest.mark.parametrize(
    ("kind", "nth"),
    [(wire.MaskTerm, 2), (wire.RevealShares, 1), (wire.RevealShares, 7), (wire.MaskTerm, 11)],
)
def test_a_coordinator_that_dies_within_a_sum_changes_no_model(kind, nth, wired, unbroken):
    seen = []

    def fault(call):
        reply = call.deliver()
        if call.is_(kind, 2):
            seen.append(call)
            if seen.index(call) == nth:
                raise Crash
        return reply

    wired.fault = fault
    assert wired.train("fairfed", run="broken")["rounds_done"] == 2
    wired.restart_coordinator()

    assert wired.resume("broken")["state"] == "finished"
    assert wired.models("broken") == unbroken("fairfed")
    assert {frozenset(sets) for sets in openings(wired).values()} == {frozenset([frozenset(SITES)])}


def test_a_sum_that_was_being_opened_is_never_opened_over_other_sites(wired):
    def crash_without_west(call):
        reply = away("west", [2])(call)
        if call.is_(wire.RevealShares, 2):
            raise Crash
        return reply

    wired.fault = crash_without_west
    assert wired.train("fedavg")["state"] == "stopped"
    wired.fault = lambda call: call.deliver()
    wired.restart_coordinator()
    report = wired.resume("run-1")

    assert (report["state"], report["missed"]) == ("finished", {"west": [3]})
    assert openings(wired)["Shared", 2] == {frozenset(SITES) - {"west"}}


def test_sites_refuse_to_open_a_sum_again_for_a_coordinator_that_lost_its_journal(wired):
    journal = wired.coordinator_kit.runs / "run-1" / "sums" / "Shared.safetensors"
    backup = []

    def crash_on_opening(call):
        if call.is_(wire.MaskTerm, 2):
            backup.append(journal.read_bytes())
        reply = call.deliver()
        if call.is_(wire.RevealShares, 2):
            raise Crash
        return reply

    wired.fault = crash_on_opening
    wired.train("fedavg")
    until(lambda: sum(bool(c.sent) for c in wired.calls if c.is_(wire.RevealShares, 2)) == 4)
    journal.write_bytes(backup[0])
    wired.fault = away("west", [2])
    wired.restart_coordinator()
    report = wired.resume("run-1")

    assert (report["state"], report["rounds_done"]) == ("stopped", 2)
    assert wire.REFUSALS["unsafe"] in report["error"]


def test_a_total_always_covers_every_site_with_an_absent_one_s_last_contribution(wired):
    wired.fault = away("west", range(2, ROUNDS), heard=True)
    wired.train("fedavg")

    _, journal = read_state(wired.coordinator_kit.runs / "run-1" / "sums" / "Shared.safetensors")
    contributions = []
    for site, kit in wired.site_kits.items():
        _, own = read_state(next(kit.folder.glob("state/*/terms/Shared.safetensors")))
        contributions.append(own["1" if site == "west" else str(ROUNDS - 1)])
    assert np.array_equal(journal["total"], add(contributions[0], contributions[1:]))


BAD_UPDATES = {
    "sent an update that is not finite": lambda w: Trained(np.where(w == w.max(), np.nan, w)),
    "sent an update that is out of all proportion": lambda w: Trained(w + 1e6),
    "sent a malformed update": lambda w: Trained(w[:, :-1]),
    "sent a malformed message": lambda w: encode(Trained(w))[:-3],
}


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        *BAD_UPDATES.items(),
        ("sent a malformed message", lambda w: Done()),
        ("sent a malformed message", lambda w: Trained("weights")),
    ],
)
def test_a_bad_update_is_rejected_and_its_site_named(problem, spoil, wired):
    asked = []

    def fault(call):
        reply = call.deliver()
        is_target = call.is_(wire.Relay, 1) and isinstance(reply, Trained)
        if is_target:
            asked.append(call.site)
        return spoil(reply.weights) if is_target else reply

    wired.fault = fault
    report = wired.train("fhn-paper")

    assert (report["state"], report["missed"]) == ("finished", {asked[0]: [2]})
    assert report["problems"] == {asked[0]: problem}
    assert report["shared"].keys() == set(SITES)


def test_a_site_whose_contribution_is_not_finite_withholds_it_and_is_named(wired, monkeypatch):
    handle = SiteHost.handle

    def diverging(host, request):
        reply = handle(host, request)
        is_target = host._holdings.sites[0].name == "south" and isinstance(reply, WeightedSum)
        return (
            replace(reply, aggregation_weight=np.array([np.inf]))
            if is_target and request.round
            else reply
        )

    monkeypatch.setattr(SiteHost, "handle", diverging)
    report = wired.report(wired.begin("fedavg", timeout=0.5))

    assert report["state"] == "finished"
    assert report["missed"]["south"][0] == 2
    assert report["problems"]["south"] == wire.REFUSALS["range"]


def test_a_site_that_hangs_in_its_work_does_not_hold_up_the_others(wired, monkeypatch):
    handle, hung, released = SiteHost.handle, threading.Event(), threading.Event()

    def hanging(host, request):
        if host._holdings.sites[0].name == "west" and getattr(request, "round", 0) == 1:
            hung.set()
            released.wait()
        return handle(host, request)

    def fault(call):
        if call.site == "west" and call.is_(wire.MaskTerm, 1) and not hung.is_set():
            threading.Thread(target=call.deliver, daemon=True).start()
            return hung.wait() and None
        return call.deliver()

    monkeypatch.setattr(SiteHost, "handle", hanging)
    wired.fault = fault
    try:
        report = wired.report(wired.begin("fhn", timeout=1))
    finally:
        released.set()

    assert report["state"] == "finished"
    assert report["shared"].keys() == set(SITES) - {"west"}
    assert f"no model yet: it {wire.REFUSALS['busy']}" in site_notes(report, "west")[-1]
    assert wired.resume("run-1")["shared"].keys() == set(SITES)


def test_the_operator_stops_a_run_and_resumes_it(wired):
    answers = []

    def cancel_in_round_2(call):
        if call.site == "east" and call.is_(wire.MaskTerm, 1):
            answers.append(wired.order("resume", run=None, quorum=None, timeout=5, wait=5))
            answers.append(wired.order("cancel"))
        return call.deliver()

    wired.fault = cancel_in_round_2
    report = wired.train("fhn")

    assert "busy with run 'run-1'" in answers[0]["error"] and answers[1] == {"run": "run-1"}
    assert (report["state"], report["error"]) == ("stopped", "The operator stopped the run.")
    assert wired.order("cancel") == {"run": None}
    wired.fault = lambda call: call.deliver()
    assert wired.resume("run-1")["shared"].keys() == set(SITES)


def test_a_site_whose_data_changed_cannot_go_on(wired):
    wired.fault = away("east", [2])
    wired.train("fedavg", quorum=4)
    data = wired.federation.sites["east"].data
    data.write_text("".join(data.read_text().splitlines(keepends=True)[:-1]))
    wired.fault = lambda call: call.deliver()

    assert f"site 'east' {wire.REFUSALS['changed']}" in wired.resume("run-1")["error"]


def test_a_site_with_another_version_is_named_with_both_versions(wired):
    def fault(call):
        is_old = call.site == "north" and isinstance(call.request, wire.Hello)
        return wire.Introduction("0.0.9") if is_old else call.deliver()

    wired.fault = fault
    error = wired.train()["error"]

    assert f"'north' runs Evenhand '0.0.9' and the coordinator '{wire.own_version()}'" in error
    assert not any(call.sent for call in wired.calls if call.site == "north")


def test_a_run_of_a_newer_version_is_not_continued(wired):
    wired.fault = away("east", [2])
    wired.train("fedavg", quorum=4)
    edit(wired.coordinator_kit.runs / "run-1" / "report.json", wire.own_version(), "99.0")
    assert "started by the newer Evenhand '99.0'" in wired.resume("run-1")["error"]


def test_an_operator_with_another_version_is_refused(wired):
    error = wired.coordinator.obey({"version": "0.0.9", "do": "cancel", "with": {}})["error"]
    assert "'0.0.9'" in error and wire.own_version() in error


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("consent.toml", "# methods", "methods", "consent"),
        ("federation.toml", 'label = "y"', 'label = "y"\nuse_sensitive = true', "label"),
        ("federation.toml", "east.csv", "gone.csv", "settings"),
    ],
)
def test_a_site_that_cannot_take_part_is_named_with_a_fixed_reason(file, old, new, reason, wired):
    edit(wired.site_kits["east"].folder / file, old, new)
    error = wired.train("fhn")["error"]
    assert error == f"The run needs 4 sites to go on, but site 'east' {wire.REFUSALS[reason]}."
