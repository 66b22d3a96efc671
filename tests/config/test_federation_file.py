"""The federation file: what its keys mean, and what its mistakes are told."""

import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import EvenhandError
from evenhand.config import Federation, load_federation
from evenhand.config.plan import Training
from evenhand.drafting.template import federation_text
from tests.tables.helpers import refused

TOP = 'label = "y"\nsensitive = ["sex"]\nfairness = { demographic_parity = 0.02 }\n'
SITE = '[sites.north]\ndata = "north.csv"\n'
MANUAL = Path(__file__).parents[2] / "docs" / "federation-file.md"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "federation.toml").write_bytes(text.encode(encoding))
        return load_federation(tmp_path / "federation.toml")

    return load


def test_defaults(load):
    federation = load(TOP + SITE)
    plan, site = federation.plan(), federation.site("north")
    assert (plan.method, plan.model, plan.use_sensitive) == ("fhn", "additive", False)
    assert (site.holdout, site.intersect, site.encoding) == (0.2, True, "utf-8")


def test_a_sites_key_replaces_the_default_whole(load):
    federation = load(
        f'{TOP}unit = "person"\n{SITE}fairness = {{ equalized_odds = 0.03 }}\n'
        '[sites.south]\ndata = "s.csv"\nsensitive = "race"\n'
        '[sites.west]\ndata = "w.csv"\nfairness = {}\n'
    )
    north, south, west = map(federation.site, ["NORTH", "south", "west"])
    assert (north.fairness, north.sensitive) == ({"equalized_odds": 0.03}, ("sex",))
    assert (south.fairness, south.sensitive) == ({"demographic_parity": 0.02}, ("race",))
    assert (west.fairness, west.unit) == ({}, "person")


def test_track_defaults_to_the_one_definition_that_all_sites_share(load):
    assert load(TOP + SITE).plan().track == "demographic_parity"
    mixed = SITE + '[sites.south]\ndata = "s.csv"\nfairness = { equalized_odds = 0.1 }\n'
    assert load(TOP + mixed).plan().track is None
    assert load(f'{TOP}track = "accuracy_parity"\n{mixed}').plan().track == "accuracy_parity"


def test_paths_are_relative_to_the_file_and_are_stored_by_name(load, tmp_path):
    federation = load(f'{TOP}[sites.north]\ndata = "tables/north.csv"\n')
    assert federation.sites["north"].data == tmp_path / "tables" / "north.csv"
    assert federation.to_json()["sites"] == {"north": {"data": "north.csv"}}


def test_a_file_saved_by_notepad_reads_alike(load):
    saved = load((TOP + SITE).replace("\n", "\r\n"), "utf-8-sig")
    assert saved.to_json() == load(TOP + SITE).to_json()
    with refused("UTF-8"):
        load(TOP + SITE, "utf-16")


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ('sensitve = ["a"]', ["unknown key 'sensitve'", "Did you mean 'sensitive'?"]),
        ("rounds = 3", ["It belongs under `training`"]),
        ("training = { round = 3 }", ["'training.round'", "Did you mean 'rounds'?"]),
        ("training = { rounds = 0 }", ["'training.rounds' must be greater than or equal to 1"]),
        ('method = "fair-fed"', ["'method' cannot be 'fair-fed'", "Did you mean 'fairfed'?"]),
        ('model = "forest"', ["Choose from 'additive', 'logistic', 'mlp'"]),
        ('mitigation = "reweighting"', ["Did you mean 'reweighing'?"]),
        ('track = "equal opportunity"', ["Did you mean 'equal_opportunity'?"]),
        ("holdout = 20", ["'holdout' must be less than 1"]),
        ('holdout = "0.2"', ["'holdout' must be a number"]),
        ("holdout = nan", ["'holdout' must be"]),
        ('holdout = { by = "date" }', ["'holdout.last' is missing"]),
        ('holdout = { last = 0.2, on = "date" }', ["unknown key 'holdout.on'"]),
        ("decision = 0.15", ["'decision' must be a table", "{ share = 0.15 }"]),
        ("decision = { share = 0.1, cost_ratio = 2 }", ["not both"]),
        ("guarantee = 95", ["'guarantee' must be less than 1"]),
        ("guarantee = true", ["'guarantee' must be a number"]),
        ("groups = { sex = [60, 25] }", ["rising order"]),
        ("groups = { sex = [] }", ["cut points"]),
        ("groups = { sexe = [1] }", ["not under `sensitive`", "Did you mean 'sex'?"]),
        ('drop = ["a", " A"]', ["listed twice"]),
        ("positive = []", ["`positive` is empty"]),
        ('unit = "Y"', ["is the label"]),
        ('encoding = "ansi-1"', ["no text encoding"]),
        ('data = "all.csv"', ["need `site_column`"]),
        ('site_column = "state"', ["`site_column` needs `data`"]),
        ('site_column = "state"\ndata = "all.csv"', ["`data` belongs at the top"]),
        ('test = "C:\\Users\\me.csv"', ["not valid TOML", "line 4", "paths take /"]),
        ('test = "data\\new.csv"', ["a backslash", "with /"]),
        pytest.param("drop = " + "[" * 5000, ["not valid TOML"], id="nested"),
        ("unit = “id”", ["not valid TOML", "straight quotes"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, line, phrases):
    with refused("federation.toml", *phrases):
        load(f"{TOP}{line}\n{SITE}")


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ("fairness = { equalised_odds = 0.1 }", ["Did you mean 'equalized_odds'?"]),
        ("fairness = { equalized_odds = 5 }", ["'sites.north.fairness.equalized_odds'", "to 1"]),
        ('fairness = "equalized_odds"', ["must be a table", "For example: fairness = {"]),
        ("fairness = { selection_ratio = 0.8 }", ["site 'north'", "needs `favourable`"]),
        ("sensitive = []", ["site 'north'", "needs groups"]),
        ('model = "mlp"', ["belongs at the top of the file"]),
        ('test = ["a.csv", "b.csv"]', ["one file"]),
        ("[sites.south]", ["site 'south' has no `data`"]),
        ('[sites.NORTH]\ndata = "n.csv"', ["differs from the others"]),
    ],
)
def test_a_mistake_under_a_site_is_named(load, line, phrases):
    with refused(*phrases):
        load(f"{TOP}{SITE}{line}\n")


def test_what_is_absent_is_named(load, tmp_path):
    with refused("'label' is missing"):
        load("")
    with refused("names no site"):
        load(TOP)
    with refused("nowhere.toml", "evenhand init"):
        load_federation(tmp_path / "nowhere.toml")


KEYS = st.sampled_from(sorted({*Federation.model_fields, "last", "share", "north", "rounds"}))
TOML_VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.parametrize("key", sorted(Federation.model_fields))
@settings(max_examples=25)
@given(value=TOML_VALUES)
def test_any_value_of_any_key_is_taken_or_refused_in_one_line(key, value):
    try:
        federation = load_federation(tomllib.loads(TOP + SITE) | {key: value})
    except EvenhandError as error:
        assert str(error).startswith("settings") and "\n" not in str(error)
    else:
        assert key in federation.to_json()


@given(st.text(), st.lists(st.text(), max_size=2), st.text())
def test_a_written_file_holds_any_text_as_text(label, notes, site):
    keys = {"label": label, "sites": {site: {"data": label}}}
    assert tomllib.loads(federation_text(keys, notes, {"unit": label})) == keys


def test_the_manual_has_every_key_and_examples_that_load():
    manual = MANUAL.read_text(encoding="utf-8")
    keys = {*Federation.model_fields, *Training.model_fields} - {"sites", "training"}
    assert keys <= set(re.findall(r"^\| `(\w+)`", manual, re.M))
    examples = re.findall(r"```toml\n(label.*?)```", manual, re.S)
    assert [load_federation(tomllib.loads(text)).label for text in examples] == ["income"] * 2
