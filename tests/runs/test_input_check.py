"""Every way of serving compares its input with what training saw, and warns alike."""

import warnings

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.tables.formats import delimited
from tests.support import cli, federation, onnx_session, people


def patients(rows, seed):
    rng = np.random.default_rng(seed + 100)
    return people(rows, seed).with_columns(
        share=rng.beta(2, 4, rows).round(3) * 100,
        savings=(rng.lognormal(8, 1.2, rows) * (rng.random(rows) < 0.3)).round(),
        pulse=pl.Series(rng.normal(70, 10, rows)).set(pl.Series(rng.random(rows) < 0.1), None),
        owner=rng.random(rows) < 0.4,
        smoker=rng.integers(0, 2, rows),
        discharge=np.ones(rows, int),
    )


@pytest.fixture(scope="module", params=["additive", "logistic"])
def run(request, tmp_path_factory):
    table = patients(800, 0).with_columns(discharge=np.resize([1] * 9 + [11], 800))
    keys = {"exclude": {"discharge": [11]}, "drop": ["discharge"], "training": {"rounds": 2}}
    folder = tmp_path_factory.mktemp("checked") / "run"
    evenhand.train(federation({"north": table}, model=request.param, **keys), folder)
    return evenhand.load(folder)


def heard(run, table):
    """The warnings of `predict`, which must be the classifier's too."""
    found = []
    evenhand.predict(run, table, on_warning=found.append)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run.model().predict(table)
    assert [str(one.message) for one in caught] == found
    return " ".join(found)


@pytest.mark.parametrize(("rows", "files"), [(1, 40), (30, 20), (20_000, 1)])
def test_clean_files_stay_quiet(run, rows, files):
    assert [heard(run, patients(rows, seed + 1)) for seed in range(files)] == [""] * files


def test_a_part_of_the_same_people_stays_quiet(run):
    table = patients(2000, 1)
    for part in (pl.col("income") > 55, pl.col("savings") == 0, pl.col("sex") == "female"):
        assert heard(run, table.filter(part)) == ""


@pytest.mark.parametrize(
    ("column", "factor", "rows"),
    [
        ("income", 1000, 1),
        ("income", 1 / 1000, 1),
        ("income", 2.2, 10),
        ("income", -1, 10),
        ("share", 1 / 100, 10),
        ("skill", 1 / 100, 30),
        ("skill", 12, 30),
        ("savings", 1 / 1000, 30),
        ("savings", 100, 30),
    ],
)
def test_a_column_in_other_units_is_named_with_both_ranges(run, column, factor, rows):
    table = patients(rows, 1).with_columns(pl.col(column) * factor)
    warning = heard(run, table)
    assert warning.count("Check its units") == 1 and f"'{column}' is " in warning
    assert f"{table[column].max():,.6g}" in warning and "in training it was about" in warning


def test_a_few_rows_in_other_units_are_noticed_in_any_batches(run, tmp_path, monkeypatch):
    table = patients(1000, 1).with_columns(pl.col("income") * np.resize([1] * 49 + [1000], 1000))
    table.write_csv(file := tmp_path / "rows.csv")
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 5_000)
    printed = cli("predict", run.path, file, "--out", tmp_path / "out.csv").stderr
    assert "20 of 1,000 rows far off" in printed
    assert heard(run, table).removeprefix("The frame") in printed


@pytest.mark.parametrize("rows", [1, 5, 5000])
def test_an_empty_row_is_pointed_out_however_long_the_file(run, rows):
    table = patients(rows, 1)
    empty = pl.int_range(pl.len()) == rows - 1
    table = table.with_columns(pl.when(~empty).then(pl.exclude("colour", "discharge")).name.keep())
    assert f"first at data row {rows:,}" in heard(run, table)


def test_blanks_are_measured_against_those_of_training(run):
    def without(column, rows):
        return heard(run, patients(rows, 1).with_columns(pl.lit(None, pl.Float64).alias(column)))

    assert without("pulse", 1) == ""
    assert "'pulse'" in without("pulse", 5) and "'income'" in without("income", 1)
    half = patients(100, 1).with_columns(pl.when(pl.col("owner")).then("pulse"))
    assert "'pulse' is blank in" in heard(run, half)


@pytest.mark.parametrize("words", [(0, 1), ("0.0", "1.0"), ("No", "YES"), ("false", "TRUE")])
def test_truth_values_match_however_they_are_written(run, words):
    table = patients(50, 1)
    written = table.with_columns(
        pl.Series(name, words).gather(table[name].cast(pl.Int8)) for name in ("owner", "smoker")
    )
    assert heard(run, written) == ""
    assert evenhand.predict(run, written).equals(evenhand.predict(run, table))


def test_notes_and_empty_rows_in_a_file_are_counted_as_left_out(run, tmp_path):
    header, *lines = patients(30, 1).write_csv().splitlines()
    empty = "," * header.count(",")
    lines = [header, *lines[:9], empty, *lines[9:], f"Source: admissions office{empty}"]
    (file := tmp_path / "rows.csv").write_text("\n".join(lines))
    printed = cli("predict", run.path, file, "--out", tmp_path / "out.csv").stderr
    keys = {"prediction": "y", "sensitive": "sex", "fairness": {"demographic_parity": 0.1}}
    for said in (printed, " ".join(evenhand.audit(file, **keys)["warnings"])):
        assert "(line 11)" in said and "(line 33)" in said
    assert "Wrote 30 rows" in printed


def test_rows_that_exclude_leaves_out_are_counted(run):
    table = patients(50, 1).with_columns(discharge=np.resize([1] * 9 + [11], 50))
    assert "Decided 5 rows that `exclude` leaves out by 'discharge'" in heard(run, table)
    assert heard(run, table.drop("discharge")) == ""


def test_rare_categories_are_no_news_where_training_had_as_many():
    def with_rare(rows, seed, every):
        rare = pl.int_range(pl.len()) % every == 0
        name = pl.format("tone {} {}", pl.lit(seed), pl.int_range(pl.len()))
        return people(rows, seed).with_columns(colour=pl.when(rare).then(name).otherwise("colour"))

    run = evenhand.train(federation({"north": with_rare(600, 0, 20)}, training={"rounds": 2}))
    assert heard(run, with_rare(300, 1, 20)) == ""
    assert "does not know" in heard(run, with_rare(300, 1, 2))


def test_a_warning_names_the_site_whose_rows_differ(moved_run, applicants):
    south = pl.col("branch") == "south"
    table = applicants.with_columns(skill=pl.col("skill") * pl.when(south).then(50).otherwise(1))
    with pytest.warns(UserWarning, match="'skill' at site 'south' is "):
        evenhand.predict(moved_run, table)


def test_an_exported_model_marks_the_rows_that_predict_would_warn_of(run, tmp_path):
    row = patients(1, 1).with_columns(pl.col("owner").cast(pl.String), pl.col("smoker") * 1.0)
    changes = [{}, {"pulse": None}, {"owner": "1"}, {"income": 5e4}, {"income": 0.05}]
    changes += [{"skill": None}, {"colour": "pink"}, {"colour": ""}]
    table = pl.concat(
        row.with_columns(**{k: pl.lit(v, row[k].dtype) for k, v in one.items()}) for one in changes
    )
    assert cli("export", run.path, "--out", tmp_path / "m.onnx", "--warnings").returncode == 0
    session = onnx_session(tmp_path / "m.onnx")
    columns = {one.name: table[one.name].to_numpy()[:, None] for one in session.get_inputs()}
    _, scores, marks = session.run(None, columns)
    assert [mark.partition(":")[0] for mark in marks] == [""] * 3 + [min(c) for c in changes[3:]]
    assert [bool(heard(run, table[at])) for at in range(table.height)] == list(map(bool, marks))
    np.testing.assert_allclose(scores, evenhand.predict(run, table, on_warning=len)["score"], 1e-5)
