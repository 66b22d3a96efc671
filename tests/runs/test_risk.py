"""The calibrated chance beside the fair decision, from training to each way of serving."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

import evenhand
from evenhand.store.folder import RunFolder
from tests.support import SITES, cli, federation, onnx_session, people, refusal

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"
FIGURES = ("brier", "calibration_slope", "calibration_intercept")


def test_risk_is_a_last_column_that_comes_only_when_asked(moved_run, applicants, tmp_path):
    rows = applicants.with_columns(risk=1, branch=pl.col("branch").shift())
    rows.write_csv(tmp_path / "rows.csv")
    command = ["predict", moved_run.path, tmp_path / "rows.csv", "--out", tmp_path / "out.csv"]
    # Each output replaces the last without --force.
    assert cli(*command, "--explain", "--keep", "risk", "--risk").returncode == 0
    with_risk = pl.read_csv(tmp_path / "out.csv")
    assert cli(*command, "--explain").returncode == 0
    without = pl.read_csv(tmp_path / "out.csv")
    assert with_risk.columns == ["input_risk", *without.columns, "risk"]
    assert_frame_equal(with_risk.select(without.columns), without)

    assert with_risk["risk"][0] is None  # The first row names no site.
    for site in SITES:
        own = (rows["branch"] == site).fill_null(False)
        expected = moved_run.model(site).risk(rows.filter(own))
        np.testing.assert_allclose(with_risk["risk"].filter(own), expected, rtol=1e-12)


def test_one_row_gets_the_risk_that_it_gets_among_many(moved_run, applicants):
    model, rows = moved_run.model("north"), applicants[:20]
    assert [model.risk(row).item() for row in rows.iter_slices(1)] == model.risk(rows).tolist()


def test_the_results_judge_the_risks_of_the_held_out_rows(moved_run, applicants):
    for site, results in moved_run.results["sites"].items():
        rows = applicants.filter(branch=site).tail(results["rows"]["test"])
        risk, label = moved_run.model(site).risk(rows), (rows["y"] == "grant").to_numpy()
        regression = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(risk)[:, None], label)
        assert results["brier"] == pytest.approx(brier_score_loss(label, risk))
        assert results["calibration_slope"] == pytest.approx(regression.coef_.item(), abs=1e-4)
        moved = 1 / (1 + np.exp(-logit(risk) - results["calibration_intercept"]))
        assert moved.mean() == pytest.approx(label.mean())


def test_risk_stays_true_in_each_group_whatever_the_constraint(tmp_path):
    keys = {"fairness": {"demographic_parity": 0.01}, "mitigation": "thresholds"}
    trained = evenhand.train(federation({"east": people(3000)}, use_sensitive=True, **keys))
    model, fresh = trained.save(tmp_path / "run").model(), people(20_000, seed=7)
    risk, score = model.risk(fresh), model.predict_proba(fresh)[:, 1]
    assert evenhand.load(tmp_path / "run").model().risk(fresh).tolist() == risk.tolist()
    for sex in ("female", "male"):
        own = (fresh["sex"] == sex).to_numpy()
        assert risk[own].mean() == pytest.approx(fresh["y"].filter(own).mean(), abs=0.03)
    assert brier_score_loss(fresh["y"], risk) < brier_score_loss(fresh["y"], score)


def test_onnx_gives_risk_as_a_last_output_when_asked(moved_run, applicants, tmp_path):
    command = ["export", moved_run.path, "--site", "south", "--out", tmp_path / "model.onnx"]
    for flags, outputs in (([], []), (["--risk", "--warnings"], ["warning", "risk"])):
        assert cli(*command, *flags).returncode == 0
        session = onnx_session(tmp_path / "model.onnx")
        assert [one.name for one in session.get_outputs()] == ["prediction", "score", *outputs]
    columns = {one.name: applicants[one.name].to_numpy()[:, None] for one in session.get_inputs()}
    risk = session.run(["risk"], columns)[0]
    np.testing.assert_allclose(risk, moved_run.model("south").risk(applicants), atol=1e-6)


def test_a_released_run_says_to_train_again(tmp_path):
    run, rows = RELEASED / "runs" / "additive", RELEASED / "tables" / "new.csv"
    for command in (["predict", run, rows], ["export", run]):
        message = refusal(*command, "--site", "north", "--risk", "--out", tmp_path / "out")
        assert "'north' has no risk model" in message and "Train again" in message
    assert not (tmp_path / "out").exists()
    with pytest.raises(evenhand.EvenhandError, match="Train again"):
        evenhand.load(run).model("north").risk(pl.read_csv(rows))


def test_a_join_adds_no_figures_to_the_sites_of_a_released_run(tmp_path):
    run = shutil.copytree(RELEASED / "runs" / "additive", tmp_path / "run")
    evenhand.join(run, "east", RELEASED / "tables" / "east.csv")
    sites = evenhand.load(run).results["sites"]
    assert sites["east"].keys() >= set(FIGURES) and sites["north"].keys().isdisjoint(FIGURES)


def test_a_run_may_have_risk_at_only_some_sites(moved_run, applicants, tmp_path):
    record, folder = moved_run._record, RunFolder(tmp_path / "run")
    models = record.models
    north = replace(models, site_models={"north": models.site_models["north"]}, risks={})
    with folder.writing():
        replace(record, models=models.merged(north)).write(folder)

    others = applicants.filter(pl.col("branch") != "north")
    assert_frame_equal(
        evenhand.predict(folder.path, others, risk=True),
        evenhand.predict(moved_run, others, risk=True),
    )
    with pytest.raises(evenhand.EvenhandError, match="'north' has no risk model"):
        evenhand.predict(folder.path, applicants, risk=True)
