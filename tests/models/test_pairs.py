"""Terms over two columns: their cells, against arithmetic on the raw values, and their export."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from evenhand.config import SiteSettings
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.features import CategoryFeature, CurveFeature, Encoding, ExtraTerm
from evenhand.models.model import Model, with_named_pairs
from evenhand.models.terms.level_labels import level_labels
from evenhand.models.terms.pair import default_levels, nearest_slot
from evenhand.serving.onnx.export import onnx_bytes
from evenhand.serving.site_model import SiteModel, scores
from tests.support import fitted_model, onnx_session

AGE = CurveFeature("age", 0, (18.0, 24.0, 40.0, 61.0))
JOB = CategoryFeature("job", 5, ("clerk", "cook", "nurse"))
DEBT = CurveFeature("debt", 10, (-1.0, 0.3, 7.0), monotone=1)
LEVELS = {"age": (0, 1, 1, 2, 3), "job": (1, 0, 1, 2, 0), "debt": (0, 1, 2, 3)}
PAIRS = [("age", "job"), ("job", "debt"), ("debt", "age")]
ENCODING = Encoding(
    (AGE, JOB, DEBT),
    extra_terms=tuple(ExtraTerm("pair", (a, b), (LEVELS[a], LEVELS[b])) for a, b in PAIRS),
)


def applicants(rows=5000):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "age": random.choice([*range(10, 70), np.nan], rows),
            "job": random.choice(["clerk", "cook", "nurse", "pilot", ""], rows),
            "debt": random.choice([*np.linspace(-2, 9, 23), np.nan], rows),
        }
    )


def slots_by_hand(feature, values):
    if feature is JOB:
        return np.array([["clerk", "cook", "nurse", "pilot", ""].index(job) for job in values])
    distance = np.abs(values.to_numpy()[:, None] - feature.knots)
    return np.where(values.is_nan(), len(feature.knots), distance.argmin(axis=1))


def test_a_row_fills_the_one_cell_of_its_two_levels():
    table, model = applicants(), Model(ENCODING)
    encoded = ENCODING.transform(table)
    index, value = model.design(encoded)

    level = {}
    for feature in ENCODING.features:
        slots = slots_by_hand(feature, table[feature.name])
        assert_array_equal(nearest_slot(feature, ENCODING.part(encoded, feature)), slots)
        level[feature.name] = np.array(LEVELS[feature.name])[slots]
    start, own = ENCODING.width, encoded.index.shape[1]
    for entry, (first, second) in enumerate(PAIRS, own):
        across = max(LEVELS[second]) + 1
        assert_array_equal(index[:, entry], start + level[first] * across + level[second])
        start += (max(LEVELS[first]) + 1) * across
    assert start == model.slots and (value[:, own:] == 1).all()
    np.testing.assert_equal((index[:, :own], value[:, :own]), tuple(encoded))
    assert model.design(encoded.take(slice(0))).index.shape == (0, own + len(PAIRS))


def around_the_cuts(feature):
    """Numbers on both sides of each place where the nearest knot changes, a few digits apart."""
    knots = np.array(feature.knots)
    along = round(0.5001 * 2**22) / 2**22 + np.arange(-16, 17) * 2.0**-27
    return (knots[:-1] + along[:, None] * np.diff(knots)).ravel()


def test_the_exported_model_puts_every_row_in_the_same_cell():
    near = [
        applicants(len(numbers)).with_columns(pl.Series(feature.name, numbers))
        for feature in (AGE, DEBT)
        for numbers in [np.append(around_the_cuts(feature), [1e300, -np.inf])]
    ]
    table = pl.concat([applicants(500), *near])
    weights = np.random.default_rng(1).normal(size=(Model(ENCODING).slots, 1))
    fitted = fitted_model(ENCODING, weights.astype(np.float32))
    site = SiteModel("north", SiteSettings(), LabelValues(1, 0), ENCODING, fitted, None, None)

    inputs = {name: table[name].to_numpy()[:, None] for name in site.columns}
    _, exported = onnx_session(onnx_bytes(site)).run(None, inputs)
    assert_allclose(exported, scores(fitted.logits(ENCODING.transform(table))), atol=1e-6)


def test_pairs_and_directions_are_stored_only_where_there_are_any():
    stored = json.loads(json.dumps(ENCODING.to_json()))
    assert Encoding.from_json(stored) == ENCODING
    assert [feature.get("monotone") for feature in stored["features"]] == [None, None, 1]
    assert set(stored["features"][1]) == {"kind", "name", "start", "categories"}
    assert "extra_terms" not in replace(ENCODING, extra_terms=()).to_json()


def test_named_pairs_match_any_spelling_and_skip_a_column_that_was_left_out():
    plan = Plan(interactions=[[" JOB", "Age"], ["age", "constant"]])
    (term,) = with_named_pairs(replace(ENCODING, extra_terms=()), plan).extra_terms
    assert term == ("pair", ("job", "age"), ((0, 1, 2, 3, 4), (0, 1, 2, 3, 4)))


def test_default_levels_are_eight_runs_of_knots_or_the_commonest_categories():
    fine = CurveFeature("x", 0, tuple(map(float, range(24))))
    assert default_levels(fine) == (*np.repeat(range(8), 3), 8)
    names = tuple(f"town {number:02}" for number in range(40))
    towns = CategoryFeature("town", 0, names, commonest_first=tuple(range(39, -1, -1)))
    assert default_levels(towns) == (*[32] * 8, *range(32), 32, 33)


@pytest.mark.parametrize(
    ("feature", "labels"),
    [
        (AGE, ["up to 21", "21 to 50.5", "over 50.5", "(missing)"]),
        (replace(AGE, knots=(0.0, 1.0, 2.0, 3.0)), ["0", "1 to 2", "3 or more", "(missing)"]),
        (replace(AGE, knots=(1.0, 2.0, 3.0, 4.0)), ["up to 1", "2 to 3", "4 or more", "(missing)"]),
        (JOB, ["cook, (missing)", "clerk, nurse", "(any other)"]),
    ],
)
def test_a_level_is_labelled_by_what_it_holds(feature, labels):
    assert level_labels(feature, np.array(LEVELS[feature.name])) == labels
