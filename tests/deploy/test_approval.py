"""A site with `approve = true` takes part in one particular run at a time."""

import re
from dataclasses import replace

import pytest

from evenhand.cli.deployment import _waiting_for
from evenhand.deploy import wire
from evenhand.deploy.coordinator import presence
from evenhand.deploy.kits.provisioning import add_site
from evenhand.protocol.messages import decode, encode
from tests.deploy.harness import SITES, Wired, edit, until
from tests.support import cli, people, refusal

WAITING = wire.Refusal("approval")


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    wired = Wired(tmp_path_factory.mktemp("approval"), method="fedavg", training={"rounds": 1})
    ask_for_approval(wired.site_kits["east"])
    return wired


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(presence, "_APPROVAL_SECONDS", 0.1)


def ask_for_approval(kit):
    edit(kit.folder / "consent.toml", "# approve = true", "approve = true")


def shown(kit):
    return cli("deploy", "approve", kit.folder).stdout


def code_of(kit):
    return until(lambda: re.search(r"--code (\w+)", shown(kit)))[1]


def decide(kit, *options):
    assert cli("deploy", "approve", kit.folder, "--code", code_of(kit), *options).returncode == 0


def test_a_run_waits_for_approval_can_be_resumed_and_a_join_needs_its_own(wired):
    east = wired.site_kits["east"]
    assert "No run waits" in shown(east) and "without approval" in shown(wired.site_kits["west"])
    stopped = wired.train(run="first", wait=1, terms={"drop": ["colour"]})
    assert f"'east' {wire.REFUSALS['approval']}" in stopped["error"]
    assert {type(reply) for reply in wired.replies("east")} == {wire.Introduction, wire.Refusal}
    facts = "first", "fedavg", "not differentially private", "'east', 'north'", '"drop": ["colour"]'
    assert all(fact in shown(east) for fact in facts)

    wired.order("resume", run="first", quorum=None, timeout=5, wait=200)
    told = [f"Waiting for 'east', which {wire.REFUSALS['approval']}."]
    until(lambda: _waiting_for(wired.order("progress", run="first")) == told)
    decide(east)
    assert wired.report("first")["shared"].keys() == set(SITES)
    assert "No run waits" in shown(east)

    newcomer = add_site(wired.kits, "new")
    people(400, seed=7).write_csv(newcomer.folder / "data.csv")
    ask_for_approval(newcomer)
    wired.start(newcomer)
    wired.order("join", run="first", site="new", timeout=5, wait=200)
    until(lambda: "to join" in shown(newcomer))
    assert not newcomer.runs.exists()
    decide(newcomer)
    assert wired.report("first")["joined"] == ["new"]


def test_approval_is_of_one_run_with_its_settings(wired):
    east, plan = wired.site_kits["east"], wired.federation.plan().model_dump(mode="json")
    run = wire.OpenRun("bound", "identity", wire.own_version(), "y", plan, list(SITES))

    def answer(**changes):
        return decode(wired.sites["east"].answer(encode(replace(run, **changes))))

    assert answer() == WAITING
    code = code_of(east)
    assert answer(plan=plan | {"privacy": {"epsilon": 8.0}}) == WAITING
    assert re.search("Epsilon: +8\n", shown(east))
    assert "No waiting run has the code" in refusal(
        "deploy", "approve", east.folder, "--code", code
    )

    answer()
    decide(east)
    assert isinstance(answer(session="later"), wire.OpenedRun)
    for change in (
        {"identity": "other"},
        {"plan": plan | {"method": "fhn-paper"}},
        {"cohort": ["east"]},
        {"terms": {"drop": ["age"]}},
        {"label": "Y"},
        {"joining": True},
        {"from_run": "first"},
    ):
        assert answer(**change) == WAITING, change


def test_a_run_that_is_declined_stops_at_once(wired):
    run = wired.begin(run="declined", sites=SITES)
    until(lambda: "declined" in shown(wired.site_kits["east"]).partition("\n")[0])
    decide(wired.site_kits["east"], "--decline")
    assert f"'east' {wire.REFUSALS['declined']}" in wired.report(run)["error"]
    assert "has been declined" in shown(wired.site_kits["east"])
