"""The report and the terminal's table, for a label with classes."""

from functools import cache

import polars as pl

import evenhand
from tests.report.test_html import Page
from tests.support import GRADES, cli, graded_federation, graded_people, write_federation

MARKUP = "<img src=x>"
CLASSES = ["fail", MARKUP, "merit"]


@cache
def with_classes():
    """The north compares every class, the south one, and the west has no merit."""
    tables = {
        "north": graded_people(900, 1),
        "south": graded_people(900, 2),
        "west": graded_people(300, 3).filter(pl.col("y") != "merit"),
    }
    tables = {
        name: table.with_columns(pl.col("y").replace(GRADES, CLASSES))
        for name, table in tables.items()
    }
    sites = {"south": {"favourable": "merit"}, "west": {"fairness": {"equalized_odds": 0.2}}}
    return evenhand.train(graded_federation(tables, classes=CLASSES, sites=sites))


def test_each_site_is_told_what_is_compared():
    north, south, west = (Page(with_classes().report(name)).text for name in with_classes().sites)
    assert "people are given each class of “y” equally often" in north
    assert "people get the decision y = “merit” equally often" in south
    assert "people with the same outcome are given each class of “y”" in west
    assert "This says nothing of the share given “fail” among “merit”" in west


def test_the_figures_of_each_class_are_those_of_the_results():
    text, site = Page(with_classes().report("north")).text, with_classes().results["sites"]["north"]
    for name, of in site["by_class"].items():
        assert f"{name} {' '.join(map(str, of['confusion']))}" in text
        assert (
            f"{name} {of['share_labelled']:.1%} {of['share_given']:.1%} {of['recall']:.1%}" in text
        )
        assert f"Toward y = “{name}”" in text
    assert "positive" not in text.split("Data and privacy")[0]


def test_a_class_is_text_and_never_markup():
    for html in (with_classes().report(), with_classes()._repr_html_()):
        assert "img" not in Page(html).tags and "None" not in Page(html).text.replace(
            "None of", ""
        ).replace("None.", "")


def test_the_terminal_offers_nothing_that_classes_refuse(tmp_path):
    file = write_federation(tmp_path, {"north": graded_people()}, classes=GRADES)
    done = cli("train", file, "--out", tmp_path / "run")
    assert "Verdict on each class" in done.stdout and "would settle it" in done.stdout
    assert "unlabelled" not in done.stdout + done.stderr
