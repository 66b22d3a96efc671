"""Mappings, the dictionary and lacking columns. The oracle is the table that needs no mapping."""

import json
import tomllib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.config import Reading, load_federation
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.store.toml import settings_text
from evenhand.tables import cells
from evenhand.tables.reader import read_table
from tests.support import federation, people

CLEAN = people(120).with_columns(stay=pl.int_range(120) % 30)
RAW = CLEAN.with_columns(
    stay=pl.col("stay") * 24,
    colour=pl.col("colour").str.head(1).str.to_uppercase(),
    sex=pl.col("sex").replace_strict({"female": 2, "male": 1}),
    y=1 - pl.col("y"),
).rename({"stay": "LOS hours", "y": "bad", "income": "skill", "skill": "income"})
MAPPINGS = {
    "rename": {"los hours": "stay", "bad": "y", "income": "skill", "skill": "income"},
    "scale": {"Stay": 0.0416667},
    "recode": {
        "colour": {"r": "red", "G": "green", "B": "blue"},
        "sex": {1: "male", 2: "female"},
        "y": {"0": 1, "1": 0},
    },
}
DICTIONARY = {
    "stay": {"range": [0, 29], "measured_in": "days"},
    "colour": {"values": ["red", "green", "blue"]},
}


def prepared(south=CLEAN, own=None, only=None, **keys):
    settings = federation({"north": CLEAN, "south": south}, sites={"south": own or {}}, **keys)
    return prepare(load_federation(settings), 0, only)


def in_one_table(south, own, **keys):
    parts = [CLEAN.with_columns(at=pl.lit("north")), south.with_columns(at=pl.lit("south"))]
    table = pl.concat(parts, how="vertical_relaxed")
    shared = {"label": "y", "sensitive": "sex", "data": table, "site_column": "at"}
    return prepare(load_federation(shared | {"sites": {"south": own}} | keys), 0)


def assert_alike(holdings, oracle):
    assert holdings.features.columns == oracle.features.columns
    for column, expected in zip(holdings.features, oracle.features, strict=True):
        mine, theirs = cells.categories(column), cells.categories(expected)
        assert mine.keys.equals(theirs.keys) and (mine.codes == theirs.codes).all()
    for site, expected in zip(holdings.sites, oracle.sites, strict=True):
        assert (site.train.source == expected.train.source).all()
        assert (site.train.label == expected.train.label).all()
        assert site.train.joint.groups == expected.train.joint.groups
        assert (site.train.joint.codes == expected.train.joint.codes).all()
        assert site.warnings == expected.warnings
    assert (holdings.labels, holdings.warnings) == (oracle.labels, oracle.warnings)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("keys", [{}, {"features": ["stay", "colour"]}])
def test_a_mapped_file_is_the_clean_one(ending, keys, tmp_path):
    path = tmp_path / f"south.{ending}"
    getattr(RAW, f"write_{ending}")(path)
    assert_alike(prepared(path, MAPPINGS, dictionary=DICTIONARY, **keys), prepared(**keys))


def test_in_one_table_a_site_s_mappings_apply_to_its_rows():
    south = RAW.rename({"LOS hours": "stay", "bad": "y", "income": "skill", "skill": "income"})
    own = {key: MAPPINGS[key] for key in ("scale", "recode")}
    assert_alike(in_one_table(south, own, dictionary=DICTIONARY), in_one_table(CLEAN, {}))
    with pytest.raises(EvenhandError, match="`rename` belongs at the top"):
        in_one_table(CLEAN, {"rename": {"stay": "days"}})


@given(
    st.lists(st.sampled_from(["1", "2.0", " a", "A", "-9", "7", None]), min_size=1),
    st.dictionaries(st.sampled_from(["1", "2", "a", "-9", ""]), st.sampled_from([1, 2, 30, ""])),
    st.sampled_from([1, 2.5, -1, 0.01]),
    st.sampled_from(["own", "x"]),
)
def test_marks_then_codes_then_the_factor(written, codes, factor, marked_as):
    def by_hand(cell):
        key = {"2.0": "2", " a": "a", "A": "a", "-9": "", None: ""}.get(cell, cell)
        value = codes.get(key, key)
        return np.nan if value in ("", "a") else float(value) * factor

    reading = Reading(
        rename={"own": "x"}, missing={marked_as: -9}, recode={"x": codes}, scale={"x": factor}
    )
    frame = pl.DataFrame({"n": range(len(written)), "own": pl.Series(written, dtype=pl.String)})
    numbers = cells.numbers(read_table(frame, reading)["x"])
    np.testing.assert_allclose(numbers, [by_hand(cell) for cell in written], rtol=1e-15)


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"rename": {"stey": "days"}}, ["'stey'", "Did you mean 'stay'"]),
        ({"rename": {"stay": "skill"}}, ["'stay'", "'skill'", "another column"]),
        ({"rename": {"days": "stay"}}, ["'days'", "on the left"]),
        ({"rename": {"stay": "a", "skill": "A"}}, ["both become"]),
        ({"rename": {"stay": "days"}, "scale": {"stay": 2}}, ["call it 'days'"]),
        ({"rename": {"sex": "gender"}}, ["`sensitive`", "'gender'"]),
        ({"scale": {"race": 2}}, ["'race'", "'a'", "120 rows"]),
        ({"scale": {"colour": 2}}, ["'colour'", "`recode`"]),
        ({"scale": {"stay": 0}}, ["'stay'", "factor 0"]),
        ({"scale": {"stay": "1/24"}}, ["stay", "1/24"]),
        ({"scale": {"stay": 24}}, ["'stay'", "48 to 696", "112 rows", "0 to 29 ('days')"]),
        ({"recode": {"colur": {"R": "red"}}}, ["'colur'", "Did you mean 'colour'"]),
        ({"recode": {"colour": {"R": "rot"}}}, ["'colour'", "'R'", "'rot'"]),
        ({"recode": {"stay": {"1": 2, "1.0": 3}}}, ["'1.0'", "one value"]),
        ({"positive": 0}, ["positive", "recode"]),
        ({"label": "bad"}, ["label", "rename"]),
    ],
)
def test_a_bad_mapping_names_the_site_the_column_and_the_value(own, words):
    with pytest.raises(EvenhandError) as refusal:
        prepared(own=own, dictionary=DICTIONARY)
    assert [word for word in ["south", *words] if word not in str(refusal.value)] == []


def test_a_code_that_no_row_holds_is_a_warning():
    north, south = prepared(own={"recode": {"colour": {"red": "blue", "pink": "red"}}}).sites
    assert north.warnings == ()
    assert south.warnings == ("`recode` names 'pink', but no row of 'colour' holds it.",)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [("stay", "30", "30 (2 rows)"), ("stay", "long", "'long' (2"), ("colour", "Pink", "'Pink' (2")],
)
def test_the_dictionary_refuses_a_value_unless_it_is_blank_or_excluded(column, value, words):
    south = CLEAN.with_columns(CLEAN[column].cast(pl.String).scatter([5, 9], value))
    with pytest.raises(EvenhandError, match=f"site 'south': '{column}' holds") as refusal:
        prepared(south, dictionary=DICTIONARY, only=["south"])
    assert words in str(refusal.value)
    for own in ({"missing": value}, {"exclude": {column: value}}, {"drop": column}):
        assert len(prepared(south, own, dictionary=DICTIONARY).sites) == 2


def test_a_lacking_column_of_the_dictionary_is_a_warning_unless_another_has_a_near_name():
    (warning,) = prepared(CLEAN.rename({"stay": "los"}), dictionary=DICTIONARY).sites[1].warnings
    assert "lacks 'stay'" in warning and "'los'" in warning
    near = CLEAN.rename({"colour": "color"})
    with pytest.raises(EvenhandError, match="'colour' is not there, but 'color' is"):
        prepared(near, dictionary=DICTIONARY, only=["south"])
    for own in ({"rename": {"color": "colour"}}, {"drop": "colour"}, {"drop": "color"}):
        assert prepared(near, own, dictionary=DICTIONARY, only=["south"]).unfound == ()


def test_an_entry_that_no_file_has_is_pointed_out():
    with pytest.raises(EvenhandError, match="Did you mean 'skill'"):
        prepared(dictionary={"skil": {}})
    assert "'weight', which is not in" in prepared(dictionary={"weight": {}}).warnings[0]


def test_a_column_with_values_is_categories():
    assert prepared(dictionary={"stay": {"values": list(range(30))}}).categorical == ("stay",)


@pytest.mark.parametrize(
    "make",
    [
        lambda: prepared(CLEAN.drop("stay")),
        lambda: prepared(CLEAN.drop("stay"), {"test": CLEAN.reverse()}),
        lambda: prepared(CLEAN.drop("stay"), features=["stay", "skill"]),
        lambda: prepared(own={"drop": "stay"}, drop="race"),
        lambda: prepared(own={"drop": "stay", "exclude": {"stay": 3}}),
        lambda: in_one_table(CLEAN, {"drop": "stay"}),
    ],
)
def test_only_that_site_goes_without_a_column(make):
    holdings = make()
    north, south = holdings.sites
    assert (north.absent, south.absent) == ((), ("stay",))
    stay = holdings.features["stay"]
    assert stay[:120].equals(CLEAN["stay"]) and stay[120:].is_null().all()
    assert {"stay", "race"}.isdisjoint(holdings.withheld)


def test_names_that_no_file_has_are_refused_only_in_a_whole_federation():
    keys = {"drop": "Age", "categorical": "zip", "features": ["skill", "height"]}
    assert prepared(only=["south"], **keys).unfound == ("Age", "zip", "height")
    with pytest.raises(EvenhandError, match="`features` names the column 'height'"):
        prepared(**keys)


def test_the_settings_survive_toml_and_json():
    dictionary = DICTIONARY | {'a "b".c': {"title": "T", "reason": "R"}, "skill": {}}
    own = MAPPINGS | {"drop": "race", "recode": {"x": {True: "", 1.5: False}}}
    settings = federation({"south": "s.csv"}, sites={"south": own}, dictionary=dictionary)
    original = load_federation(settings | {"drop": "id"})
    assert original.site("south").drop == ("id", "race")
    written = original.to_json()
    for stored in (json.loads(json.dumps(written)), tomllib.loads(settings_text(written))):
        again = load_federation(stored)
        assert stored == written == again.to_json()
        assert (again.site("south"), again.dictionary) == (
            original.site("south"),
            original.dictionary,
        )


@pytest.mark.parametrize(
    "default", [{"rename": {"stey": "days"}}, {"scale": {"stey": 2}}, {"recode": {"stey": {1: 2}}}]
)
def test_a_default_mapping_must_fit_some_file(default):
    with pytest.raises(EvenhandError, match=r"'stey'.*Did you mean 'stay'"):
        prepared(**default)
    assert prepared(CLEAN.rename({"stay": "stey"}), **default).sites[0].absent
