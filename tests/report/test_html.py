import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from rich.console import Console

from evenhand.cli.results_table import show
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.report.formatting import ends, in_order
from evenhand.report.html import URGENT_SECTIONS, render
from tests.evidence.builders import Site, build, merit_model, through_json

MARKUP = "</style><script>alert(1)</script>\"'[bold]{{ 7*7 }}&amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.ids, self._text = set(), [], [], []
        self.feed(html)
        self.text = " ".join("".join(self._text).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag in ("td", "th"):
            self._text.append(" ")
        self.links += [value for name, value in attrs if name in ("href", "src")]
        self.ids += [value for name, value in attrs if name == "id"]

    def handle_data(self, data):
        self._text.append(data)


def stored(sites):
    built = build(sites)
    return through_json(build_results(*built)), through_json(build_details(*built))


def with_training_gap(site, gap):
    parity = replace(site.fairness["demographic_parity"], train=gap)
    return replace(site, fairness={"demographic_parity": parity})


def test_the_report_opens_with_the_verdict_and_has_every_part_in_order():
    manifest = {"command": "evenhand train loans.toml", "versions": {"evenhand": "0.1.0"}}
    page = Page(render(*stored({"north": Site(20000)}), manifest))
    parts = [
        "are ruled out; the tolerance is 0.1. met",
        "Signature and date",
        "the decision “grant” equally often in every group, to within 0.1. The model meets this.",
        "all of it within the tolerance of 0.1",
        "Rates of “grant”",
        "Each pair of groups",
        "Definitions that the site did not choose",
        "Training alone, with the same constraints",
        "Calibration of the score per group",
        "What fairness cost",
        "That is levelling down",
        "What each feature does",
        "“district” can stand in for “sex”",
        "Training curves",
        "no label",
        "The weights after local training",
        "evenhand train loans.toml",
    ]
    positions = [page.text.index(part) for part in parts]
    assert positions == sorted(positions)
    assert {link.removeprefix("#") for link in page.links} <= set(page.ids)


def test_lifting_a_group_is_not_called_levelling_down():
    text = Page(render(*stored({"north": Site(unconstrained=merit_model(east=-1))}))).text
    assert "no group is worse off" in text and "levelling down" not in text


def test_a_guaranteed_model_is_not_said_to_lack_the_rows_to_tell():
    found, _ = stored({"north": Site(200)})
    passed = stored({"a": Site(20000, settings={"guarantee": 0.9})})[0].sites["a"].guarantee
    assert "too few rows to tell whether" in Page(render(found)).text
    found.sites["north"] = replace(found.sites["north"], guaranteed=True, guarantee=passed)
    text = Page(render(found)).text
    assert "reserved rows show that the model meets this" in text
    assert "too few rows to tell whether" not in text


def test_a_verdict_says_which_group_it_does_not_cover():
    text = Page(render(*stored({"north": Site(20000, {"f": 0.5, "m": 0.5, "x": 0})}))).text
    assert "A part of this could not be judged, so the model is not shown to meet it" in text
    assert "This says nothing of the share decided “grant” by “sex” for “x”" in text


def test_a_constraint_that_held_in_training_only_is_said_not_to_carry_over(capsys):
    run, _ = stored({"north": Site(model=merit_model(east=2))})
    assert "carry over" not in render(run)
    run.sites["north"] = with_training_gap(run.sites["north"], 0.02)
    show(run)
    for text in (Page(render(run)).text, capsys.readouterr().out):
        assert "It held on the training rows, at 0.020, and did not carry over" in text


@pytest.mark.parametrize(
    ("low", "shown"), [(0.0104, "0.0104"), (0.00997, "0.00997"), (0.01, "0.010"), (0.02, "0.020")]
)
def test_rounding_never_hides_which_side_of_the_tolerance_an_end_is_on(low, shown):
    assert ends(low, 0.2139, tolerance=0.01) == [shown, "0.214"]


@pytest.mark.parametrize(
    "names",
    [
        ["under 25", "25 to under 100", "100 and over"],
        ["under -5", "-5 to under 0.5", "0.5 to under 2", "2 and over"],
        ["f & under 40", "f & 40 and over", "m & under 40", "m & 40 and over"],
        ["under 40 & f", "under 40 & m", "40 and over & f"],
        ["2", "10", "asian", "Black", "undergraduate"],
    ],
)
def test_bands_and_numbers_are_listed_in_rising_order(names):
    assert [name for name, _ in in_order(dict.fromkeys(sorted(names)))] == names


def test_a_tiny_group_leaves_the_other_pair_settled():
    run = stored({"north": Site(20000, {"f": 0.5, "m": 0.499, "x": 0.001})})
    text = Page(render(*run)).text
    assert "3 comparisons: 2 inconclusive, 1 met" in text
    assert re.search("“f” and “m” [^“]* met “f” and “x” [^“]* inconclusive", text)


def test_of_many_pairs_the_least_fair_is_shown_first():
    run = stored(
        {"north": Site(20000, dict.fromkeys("abcdefghij", 0.1), model=merit_model(east=2))}
    )
    text = Page(render(*run)).text.partition("least fair of 45 comparisons: 9 violated")[2]
    assert re.findall("“(.)” and “.”", text)[:9] == ["a"] * 9


def test_a_met_verdict_on_constant_decisions_is_flagged_at_the_top():
    text = Page(render(*stored({"a": Site(model=merit_model(threshold=9)), "b": Site()}))).text
    assert text.index("1 with constant decisions") < text.index("ruled out; the tolerance")


def test_the_closing_table_ends_with_the_federation_wide_gap(capsys):
    run, _ = stored({"a": Site(), "b": Site()})
    show(run)
    gap = run.federation.fairness["demographic_parity"].test
    assert re.search(
        f"All sites together: .* demographic_parity {gap:.3f}", capsys.readouterr().out
    )


def test_names_stay_text_in_the_report_and_the_terminal(capsys):
    site = Site(shares={f"a{MARKUP}": 0.5, "b\x1b[2J\u202e": 0.5}, column=f"c{MARKUP}")
    run = stored({f"s{MARKUP}": site})
    page = Page(render(*run, {"command": MARKUP, "settings": {"label": MARKUP}}))
    show(run[0])
    terminal = capsys.readouterr().out
    assert "script" not in page.tags
    assert all(f"{letter}{MARKUP}" in page.text for letter in "sac")
    assert f"s{MARKUP}" in terminal
    assert not set("\x1b\u202e") & set(page.text + terminal)


@pytest.mark.parametrize(
    "site",
    [
        Site(3),
        Site(4),
        Site(shares={"f": 1}),
        Site(settings={"fairness": {}, "guarantee": 0.9}),
        Site(
            model=merit_model(threshold=9),
            settings={"fairness": {"selection_ratio": 0.8}, "favourable": 1},
        ),
        Site(
            shares={str(g): 1 / 40 for g in range(40)}, settings={"fairness": {"equalized_odds": 0}}
        ),
    ],
    ids=[
        "none held out",
        "one held out",
        "one group",
        "no constraint",
        "none selected",
        "40 groups",
    ],
)
def test_awkward_sites_show_no_missing_value_as_a_number(site, capsys):
    run = stored({"odd": site, "plain": Site(200)})
    html = render(*run)
    show(run[0])
    for text in (html.partition("<body>")[2], capsys.readouterr().out):
        assert "odd" in text and "nan" not in text and " None" not in text


def test_the_risks_calibration_is_given_only_where_the_run_has_it():
    results, _ = stored({"north": Site(200)})

    def text_with(**figures):
        site = replace(results.sites["north"], **figures)
        return Page(render(replace(results, sites={"north": site}))).text

    text = text_with(brier=0.1234, calibration_slope=None, calibration_intercept=-0.05)
    assert "0.123 – -0.050" in text
    assert "Brier" not in text_with(brier="absent")


def test_results_alone_make_a_report():
    run, _ = stored({"north": Site(model=merit_model(east=2))})
    text = Page(render(run)).text
    assert "Each pair of groups" in text and "all of it past the tolerance" in text


def test_of_many_sites_the_worst_get_sections_and_any_can_be_asked_for(capsys):
    sites = {f"site-{index:03}": Site(200) for index in range(100)}
    run = stored(sites | {"unfair": Site(model=merit_model(east=2))})
    page = Page(render(*run))
    assert sum(name.startswith("site-") for name in page.ids) == URGENT_SECTIONS
    assert page.text.index("Site unfair") < page.text.index("Site site-")
    assert all(name in page.text for name in sites)
    alone = Page(render(*run, site="site-099")).text
    assert "Site site-099" in alone and "unfair" not in alone
    show(run[0])
    assert capsys.readouterr().out.splitlines()[2].startswith("unfair")


def test_the_closing_table_fits_a_narrow_terminal(monkeypatch):
    screen = Console(
        file=io.StringIO(), force_terminal=True, color_system=None, width=80, height=24
    )
    monkeypatch.setattr("evenhand.cli.results_table.out", screen)
    show(
        stored({"online-lender": Site(200, settings={"fairness": {"predictive_equality": 0.05}})})[
            0
        ]
    )
    printed = screen.file.getvalue()
    assert max(map(len, printed.splitlines())) <= 80
    assert {"online-lender", "predictive_equality", "inconclusive"} <= set(printed.split())
