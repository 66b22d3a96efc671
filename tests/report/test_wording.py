"""The report names label values and columns as its reader knows them, in consistent numbers."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import recall_score

from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.evidence.performance import performance
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.report.accuracy_wording import bad_rate, bad_share, change
from evenhand.report.charts import Axis
from evenhand.report.direction import isolate_names
from evenhand.report.formatting import figure, shortened
from evenhand.report.html import render
from evenhand.report.vocabulary import Vocabulary
from tests.evidence.builders import Site, build, merit_model
from tests.report.test_html import Page, stored
from tests.report.test_signing import cards

AGAINST = {"favourable": "deny"}
SETTINGS = {"settings": {"label": "y"}}


def body(html):
    """Its text, without the settings, which are the user's own words."""
    return Page(html.partition("<body>")[2].partition('<section id="run">')[0]).text


@pytest.mark.parametrize("model", [merit_model(), merit_model(threshold=9)])
def test_where_positive_is_not_favourable_every_rate_names_its_value(model):
    settings = AGAINST | {"fairness": dict.fromkeys(DEFINITIONS, 0.1), "decision": {"share": 0.3}}
    shares = {"f": 0.5, "m": 0.47, "x": 0.03, "none": 0}
    site = Site(600, shares, settings, model, favours_positive=False)
    text = body(render(*stored({"north": site}), SETTINGS))
    assert re.findall(".{30}(?:positive|negative|selected).{30}", text, re.IGNORECASE) == []
    assert set(re.findall(r"(?i)(?:recall|precision) (\w+)", text)) == {"of", "is"}
    groups, prediction = re.search("Each group(.*)How well it(.*)What fairness", text).groups()
    assert "Precision of “deny”" in groups and "of “grant”" not in groups
    assert "Precision of “grant”" in prediction and "of “deny”" not in prediction
    assert "people whose outcome is “grant” get the decision y = “deny”" in text


@pytest.mark.parametrize("favours_positive", [True, False])
def test_with_a_share_the_opening_gives_recall_and_the_bad_rate(favours_positive):
    settings = {"decision": {"share": 0.2}} | ({} if favours_positive else AGAINST)
    site = Site(
        settings=settings, model=merit_model(threshold=1), favours_positive=favours_positive
    )
    built = build({"north": site})
    test = built[1].sites[0].test
    flagged = built[1].features["merit"].to_numpy()[test.source] > 1
    is_bad = test.label != favours_positive
    good, bad = ("“grant”", "“deny”")[:: 1 if favours_positive else -1]

    html = render(build_results(*built), build_details(*built))
    (card,) = cards(html)
    assert f"recall of “grant” is {recall_score(test.label, flagged):.1%}" in card
    assert (
        f"bad rate (outcome {bad} among those decided {good}) is "
        f"{is_bad[flagged == favours_positive].mean():.1%}, against {is_bad.mean():.1%} at random"
    ) in card
    assert "guessing" not in html


@pytest.mark.parametrize("favours_positive", [True, False])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_bad_rate_is_weighted_and_undefined_where_nobody_is_favoured(share, favours_positive):
    rng = np.random.default_rng(0)
    label, decided, weight = rng.random(99) < 0.4, rng.random(99) < share, rng.random(99) + 0.1
    model, words = performance(label, decided, weight=weight), Vocabulary("", "", favours_positive)
    favoured, is_bad = decided == favours_positive, label != favours_positive
    expected = np.average(is_bad[favoured], weights=weight[favoured]) if favoured.any() else None
    assert bad_rate(model, words) == pytest.approx(expected)
    assert bad_share(model, words) == pytest.approx(np.average(is_bad, weights=weight))


def test_a_change_agrees_with_the_figures_that_are_printed():
    assert change("accuracy", 0.79249, 0.79151) == "accuracy stayed at 79.2%"
    assert change("accuracy", 0.79251, 0.79249) == "accuracy fell 0.1 points, from 79.3% to 79.2%"
    assert change("recall", 0.5, 0.623) == "recall rose 12.3 points, from 50.0% to 62.3%"
    assert figure(-1e-5) == "0.000"


@pytest.mark.parametrize(
    ("ends", "labels"),
    [
        ((1990, 2010), "1990 1995 2000 2005 2010"),
        ((0, 15_000), "0 5k 10k 15k"),
        ((0, 1.5e6), "0 0.5M 1M 1.5M"),
        ((20_000, 20_040), "20000 20010 20020 20030 20040"),
        ((20_200_101, 20_200_104), "20200101 20200102 20200103 20200104"),
        ((0, 0.3), "0 0.1 0.2 0.3"),
    ],
)
def test_an_axis_has_one_unit_and_distinct_ticks(ends, labels):
    assert [text for _, text in Axis.around(ends).labelled()] == labels.split()


def test_long_names_are_not_cut_before_they_differ():
    assert shortened(["Saint Mary, north", "Other"], 8) == ["Saint M…", "Other"]
    assert shortened(["Saint Mary north", "Saint Mary south"], 8) == ["Sai…orth", "Sai…outh"]
    alike = ["Saint Mary hospital", "Saint John hospital"]
    assert shortened(alike, 6) == alike


@pytest.mark.parametrize(
    ("page", "isolated"),
    [
        ("<p>for “ذكور (2)” (17 rows)</p>", "<p>for “<bdi>ذكور (2)</bdi>” (17 rows)</p>"),
        ("of الجنس = “ذكور”", "of <bdi>الجنس</bdi> = “<bdi>ذكور</bdi>”"),
        ("site&#39;s &#39;גיל 2&#39; is", "site&#39;s <bdi>&#39;גיל 2&#39;</bdi> is"),
        ("<th>فهد 2</th><td>17</td>", "<th><bdi>فهد 2</bdi></th><td>17</td>"),
        ('<bdi>فهد</bdi><svg aria-label="فهد"><text>فهد</text></svg><p>“東京”</p>', None),
    ],
)
def test_a_right_to_left_name_is_isolated_from_its_sentence(page, isolated):
    assert isolate_names(page) == (isolated or page)


def test_no_arabic_letter_of_a_report_lies_outside_an_isolate():
    run = stored({"فهد 2": Site(200, {"إناث": 0.9, "ذكور 2": 0.1}, column="الجنس")})
    html = render(*run, {"settings": {"label": "القرار"}})
    assert "<bdi>&#39;ذكور 2&#39;</bdi> rests on" in html
    outside = re.sub("<bdi>.*?</bdi>|<[^>]*>", "", html)
    assert not re.search("[\u0600-\u06ff]", outside)


def test_columns_have_the_dictionarys_titles_and_units():
    dictionary = {
        "Merit": {"title": "Merit score", "measured_in": "points"},
        "sex": {"title": "Sex at birth"},
        "district": {"title": "Home district"},
        "y": {"title": "Award"},
    }
    manifest = {"settings": {"label": "y", "dictionary": dictionary}}
    text = body(render(*stored({"north": Site()}), manifest))
    assert "Merit score (points)" in text and "the decision Award = “grant”" in text
    assert "“Home district” can stand in for “Sex at birth”" in text
    assert not re.search(r"\b(sex|merit)\b", text)
    words = replace(Vocabulary("", ""), dictionary=dictionary)
    assert words.title("race & sex") == "race & Sex at birth"
