"""Sites serve their own raw files. The oracle is a federation whose files need no mapping."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand
from evenhand.errors import EvenhandError
from tests.support import cli, federation, onnx_session, people, write_toml

CLEAN = people(400, seed=5).with_columns(pl.col("income").round().cast(pl.Int64))
KEYS = {
    "mitigation": "thresholds",
    "use_sensitive": True,
    "interactions": 0,
    "training": {"rounds": 2},
}
OWN_CODES = {
    "scale": {"income": 0.0833333},
    "recode": {"colour": {"R": "red", "G": "green", "B": "blue"}, "y": {"0": 1, "1": 0}},
}
MAPPINGS = OWN_CODES | {"rename": {"pay": "income", "gender": "sex", "bad": "y"}}


def coded(table):
    colour = pl.col("colour").str.head(1).str.to_uppercase()
    return table.with_columns(colour, pl.col("income") * 12, y=1 - pl.col("y"))


RAW = coded(CLEAN).rename({"income": "pay", "sex": "gender", "y": "bad"})


def trained(south, own):
    return evenhand.train(federation({"north": people(400), "south": south}, sites=own, **KEYS))


@pytest.fixture(scope="module")
def clean_run():
    return trained(CLEAN, {})


@pytest.fixture(scope="module")
def mapped_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped") / "run"
    trained(RAW, {"south": MAPPINGS}).save(folder)
    return evenhand.load(folder)


def decided(run, table, site="south", **options):
    return evenhand.predict(run, table, site=site, explain=True, risk=True, **options)


def onnx_scores(run, site, table, path):
    evenhand.export(run, path, site=site)
    session = onnx_session(str(path))
    types = {"tensor(string)": pl.String, "tensor(double)": pl.Float64}
    inputs = {i.name: table[i.name].cast(types[i.type]) for i in session.get_inputs()}
    return session.run(["score"], {n: cells.to_numpy()[:, None] for n, cells in inputs.items()})[0]


def test_a_raw_file_is_decided_as_the_clean_one_is(clean_run, mapped_run, tmp_path):
    expected = decided(clean_run, CLEAN)
    RAW.drop("bad").write_csv(tmp_path / "new.csv")
    assert_frame_equal(decided(mapped_run, tmp_path / "new.csv"), expected, check_exact=True)
    assert_frame_equal(decided(mapped_run, CLEAN, rename={}, scale={}, recode={}), expected)
    model = mapped_run.model("south")
    assert set(model.feature_names_in_) == {"pay", "gender", "colour", "skill", "race"}
    assert model.predict_proba(RAW)[:, 1].tolist() == expected["score"].to_list()
    scores = onnx_scores(mapped_run, "south", RAW, tmp_path / "south.onnx")
    np.testing.assert_allclose(scores, expected["score"], atol=1e-6)


def test_kept_columns_are_the_file_s_own(mapped_run):
    table = RAW.with_columns(income=pl.lit("another column"))
    kept = ["pay", "colour", "income", "bad"]
    result = decided(mapped_run, table, keep=kept)
    assert_frame_equal(result[kept], table[kept])
    assert_frame_equal(result.drop(kept), decided(mapped_run, RAW))


def test_a_file_in_the_agreed_form_is_not_scaled_again(mapped_run):
    with pytest.raises(EvenhandError, match="no columns 'pay', 'gender'"):
        decided(mapped_run, CLEAN)


def test_a_joining_site_s_mappings_are_stored(clean_run, tmp_path):
    clean_run.save(tmp_path / "run")
    RAW.write_csv(tmp_path / "west.csv")
    options = ["--data", tmp_path / "west.csv", "--settings", write_toml(tmp_path / "w", MAPPINGS)]
    assert cli("join", tmp_path / "run", "--site", "west", *options).returncode == 0
    expected = decided(evenhand.join(trained(CLEAN, {}), "west", CLEAN), CLEAN, "west")
    assert_frame_equal(decided(tmp_path / "run", RAW, "west"), expected)
