"""A deployment whose label has several classes."""

from typing import get_args

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Rejected
from evenhand.deploy.coordinator.reply_checks import checked_results
from evenhand.deploy.kits.consent import Item
from evenhand.deploy.kits.provisioning import add_site
from evenhand.runs.stored import StoredRun
from tests.deploy.harness import SITES, Crash, Wired, edit, ledger, share
from tests.support import GRADES, cli, graded_people

CLASSES = 'classes = ["fail", "pass", "merit"]'


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    """West has no merit, south holds out three, and north lists the classes in another order."""
    tables = {name: graded_people(400, seed) for seed, name in enumerate(SITES)}
    tables["west"] = tables["west"].filter(pl.col("y") != "merit")
    test = graded_people(200, 9).filter(
        pl.col("y").eq("merit").cum_sum().le(3) | (pl.col("y") != "merit")
    )
    own = {"south": {"test": test, "fairness": {"equal_opportunity": 0.2}}}
    folder = tmp_path_factory.mktemp("classes")
    wired = Wired(folder, tables=tables, sites=own, classes=GRADES, training={"rounds": 2})
    edit(wired.site_kits["north"].federation_file, CLASSES, 'classes = ["merit", "fail", "pass"]')
    return wired


@pytest.fixture(scope="module")
def report(wired):
    """Of a run that broke off in its second round, and went on after every site had restarted."""

    def crash(call):
        if call.is_(wire.MaskTerm, 1):
            raise Crash
        return call.deliver()

    wired.fault = crash
    assert wired.train(run="first")["state"] == "stopped"
    wired.fault = lambda call: call.deliver()
    for kit in wired.site_kits.values():
        share(kit, *get_args(Item))
        wired.start(kit)
    return wired.resume("first")


def test_check_shows_the_classes_and_names_one_that_the_site_lacks(wired):
    assert CLASSES in wired.operator_kit.federation_file.read_text()
    west, east = (cli("deploy", "check", wired.site_kits[site].folder) for site in ("west", "east"))
    assert west.returncode == 0 and "Classes: fail, pass, merit." in west.stdout
    assert "No row of 'y' holds 'merit'" in west.stderr and "No row" not in east.stderr


@pytest.mark.parametrize(
    "own",
    ['classes = ["fail", "pass", "merit", "star"]', 'classes = ["a", "b", "c"]', "positive = 1"],
)
def test_a_site_with_other_classes_refuses_and_its_log_has_the_line_to_copy(own, wired, caplog):
    file = wired.site_kits["east"].federation_file
    edit(file, CLASSES, own)
    answer = wired.invite("east")
    edit(file, own, CLASSES)
    assert answer == wire.Refusal("classes") and CLASSES in caplog.text


def test_a_site_with_classes_refuses_a_run_without(wired):
    assert wired.invite("east", classes=None) == wire.Refusal("classes")


def test_every_site_gets_the_model_that_train_gives_it(wired, report):
    assert (report["state"], report["error"]) == ("finished", None)
    local, rows = evenhand.train(wired.file), graded_people(2000, 99)
    for site, kit in wired.site_kits.items():
        own = evenhand.load(kit.runs / "first").model().predict(rows)
        assert len(set(own)) >= 2 and (own == local.model(site).predict(rows)).mean() >= 0.999
        in_the_clear = {line["type"] for line in ledger(kit) if line.get("run") == "first"}
        assert in_the_clear == {
            *("OpenedRun", "Columns", "Done", "SharedResults"),
            *("DealtShares", "MaskedTerm", "RevealedShares"),
        }
    (columns,) = [reply for reply in wired.replies("west") if type(reply).__name__ == "Columns"]
    assert not any(grade in str(columns.plain()) for grade in GRADES)


def test_a_class_s_figures_are_shared_only_with_enough_people_behind_them(wired, report):
    shared = report["shared"]
    own = StoredRun(wired.site_kits["north"].runs / "first").results.sites["north"]
    assert own.classes == tuple(GRADES) and "figures" not in shared["north"]
    for sent, measured in zip(shared["north"]["by_class"], own.by_class.values(), strict=True):
        values = [sent[name]["value"] for name in ("auc", "recall", "share_positive", "brier")]
        exact = [measured.auc, measured.recall, measured.share_given, measured.brier]
        np.testing.assert_allclose(values, exact, atol=5.1e-4)
    for site in ("south", "west"):
        fail, _, merit = shared[site]["by_class"]
        assert all(fail.values())
        assert {name for name, figure in merit.items() if figure} == {"share_positive"}
    assert shared["south"]["fairness"]["equal_opportunity"]["gap"] is None
    assert shared["west"]["fairness"]["demographic_parity"]["gap"]

    page = (wired.coordinator_kit.runs / "first" / "report.html").read_text()
    assert "Recall of merit" in page and "withheld" in page and "positive row" not in page


@pytest.mark.parametrize(
    ("results", "classes"),
    [
        ({"by_class": [{}, {}]}, 3),
        ({"by_class": [{}, {}, {}]}, 0),
        ({"figures": {"auc": {"value": 0.7}}}, 3),
        ({"by_class": [{}, {}, {"recall": {"value": 1.5}}]}, 3),
    ],
)
def test_the_coordinator_stores_no_results_of_other_classes(results, classes):
    with pytest.raises(Rejected):
        checked_results("east", wire.SharedResults(results), is_private=False, classes=classes)


def test_the_operator_is_told_at_once_that_classes_cannot_be_retrained(wired, report):
    with pytest.raises(AssertionError, match="--from cannot go with `classes`"):
        wired.begin(from_run="first")


def test_a_newcomer_gets_a_model_of_every_class(wired, report):
    kit = add_site(wired.kits, "new")
    graded_people(400, 7).write_csv(kit.folder / "data.csv")
    wired.start(kit)
    wired.order("join", run="first", site="new", timeout=5, wait=5)
    assert wired.report("first")["joined"] == ["new"]
    model = evenhand.load(kit.runs / "first").model()
    assert set(model.predict(graded_people(500, 99))) == set(GRADES)
