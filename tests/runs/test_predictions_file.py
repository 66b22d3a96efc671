"""train --predictions"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics

import evenhand
from evenhand.cli.commands.train import train
from evenhand.runs import predictions, simulation
from tests.support import cli, federation, people, refusal, write_federation

PARITY, ODDS = "demographic_parity", "equalized_odds"
BOTH = {PARITY: 0.1, ODDS: 0.2}
QUICK = {"training": {"rounds": 1}, "interactions": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run and its predictions. No two of its sites have the same kinds of key."""
    row, folder = pl.int_range(pl.len()), tmp_path_factory.mktemp("predictions")
    east = people(seed=0).with_columns(
        y=pl.when(row > 5).then("y"),
        race=pl.when(row % 50 > 0).then(pl.col("race").replace("c", "=c & d")),
        patient=pl.format("p{}", row // 2),
    )
    north = people(seed=1).drop("colour").with_columns(age=20 + row % 50, survey=1 + row % 7)
    people(300, seed=5).drop("y").write_csv(folder / "applicants.csv")
    sites = {
        "east": {"sensitive": ["sex", "race"], "unit": "patient"},
        "north": {"sensitive": ["age"], "groups": {"age": [40]}, "weight": "survey"},
        "south": {"test": people(200, seed=4), "unlabelled": "applicants.csv"},
    }
    tables = {"east": east, "north": north, "south": people(seed=2)}
    write_federation(folder, tables, sites=sites, fairness=BOTH, **QUICK)
    trained = cli(*training(folder, folder / "held out.csv"))
    assert trained.stdout.endswith(f"Predictions: {folder / 'held out.csv'}\n"), trained
    return folder


def training(folder, file, out="run"):
    return "train", folder / "federation.toml", "--out", folder / out, "--predictions", file


def rows_of(folder, site):
    return pl.read_csv(folder / "held out.csv", infer_schema_length=None).filter(site=site)


def results_of(folder, site):
    return json.loads((folder / "run" / "results.json").read_text())["sites"][site]


def assert_reproduces(rows, results):
    rows = rows.drop_nulls("y")
    weighted = {"sample_weight": rows.get_column("weight", default=None)}
    recomputed = {
        "accuracy": metrics.accuracy_score(rows["y"], rows["prediction"], **weighted),
        "recall": metrics.recall_score(rows["y"], rows["prediction"], **weighted),
        "precision": metrics.precision_score(rows["y"], rows["prediction"], **weighted),
        "auc": metrics.roc_auc_score(rows["y"], rows["score"], **weighted),
        "brier": metrics.brier_score_loss(rows["y"], rows["risk"], **weighted),
    }
    assert recomputed == pytest.approx({name: results[name] for name in recomputed}, abs=1e-6)
    assert rows.height == results["rows"]["test"]


@pytest.mark.parametrize(
    ("site", "sensitive"), [("east", ["sex", "race"]), ("north", ["age"]), ("south", ["sex"])]
)
def test_scikit_learn_and_fairlearn_reproduce_the_results(site, sensitive, folder):
    rows, results = rows_of(folder, site), results_of(folder, site)
    assert_reproduces(rows, results)

    grouped = rows.drop_nulls(sensitive)
    for name, judged in {PARITY: grouped, ODDS: grouped.drop_nulls("y")}.items():
        gap = getattr(fairlearn, f"{name}_difference")(
            judged["y"].fill_null(0).to_numpy(),
            judged["prediction"].to_numpy(),
            sensitive_features=judged.select(sensitive).to_numpy(),
            sample_weight=judged["weight"].to_numpy(),
        )
        assert gap == pytest.approx(results["fairness"][name]["test"])


@pytest.mark.parametrize(
    ("site", "name", "options"),
    [
        ("east", ODDS, "--label y --sensitive sex --sensitive race --unit unit"),
        ("north", ODDS, "--label y --sensitive age --weight weight"),
        ("south", PARITY, "--sensitive sex"),
    ],
)
def test_an_audit_of_the_file_gives_the_same_gaps(site, name, options, folder, tmp_path):
    rows_of(folder, site).write_csv(file := tmp_path / "site.csv")
    asked = f"--json --prediction prediction --fairness {name}={BOTH[name]} {options}"
    (audited,) = json.loads(cli("audit", file, *asked.split()).stdout)["sites"].values()

    figures = ("test", "low", "high", "verdict")
    found, judged = (
        [results["fairness"][name][figure] for figure in figures]
        for results in (audited, results_of(folder, site))
    )
    assert found == pytest.approx(judged)


@pytest.mark.parametrize(
    ("site", "table", "file"),
    [
        ("east", "data", "east.csv"),
        ("north", "data", "north.csv"),
        ("south", "test", "south-test.csv"),
        ("south", "unlabelled", "applicants.csv"),
    ],
)
def test_each_row_joins_back_to_its_table_and_is_decided_as_predict_does(site, table, file, folder):
    rows = rows_of(folder, site).filter(table=table)
    own = pl.read_csv(folder / file)[rows["row"] - 1]
    decided = evenhand.predict(folder / "run", own, site=site, risk=True, on_warning=print)

    assert rows.height > 100 and rows["row"].is_sorted()
    for name in decided.columns:
        np.testing.assert_allclose(rows[name], decided[name], rtol=1e-6)
    for ours, theirs in {"y": "y", "unit": "patient"}.items():
        expected = own.get_column(theirs, default=pl.Series([None] * own.height))
        assert rows[ours].to_list() == expected.to_list()


def test_its_columns_are_fixed_and_text_stays_text(folder):
    east = rows_of(folder, "east")
    assert " ".join(east.columns) == (
        "site table row y sex race age unit weight prediction score risk"
    )
    assert set(east["race"]) == {"a", "b", "'=c & d", None}
    assert set(rows_of(folder, "north")["age"]) == {"under 40", "40 and over"}
    headings = predictions._headings(["Risk", "input_risk", "sex"], ["risk"])
    assert list(headings.values()) == ["input_input_Risk", "input_risk", "sex"]


def test_a_finished_run_writes_it_again_without_training(folder, tmp_path, monkeypatch, capfd):
    monkeypatch.delattr(simulation, "_simulate")
    expected = (folder / "held out.csv").read_text()
    (earlier := tmp_path / "earlier.csv").write_text(expected.splitlines(keepends=True)[0])
    assert cli(*training(folder, earlier), "--resume").returncode == 0
    assert earlier.read_text() == expected

    capfd.readouterr()
    train(folder / "federation.toml", folder / "run", resume=True, predictions=Path("-"))
    written, told = capfd.readouterr()
    assert written == expected and "Report: " in told


def test_rows_that_are_not_those_of_the_results_are_not_written(folder, tmp_path, monkeypatch):
    prepare = simulation.prepare
    monkeypatch.setattr(simulation, "prepare", lambda settings, seed: prepare(settings, seed + 1))
    assert "cannot be found again" in refusal(*training(folder, tmp_path / "p.csv"), "--resume")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("new/run/p.csv", "holds no rows"),
        ("link/p.csv", "holds no rows"),
        ("new", "would be a folder"),
        ("east.csv", "an input of this run"),
        ("applicants.csv", "an input of this run"),
        ("federation.toml", "an input of this run"),
        ("p.parquet", "writes CSV"),
        ("folder", "is a folder"),
        ("east.csv/p.csv", "Cannot write"),
    ],
)
def test_a_place_that_will_not_do_is_refused_before_training(file, words, folder, monkeypatch):
    monkeypatch.delattr(simulation, "prepare")
    if not (folder / "link").exists():
        (folder / "link").symlink_to(folder / "run")
        (folder / "folder").mkdir()
    arguments = training(folder, folder / file, out="new/run")
    assert words in refusal(*arguments, "--from", folder / "run", "--force")
    assert not (folder / "new").exists()


def test_an_unrelated_file_takes_force_and_a_retraining_writes_its_own_rows(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    south = pl.read_csv(copy / "south.csv")
    # The first 50 rows of the test file were trained on, and so cannot be held out.
    pl.concat([south.head(50), people(200, seed=4)]).write_csv(copy / "south-test.csv")
    south.slice(50).write_csv(copy / "south.csv")
    (file := tmp_path / "notes.csv").write_text("mine\n")
    retraining = *training(copy, file, out="second"), "--from", copy / "run"

    assert "another --predictions, or replace it with --force" in refusal(*retraining)
    assert file.read_text() == "mine\n" and not (copy / "second").exists()
    assert cli(*retraining, "--force").returncode == 0
    rows = pl.read_csv(file, infer_schema_length=None).filter(site="south")
    assert rows.filter(table="test")["row"].to_list() == list(range(51, 251))
    assert_reproduces(rows, evenhand.load(copy / "second").results["sites"]["south"])


def test_a_private_run_in_memory_over_one_table_writes_it_too(tmp_path):
    table = people(900).with_columns(branch=pl.int_range(pl.len()) % 3)
    settings = federation({}, data=table, site_column="branch", privacy={"epsilon": 8}, **QUICK)
    run = evenhand.train(settings, predictions=str(tmp_path / "p.csv"))

    rows = pl.read_csv(tmp_path / "p.csv")
    assert " ".join(rows.columns) == "site table row y sex prediction score risk"
    assert table[rows["row"] - 1].select("branch", "sex").rows() == rows["site", "sex"].rows()
    for site in range(3):
        assert_reproduces(rows.filter(site=site), run.results["sites"][str(site)])
