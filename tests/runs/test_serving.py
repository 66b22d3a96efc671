"""A finished run at work: predict, the classifier, export, report and join."""

import json
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from fairlearn.metrics import MetricFrame, selection_rate
from polars.testing import assert_frame_equal
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer

import evenhand
from evenhand.tables.formats import delimited
from tests.support import SITES, cli, federation, onnx_session, people, refusal


@pytest.fixture
def rows(applicants, tmp_path):
    applicants.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def held_out(applicants, site):
    return applicants.filter(branch=site).tail(150)


def test_each_row_gets_its_own_sites_model(moved_run, applicants, rows, tmp_path):
    out = tmp_path / "out.csv"
    result = cli("predict", moved_run.path, rows, "--keep", "ID", "--keep", "branch", "--out", out)
    assert result.returncode == 0 and "Warning" not in result.stderr
    decided = pl.read_csv(out, schema_overrides={"id": pl.String})
    assert decided.columns == ["id", "branch", "prediction", "score"]
    assert decided["id"].equals(applicants["id"])
    for site in SITES:
        own = evenhand.predict(moved_run, applicants.filter(branch=site), site=site)
        assert_frame_equal(decided.filter(branch=site).select(own.columns), own)
        right = held_out(decided, site)["prediction"] == held_out(applicants, site)["y"]
        assert right.mean() == pytest.approx(moved_run.results["sites"][site]["accuracy"])


def test_rows_are_decided_alike_shuffled_singly_and_in_any_batches(
    moved_run, applicants, rows, monkeypatch
):
    def decide(data):
        return evenhand.predict(moved_run.path, data, keep=["id"], explain=True).drop("^value_.$")

    whole = decide(applicants)
    assert_frame_equal(
        decide(applicants.sample(fraction=1, shuffle=True, seed=1)).sort("id"), whole
    )
    assert_frame_equal(pl.concat(decide(applicants[i]) for i in range(5)), whole[:5])
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 20_000)
    assert_frame_equal(decide(rows), whole)


def test_the_output_feeds_audit(moved_run, applicants, tmp_path):
    held_out(applicants, "north").write_csv(file := tmp_path / "north.csv")
    out = tmp_path / "out.csv"
    cli("predict", moved_run.path, file, "--keep", "sex", "--keep", "y", "--out", out)
    columns = ["--label", "y", "--prediction", "prediction", "--sensitive", "sex"]
    audit = cli(
        "audit",
        out,
        *columns,
        "--positive",
        "grant",
        "--fairness",
        "demographic_parity=0.05",
        "--json",
    )
    (audited,) = json.loads(audit.stdout)["sites"].values()
    reported = moved_run.results["sites"]["north"]["fairness"]["demographic_parity"]
    assert audited["fairness"]["demographic_parity"]["test"] == pytest.approx(reported["test"])


def test_unseen_and_missing_cells_are_scored(moved_run, applicants):
    def score(**cells):
        row = applicants[0].with_columns(**{name: pl.lit(cell) for name, cell in cells.items()})
        heard = []
        decided = evenhand.predict(moved_run, row.drop("sex", "y"), on_warning=heard.append)
        return decided["score"].item(), " ".join(heard)

    pink, warning = score(colour="pink")
    assert "does not know" in warning
    assert pink == score(colour="mauve")[0] != score(colour="red")[0] == score(colour=" RED")[0]
    assert score(income=None) == score(income=-999) == score(income=np.inf) == score(income="?")
    assert score(income=None) != score(income=0)
    text, warning = score(income="plenty")
    assert text == score(income=None)[0] and "'income'" in warning
    assert score(branch=None) == (
        None,
        "The frame: 1 row with no value for 'branch' got no decision.",
    )


def test_one_unseen_value_and_an_empty_column_are_pointed_out(moved_run, applicants):
    def heard(table):
        warnings = []
        evenhand.predict(moved_run, table, on_warning=warnings.append)
        return " ".join(warnings)

    assert heard(applicants) == heard(applicants.clear()) == ""
    warning = heard(applicants.with_columns(applicants["colour"].clone().scatter(7, "Red.")))
    assert "'colour'" in warning and "'Red.'" in warning and "1 of 1,800 rows" in warning
    assert "value for 'colour', 'skill'" in heard(applicants.with_columns(skill=None, colour=None))


def test_serving_needs_neither_the_weights_nor_the_unlabelled_rows(tmp_path):
    weighted = people().with_columns(w=pl.col("skill").abs() + 1)
    weighted.drop("y").write_csv(unlabelled := tmp_path / "applicants.csv")
    own = {"east": {"unlabelled": str(unlabelled)}}
    evenhand.train(federation({"east": weighted}, sites=own, weight="w"), tmp_path / "run")
    unlabelled.unlink()
    run, new = evenhand.load(tmp_path / "run"), people(50, 1).drop("y", "sex")
    decided = evenhand.predict(run, new, explain=True, risk=True)
    assert decided["prediction"].to_list() == run.model("east").predict(new).tolist()
    evenhand.export(run, tmp_path / "card.csv")
    on_card = pl.read_csv(tmp_path / "card.csv", infer_schema=False)["column"].drop_nulls()
    assert set(on_card) == set(new.columns)


def test_a_sheet_that_is_asked_for_must_exist(moved_run, applicants, tmp_path):
    applicants.head(5).write_excel(book := tmp_path / "rows.xlsx", worksheet="May")
    predict = ["predict", moved_run.path, book, "--out", tmp_path / "out.csv"]
    assert "no `sheet` 'June'" in refusal(*predict, "--sheet", "June")
    assert cli(*predict, "--sheet", "1").returncode == 0


def test_reasons_are_the_features_that_move_the_score_most(moved_run, applicants):
    """The oracle gives a feature each training row's value in turn, and averages the logit."""
    north, model = applicants.filter(branch="north"), moved_run.model("north")
    training = north.head(450)
    explained = evenhand.predict(moved_run, north[:4], explain=True)
    for row, given in zip(
        north.iter_rows(named=True), explained.iter_rows(named=True), strict=False
    ):
        effects = {}
        for name in model.feature_names_in_:
            varied = training.with_columns(**{k: pl.lit(v) for k, v in row.items() if k != name})
            effects[name] = logit(given["score"]) - logit(model.predict_proba(varied)[:, 1]).mean()
        toward = 1 if given["prediction"] == "grant" else -1
        ranked = sorted(effects, key=lambda name: -toward * effects[name])
        for rank, name in enumerate(ranked[:3], 1):
            reason = [given[f"{part}_{rank}"] for part in ("reason", "value", "effect")]
            expected = [name, str(row[name]), pytest.approx(effects[name], abs=1e-3)]
            assert reason == (expected if toward * effects[name] > 5e-4 else [None] * 3)


def test_kept_columns_stay_text_and_never_shadow_the_decision(moved_run, applicants, tmp_path):
    table = applicants[:1].with_columns(score=pl.lit("=HYPERLINK(1)"))
    evenhand.predict(moved_run, table, tmp_path / "out.csv", keep=["score", "Score"])
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.columns == ["input_score", "prediction", "score"]
    assert written["input_score"].item() == "'=HYPERLINK(1)"


def test_a_file_with_no_rows_gives_a_header(moved_run, applicants, tmp_path):
    applicants.clear().write_csv(file := tmp_path / "none.csv")
    assert evenhand.predict(moved_run, file, tmp_path / "out.csv", explain=True) == 0
    assert (tmp_path / "out.csv").read_text().startswith("prediction,score,reason_1,")


def test_mistakes_are_named_and_leave_the_output_alone(moved_run, applicants, rows, tmp_path):
    (out := tmp_path / "out.csv").write_text("earlier")

    def refused(table, *options):
        table.write_csv(file := tmp_path / "bad.csv")
        return refusal("predict", moved_run.path, file, "--out", out, *options)

    assert "Did you mean 'north'" in refused(applicants, "--site", "nroth")
    assert "no column 'skill'" in refused(applicants.drop("skill"))
    assert "no column 'branch'" in refused(applicants.drop("branch"))
    assert "no column 'idd'" in refused(applicants, "--keep", "idd")
    stranger = pl.concat([applicants, applicants[0].with_columns(branch=pl.lit("\x1b[2Jwest"))])
    message = refused(stranger)
    assert "row 1,801" in message and "west" in message and "\x1b" not in message
    assert out.read_text() == "earlier"
    assert "input file" in refusal("predict", moved_run.path, rows, "--out", rows)
    own_file = moved_run.path / "results.json"
    assert "part of the run" in refusal("predict", moved_run.path, rows, "--out", own_file)
    assert "not a run" in refusal("predict", tmp_path, rows, "--out", out)


def test_an_error_that_asks_for_a_key_names_the_option(moved_run, applicants, tmp_path):
    (file := tmp_path / "rows.csv").write_text(applicants.write_csv(), encoding="utf-16")
    predict = ["predict", moved_run.path, file, "--out", tmp_path / "out.csv"]
    assert "--encoding" in refusal(*predict)
    assert cli(*predict, "--encoding", "utf-16").returncode == 0


def test_a_file_with_no_header_takes_its_names_from_an_option(moved_run, applicants, tmp_path):
    features = applicants.select("skill", "income", "colour", "race", "branch")
    features.write_csv(file := tmp_path / "rows.csv", include_header=False)
    predict = ["predict", moved_run.path, file, "--out", out := tmp_path / "out.csv"]
    assert "--columns" in refusal(*predict)
    assert cli(*predict, "--columns", ",".join(features.columns)).returncode == 0
    assert_frame_equal(pl.read_csv(out), evenhand.predict(moved_run, applicants))


def test_a_site_model_works_in_scikit_learns_tools(moved_run, applicants):
    model, table = moved_run.model("north"), applicants.to_pandas()
    features, labels = table[["income", "skill", "sex", "colour", "race"]], table["y"]
    importance = permutation_importance(model, features, labels, n_repeats=1, random_state=0)
    income, skill, sex, *_ = importance.importances_mean
    # The constraint holds back `income`, which stands in for `sex`.
    assert skill > 0.1 and 0 < abs(income) < skill / 2 and sex == 0
    (curve,) = partial_dependence(model, features, ["skill"], grid_resolution=3)["average"]
    assert curve[0] < curve[1] < curve[2]
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(features, labels)
    assert calibrated.predict_proba(features)[:, 1].mean() == pytest.approx(
        (labels == "grant").mean(), abs=0.01
    )
    with pytest.raises(evenhand.EvenhandError, match="FrozenEstimator"):
        model.fit(features, labels)


def test_a_site_model_is_a_scikit_learn_classifier(moved_run, applicants):
    model, reported = moved_run.model("South"), moved_run.results["sites"]["south"]
    polars = held_out(applicants, "south")
    pandas = polars.to_pandas().astype({"colour": "category"}).iloc[:, ::-1]
    assert is_classifier(model) and model.classes_.tolist() == ["deny", "grant"]
    decided, shares = model.predict(pandas), model.predict_proba(polars)
    assert (decided == np.where(shares[:, 1] > model.threshold_, "grant", "deny")).all()
    assert (decided == pickle.loads(pickle.dumps(model)).predict(polars)).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert model.score(pandas, pandas["y"]) == pytest.approx(reported["accuracy"])
    assert get_scorer("roc_auc")(model, pandas, pandas["y"]) == pytest.approx(reported["auc"])
    gaps = MetricFrame(
        metrics=lambda y, p: selection_rate(y, p, pos_label="grant"),
        y_true=pandas["y"],
        y_pred=decided,
        sensitive_features=pandas["sex"],
    )
    assert gaps.difference() == pytest.approx(reported["fairness"]["demographic_parity"]["test"])
    with pytest.raises(evenhand.EvenhandError, match="by name"):
        model.predict(pandas.to_numpy())


def test_a_pandas_frame_comes_back_with_its_index(moved_run, applicants):
    pandas = applicants.to_pandas().set_index("id")
    decided = evenhand.predict(moved_run, pandas)
    assert decided.index.equals(pandas.index)
    assert decided["score"].tolist() == evenhand.predict(moved_run, applicants)["score"].to_list()


def test_an_exported_model_decides_alike(moved_run, applicants, tmp_path):
    out = tmp_path / "south.onnx"
    assert "--site" in refusal("export", moved_run.path, "--out", out)
    assert cli("export", moved_run.path, "--site", "south", "--out", out).returncode == 0
    session = onnx_session(out)
    columns = {c.name: applicants[c.name].to_numpy()[:, None] for c in session.get_inputs()}
    (decided,) = session.run(["prediction"], columns)
    assert (decided == moved_run.model("south").predict(applicants)).all()


def test_serving_loads_no_training_library(moved_run, rows, tmp_path):
    script = """
import sys, evenhand
run, rows, out = sys.argv[1:]
evenhand.predict(run, rows, out, explain=True)
evenhand.export(run, out, site="north")
print({"jax", "sklearn", "pandas", "matplotlib", "scipy.stats"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, moved_run.path, rows, tmp_path / "out"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


def test_the_report_can_be_written_again_and_for_one_site(run_copy, tmp_path):
    whole = (run_copy / "report.html").read_text()
    (run_copy / "report.html").unlink()
    assert cli("report", run_copy).returncode == 0
    assert (run_copy / "report.html").read_text() == whole
    assert cli("report", run_copy, "--site", "north", "--out", tmp_path / "n.html").returncode == 0
    page = (tmp_path / "n.html").read_text()
    assert "north" in page and "south" not in page


@pytest.mark.parametrize("name", ["manifest.json", "models.safetensors"])
def test_a_damaged_run_is_refused(run_copy, rows, tmp_path, name):
    (run_copy / name).write_bytes((run_copy / name).read_bytes()[:200])
    assert f"{name} is damaged" in refusal("predict", run_copy, rows, "--out", tmp_path / "o.csv")


def test_one_changed_bit_in_the_weights_is_noticed(run_copy, applicants):
    content = bytearray((run_copy / "models.safetensors").read_bytes())
    weights = safetensors.numpy.load(bytes(content))["table"].tobytes()
    content[content.index(weights) + 3] ^= 1
    (run_copy / "models.safetensors").write_bytes(content)
    with pytest.raises(evenhand.EvenhandError, match="checksum"):
        evenhand.predict(run_copy, applicants)


def test_another_tools_manifest_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 1}')
    assert "manifest.json is damaged" in refusal("export", tmp_path, "--out", tmp_path / "m.onnx")


def test_a_newer_format_is_refused(run_copy):
    (run_copy / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(evenhand.EvenhandError, match=r"format 99.*Upgrade Evenhand"):
        evenhand.load(run_copy)


def test_a_run_holds_no_rows_and_no_paths(moved_run, applicants, tmp_path_factory):
    stored = b"".join(file.read_bytes() for file in moved_run.path.iterdir())
    assert str(tmp_path_factory.getbasetemp()).encode() not in stored
    assert not any(f'"{id_}"'.encode() in stored for id_ in applicants["id"])
    assert not any(
        income.tobytes() in stored
        for income in applicants["income"].to_numpy() + 0.0
        if income % 0.25
    )


@pytest.fixture
def west(tmp_path):
    table = people(seed=7).with_columns(y=pl.col("y").replace_strict({0: "deny", 1: "grant"}))
    table.write_csv(tmp_path / "west.csv")
    return table


def test_a_site_joins_and_the_others_stay_as_they_were(moved_run, run_copy, applicants, west):
    join = ["join", run_copy, "--site", "../west", "--data", run_copy.parent / "west.csv"]
    result = cli(*join, "--fairness", "equal_opportunity=0.04", "--sensitive", "sex")
    assert result.returncode == 0 and "../west" in result.stdout
    joined = evenhand.load(run_copy)
    assert joined.sites == ("../west", *SITES)
    assert {s: joined.results["sites"][s] for s in SITES} == moved_run.results["sites"]
    assert evenhand.predict(joined, applicants).equals(evenhand.predict(moved_run, applicants))

    reported = joined.results["sites"]["../west"]
    assert list(reported["fairness"]) == ["equal_opportunity"]
    assert reported["fairness"]["equal_opportunity"]["train"] <= 0.04
    routed = evenhand.predict(joined, west.tail(150).with_columns(branch=pl.lit("../west")))
    accuracy = (routed["prediction"] == west["y"].tail(150)).mean()
    assert accuracy == pytest.approx(reported["accuracy"]) and accuracy > 0.7

    assert "--force" in refusal(*join)
    assert cli(*join, "--force").returncode == 0
    replaced = evenhand.load(run_copy).results["sites"]["../west"]
    assert list(replaced["fairness"]) == ["demographic_parity"]


def test_no_job_trips_a_programs_strict_float_errors(run_copy, applicants, west, tmp_path):
    with np.errstate(all="raise"):
        run = evenhand.join(run_copy, "west", west)
        decided = evenhand.predict(run, applicants, keep="sex", explain=True)
        scores = run.model("west").predict_proba(applicants)
        evenhand.export(run, tmp_path / "west.onnx", site="west", warnings=True)
        keys = {"prediction": "prediction", "positive": "grant", "sensitive": "sex"}
        audited = evenhand.audit(decided, fairness={"demographic_parity": 0.5}, **keys)
        assert "west" in run.report() and np.geterr()["under"] == "raise"
    assert np.isfinite(scores).all() and audited["sites"]["all"]["rows"]["test"] == 1800


def test_a_newcomer_takes_only_its_own_rows_of_a_shared_table(run_copy, applicants, west):
    shared = pl.concat([applicants, west.with_columns(branch=pl.lit("West"))], how="diagonal")
    joined = evenhand.join(run_copy, "west", shared)
    assert joined.results["sites"]["west"]["rows"] == {"train": 450, "test": 150}


def test_a_refused_join_leaves_the_run_whole(run_copy, west, tmp_path):
    before = {file: file.read_bytes() for file in run_copy.iterdir()}

    def refused(table, *options, site="west"):
        table.write_csv(file := tmp_path / "bad.csv")
        return refusal("join", run_copy, "--site", site, "--data", file, *options)

    assert "trained this run" in refused(west, "--force", site="NORTH")
    assert "'sex'" in refused(west.drop("sex"))
    assert "models read it" in refused(west, "--sensitive", "race")
    assert "demographic_parity" in refused(west, "--fairness", "demographic_party=0.1")
    assert "as the run does, 'grant' and 'deny'" in refused(people(seed=7))
    assert {file: file.read_bytes() for file in run_copy.iterdir()} == before
