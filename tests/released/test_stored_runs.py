"""What release 0.1.0 stored opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand
from evenhand.encoding.features import CategoryFeature
from evenhand.tables.cells import value_keys
from tests.support import cli, onnx_session, refusal

STORED = Path(__file__).parent / "0.1.0"
TABLES, NEW = STORED / "tables", STORED / "tables" / "new.csv"
FINISHED = ["additive", "logistic", "mlp", "thresholds", "fairrep", "guarantee", "joined"]


def copy_of(name, folder):
    return shutil.copytree(STORED / "runs" / name, folder / name)


def decided_then(name, site):
    return pl.read_csv(STORED / "decisions" / f"{name}-{site}.csv")


def warnings_of(run, table):
    heard = []
    evenhand.predict(run, table, site="north", on_warning=heard.append)
    return " ".join(heard)


def assert_decides_as_it_did(run, name, sites, folder):
    for site in sites:
        options = ["--site", site, "--out", folder / "out.csv", *["--explain"] * (name != "mlp")]
        result = cli("predict", run, NEW, *options)
        assert result.returncode == 0 and "Warning" not in result.stderr, result
        assert_frame_equal(pl.read_csv(folder / "out.csv"), decided_then(name, site), abs_tol=1e-12)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_predicts_reports_and_exports(name, tmp_path):
    run = evenhand.load(copy_of(name, tmp_path))
    assert run.manifest["format"] == 1
    assert run.results == json.loads((run.path / "results.json").read_text())
    assert_decides_as_it_did(run.path, name, run.sites, tmp_path)
    rows = pl.read_csv(NEW)
    for site in run.sites:
        then = decided_then(name, site)
        assert run.model(site).predict(rows).tolist() == then["prediction"].to_list()
        evenhand.export(run, tmp_path / "model.onnx", site=site, warnings=True)
        session = onnx_session(tmp_path / "model.onnx")
        columns = {one.name: rows[one.name].to_numpy()[:, None] for one in session.get_inputs()}
        prediction, score, warning = session.run(None, columns)
        assert prediction.tolist() == then["prediction"].to_list() and not any(warning)
        np.testing.assert_allclose(score, then["score"], atol=1e-6)
        assert f"{run.results['sites'][site]['accuracy']:.1%}" in run.report(site)
    assert cli("report", run.path).returncode == 0
    assert "may understate the cost" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_takes_a_join_and_keeps_what_it_had(name, tmp_path):
    before = evenhand.load(copy_of(name, tmp_path))
    evenhand.join(before.path, "east", TABLES / "east.csv")
    after = evenhand.load(before.path)
    assert {site: after.results["sites"][site] for site in before.sites} == before.results["sites"]
    assert after.results["sites"]["east"]["auc"] > 0.7 and "east" in after.report()
    assert_decides_as_it_did(after.path, name, before.sites, tmp_path)


def test_its_decisions_and_report_are_replaced_as_earlier_outputs(tmp_path):
    run = STORED / "runs" / "additive"
    report = shutil.copy(run / "report.html", tmp_path)
    decisions = shutil.copy(STORED / "decisions" / "additive-north.csv", tmp_path)
    assert cli("report", run, "--out", report).returncode == 0
    assert cli("predict", run, NEW, "--site", "north", "--out", decisions).returncode == 0


def test_a_finished_run_can_be_saved_elsewhere_and_resumed(tmp_path):
    saved = evenhand.load(STORED / "runs" / "additive").save(tmp_path / "saved")
    assert_decides_as_it_did(saved.path, "additive", saved.sites, tmp_path)
    run = copy_of("additive", tmp_path)
    assert evenhand.train(TABLES / "additive.toml", run, resume=True).results == saved.results


def test_an_unfinished_run_ends_as_an_unbroken_one_would(tmp_path):
    run, settings = copy_of("unfinished", tmp_path), TABLES / "unfinished.toml"
    stored = (run / "unfinished.safetensors").read_bytes()
    assert "--resume" in refusal("train", settings, "--out", run)
    assert "`seed` was 0" in refusal("train", settings, "--out", run, "--resume", "--seed", "1")
    assert (run / "unfinished.safetensors").read_bytes() == stored
    assert cli("train", settings, "--out", run, "--resume").returncode == 0
    assert evenhand.load(run).results == evenhand.train(settings).results


@pytest.mark.parametrize("name", ["additive", "logistic", "mlp"])
def test_a_stored_run_warns_of_input_unlike_its_training_rows(name):
    run, rows = STORED / "runs" / name, pl.read_csv(NEW)
    assert "'skill'" in warnings_of(run, rows.with_columns(pl.col("skill") * 100))
    assert "blanks" in warnings_of(run, rows[:1].select(pl.when(False).then(pl.all()).name.keep()))


@pytest.mark.parametrize("other", ["logistic", "mlp", "guarantee", "joined", "fairrep"])
def test_a_stored_run_refuses_another_runs_models(other, tmp_path):
    run = copy_of("additive", tmp_path)
    shutil.copy(STORED / "runs" / other / "models.safetensors", run)
    message = refusal("predict", run, NEW, "--site", "north", "--out", tmp_path / "out.csv")
    assert "models.safetensors has been edited, or is from another run" in message


@pytest.mark.parametrize(
    "edit",
    [
        lambda site: site["fairness"]["demographic_parity"].update(verdict="met"),
        lambda site: site["fairness"]["demographic_parity"].update(test=0.001),
        lambda site: site["fairness"]["demographic_parity"].update(tolerance="0.1"),
        lambda site: site.update(accuracy="high"),
        lambda site: site.pop("fairness"),
        lambda site: site.pop("rows"),
    ],
)
def test_a_stored_run_refuses_edited_results(edit, tmp_path):
    file = copy_of("additive", tmp_path) / "results.json"
    results = json.loads(file.read_text())
    edit(results["sites"]["north"])
    file.write_text(json.dumps(results))
    assert "results.json" in refusal("report", file.parent)


def test_the_report_doubts_an_assurance_that_overlooked_blanks(tmp_path):
    run = copy_of("guarantee", tmp_path)
    assert "laxer rules" not in evenhand.load(run).report()
    details = json.loads((run / "details.json").read_text())
    details["sites"]["south"]["set_aside"][
        "no sensitive value (in no group, but otherwise used)"
    ] = 9
    (run / "details.json").write_text(json.dumps(details))
    assert "laxer rules" in evenhand.load(run).report("south")


def test_categories_that_were_stored_as_shown_bytes_still_match_the_bytes():
    written = [b"Red", "grün".encode(), b"it's"]
    feature = CategoryFeature("colour", 0, tuple(sorted(value_keys(map(str, written)))))
    stored, served = (pl.Series(list(map(show, written))) for show in (str, bytes.decode))
    assert sorted(feature.encode(stored)[0][0]) == [0, 1, 2]
    assert feature.encode(served)[0][0].tolist() == feature.encode(stored)[0][0].tolist()
