"""`evenhand init` on tables that differ. The oracle is the table before it was made to differ."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.summaries import Summariser
from evenhand.tables import cells
from tests.support import people


def patients(seed, rows=500):
    rng = np.random.default_rng(seed)
    return people(rows, seed).with_columns(
        stay=1 + rng.poisson(5, rows),
        weight=rng.normal(75, 12, rows).round(1),
        smoker=rng.choice(["yes", "no"], rows, p=[0.3, 0.7]),
        cost=rng.lognormal(7, 1.5, rows).round(2),
    )


NORTH, SOUTH, WEST = map(patients, range(3))


def drafted(folder, tables, **options):
    """The keys as they stand, and with the suggestions switched on. Both must get an encoding."""
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    files = [folder / f"{name}.csv" for name in tables]
    options = {"label": "y", "sensitive": "sex"} | options
    draft = evenhand.init(files, out=folder / "standing.toml", **options)
    top, below = draft.path.read_text().split("[dictionary", 1)
    below = re.sub(r"(?m)^# (?=(rename|recode|scale|drop|range|values)[ .])", "", below)
    (folder / "on.toml").write_text(f"{top}[dictionary{below}")
    for name in ("standing.toml", "on.toml"):
        federation = load_federation(folder / name)
        holdings = prepare(federation, 0)
        assert agree_encoding(federation.plan(), Summariser(holdings)).features
    return draft, tomllib.loads((folder / "on.toml").read_text()), holdings


def mappings(settings):
    own = {site: keys.keys() - {"data", "test"} for site, keys in settings.get("sites", {}).items()}
    return {site: keys for site, keys in own.items() if keys}


def recoded(name, **codes):
    return pl.col(name).cast(pl.String).replace_strict(codes)


DIFFERENCES = {
    "a near name": SOUTH.rename({"colour": "Color"}),
    "another name": SOUTH.rename({"weight": "mass", "colour": "hue"}),
    "hours": SOUTH.with_columns(pl.col("stay") * 24).rename({"stay": "los_hours"}),
    "pounds": SOUTH.with_columns(pl.col("weight") * 2.2046).rename({"weight": "weight_lb"}),
    "thousands": SOUTH.with_columns(pl.col("cost") / 1000),
    "initials": SOUTH.with_columns(pl.col("smoker", "colour", "sex").str.head(1)),
    "abbreviations": SOUTH.with_columns(recoded("colour", red="RED", blue="Blu", green="Grn")),
    "digits": SOUTH.with_columns(recoded("smoker", yes=1, no=0)),
    "the label and the groups": SOUTH.with_columns(
        recoded("y", **{"1": "Y", "0": "N"}), recoded("sex", female="W", male="M")
    ).rename({"y": "readmitted", "sex": "Gender"}),
    "all at once": SOUTH.with_columns(
        recoded("smoker", yes=1, no=0), pl.col("colour").str.head(1), pl.col("stay") * 24
    ).rename({"smoker": "is_smoker", "stay": "los", "cost": "charges"}),
}


@pytest.mark.parametrize(
    ("difference", "sites"),
    [*((name, 3) for name in DIFFERENCES), ("pounds", 2), ("digits", 2), ("all at once", 2)],
)
def test_the_suggestions_restore_the_table(difference, sites, tmp_path):
    tables = {"north": NORTH, "south": DIFFERENCES[difference]}
    tables |= {"west": WEST} if sites == 3 else {}
    _, switched_on, holdings = drafted(tmp_path, tables)
    assert list(mappings(switched_on)) == ["south"]
    assert all(switched_on["dictionary"].values())
    site = holdings.sites[1]
    expected = SOUTH[site.train.source - len(NORTH)]
    assert site.absent == () and site.train.label.tolist() == (expected["y"] == 1).to_list()
    assert np.take(site.train.joint.groups, site.train.joint.codes).tolist() == [*expected["sex"]]
    for column in holdings.features[site.train.source]:
        if expected[column.name].dtype.is_numeric():
            np.testing.assert_allclose(cells.numbers(column), expected[column.name], rtol=1e-5)
        else:
            assert column.str.to_lowercase().equals(expected[column.name])


def test_a_site_of_a_shared_table_gets_suggestions_for_its_rows(tmp_path):
    south = SOUTH.with_columns(pl.col("stay") * 24, pl.col("smoker").str.head(1))
    parts = {"north": NORTH, "south": south, "west": WEST}
    table = pl.concat(part.with_columns(at=pl.lit(name)) for name, part in parts.items())
    draft, switched_on, _ = drafted(tmp_path, {"all": table}, site_column="at")
    own = {"recode": {"smoker": {"n": "no", "y": "yes"}}, "scale": {"stay": 0.0416667}}
    assert switched_on["sites"] == {"south": own} and "sites" not in draft.settings


def test_like_tables_get_a_dictionary_and_no_note(tmp_path):
    draft, switched_on, _ = drafted(tmp_path, {"north": NORTH, "south": SOUTH, "west": WEST})
    assert draft.notes == () and mappings(switched_on) == {}
    assert draft.settings["dictionary"].keys() == set(NORTH.columns) - {"y", "sex"}


def test_a_column_that_a_file_lacks_is_kept_and_noted(tmp_path):
    tables = {"north": NORTH.drop("cost", "smoker"), "south": SOUTH.drop("stay", "colour")}
    draft, switched_on, holdings = drafted(tmp_path, tables)
    assert "drop" not in draft.settings and mappings(switched_on) == {}
    assert [site.absent for site in holdings.sites] == [("cost", "smoker"), ("colour", "stay")]
    assert "Site 'north': The table lacks 'cost', 'smoker'" in draft.notes[0]


def test_a_site_drops_what_could_not_be_trained_or_judged(tmp_path):
    south = SOUTH.with_columns(weight=pl.when(pl.col("weight") > 80).then(pl.lit("heavy")))
    tables = {"north": NORTH, "north-test": WEST.drop("cost"), "south": south}
    sites = drafted(tmp_path, tables)[0].settings["sites"]
    assert (sites["north"]["drop"], sites["south"]["drop"]) == (["cost"], ["weight"])


@pytest.mark.parametrize("seed", range(3))
def test_the_dictionary_holds_for_new_rows_and_tells_of_no_one(seed):
    table = patients(seed)
    table = table.with_columns(table["colour"].clone().scatter(0, "rare"))
    dictionary = evenhand.init(table, label="y", sensitive="sex").settings["dictionary"]
    assert (dictionary["colour"], dictionary["smoker"]) == ({}, {"values": ["no", "yes"]})
    next_year = patients(seed + 10)
    for name in ("stay", "weight", "cost", "income", "skill"):
        low, high = dictionary[name]["range"]
        assert low < table[name].min() and table[name].max() < high
        assert next_year[name].is_between(low, high).all()
    assert not (next_year["stay"] * 24).is_between(*dictionary["stay"]["range"]).all()


def test_hospitals_that_merely_differ_get_no_suggestion(public_data, tmp_path):
    table = pl.read_parquet(public_data / "stroke_trial.parquet").drop("OCCODE", "HOSPNUM")
    table = table.filter(pl.len().over("COUNTRY").is_between(100, 1000))
    tables = {f"c{n}": part for n, part in enumerate(table.partition_by("COUNTRY"))}
    options = {"label": "FDEAD", "positive": "Y", "sensitive": "SEX"}
    assert mappings(drafted(tmp_path, tables, **options)[1]) == {}
