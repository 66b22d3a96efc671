"""`evenhand init` with a label of three or more values."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from tests.support import GRADES, cli, graded_people, people
from tests.tables.helpers import refused

TABLE, OTHER = graded_people(600, shift=-1), graded_people(600, seed=1, shift=-1)


def draft(*tables, **keys):
    return evenhand.init(dict(zip("abc", tables, strict=False)), label="y", sensitive="sex", **keys)


def named(names, table=TABLE):
    return table.with_columns(pl.col("y").replace_strict(GRADES, names))


def marked(table, *marks):
    return table.with_columns(table["y"].clone().scatter(range(2 * len(marks)), list(marks) * 2))


def classes_of(settings):
    """As training would read them."""
    holdings = prepare(load_federation(settings), 0)
    return list(holdings.labels.classes), sum(len(s.train) + len(s.test) for s in holdings.sites)


@pytest.mark.parametrize(
    "names",
    [
        GRADES,
        [2, 3, 10],
        [-1, 0, 1],
        ["None", "Mild", "Severe"],
        ["stage 2", "stage 3", "stage 10"],
    ],
)
def test_classes_are_drafted_in_their_natural_order(names):
    drafted = draft(named(names))
    assert classes_of(drafted.settings) == (names, 600)
    assert len(drafted.notes) == 1 and "`positive` instead" in drafted.notes[0]


def test_classes_come_from_all_sites():
    drafted = draft(
        TABLE.filter(pl.col("y") != "merit"), OTHER.filter(pl.col("y") != "fail"), OTHER
    )
    assert drafted.settings["classes"] == GRADES and len(drafted.notes) == 1


def test_marks_for_unknown_are_pointed_out_and_the_lines_offered_work(tmp_path):
    marked(named([1, 2, 3]), 0, 9).write_csv(tmp_path / "a.csv")
    file = tmp_path / "f.toml"
    assert (
        "'0', '9' in 'y' counts as a class (4 rows)" in draft(tmp_path / "a.csv", out=file).notes[1]
    )
    assert classes_of(file) == ([0, 1, 2, 3, 9], 600)
    text = file.read_text()
    assert not re.search("decision =|monotone|unlabelled|federation_fairness|selection_ratio", text)
    file.write_text(re.sub(r"(?m)^classes = .*\n# |^# (?=missing =|favourable =)", "", text))
    assert classes_of(file) == ([1, 2, 3], 596)


def test_the_option_sets_the_order_and_blanks_marks_in_the_label_alone(tmp_path):
    marked(named([1, 2, 3]), 0, 9).write_csv(tmp_path / "a.csv")
    file, options = (
        tmp_path / "f.toml",
        ("--label", "y", "--sensitive", "sex", "--classes", "3,2,1"),
    )
    assert cli("init", tmp_path / "a.csv", *options, "--out", file).returncode == 0
    assert tomllib.loads(file.read_text())["missing"] == {"y": [0, 9]}
    assert classes_of(file) == ([3, 2, 1], 596)


def test_what_cannot_be_classes_is_refused_with_the_reason():
    with refused("600 different values", "measurement or an identifier"):
        draft(TABLE.with_columns(y=np.arange(600)))
    with refused("If '9' means unknown, list it under `missing`"):
        draft(marked(people(600), 9))
    with refused("selection_ratio cannot go with `classes`", "`positive`"):
        draft(TABLE, fairness={"selection_ratio": 0.8}, favourable="merit")
    with refused("'merit', which `classes` does not list"):
        draft(TABLE, classes=["fail", "pass", "honours"])


def test_two_classes_in_several_sites_words_stay_binary():
    words = people(600, seed=1).with_columns(pl.col("y").replace_strict([0, 1], ["no", "yes"]))
    drafted = draft(people(600), words)
    assert "classes" not in drafted.settings
    assert drafted.settings["sites"]["b"]["recode"] == {"y": {"no": 0, "yes": 1}}


@pytest.mark.parametrize("classes", [None, GRADES])
@pytest.mark.parametrize("names", [["F", "P", "M"], [7, 5, 6]], ids=["initials", "codes"])
def test_a_sites_own_names_for_the_classes_are_translated(names, classes):
    drafted = draft(TABLE, named(names), classes=classes)
    recode = drafted.settings["sites"]["b"]["recode"]["y"]
    assert recode == dict(zip(map(str, names), GRADES, strict=True))
    assert classes_of(drafted.settings) == (GRADES, 1200)


def test_a_class_is_not_taken_for_another_that_its_name_begins():
    drafted = draft(named(["A", "B", "AAA"]), named(["A", "B", "AA"], OTHER))
    assert drafted.settings["classes"] == ["A", "AA", "AAA", "B"]
    assert "Site 'b' alone has 'AA', and it lacks 'AAA'" in " ".join(drafted.notes)


def test_a_rare_class_and_a_leak_of_one_class_are_pointed_out():
    table = graded_people(1200, shift=-4).with_columns(resit=pl.col("y") == "fail")
    told = " ".join(draft(table).notes)
    assert "Few rows are 'merit' (" in told and "`decision`" not in told
    assert re.search("Who is of class 'fail'.* is all but given away by 'resit'", told)


def test_the_stroke_trial_is_read_unedited(public_data):
    file = public_data / "stroke_trial.parquet"
    drafted = evenhand.init(file, label="OCCODE", sensitive="SEX", site_column="COUNTRY")
    told = " ".join(drafted.notes)
    assert "'0', '9' in 'OCCODE'" in told and "given away by 'FDEAD'" in told
