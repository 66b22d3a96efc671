"""A site sees a run's `federation_fairness`, and takes part only if it has agreed to it."""

import pytest

from evenhand.deploy import wire
from tests.deploy.harness import Wired, edit
from tests.support import cli

BOUND = {"demographic_parity": 0.02, "selection_ratio": 0.8}
LINE = "federation_fairness = { demographic_parity = 0.02, selection_ratio = 0.8 }"


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    wired = Wired(tmp_path_factory.mktemp("consent"), federation_fairness=BOUND, favourable=1)
    edit(wired.site_kits["west"].federation_file, LINE, "")  # as in a kit of an earlier release
    return wired


def consent(wired, site, line):
    (wired.site_kits[site].folder / "consent.toml").write_text(f"share = []\n{line}")


@pytest.mark.parametrize(
    ("site", "line", "of_run", "agrees"),
    [
        ("east", "", BOUND, True),
        ("east", "", {"demographic_parity": 0.05}, True),
        ("east", "", {"selection_ratio": 0.7}, True),
        ("east", "", {"demographic_parity": 0.01}, False),
        ("east", "", {"selection_ratio": 0.9}, False),
        ("east", "", BOUND | {"equal_opportunity": 0.5}, False),
        ("east", "federation_fairness = false", BOUND, False),
        ("east", "federation_fairness = false", {}, True),
        ("west", "", {"demographic_parity": 0.5}, False),
        ("west", "federation_fairness = true", BOUND, True),
    ],
)
def test_a_site_agrees_only_to_what_its_own_files_say(site, line, of_run, agrees, wired):
    consent(wired, site, line)
    answer = wired.invite(site, federation_fairness=of_run)
    assert isinstance(answer, wire.OpenedRun) if agrees else answer == wire.Refusal("bound")


def test_check_and_approve_show_the_bound_and_what_it_does(wired):
    assert LINE in wired.operator_kit.federation_file.read_text()
    consent(wired, "north", "approve = true")
    assert wired.invite("north") == wire.Refusal("approval")
    for command in ("check", "approve"):
        shown = cli("deploy", command, wired.site_kits["north"].folder).stdout
        assert "demographic_parity = 0.02, selection_ratio = 0.8" in shown
        assert "changes this site's model" in shown
    consent(wired, "west", "")
    assert "fairness`" not in cli("deploy", "check", wired.site_kits["west"].folder).stdout
