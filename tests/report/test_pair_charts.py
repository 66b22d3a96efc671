"""Pairs and monotone columns in details.json and the report, for a model that is written down."""

import re
from dataclasses import replace

import numpy as np
import pytest

from evenhand.encoding.features import ExtraTerm
from evenhand.evidence import build_details as building
from evenhand.evidence.build_results import build_results
from evenhand.evidence.codec import to_json
from evenhand.evidence.details import PairEffect, PairSide
from evenhand.report.html import render
from evenhand.report.pair_view import heat_maps
from tests.evidence.builders import ENCODING, Site, build, merit_model, through_json
from tests.report.test_html import MARKUP, Page
from tests.support import fitted_model

MERIT, NOISE, DISTRICT = ENCODING.features
WITH_PAIRS = replace(
    ENCODING,
    features=(replace(MERIT, monotone=1), NOISE, replace(DISTRICT, categories=("east", MARKUP))),
    extra_terms=(
        ExtraTerm("pair", ("district", "merit"), ((0, 0, 0, 0), (0, 0, 0, 1))),
        ExtraTerm("pair", ("merit", "district"), ((0, 0, 1, 2), (0, 1, 2, 3))),
    ),
)


def built_with_pairs():
    """The first pair adds nothing. The second adds 2 where merit is over 2 in the east."""
    pairs = np.zeros((2 + 3 * 4, 1), np.float32)
    pairs[2 + 4] = 2
    model = fitted_model(WITH_PAIRS, np.vstack([merit_model().parameters.table, pairs]))
    plan, holdings, trained = build({"north": Site(model=model)})
    return plan, holdings, replace(trained, encoding=WITH_PAIRS)


def pair_effects(details):
    return [effect for effect in details.sites["north"].effects if isinstance(effect, PairEffect)]


def test_a_pair_is_stored_by_the_levels_that_the_site_has_and_against_its_mean():
    built = built_with_pairs()
    details = through_json(building.build_details(*built))
    rows = built[1].features[built[1].sites[0].train.source]
    mean = 2 * ((rows["merit"] > 2) & (rows["district"] == "east")).mean()

    strong, weak = pair_effects(details)
    assert (strong.feature, weak.feature) == ("merit × district", "district × merit")
    assert (strong.rows, strong.columns) == ([0, 1], [0, 1])
    assert np.array(strong.cells) + mean == pytest.approx(np.array([[0, 0], [2, 0]]), abs=1e-3)
    assert details.encoding.pairs[strong.feature][0].levels == ["up to 2", "over 2", "(missing)"]


def test_the_report_draws_pairs_notes_directions_and_keeps_names_as_text():
    built = built_with_pairs()
    html = render(build_results(*built), building.build_details(*built))
    page = Page(html)
    assert re.search(r'>over 2</th><td class="toward4">\+1\.9\d</td><td class="away0">', html)
    assert "additive model with 2 pairs of columns" in page.text
    assert "merit · set never to fall" in page.text
    assert "script" not in page.tags and f"for district: “{MARKUP}”" in page.text


def test_among_very_many_sites_each_keeps_only_its_strongest_pair(monkeypatch):
    monkeypatch.setattr(building, "_PAIRS_KEPT_IN_ALL", 1)
    built = built_with_pairs()
    details = building.build_details(*built)
    assert [effect.feature for effect in pair_effects(details)] == ["merit × district"]
    assert "1 most influential pair of 2" in Page(render(build_results(*built), details)).text


def test_tiny_effects_are_not_drawn_dark():
    sides = {"a × b": (PairSide("a", ["x"]), PairSide("b", ["y", "z"]))}
    (chart,) = heat_maps([PairEffect("a × b", [0], [0, 1], [[0.02, -0.001]])], sides)
    assert chart.cells == [[("+0.02", "toward0"), ("+0.00", "away0")]]


def test_details_without_pairs_keep_their_released_keys():
    stored = to_json(building.build_details(*build({"north": Site(100)})))
    assert set(stored["encoding"]) == {"features", "points"}
