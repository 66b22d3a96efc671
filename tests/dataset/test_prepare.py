"""Labels, groups, cohorts and splits."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.config import load_federation
from evenhand.dataset import splits
from evenhand.dataset.prepare import prepare
from tests.support import people
from tests.tables.helpers import only_site, prepared, refused

TABLE = people(100).with_columns(row=pl.int_range(100))


def cycling(table=TABLE, **columns):
    """The table with columns that repeat the given values."""
    return table.with_columns(
        pl.Series(name, [values[i % len(values)] for i in range(table.height)])
        for name, values in columns.items()
    )


def sizes(site):
    codes = np.concatenate([site.train.joint.codes, site.test.joint.codes])
    return {name: int((codes == i).sum()) for i, name in enumerate(site.train.joint.shown)}


def by_column(table, only=None, **keys):
    settings = {"label": "y", "sensitive": "sex", "data": table, "site_column": "state"}
    return prepare(load_federation(settings | keys), 0, only)


@pytest.mark.parametrize(
    ("values", "positive"),
    [
        ([0, 1], None),
        (["-1.0", "1.0"], None),
        (["No", "YES "], None),
        (["FALSE", "true"], None),
        ([0.0, 2.0], "2"),
        ([1, 0], 0),
        (["None", "Mild", "None", "Severe"], ["mild", "severe"]),
        (["<=50K", ">50K", "<=50K.", ">50K."], [">50K", ">50K."]),
    ],
)
def test_labels_are_read_as_two_classes(values, positive):
    train = only_site(cycling(y=values), positive=positive).train
    assert (train.label == (train.source % 2 == 1)).all()


@pytest.mark.parametrize(
    ("values", "keys", "phrases"),
    [
        ([0, 1, 2, 3], {}, ["'0', '1', '2', '3'", "`positive`"]),
        (["deny", "grant"], {}, ["'deny', 'grant'", "`positive`"]),
        (["deny", "grant"], {"positive": "granted"}, ["never the positive value 'granted'"]),
        ([1], {}, ["every row is positive"]),
        ([0], {}, ["both classes"]),
        ([0, 1], {"favourable": "repaid"}, ["`favourable` is 'repaid'"]),
    ],
)
def test_doubtful_labels_are_listed(values, keys, phrases):
    with refused(*phrases):
        prepared(cycling(y=values), **keys)


@pytest.mark.parametrize("other", [["<=50K.", ">50K."], ["low", "high"]])
def test_a_file_with_other_words_for_its_labels_is_refused(other):
    tables = {"north": cycling(y=["<=50K", ">50K"]), "south": cycling(y=other)}
    with refused("'>50K'", repr(other[1]), "`positive`"):
        prepared(tables, positive=">50K")
    assert prepared(tables, positive=[">50K", other[1]]).sites[1].train.label.mean() == 0.5


@pytest.mark.parametrize(("favourable", "positive"), [(None, True), ("1.0", True), (0, False)])
def test_favourable_is_one_of_the_classes(favourable, positive):
    assert only_site(TABLE, favourable=favourable).favours_positive is positive


def test_rows_with_no_label_or_outside_the_cohort_are_counted():
    table = cycling(y=["0", "1", "NA", None, "pending"], discharge=[1, 1, 1, 1, 11])
    site = only_site(table, exclude={"Discharge": ["11.0"]})
    assert site.set_aside == {"left out by `exclude`": 20, "no label": 40}
    assert len(site.train) + len(site.test) == 40 and "no label: 40" in site.warnings[0]


def test_a_value_that_excludes_nothing_is_pointed_out():
    assert "'pink'" in prepared(TABLE, exclude={"colour": ["pink"]}).warnings[0]


def test_no_row_left_is_an_error():
    everyone = {"sex": ["female", "male"]}
    with refused("no row is left", "left out by `exclude`: 100"):
        prepared(TABLE, exclude=everyone)
    with refused("no site has a row left"):
        by_column(cycling(state=["a", "b"]), exclude=everyone)
    with refused("no rows"):
        prepared(TABLE.clear())


def test_a_blank_sensitive_value_is_counted_and_is_no_group():
    site = only_site(cycling(sex=["a", "a ", "b", " "]))
    assert sizes(site) == {"a": 50, "b": 25}
    assert list(site.set_aside.values()) == [25] and len(site.train) + len(site.test) == 100


def test_na_is_missing_among_codes_and_a_doubted_group_among_words():
    assert sizes(only_site(cycling(sex=["1", "2.0", "NA", "2"]))) == {"1": 25, "2": 50}
    holdings = prepared(cycling(sex=["EU", "NA"]))
    assert sizes(holdings.sites[0]) == {"EU": 50, "NA": 50} and "`missing`" in holdings.warnings[0]


def test_groups_that_differ_only_in_punctuation_are_pointed_out():
    table = cycling(sex=["Male", "Male.", "Female"])
    assert "'Male', 'Male.'" in prepared(table).warnings[0]
    assert not prepared(table, groups={"sex": {"Male": ["Male."]}}).warnings


def test_several_columns_intersect_or_stand_alone():
    table = cycling(sex=["f", "m"], race=["a", "a", "b", "b"])
    together = only_site(table, sensitive=["sex", "race"])
    assert sizes(together) == dict.fromkeys(["a & f", "a & m", "b & f", "b & m"], 25)
    apart = only_site(table, sensitive=["sex", "race"], intersect=False).train.groupings
    assert {g.name: g.groups for g in apart} == {"race": ("a", "b"), "sex": ("f", "m")}


def test_groups_cuts_bands_and_merges_values():
    table = cycling(age=[24.9, 25.0, 59.0, 60.0], race=["White", "Asian", "Other", "Black"])
    bands = only_site(table, sensitive="age", groups={"age": [25, 60]})
    assert sizes(bands) == {"under 25": 25, "25 to under 60": 50, "60 and over": 25}
    merged = only_site(table, sensitive="race", groups={"race": {"rest": ["asian", "Other"]}})
    assert sizes(merged) == {"White": 25, "rest": 50, "Black": 25}
    with refused("into bands", "'Asian'"):
        prepared(table, sensitive="race", groups={"race": [1]})
    with refused("in two groups"):
        prepared(table, sensitive="race", groups={"race": {"p": ["Asian"], "q": ["asian"]}})


def test_what_is_a_feature():
    def features(**keys):
        return prepared({"north": TABLE, "south": TABLE}, **keys).features.columns

    assert features(drop=["ROW"]) == ["colour", "income", "race", "skill"]
    assert features(unit="row", holdout={"last": 0.2, "by": "skill"}) == [
        "colour",
        "income",
        "race",
    ]
    assert features(features=["income", "sex"]) == ["income"]
    assert features(features=["income"], use_sensitive=True) == ["income", "sex"]
    own = {"sensitive": ["race"]}
    assert not {"sex", "race"} & {*features(sites={"south": own})}
    assert not {"sex", "race"} & {*features(sites={"north": own, "south": own})}


@pytest.mark.parametrize(
    "keys",
    [
        *({key: "incme"} for key in ("label", "sensitive", "unit", "drop", "categorical")),
        *({key: {"incme": [0]}} for key in ("exclude", "missing")),
        {"holdout": {"last": 0.2, "by": "incme"}},
        {"features": ["incme"]},
    ],
)
def test_an_unknown_column_suggests_the_nearest(keys):
    with refused("'incme'", "Did you mean 'income'?"):
        prepared(TABLE, **keys)


def test_a_split_depends_on_the_seed_and_the_site_alone():
    alone = only_site(TABLE).test.source
    holdings = prepared({"east": people(70), "north": TABLE})
    assert holdings.features["row"].gather(holdings.sites[1].test.source).to_list() == [*alone]
    assert len(alone) == 20 and set(only_site(TABLE, seed=1).test.source) != set(alone)


@given(st.lists(st.booleans(), min_size=2, max_size=200), st.floats(0.01, 0.99), st.integers(0, 9))
def test_a_random_split_keeps_the_share_of_each_class(labels, share, seed):
    labels = np.array(labels)
    held = splits.random_rows(share, labels, None, np.random.default_rng(seed))
    assert 0 < held.sum() < len(labels) and abs(held.sum() - share * len(labels)) <= 1
    assert abs(labels[held].sum() - held.mean() * labels.sum()) <= 1


@pytest.mark.parametrize("holdout", [0.2, {"last": 0.2}, {"last": 0.2, "by": "skill"}])
def test_no_patient_is_on_two_sides_of_any_split(holdout):
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(60), rng.integers(1, 41, 60)))
    table = people(len(patient)).with_columns(patient=patient)
    loose = {"demographic_parity": 0.6}  # so that these few patients could pass the check
    site = only_site(table, unit="patient", holdout=holdout, guarantee=0.95, fairness=loose)
    parts = [site.train, site.test, site.reserved]
    assert sum(len(set(patient[rows.source])) for rows in parts) == 60
    assert sum(map(len, parts)) == len(patient)
    assert len(site.test) / len(patient) == pytest.approx(0.2, abs=0.03)


def test_a_patient_in_the_test_file_does_not_train():
    test = TABLE.head(10)
    site = only_site(TABLE, unit="row", sites={"north": {"test": test}})
    assert (len(site.train), len(site.test), list(site.set_aside.values())) == (90, 10, [10])


def test_a_test_file_that_repeats_the_data_is_pointed_out():
    def warnings(test):
        return " ".join(only_site(people(), sites={"north": {"test": test}}).warnings)

    assert "same rows as `data`" in warnings(people()) and not warnings(people(seed=1))


def test_a_test_file_needs_every_feature():
    with refused("`test` frame", "no column 'skill'"):
        prepared(TABLE, sites={"north": {"test": TABLE.drop("skill")}})


def test_the_latest_rows_are_held_out():
    assert only_site(TABLE, holdout={"last": 0.1}).test.source.tolist() == [*range(90, 100)]
    table = cycling(day=["1/3/2024", "31/1/2024", "2/2/2024", "15/12/2023", None])
    site = only_site(table, holdout={"last": 0.25, "by": "day"})
    assert site.test.source.tolist() == [*range(0, 100, 5)]
    assert site.set_aside == {"no value for 'day'": 20}


def test_a_site_of_one_row_trains_and_says_that_nothing_is_held_out():
    site = prepared({"north": TABLE, "tiny": TABLE.head(1)}).sites[1]
    assert (len(site.train), len(site.test)) == (1, 0) and "held out" in site.warnings[0]


def test_a_site_column_gives_the_sites_that_their_own_files_would():
    table = cycling(state=["North", "south", "NORTH ", "North", None])
    holdings = by_column(table, sites={"South": {"holdout": 0.5}})
    assert [(site.name, len(site.test)) for site in holdings.sites] == [
        ("North", 12),
        ("South", 10),
    ]
    assert "state" not in holdings.features.columns and "20 rows" in holdings.warnings[0]
    own = table.filter((pl.col("row") % 5).is_in([0, 2, 3]))
    assert own["row"].gather(only_site(own).test.source).to_list() == [
        *holdings.sites[0].test.source
    ]
    with refused("site 'nort'", "Did you mean 'North'?"):
        by_column(table, sites={"nort": {}})
