"""What the report and the terminal say of `federation_fairness`."""

from dataclasses import replace

import pytest

import evenhand
from evenhand.api.run import finished_run
from evenhand.report.html import render
from tests.report.test_html import Page
from tests.support import cli, people, write_federation

PARITY = "demographic_parity"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Women live mostly where few are selected. Gives the folder, and what `train` printed."""
    folder = tmp_path_factory.mktemp("bounds")
    tables = {
        "north": people(900, 1, women=0.8, shift=-1),
        "south": people(900, 2, women=0.2, shift=1),
    }
    keys = {"fairness": {PARITY: 0.15}, "federation_fairness": {PARITY: 0.05}}
    done = cli("train", write_federation(folder, tables, **keys), "--out", folder / "run")
    return folder / "run", done.stdout


def test_the_bound_has_a_line_to_sign_and_each_sites_cost(trained):
    run = evenhand.load(trained[0])
    text, bound = Page(run.report()).text, run.results["federation"]["fairness"][PARITY]
    assert f"All sites together Gaps above {bound['high']:.3f} are ruled out" in text
    assert f"own constraints alone it would be {bound['test_without']:.3f}" in text
    for name, site in run.results["sites"].items():
        cost = site["shared_cost"]
        figures = f"{cost['accuracy_without']:.1%} {site['accuracy']:.1%}"
        assert f"{name} {site['rows']['test']} {figures} {100 * cost['accuracy_lost']:z.1f}" in text
        assert f"changed {cost['share_changed']:.1%} of this site's held-out decisions" in text
    assert "(all sites)" in trained[1] and "Points of accuracy lost to it" in trained[1]
    assert "All sites together" in run._repr_html_()


def test_one_sites_report_has_the_bound_and_names_no_other_site(trained):
    text = Page(evenhand.load(trained[0]).report("north")).text
    assert "The federation asks that" in text and "south" not in text


def test_a_bound_that_the_sites_blocked_is_said_to_be_missed(trained):
    results = finished_run(trained[0]).results
    blocked = replace(results.federation.bounds[PARITY], holds_in_training=False, is_blocked=True)
    federation = replace(results.federation, fairness={PARITY: blocked})
    assert "own constraints won" not in Page(render(results)).text
    assert "own constraints won" in Page(render(replace(results, federation=federation))).text


def test_join_prints_its_effect_on_the_gap(trained, tmp_path):
    before = evenhand.load(trained[0]).save(tmp_path / "run").results["federation"]["fairness"]
    people(600, 3, women=0.9, shift=-2).write_csv(tmp_path / "west.csv")
    done = cli("join", tmp_path / "run", "--site", "west", "--data", tmp_path / "west.csv")
    assert f"The latest join moved it from {before[PARITY]['train']:.3f} to" in done.stdout
