"""The encoding that sites agree on, and what they disclose to get it."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.config.plan import Plan
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.column_checks import check_site
from evenhand.encoding.features import CurveFeature, Encoding
from evenhand.encoding.messages import AskHistograms, CategoryTable
from evenhand.encoding.name_table import names_in
from evenhand.encoding.summaries import Summariser
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites
from tests.engine.harness import inputs
from tests.support import people
from tests.tables.helpers import encoded, feature, prepared, refused

ROWS = 400
TABLE = people(ROWS)
RNG = np.random.default_rng(0)


def table_with(**columns):
    return TABLE.with_columns(
        pl.Series(name, [values[i % len(values)] for i in range(ROWS)])
        for name, values in columns.items()
    )


def dense(encoding, name, values):
    """One feature's slots for each of some cells."""
    own = feature(encoding, name)
    design = Encoding((own,)).transform(pl.DataFrame({name: values}))
    slots = np.zeros((len(values), own.slots))
    np.add.at(slots, (np.arange(len(values))[:, None], design.index - own.start), design.value)
    return slots


class Network:
    """Sites that each answer for themselves, and a record of all that passes."""

    def __init__(self, tables, **keys):
        self.sites = [Summariser(prepared({name: t}, **keys)) for name, t in tables.items()]
        self.passed = []

    def broadcast(self, request, reply):
        replies = [site.handle(request) for site in self.sites]
        self.passed += [request, *replies]
        return replies

    def total(self, request, reply):
        replies = [vars(own) for own in self.broadcast(request, reply)]
        return reply(**{key: sum(own[key] for own in replies) for key in replies[0]})


def test_sites_share_categories_and_an_unseen_one_has_a_slot():
    tables = {"a": table_with(colour=["red", "blue"]), "b": table_with(colour=["Blue ", "green"])}
    encoding = encoded(tables)
    assert feature(encoding, "colour").categories == ("blue", "green", "red")
    slots = dense(encoding, "colour", ["BLUE", "green", "red", "pink", None])
    np.testing.assert_array_equal(slots, np.eye(5))


def test_a_code_is_one_category_as_an_integer_a_float_or_text():
    tables = {str(i): table_with(cp=cp) for i, cp in enumerate([[1, 2], [1.0, 2.0], ["1.0", "3"]])}
    assert feature(encoded(tables, categorical="cp"), "cp").categories == ("1", "2", "3")


def test_none_stays_a_category_and_a_marked_column_stays_numeric():
    encoding = encoded(table_with(cover=["None", "NA", "Full"], chol=["?", "?", "NA", "1", "2.5"]))
    assert feature(encoding, "cover").categories == ("full", "na", "none")
    assert feature(encoding, "chol").knots == (1, 2.5) and not encoding.warnings


@pytest.mark.parametrize("model", ["additive", "logistic"])
def test_a_missing_or_infinite_number_is_flagged(model):
    slots = dense(encoded(TABLE, model=model), "income", [None, np.nan, np.inf, -np.inf, 1e300])
    assert (slots[:4, -1] == 1).all() and not slots[:4, :-1].any()
    assert slots[4, -1] == 0 and 0 < slots[4].max() <= 10


def test_a_column_blank_at_one_site_stays_and_an_empty_or_constant_one_goes():
    idle = table_with(blank=[None], one=[1], word=["x"])
    encoding = encoded({"a": idle, "b": idle.with_columns(skill=None)})
    assert encoding.names == ("colour", "income", "race", "skill")
    assert set(encoding.warnings) == {
        "Left out as blank at every site: 'blank'.",
        "Left out as constant: 'one', 'word'.",
    }
    with refused("No column is left"):
        encoded(idle.select("one", "sex", "y"))


def test_identifiers_and_dates_are_left_out_and_unique_measurements_are_not():
    unique = RNG.permutation(100_000)[:ROWS]
    names = {"customerID": unique, "account number": unique, "counter": range(ROWS)}
    names["name"] = [f"person {i}" for i in unique]
    measures = {"salary": unique, "body mass index": unique / 7, "visit number": unique % 30}
    encoding = encoded(table_with(**names, **measures, day=["2024-01-31", "2024-02-01"]))
    assert set(encoding.names) == {"colour", "income", "race", "skill", *measures}
    told = " ".join(encoding.warnings)
    assert all(repr(name) in told for name in [*names, "day"])


def test_stray_text_among_numbers_is_reported():
    encoding = encoded(table_with(few=[*map(str, range(19)), "<5"], many=["1", "2", "unknown"]))
    assert [feature(encoding, name).kind for name in ("few", "many")] == ["curve", "category"]
    assert "'few' is read as numbers" in encoding.warnings[0]
    assert "'many' is read as categories" in encoding.warnings[1]


def test_sites_that_disagree_on_a_column_are_named():
    with refused("'skill'", "numbers at site 'a'", "text at site 'b'"):
        encoded({"a": TABLE, "b": table_with(skill=["low", "high"])})
    (hint,) = encoded({"a": TABLE, "b": TABLE.rename({"skill": "skills"})}).warnings
    assert "Site 'a' has 'skill', and site 'b' has 'skills'" in hint and "`rename`" in hint


def test_a_joining_site_must_fit_the_encoding():
    encoding = encoded(TABLE)
    assert check_site(encoding, prepared(table_with(extra=[1], colour=["red", "pink"]))) == ()
    (warning,) = check_site(encoding, prepared(table_with(colour=["pink"])))
    assert "do not know the category in 'colour'" in warning
    assert check_site(encoding, prepared(TABLE.drop("skill"))) == ()
    with refused("text in 'skill'"):
        check_site(encoding, prepared(table_with(skill=["low"])))
    with refused("keeps 'race' from being a feature"):
        check_site(encoding, prepared(TABLE, sensitive="race"))


@pytest.mark.parametrize("model", ["additive", "logistic"])
def test_sites_apart_agree_on_what_one_host_finds(model):
    tables = {f"site {i}": people(60 * i, i) for i in (1, 2, 9)}
    assert agree_encoding(Plan(model=model), Network(tables)) == encoded(tables, model=model)


def test_no_persons_value_leaves_a_site():
    table = table_with(
        colour=["rare"] * 4 + ["one person"] * 30 + ["red", "blue"] * 183,
        income=[987654.321, *TABLE["income"][1:]],
        patient=[*range(4), *[4] * 30, *range(34, ROWS)],
    )
    network = Network({"a": table, "b": table}, unit="patient", holdout={"last": 0.2})
    encoding = agree_encoding(Plan(), network)
    assert feature(encoding, "colour").categories == ("blue", "red")
    assert feature(encoding, "income").knots[-1] < 100
    with np.printoptions(threshold=10**9, suppress=True):
        passed = repr(network.passed)
    passed += repr([names_in(m.table) for m in network.passed if isinstance(m, CategoryTable)])
    assert "blue" in passed
    assert not [text for text in ("rare", "one person", "987654.3", "female") if text in passed]


def ward_encoding(own_floor=1, **keys):
    """Of the 320 training rows, 4 are in ward a, 7 in b and 12 in c."""
    wards = ["a"] * 4 + ["b"] * 7 + ["c"] * 12 + ["d"] * (ROWS - 23)
    plan, holdings = inputs({"only": table_with(ward=wards)}, holdout={"last": 0.2}, **keys)
    return agree_encoding(plan, LocalSites(SiteHost(plan, holdings, floor=own_floor), holdings))


@pytest.mark.parametrize(
    ("of_run", "own", "named"),
    [(5, 1, "bcd"), (4, 1, "abcd"), (8, 5, "cd"), (4, 12, "cd"), (4, 13, "d")],
)
def test_a_category_is_named_from_the_higher_of_the_run_s_floor_and_the_site_s(of_run, own, named):
    encoding = ward_encoding(own, privacy={"floor": of_run})
    assert feature(encoding, "ward").categories == tuple(named)


def test_the_run_s_floor_holds_for_end_knots_and_is_quoted_for_a_column_left_out():
    encoding = ward_encoding(privacy={"floor": 150})
    incomes = TABLE["income"][:320]
    assert (incomes >= feature(encoding, "income").knots[-1] - 0.5).sum() >= 150
    assert "no value is held by 150 rows" in encoding.warnings[0]


def test_the_floor_guards_a_name_and_not_the_count_of_one_that_another_site_has_named():
    few = table_with(colour=["pink"] * 2 + ["red"] * (ROWS - 2))
    network = Network({"a": few, "b": table_with(colour=["pink", "red"])}, holdout={"last": 0.2})
    agree_encoding(Plan(), network)
    tables = [reply for reply in network.passed if isinstance(reply, CategoryTable)]
    assert ["0 pink" in names_in(reply.table) for reply in tables] == [False, True]
    asked = AskHistograms([], np.zeros(0), [], {"colour": ["pink"]})
    assert network.sites[0].handle(asked).counts.tolist() == [2]


def test_held_out_rows_do_not_shape_the_encoding():
    other = table_with(colour=["pink"], income=[1e6, 2e6])
    assert encoded(TABLE, sites={"north": {"test": other}}) == encoded(
        TABLE, sites={"north": {"test": TABLE}}
    )


@settings(max_examples=20)
@given(st.integers(-12, 12), st.sampled_from([0, 50, -2000]), st.booleans())
def test_knots_and_scale_follow_the_data_at_any_magnitude(power, offset, skewed):
    draws = np.random.default_rng(1).normal(size=2000)
    values = ((np.exp(draws) if skewed else draws) + offset) * 10.0**power
    table = people(2000).select("sex", "y", x=values)
    knots = feature(encoded(table, training={"knots": 12}), "x").knots
    shares = np.histogram(values, [-np.inf, *knots, np.inf])[0] / len(values)
    assert len(knots) == 12 and shares.max() < 0.15 and shares[0] + shares[-1] < 0.03
    linear = feature(encoded(table, model="logistic"), "x")
    assert linear.centre == pytest.approx(values.mean(), abs=0.1 * values.std())
    assert linear.scale == pytest.approx(values.std(), rel=0.25)


def test_a_dominant_value_leaves_the_other_knots_to_the_rest():
    gain = np.where(RNG.random(3000) < 0.9, 0, RNG.integers(1000, 9000, 3000))
    knots = feature(encoded(people(3000).with_columns(gain=gain)), "gain").knots
    assert knots[0] == 0 and len(knots) >= 8 and knots[1] >= 1000


@given(
    st.lists(st.integers(-1000, 1000), min_size=2, max_size=9, unique=True).map(sorted),
    st.lists(st.floats(-2000, 2000), min_size=1, max_size=9),
)
def test_a_curve_interpolates_between_its_knots(knots, values):
    weights = np.cos(np.arange(len(knots) + 1))
    slots = dense(Encoding((CurveFeature("x", 0, tuple(knots)),)), "x", values)
    np.testing.assert_allclose(slots @ weights, np.interp(values, knots, weights[:-1]), atol=1e-6)


def test_a_column_of_many_categories_takes_one_entry_a_row():
    table = people(6000).select("sex", "y", job=pl.int_range(6000) % 300)
    encoding = encoded(table, categorical="job")
    assert encoding.width == 302 and encoding.transform(table).index.shape == (6000, 1)


@pytest.mark.parametrize("model", ["additive", "logistic"])
def test_an_encoding_survives_json(model):
    encoding = encoded(TABLE, model=model)
    assert Encoding.from_json(json.loads(json.dumps(encoding.to_json()))) == encoding
