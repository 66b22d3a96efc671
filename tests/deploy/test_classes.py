"""A deployment whose label has several classes."""

import polars as pl
import pytest

from evenhand.deploy import wire
from tests.deploy.harness import SITES, Wired, edit
from tests.support import GRADES, cli, graded_people

CLASSES = 'classes = ["fail", "pass", "merit"]'


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    """West has no merit, and north lists the classes in another order."""
    tables = {name: graded_people(400, seed) for seed, name in enumerate(SITES)}
    tables["west"] = tables["west"].filter(pl.col("y") != "merit")
    wired = Wired(
        tmp_path_factory.mktemp("classes"), tables=tables, classes=GRADES, training={"rounds": 2}
    )
    edit(wired.site_kits["north"].federation_file, CLASSES, 'classes = ["merit", "fail", "pass"]')
    return wired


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
