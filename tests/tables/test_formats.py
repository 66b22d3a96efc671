"""Each format gives the values that its writer meant, and any other is named."""

import datetime
import gzip
import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import evenhand
from evenhand.config import Reading, load_federation
from evenhand.dataset.prepare import prepare
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.column_checks import check_site
from evenhand.encoding.summaries import Summariser
from evenhand.tables import cells
from evenhand.tables.formats import frames
from evenhand.tables.reader import read_batches, read_table
from tests.support import federation, people
from tests.tables.helpers import encoded, feature, only_site, prepared, read_text, refused

WRITERS = {
    ".sav": pyreadstat.write_sav,
    ".zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    ".dta": lambda frame, path: frame.to_stata(path, write_index=False),
    ".xpt": pyreadstat.write_xport,
    ".por": pyreadstat.write_por,
    ".feather": pd.DataFrame.to_feather,
    ".parquet": pd.DataFrame.to_parquet,
    ".xlsx": lambda frame, path: pl.from_pandas(frame).write_excel(path),
    ".csv.gz": lambda frame, path: frame.to_csv(path, index=False),
}


def saved(frame, folder, ending):
    WRITERS[ending](frame, path := folder / f"north{ending}")
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_each_format_gives_the_same_values(tmp_path, ending):
    frame = people(40).to_pandas()
    frame.loc[3, "income"] = None
    found = read_table(saved(frame, tmp_path, ending), on_warning=pytest.fail)
    for column, (_, expected) in zip(found, frame.items(), strict=True):
        if expected.dtype.kind in "if":
            np.testing.assert_allclose(cells.numbers(column), expected, rtol=1e-12)
        else:
            assert column.to_list() == expected.to_list()


@pytest.mark.parametrize("ending", [".sav", ".dta", ".xpt", ".feather", ".parquet", ".xlsx"])
@pytest.mark.parametrize("wrong", ["t.csv", "t.xls", "t.sas7bdat"])
def test_a_format_under_a_wrong_ending_is_named(tmp_path, ending, wrong):
    path = saved(people(5).to_pandas(), tmp_path, ending).rename(tmp_path / wrong)
    if (ending, wrong) == (".xlsx", "t.xls"):
        assert read_table(path).height == 5
        return
    with refused(f"Rename it to end in {ending}"):
        read_table(path)


def test_formats_that_are_not_read_are_named(tmp_path):
    frame = people(5).to_pandas()
    frame.to_csv(tmp_path / "t.zip")
    frame.to_json(tmp_path / "t.json")
    with closing(sqlite3.connect(tmp_path / "t.sqlite")) as database:
        frame.to_sql("t", database)
    for name, phrase in [("t.zip", "ZIP"), ("t.json", "JSON"), ("t.sqlite", "SQLite")]:
        for path in (tmp_path / name, shutil.copy(tmp_path / name, tmp_path / "t.csv")):
            with refused(phrase):
                read_table(path, expect=["y"], only_for="the model")
    for name, phrase in [("t.RDS", "R data"), ("t.pkl.gz", "pickle"), ("t.dta.gz", "Unpack")]:
        (tmp_path / name).write_bytes(gzip.compress(b"?"))
        with refused(name, phrase):
            read_table(tmp_path / name)


def test_gzip_that_was_cut_short_is_refused(tmp_path):
    path = saved(people().to_pandas(), tmp_path, ".csv.gz")
    path.write_bytes(path.read_bytes()[:-100])
    with refused("cannot be read as gzip"):
        list(read_batches(path))


def test_feather_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "find_spec", lambda name: None)
    with refused("`feather` extra"):
        read_table(saved(people(5).to_pandas(), tmp_path, ".feather"))


def test_init_names_a_site_without_the_ending_of_gzip(tmp_path):
    files = [tmp_path / name for name in ("north.csv.gz", "north-test.csv.gz", "south.tsv.gz")]
    for seed, path in enumerate(files):
        people(100, seed).to_pandas().to_csv(path, index=False)
    sites = evenhand.init(files, label="y", sensitive="sex").settings["sites"]
    assert sites == {"north": {"data": files[0], "test": files[1]}, "south": {"data": files[2]}}


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_labels_replace_codes_but_not_measurements(tmp_path, write):
    path = tmp_path / ("t.sav" if write is pyreadstat.write_sav else "t.dta")
    frame = pd.DataFrame(
        {"sex": [1, 2, 2, 1, 3], "mood": [1, 2, 3, 4, 5], "age": [20, 99] + [30] * 3}
    )
    labels = {"sex": {1: "Man", 2: "Woman"}, "mood": {1: "low", 5: "high"}, "age": {99: "99 up"}}
    write(frame, path, variable_value_labels=labels)
    assert read_table(path).to_dict(as_series=False) == frame.to_dict("list") | {
        "sex": ["Man", "Woman", "Woman", "Man", "3"]
    }


def test_values_that_a_file_declares_missing_are_missing(tmp_path):
    frame = pd.DataFrame({"a": [1.5, -9, 2]})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", missing_ranges={"a": [-9]})
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, byteorder="little")
    dot_a = struct.pack("<Q", 0x7FE0_0100_0000_0000)
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", -9), dot_a))
    for name in ("t.sav", "t.dta"):
        assert read_table(tmp_path / name)["a"].to_list() == [1.5, None, 2]


def test_dates_of_statistical_files_are_dates(tmp_path):
    day = datetime.datetime(2020, 4, 1)
    units = {"td": "2020-04-01", "tm": "2020-04", "tq": "2020Q2", "th": "2020H1", "tw": "2020W14"}
    frame = pd.DataFrame({unit: [day] for unit in units} | {"single": np.float32([0.1])})
    frame.to_stata(tmp_path / "t.dta", write_index=False, convert_dates={u: u for u in units})
    assert read_table(tmp_path / "t.dta").row(0) == (*units.values(), 0.1)
    seconds = (day - datetime.datetime(1582, 10, 14)).total_seconds()
    days = (day - datetime.datetime(1960, 1, 1)).days
    for ending, count, form in [(".sav", seconds, "MOYR8"), (".xpt", days, "MONYY7.")]:
        path = tmp_path / f"t{ending}"
        WRITERS[ending](pd.DataFrame({"a": [count]}), path, variable_format={"a": form})
        assert read_table(path).item().startswith("2020-04-01")


@pytest.mark.parametrize("ending", [".parquet", ".feather"])
@pytest.mark.parametrize("names", [[None], ["client"], ["client", None]])
def test_a_row_index_is_no_feature(tmp_path, ending, names):
    frame = people().to_pandas()
    levels = [np.random.default_rng(0).permutation(1200)[:600] for _ in names]
    frame.index = pd.MultiIndex.from_arrays(levels, names=names)
    tables = {"north": saved(frame, tmp_path, ending), "south": people(seed=1)}
    assert encoded(tables).names == ("colour", "income", "race", "skill")
    assert len(prepared(tables).warnings) == ("client" in names)


@pytest.mark.parametrize("name", ["", "Unnamed: 0.1", "X", "...1", "row_nr", "index", "level_0"])
def test_row_names_in_text_are_no_feature(tmp_path, name):
    frame = people().to_pandas().sample(400, random_state=0)
    frame.to_csv(path := tmp_path / "t.csv", index_label=name)
    assert encoded(path).names == ("colour", "income", "race", "skill")


def test_a_measurement_named_x_is_a_feature():
    assert "X" in encoded(people().rename({"income": "X"})).names


def test_row_names_with_no_heading_at_all(tmp_path):
    found = read_text(tmp_path, '"fee","y"\n"7",2.5,1\n"3",4,0\n', ["y"])
    assert found.select("fee", "y").rows() == [("2.5", "1"), ("4", "0")]
    with refused("line 2", "found 3 fields"):
        read_text(tmp_path, "fee,y\n7,5,1\n3,4,0\n", ["y"])


@pytest.mark.parametrize("ending", [None, ".parquet", ".feather"])
@pytest.mark.parametrize("index", [pd.RangeIndex(10, 1210, 2), pd.Index(np.arange(600) // 3)])
def test_a_named_index_is_found_when_asked_for(tmp_path, monkeypatch, ending, index):
    monkeypatch.setattr(frames, "_BATCH_CELLS", 1000)
    frame = people().to_pandas().set_index(index.rename("client"))
    source = frame if ending is None else saved(frame, tmp_path, ending)
    batches = read_batches(source, expect=["Client"], only_for="`predict`")
    assert pl.concat(batch.written for batch in batches)["client"].to_list() == index.to_list()
    assert only_site(source, unit="client").train.unit is not None


def test_a_model_that_was_trained_on_a_row_index_still_fits_such_a_file(tmp_path):
    path = saved(people().to_pandas().sample(frac=1, random_state=0), tmp_path, ".parquet")
    stored = encoded(path, features=["income", "__index_level_0__"])
    assert stored.names == ("__index_level_0__", "income")
    assert check_site(stored, prepared(path)) == ()
    assert read_table(path, expect=stored.names, only_for="the model").width == 2


def test_bytes_are_text():
    values = ["Zoë".encode(), b"?", None]
    for frame in (
        pd.DataFrame({"a": values}),
        pd.DataFrame({b"a": ["Zoë", *values[1:]]}),
        pd.DataFrame({"a": pd.Categorical(values)}),
        pl.DataFrame({"a": values}),
    ):
        assert read_table(frame)["a"].to_list() == ["Zoë", "?", None]
    latin = pd.DataFrame({"a": ["Zoë".encode("cp1252")], "b": [1]})
    assert read_table(latin, Reading(encoding="cp1252"))["a"].item() == "Zoë"
    assert read_table(latin, expect=["b"], only_for="the model").shape == (1, 1)
    with refused("'a'", "encoding"):
        read_table(latin)


@pytest.mark.parametrize("form", ["pandas", "categorical", "enum", ".parquet", ".feather"])
def test_a_category_column_of_codes_gives_categories(tmp_path, form):
    frame = people().with_columns(branch=pl.int_range(600) % 7 * 10, age=pl.int_range(600) % 50)
    if form in ("categorical", "enum"):
        dtype = pl.Categorical if form == "categorical" else pl.Enum(list(map(str, range(61))))
        source = frame.with_columns(pl.col("branch", "age").cast(pl.String).cast(dtype))
    else:
        source = frame.to_pandas().astype({"branch": "category", "age": "category"})
        source = source if form == "pandas" else saved(source, tmp_path, form)
    keys = {"sensitive": ["age"], "groups": {"age": [25]}}
    settings = load_federation(federation({"north": source, "south": frame}, **keys))
    hosts = [Summariser(prepare(settings, 0, [site])) for site in ("north", "south")]
    encoding = agree_encoding(settings.plan(), Apart(hosts))
    assert feature(encoding, "branch").categories == tuple(map(str, range(0, 70, 10)))
    assert only_site(source, **keys).train.joint.groups == ("25 and over", "under 25")


class Apart:
    """Sites that each see only their own table, as in a deployment."""

    def __init__(self, hosts):
        self.hosts = hosts

    def broadcast(self, request, reply):
        return [host.handle(request) for host in self.hosts]

    def total(self, request, reply):
        answers = [vars(answer) for answer in self.broadcast(request, reply)]
        return reply(**{key: sum(answer[key] for answer in answers) for key in answers[0]})


def test_a_category_column_of_identifiers_or_dates_is_still_left_out():
    frame = people().to_pandas()
    frame["month"] = pd.Categorical(np.resize(["2020-03", "2020-04"], 600))
    frame["client_id"] = pd.Categorical(np.arange(600) % 60)
    assert encoded(frame).names == ("colour", "income", "race", "skill")


@pytest.mark.parametrize("ending", [".parquet", ".feather"])
@pytest.mark.parametrize("unit", ["M", "Q", "D", "W"])
def test_stored_periods_are_the_periods_that_pandas_reads(tmp_path, ending, unit):
    periods = pd.period_range("1969-11", periods=9, freq=unit)
    found = read_table(saved(pd.DataFrame({"a": periods}), tmp_path, ending))["a"]
    assert [pd.Period(text, unit) for text in found] == list(periods)
