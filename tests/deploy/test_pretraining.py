"""Pretraining through secure sums, and the keys that shape the model's terms."""

import json

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.deploy import wire
from evenhand.deploy.kits.provisioning import add_site
from evenhand.federation.host import SiteHost
from evenhand.pretraining import messages, pairs, shared_fit
from evenhand.privacy.secure_sum import FEWEST_SITES
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, RunFolder
from tests.deploy.harness import SITES, Crash, Wired, edit, ledger
from tests.support import people

REQUESTS = {
    name
    for name, kind in vars(messages).items()
    if name.startswith("Ask") and issubclass(kind, messages.AboutModel)
}
MONOTONE = {"income": "up"}


def with_a_pair(rows, seed):
    """The label turns round where two further columns differ."""
    first, second = np.random.default_rng([seed, 1]).choice(["on", "off"], (2, rows))
    table = people(rows, seed).with_columns(first=first, second=second)
    is_turned = (pl.col("first") != pl.col("second")) & (pl.int_range(pl.len()) % 3 > 0)
    return table.with_columns(y=pl.when(is_turned).then(0).otherwise("y"))


def paired(folder, names=SITES, **keys):
    tables = {name: with_a_pair(400, 100 + at) for at, name in enumerate(names)}
    return Wired(folder, tables=tables, **{"monotone": MONOTONE} | keys)


def checkpoint_of(wired, run="run-1"):
    return read_checkpoint(RunFolder(wired.coordinator_kit.runs / run), CHECKPOINT)[0]


def assert_decides_as_train_does(wired, rows):
    local = evenhand.train(wired.file)
    for site, kit in wired.site_kits.items():
        own, expected = evenhand.load(kit.runs / "run-1").model(), local.model(site)
        assert 0.05 < own.predict(rows).mean() < 0.95
        np.testing.assert_array_equal(own.predict(rows), expected.predict(rows))
        np.testing.assert_allclose(own.risk(rows), expected.risk(rows), atol=1e-4)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    wired = paired(tmp_path_factory.mktemp("unbroken"))
    assert wired.train()["state"] == "finished"
    return wired


def test_with_pairs_a_monotone_column_and_groups_it_decides_as_train_does(unbroken):
    checkpoint = checkpoint_of(unbroken)
    assert ("first", "second") in [term.features for term in checkpoint.encoding.extra_terms]
    assert checkpoint.arrays["pretrained.groups"].size == 1
    assert_decides_as_train_does(unbroken, with_a_pair(5_000, 99))


def test_every_request_of_pretraining_is_answered_under_masks_by_every_site(unbroken):
    calls = [call for call in unbroken.calls if call.carried in REQUESTS]
    # No site here lacks a column.
    assert {(call.carried, call.site) for call in calls} == {
        (name, site) for name in REQUESTS for site in SITES if name != "AskOverlap"
    }
    assert {type(call.request) for call in calls} == {wire.MaskTerm}


def test_huge_and_tiny_values_stay_within_the_range_and_precision_of_the_sums(tmp_path):
    def scaled(table):
        return table.with_columns(pl.col("income") * 1e30, pl.col("skill") * 1e-30)

    tables = {name: scaled(people(400, 100 + at)) for at, name in enumerate(SITES)}
    wired = Wired(tmp_path, tables=tables, model="logistic")
    assert wired.train()["state"] == "finished"
    assert_decides_as_train_does(wired, scaled(people(2_000, 99)))


def test_a_hidden_layer_is_learned_under_masks_in_at_most_300_exchanges(tmp_path):
    wired = paired(tmp_path, SITES[:3], method="fedavg-finish", model="mlp", training={})
    assert wired.train()["state"] == "finished"

    calls = [call for call in wired.calls if call.site == "east"]
    steps = {type(call.request) for call in calls if call.carried == "AskHiddenGradient"}
    assert steps == {wire.MaskTerm} and len(calls) <= 300
    assert_decides_as_train_does(wired, with_a_pair(5_000, 99))


def test_two_sites_that_share_their_totals_pretrain_in_the_clear_and_name_no_group(tmp_path):
    wired = paired(tmp_path, SITES[: FEWEST_SITES - 1])
    for kit in wired.site_kits.values():
        edit(kit.folder / "consent.toml", "share = []", 'share = ["totals"]')
    assert wired.train()["state"] == "finished"

    sent = {entry["type"] for entry in ledger(wired.site_kits["east"])}
    assert sent >= {"Gradient", "Curvature", "PairCells", "Differences", "WeightedSum"}
    assert not sent & {"MaskedTerm", "GroupHashes", "GroupMoments", "ReferenceGaps"}
    assert_decides_as_train_does(wired, with_a_pair(5_000, 99))


def test_a_site_among_enough_others_never_pretrains_in_the_clear(tmp_path):
    wired = Wired(tmp_path)
    edit(wired.site_kits["east"].folder / "consent.toml", "share = []", 'share = ["totals"]')

    def unmasked(call):
        if call.site == "east" and call.carried == "AskCurvature":
            plain = wire.Relay(call.request.request, session=call.request.session)
            return wired.sites["east"].answer(wire.packed(plain).tobytes())
        return call.deliver()

    wired.fault = unmasked
    assert f"'east' {wire.REFUSALS['unsafe']}" in wired.train()["error"]


def test_the_sum_of_hashes_shows_a_group_of_one_site_but_no_model_of_it_is_asked_for(tmp_path):
    wired = Wired(tmp_path, sites={"east": {"sensitive": ["race"]}}, drop=["race", "sex"])
    hashes, handle = [], SiteHost.handle

    def recording(host, request):
        reply = handle(host, request)
        if isinstance(reply, messages.GroupHashes):
            hashes.append(reply.sites)
        return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SiteHost, "handle", recording)
        wired.train()
    having = sum(hashes)
    assert sorted(having[having > 0]) == [1, 1, 1, 3]
    assert checkpoint_of(wired).arrays["pretrained.groups"].tolist() == [having.argmax()]


@pytest.mark.parametrize("step", [wire.MaskTerm, wire.RevealShares])
def test_a_site_that_restarts_during_pretraining_changes_no_model(step, unbroken, tmp_path):
    wired, asked, restarted = paired(tmp_path), set(), []

    def fault(call):
        if call.site == "east":
            asked.add(call.carried)
            if "AskPairCells" in asked and isinstance(call.request, step) and not restarted:
                call.deliver()
                restarted.append(wired.start(wired.site_kits["east"]))
                return None
        return call.deliver()

    wired.fault = fault
    report = wired.train()

    assert restarted and (report["state"], report["missed"]) == ("finished", {})
    assert wired.models("run-1") == unbroken.models("run-1")
    assert what_east_is_said_to_have_sent(wired) == what_east_is_said_to_have_sent(unbroken)


def what_east_is_said_to_have_sent(wired):
    details = json.loads((wired.site_kits["east"].runs / "run-1" / "details.json").read_text())
    return details["sites"]["east"]["sent"]


@pytest.mark.parametrize("lost", ["a site", "the coordinator"])
def test_a_run_that_stops_during_pretraining_resumes_to_the_same_models(lost, unbroken, tmp_path):
    wired = paired(tmp_path)

    def fault(call):
        if call.site == "west" and call.carried == "AskDifferences":
            if lost == "the coordinator":
                raise Crash
            return None
        return call.deliver()

    wired.fault = fault
    report = wired.train()
    assert (report["state"], report["rounds"]) == ("stopped", None)
    if lost == "a site":
        assert report["error"] == "The run needs 4 sites to go on, but site 'west' did not answer."
    wired.fault = lambda call: call.deliver()
    wired.restart_coordinator()

    assert wired.resume("run-1")["state"] == "finished"
    assert wired.models("run-1") == unbroken.models("run-1")
    openings = [call.request for call in wired.calls if isinstance(call.request, wire.RevealShares)]
    assert {frozenset(each.counted) for each in openings} == {frozenset(SITES)}


def test_a_resume_in_the_rounds_does_not_pretrain_again(unbroken, tmp_path):
    wired = paired(tmp_path)

    def fault(call):
        if call.is_(wire.MaskTerm, 2):
            raise Crash
        return call.deliver()

    wired.fault = fault
    assert wired.train()["rounds_done"] == 2
    for kit in wired.site_kits.values():
        wired.start(kit)
    wired.fault = lambda call: call.deliver()
    wired.restart_coordinator()
    earlier = len(wired.calls)

    assert wired.resume("run-1")["state"] == "finished"
    assert not {call.carried for call in wired.calls[earlier:]} & REQUESTS
    assert wired.models("run-1") == unbroken.models("run-1")


def test_a_run_that_takes_every_step_that_it_may_has_at_most_300_exchanges(tmp_path, monkeypatch):
    def one_pair_is_not_needed(fit):
        return np.append(np.ones(len(fit.model.terms) - 1), -1)

    def two_pairs(fits, most):
        (found, *_) = find(fits, most)
        return found, found._replace(features=("first", "colour"), levels=())

    find = pairs.find
    monkeypatch.setattr(pairs, "find", two_pairs)
    monkeypatch.setattr(shared_fit.SharedFit, "evidence", one_pair_is_not_needed)
    monkeypatch.setattr(shared_fit, "_TOLERANCE", -np.inf)
    wired = paired(tmp_path, SITES[:3], method="fedavg-finish", training={})
    assert wired.train()["state"] == "finished"

    calls = [call for call in wired.calls if call.site == "east"]
    assert sum(call.carried == "AskSlotCounts" for call in calls) == 3
    assert len(calls) <= 300


def test_the_operator_is_told_the_keys_that_shape_the_terms(tmp_path):
    wired = Wired(tmp_path, monotone=MONOTONE, interactions=[["skill", "colour"]])
    operator = Wired.of_kits(wired.kits)
    assert operator.federation.plan().monotone == MONOTONE

    assert operator.train()["state"] == "finished"
    (pair,) = checkpoint_of(operator).encoding.extra_terms
    assert set(pair.features) == {"skill", "colour"}


@pytest.mark.parametrize(
    ("own", "is_refused"),
    [
        ('income = "down"', True),
        ('income = "up", skill = "up"', True),
        ('" INCOME" = "up"', False),
        ("", False),
    ],
)
def test_a_site_refuses_a_run_that_lacks_or_contradicts_its_monotone(own, is_refused, tmp_path):
    wired = Wired(tmp_path, monotone=MONOTONE, method="local", training={"rounds": 1})
    edit(wired.site_kits["east"].federation_file, 'income = "up"', own)
    report = wired.train()

    refused = f"The run needs 4 sites to go on, but site 'east' {wire.REFUSALS['monotone']}."
    assert report["error"] == (refused if is_refused else None)
    sent = {type(reply).__name__ for reply in wired.replies("east")}
    assert (sent == {"Introduction", "Refusal"}) == is_refused


def test_a_newcomer_refuses_a_finished_run_that_lacks_its_monotone(unbroken):
    kit = add_site(unbroken.kits, "new")
    with_a_pair(400, 104).write_csv(kit.folder / "data.csv")
    edit(kit.federation_file, 'income = "up"', 'income = "up", skill = "up"')
    wired = Wired.of_kits(unbroken.kits)

    wired.order("join", run=None, site="new", timeout=5, wait=5)
    report = wired.report("run-1")
    assert report["joined"] == [] and wire.REFUSALS["monotone"] in report["error"]
