"""A site leaves, and the others go on with nothing more from its rows."""

import copy
import json
import shutil

import pytest

import evenhand
from evenhand.deploy import wire
from evenhand.deploy.coordinator.sum_history import SumHistory
from evenhand.deploy.kits.provisioning import add_site, provision
from evenhand.deploy.withdrawal import WITHDRAWAL_FILE
from tests.deploy.harness import SITES, Wired, federation_file
from tests.support import cli, people, refusal

REST = SITES[:3]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Kits whose coordinator has summed over all four, and whose `west` has deleted its data."""
    folder = tmp_path_factory.mktemp("withdrawal")
    wired = Wired(folder, federation_file(folder / "data", method="fedavg", training={"rounds": 1}))
    SumHistory(wired.coordinator_kit.folder).enter(dict.fromkeys(SITES, False))
    wired.federation.sites["west"].data.unlink()
    return wired


@pytest.fixture
def wired(original, tmp_path):
    return Wired.of_kits(shutil.copytree(original.kits, tmp_path / "kits"))


def withdrawn(kit, *options):
    assert cli("deploy", "withdraw", kit.folder, *options).returncode == 0
    return json.loads((kit.folder / WITHDRAWAL_FILE).read_text())


def has_summed(wired):
    return any(isinstance(call.request, wire.MaskTerm) for call in wired.calls)


def test_a_leaver_that_releases_its_totals_lets_the_others_go_on(wired):
    error = wired.train(sites=REST)["error"]
    assert "histograms of 'west'" in error and not has_summed(wired)
    assert all(way in error for way in ("--release-totals", "--method local", "[privacy] epsilon"))

    statement = withdrawn(wired.site_kits["west"], "--release-totals")
    assert "error" not in wired.order("bar", site="west", withdrawal=statement)
    assert wired.train(sites=REST)["state"] == "finished"
    assert not any(call.site == "west" for call in wired.calls)


def test_a_leaver_that_declines_takes_back_an_earlier_consent(wired):
    SumHistory(wired.coordinator_kit.folder).note_consent("west", shares_totals=True)
    wired.order("bar", site="west", withdrawal=withdrawn(wired.site_kits["west"]))
    assert "histograms of 'west'" in wired.train(sites=REST)["error"]


def test_nobody_else_can_release_a_leaver_s_totals(wired, original, tmp_path):
    declined = withdrawn(wired.site_kits["west"])
    east_s = withdrawn(wired.site_kits["east"], "--release-totals")
    *_, stranger = provision(original.federation, tmp_path / "other", "127.0.0.1", 1)
    for forged, words in [
        (declined | {"releases_totals": True}, "does not match its signature"),
        (east_s, "that of 'east'"),
        (east_s | {"site": "west"}, "another participant's certificate"),
        (withdrawn(stranger, "--release-totals"), "not from this federation"),
    ]:
        assert words in wired.order("bar", site="west", withdrawal=forged)["error"]
    assert SumHistory(wired.coordinator_kit.folder).unwilling(dict.fromkeys(REST, False)) == [
        "west"
    ]
    bar = "deploy", "bar", wired.operator_kit.folder, "--site", "west", "--withdrawal"
    assert "not a withdrawal" in refusal(*bar, wired.operator_kit.root_file)


def test_a_site_that_has_withdrawn_leaves_a_run_that_is_under_way(wired):
    east = wired.site_kits["east"]
    SumHistory(wired.coordinator_kit.folder).note_consent("west", shares_totals=True)

    def withdraw_midway(call):
        if call.site == "east" and isinstance(call.request, wire.DealShares):
            (east.folder / WITHDRAWAL_FILE).touch()
        return call.deliver()

    wired.fault = withdraw_midway
    assert f"'east' {wire.REFUSALS['withdrawn']}" in wired.train(sites=REST)["error"]
    assert "has withdrawn" in refusal("deploy", "check", east.folder)


def test_local_goes_on_without_a_word_from_the_leaver_and_takes_no_sum(wired):
    history = (wired.coordinator_kit.folder / "cohorts.json").read_bytes()
    report = copy.deepcopy(wired.train("local", sites=REST))
    assert report["shared"].keys() == set(REST) and "own encoding" in report["warnings"][0]
    results = evenhand.load(wired.site_kits["east"].runs / "run-1").results["sites"]["east"]
    assert results["accuracy"] > 0.65 and report["warnings"][0] in results["warnings"]

    models = wired.site_kits["east"].runs / "run-1" / "models.safetensors"
    written = models.stat().st_mtime_ns
    assert wired.resume("run-1")["state"] == "finished" and models.stat().st_mtime_ns == written
    assert wired.train("local", sites=["east"], from_run="run-1")["name"] == "run-2"
    assert evenhand.load(wired.site_kits["east"].runs / "run-2").sites == ("east",)
    with pytest.raises(AssertionError, match="share no encoding"):
        wired.begin(sites=REST, from_run="run-1")

    wired.start(newcomer := add_site(wired.kits, "new"))
    people(400, seed=7).write_csv(newcomer.folder / "data.csv")
    wired.order("join", run="run-1", site="new", timeout=5, wait=5)
    assert wired.report("run-1")["joined"] == ["new"]

    sent = {type(reply) for site in wired.sites for reply in wired.replies(site)}
    assert sent == {wire.Introduction, wire.OpenedRun, wire.SharedResults}
    assert (wired.coordinator_kit.folder / "cohorts.json").read_bytes() == history


def test_one_of_two_sites_can_take_back_its_consent(tmp_path):
    history = SumHistory(tmp_path)
    history.enter({"east": True, "west": True})
    assert history.unwilling({"east": True, "west": False}) == ["west"]
