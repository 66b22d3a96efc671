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


@pytest.fixture(scope="module")
def shared():
    """One table, in which south has its own codes and goes without `skill`."""
    parts = {"north": people(400), "south": coded(CLEAN), "west": people(400, 1)}
    table = pl.concat(
        [part.with_columns(at=pl.lit(name)) for name, part in parts.items()], how="vertical_relaxed"
    ).sample(fraction=1, shuffle=True, seed=0)
    settings = federation({}, data=table, site_column="at", **KEYS)
    sites = {"south": OWN_CODES | {"drop": "skill"}, "west": {"drop": "colour"}}
    return evenhand.train(settings | {"sites": sites}), table


def test_each_row_of_a_shared_table_is_read_as_its_site_reads_it(shared):
    run, table = shared
    table = table.with_columns(table["at"].clone().scatter(3, None))
    warnings = []
    together = decided(run, table, None, keep=["at"], on_warning=warnings.append)
    assert len(warnings) == 1 and together.row(3) == (None,) * together.width
    for site, unread in {"north": [], "south": ["skill"], "west": ["colour"]}.items():
        rows, expected = table.filter(at=site).drop(unread), together.filter(at=site).drop("at")
        assert_frame_equal(decided(run, rows, site), expected)
        assert_frame_equal(decided(run, rows, None), expected)
    assert decided(run, table.clear(), None).schema == together.drop("at").schema
    with pytest.raises(EvenhandError, match="no column 'skill'"):
        decided(run, table.drop("skill"), None)


def test_a_warning_counts_the_rows_of_the_sites_that_read_the_column(shared):
    run, table = shared
    warnings = []
    decided(run, table.with_columns(skill=None), None, on_warning=warnings.append)
    assert len(warnings) == 1 and "No row has a value for 'skill'" in warnings[0]


def test_a_model_never_asks_for_a_column_that_its_site_goes_without(shared, tmp_path):
    run, table = shared
    rows = table.filter(at="south").drop("skill")
    expected, model = decided(run, rows)["score"], run.model("south")
    assert "skill" not in model.feature_names_in_
    assert model.predict_proba(rows)[:, 1].tolist() == expected.to_list()
    assert model.predict_proba(rows[0])[0, 1] == expected[0]
    scores = onnx_scores(run, "south", rows, tmp_path / "south.onnx")
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_a_site_joins_from_a_shared_table_with_its_own_codes_and_columns(shared):
    run, table = shared
    rows = table.with_columns(pl.col("at").replace("south", "isle"))
    joined = evenhand.join(run, "isle", rows, drop="race", **OWN_CODES)
    oracle = evenhand.join(run, "isle", _decoded(rows.filter(at="isle")).drop("race"))
    with pytest.raises(EvenhandError, match="Did you mean 'race'"):
        evenhand.join(run, "isle", rows, drop="rase")
    new = coded(CLEAN).drop("race")
    assert_frame_equal(decided(joined, new, "isle"), decided(oracle, _decoded(new), "isle"))


def _decoded(table):
    colour = pl.col("colour").replace_strict(OWN_CODES["recode"]["colour"])
    return table.with_columns(colour, pl.col("income").cast(pl.Int64) // 12, y=1 - pl.col("y"))
