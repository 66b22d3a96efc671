"""What reaches the coordinator, and what each site records of it."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from evenhand.deploy import wire
from evenhand.deploy.coordinator.sum_history import exposed
from evenhand.encoding.messages import CategoryTable
from evenhand.encoding.name_table import PRIME
from evenhand.federation.host import SiteHost
from evenhand.federation.messages import Begin, Finish
from evenhand.methods.global_reweighing import NoisyCounts
from evenhand.methods.personalised import Personal
from evenhand.protocol.messages import Done, decode, encode
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, MANIFEST, RunFolder
from tests.deploy import markers
from tests.deploy.harness import SITES, Wired, edit, ledger, share
from tests.support import people


@pytest.mark.parametrize("method", ["fhn", "fairfed"])
def test_no_marker_is_in_any_message(method, tmp_path):
    wired = Wired(tmp_path, markers.federation_file(tmp_path, method=method))
    for kit in wired.site_kits.values():
        share(kit, "accuracy", "verdict", "auc", "recall", "operating_point", "calibration")
    assert wired.train()["state"] == "finished"

    sent = b"".join(b"".join([encode(call.request), *call.sent]) for call in wired.calls)
    assert markers.found_in(sent) == []
    assert markers.found_under(wired.coordinator_kit.folder) == {}
    assert markers.found_under(wired.operator_kit.folder) == {}
    at_sites = markers.found_under(tmp_path).values()
    assert {marker for found in at_sites for marker in found} >= {*markers.TEXTS}
    assert b"green" in sent  # A common category's name does leave.
    assert not any(b"green" in reply for call in wired.calls for reply in call.sent)


def test_a_site_s_own_floor_keeps_a_name_back_whatever_the_run_s(tmp_path):
    is_first = pl.int_range(pl.len()) < 30
    tables = {
        site: people(400, seed).with_columns(
            colour=pl.when(is_first).then(pl.lit(f"only at {site}")).otherwise("colour")
        )
        for seed, site in enumerate(SITES[:3])
    }
    wired = Wired(tmp_path, tables=tables, method="local", training={"rounds": 1})
    east, north = wired.site_kits["east"], wired.site_kits["north"]
    edit(east.folder / "consent.toml", "# floor = 20", "floor = 31")
    edit(north.federation_file, 'label = "y"', 'label = "y"\nprivacy = { floor = 31 }')
    assert wired.train()["state"] == "finished"

    checkpoint, _ = read_checkpoint(RunFolder(wired.coordinator_kit.runs / "run-1"), CHECKPOINT)
    assert checkpoint.encoding.features[0].categories == ("blue", "green", "only at south", "red")
    assert json.loads((east.runs / "run-1" / MANIFEST).read_text())["deployment"]["floor"] == 31


def test_the_ledger_has_every_message_that_the_site_sent(tmp_path):
    wired = Wired(tmp_path)
    wired.train("fhn")
    wired.train("fairfed", run="second")

    for site, kit in wired.site_kits.items():
        sent = [one for call in wired.calls if call.site == site for one in call.sent]
        expected = [
            (type(m).__name__, {k: list(v.shape) for k, v in m.arrays().items()}, len(payload))
            for payload in sent
            for m in [decode(payload)]
        ]
        entries = ledger(kit)
        assert [(e["type"], e["shapes"], e["bytes"]) for e in entries] == expected
        assert all(entry["meaning"].endswith(".") for entry in entries)
        assert {entry.get("run") for entry in entries} == {None, "run-1", "second"}


@pytest.mark.parametrize("request_name", ["AskCategoryTable", "Shared"])
def test_a_site_gives_a_contribution_to_a_sum_only_under_masks(request_name, tmp_path):
    wired, answers = Wired(tmp_path, training={"rounds": 1}), []
    share(wired.site_kits["east"], "totals")

    def fault(call):
        if call.site == "east" and call.carried == request_name:
            asked = call.request
            plain = wire.Relay(asked.request, session=asked.session, rounds_done=asked.rounds_done)
            answers.append(decode(wired.sites["east"].answer(encode(plain))))
        return call.deliver()

    wired.fault = fault
    wired.train("fedavg")
    assert set(answers) == {wire.Refusal("unsafe")}


@pytest.mark.parametrize("is_joining", [False, True])
def test_no_word_of_the_coordinator_has_a_site_send_its_weights_under_fhn(is_joining, tmp_path):
    wired = Wired(tmp_path, names=SITES[:3], training={"rounds": 1})
    wired.train()
    requests = [call.request for call in wired.calls if call.site == "east"]
    opening = next(each for each in requests if isinstance(each, wire.OpenRun))
    inside = [decode(each.request.tobytes()) for each in requests if isinstance(each, wire.Relay)]
    begin, finish = (next(m for m in inside if isinstance(m, kind)) for kind in (Begin, Finish))

    def answer(request):
        return decode(wired.sites["east"].answer(encode(replace(request, session="again"))))

    assert isinstance(answer(replace(opening, joining=is_joining)), wire.OpenedRun)
    assert answer(wire.Relay(wire.packed(replace(begin, is_earlier_form=True)))) == Done()
    assert answer(wire.Relay(wire.packed(Personal(0, finish.weights)))) == wire.Refusal("unsafe")


def test_a_joining_site_gives_no_contribution_to_a_sum(tmp_path):
    wired = Wired(tmp_path)

    def as_if_joining(call):
        if isinstance(call.request, wire.OpenRun) and call.site == "east":
            return wired.sites["east"].answer(encode(replace(call.request, joining=True)))
        return call.deliver()

    wired.fault = as_if_joining
    assert f"'east' {wire.REFUSALS['unsafe']}" in wired.train()["error"]


def test_no_secret_of_a_site_comes_from_the_seed(tmp_path, monkeypatch):
    wired, handle, counts = (
        Wired(tmp_path, training={"rounds": 1, "epsilon": 0.001}),
        SiteHost.handle,
        [],
    )

    tables = []

    def recording(host, request):
        reply = handle(host, request)
        if isinstance(reply, CategoryTable):
            tables.append(reply.table % PRIME)
        if isinstance(reply, NoisyCounts):
            counts.append(reply.counts)
        return reply

    monkeypatch.setattr(SiteHost, "handle", recording)
    wired.train("global-reweighing")
    wired.train("global-reweighing")
    assert len(np.unique(counts, axis=0)) == len(counts) == 2 * len(SITES)
    assert len(np.unique(tables, axis=0)) == len(tables) == 2 * len(SITES)


@pytest.mark.parametrize(
    ("cohorts", "sites"),
    [
        (["abc", "abc"], ""),
        (["abc", "def", "abcdef"], ""),
        (["abc", "abcd"], "d"),
        (["abcde", "abc"], "de"),
        (["abcd", "bcde"], "ae"),
        (["ab"], "ab"),
    ],
)
def test_sites_are_exposed_when_fewer_than_three_have_always_been_summed_together(cohorts, sites):
    assert exposed(cohorts) == list(sites)


def test_a_second_run_over_other_sites_needs_the_consent_of_the_site_that_it_exposes(tmp_path):
    wired = Wired(tmp_path, method="fedavg", training={"rounds": 1})
    wired.train(sites=SITES[:3])
    wired.calls.clear()

    assert "the gradients, counts and histograms of 'west'" in wired.train()["error"]
    assert not any(isinstance(call.request, wire.MaskTerm) for call in wired.calls)
    share(wired.site_kits["west"], "totals")
    assert wired.train()["state"] == "finished"


def test_a_run_that_failed_before_any_sum_does_not_bind_later_runs(tmp_path):
    wired = Wired(tmp_path, method="fedavg", training={"rounds": 1})
    edit(wired.site_kits["west"].federation_file, 'label = "y"', 'label = "y"\npositive = 0')

    assert "negative at" in wired.train()["error"]
    assert wired.train(sites=SITES[:3])["state"] == "finished"


def test_two_sites_take_no_sum_unless_both_agree_to_show_their_totals(tmp_path):
    wired = Wired(tmp_path, names=SITES[:2])
    with pytest.raises(AssertionError, match="secure sums, which need 3 sites"):
        wired.train("fairfed")
    share(wired.site_kits["east"], "totals")
    assert "histograms of 'north'" in wired.train("fhn")["error"]
    share(wired.site_kits["north"], "totals")
    assert wired.train("fhn")["state"] == "finished"
