"""`evenhand init` writes a file that trains, and points out what to check."""

import tomllib

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from tests.support import cli, people, refusal
from tests.tables.helpers import refused

TABLE = people(1200)
OPTIONS = ("--label", "y", "--sensitive", "sex")
HEART = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("north.csv")
    return tmp_path


def notes(table, sensitive="sex"):
    return " ".join(evenhand.init(table, label="y", sensitive=sensitive).notes)


def rows_of(path):
    sites = prepare(load_federation(path), 0).sites
    return {site.name: (len(site.train), len(site.test)) for site in sites}


def test_each_file_becomes_a_site_or_its_test_rows(here):
    people(100).write_csv("north-test.csv")
    people(200).write_excel("St. Mary's.xlsx")
    files = ("north.csv", "north-test.csv", "St. Mary's.xlsx")
    assert cli("init", *files, *OPTIONS, "--out", "study/f.toml").returncode == 0
    assert rows_of("study/f.toml") == {"north": (1200, 100), "St. Mary's": (160, 40)}
    assert '"../north.csv"' in (here / "study" / "f.toml").read_text()


def test_files_of_one_name_are_told_apart_by_folder(here):
    for folder in "ab":
        (here / folder).mkdir()
        TABLE.write_csv(f"{folder}/loans.csv")
    draft = evenhand.init(["a/loans.csv", "b/loans.csv"], label="y", sensitive="sex")
    assert list(draft.settings["sites"]) == ["a-loans", "b-loans"]


def test_options_become_keys(here):
    options = ("--site-column", "race", "--drop", "skill", "--missing", "red")
    cli("init", "north.csv", *OPTIONS, *options, "--fairness", "equalized_odds=0.1")
    written = tomllib.loads((here / "federation.toml").read_text())
    assert (written["drop"], written["missing"]) == (["skill"], ["red"])
    assert written["fairness"] == {"equalized_odds": 0.1}
    assert list(rows_of("federation.toml")) == ["a", "b", "c"]


def test_a_selection_ratio_takes_its_favourable_label_from_an_option(here):
    init = ("init", "north.csv", *OPTIONS, "--fairness", "selection_ratio=0.8")
    assert "--favourable" in refusal(*init)
    assert cli(*init, "--favourable", "0").returncode == 0
    assert tomllib.loads((here / "federation.toml").read_text())["favourable"] == "0"


def test_nothing_is_overwritten_unasked(here):
    (here / "federation.toml").write_text("mine")
    assert "--force" in refusal("init", "north.csv", *OPTIONS)
    assert (here / "federation.toml").read_text() == "mine"
    assert "one of the tables" in refusal(
        "init", "north.csv", *OPTIONS, "--out", "north.csv", "--force"
    )
    assert cli("init", "north.csv", *OPTIONS, "--force").returncode == 0


def test_a_mistake_names_the_option_and_writes_nothing(here):
    assert "--positive" in refusal("init", "north.csv", "--label", "skill", "--sensitive", "sex")
    TABLE.write_csv("bare.csv", include_header=False)
    assert "--columns" in refusal("init", "bare.csv", *OPTIONS)
    with refused("cannot name a frame"):
        evenhand.init(TABLE, label="y", sensitive="sex", out="federation.toml")
    assert not (here / "federation.toml").exists()


def test_a_sound_table_gets_no_note():
    assert notes(TABLE) == ""


def test_a_rare_label_and_a_tiny_group_are_pointed_out():
    assert "positive label is rare" in notes(people(1200, shift=-4))
    few = people(300, women=0.03)
    assert f"'female' ({(few['sex'] == 'female').sum()} rows)" in notes(few)


@pytest.mark.parametrize("name", ["patient_id", "ref"])
def test_a_likely_unit_is_pointed_out_by_its_name_or_its_values(name):
    visits = people(300).with_columns(pl.int_range(300).alias(name))[np.arange(1200) % 300]
    table = TABLE.with_columns(visits["sex"], visits[name])
    assert f"'{name}' looks like a person" in notes(table)


@pytest.mark.parametrize(
    "leak",
    [pl.col("y") * 100 + pl.col("skill"), pl.when(pl.col("y") == 1).then(pl.col("colour"))],
    ids=["by its value", "by being blank"],
)
def test_a_column_that_gives_the_label_away_is_pointed_out(leak):
    assert "given away by 'later'" in notes(TABLE.with_columns(later=leak))


def test_codes_and_marks_for_unknown_are_pointed_out():
    rng = np.random.default_rng(0)
    job = rng.integers(0, 200, 8000)
    chol = np.where(rng.random(8000) < 0.1, "0", rng.integers(150, 300, 8000).astype(str))
    y = rng.random(8000) < rng.choice([0.2, 0.8], 200)[job]
    told = notes(people(8000).with_columns(job=job, chol=pl.Series(chol).scatter(0, "?"), y=y))
    assert "The numbers in 'job' may be codes" in told and "0 in 'chol'" in told


def test_what_training_needs_is_filled_in_and_said():
    table = TABLE.with_columns(
        y=pl.when(pl.col("skill") > 0.5).then(pl.lit("bad")).otherwise(pl.lit("good"))
    )
    draft = evenhand.init({"a": table, "b": table}, label="y", sensitive="income")
    assert draft.settings["positive"] == "bad"
    assert len(prepare(load_federation(draft.settings), 0).sites[0].train.joint.groups) == 3
    assert all(f"`{key}`" in " ".join(draft.notes) for key in ("positive", "groups"))


def test_the_hospitals_files_are_read_unedited(public_data):
    files = sorted(public_data.glob("processed.*.data"))
    draft = evenhand.init(
        files, label="num", sensitive="sex", positive=[1, 2, 3, 4], columns=HEART.split(",")
    )
    assert [sum(rows) for rows in rows_of(draft.settings).values()] == [303, 294, 123, 200]
    told = " ".join(draft.notes)
    assert "'0' (10 rows)" in told and "'0' (6 rows)" in told and "0 in 'chol'" in told


def test_adults_files_are_read_unedited(public_data):
    columns = [*"abcdefghi", "sex", *"jklm", "income"]
    files = [public_data / "adult.data", public_data / "adult.test"]
    draft = evenhand.init(files, label="income", sensitive="sex", columns=columns)
    assert draft.settings["positive"] == [">50K", ">50K."]
    assert rows_of(draft.settings) == {"adult": (32561, 16281)}


def test_compas_is_read_unedited(public_data):
    file = public_data / "compas-scores-two-years.csv"
    told = " ".join(evenhand.init(file, label="two_year_recid", sensitive="race").notes)
    assert "given away by 'is_recid'" in told and "'name'" in told
