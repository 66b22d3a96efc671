"""The first screen, the terminal's table and the notebook's: what is shown, for each site."""

import re
from dataclasses import replace

import pytest

from evenhand.cli.results_table import show
from evenhand.evidence.gaps import ConstraintResults, Gap
from evenhand.fairness.verdicts import LeftOut
from evenhand.report.gap_view import GapRow, gap_axis
from evenhand.report.html import render
from evenhand.report.notebook import SITES_LISTED, notebook_table
from evenhand.report.verdict_wording import ruled_out, shown
from tests.evidence.builders import Site, merit_model
from tests.report.test_html import MARKUP, Page, stored

GAP, RATIO = "demographic_parity", "selection_ratio"


def cards(html):
    return [Page(card).text for card in re.findall("<article.*?</article>", html, re.DOTALL)]


@pytest.fixture(scope="module")
def run():
    return stored({"fair": Site(20000), "small": Site(200), "unfair": Site(model=merit_model(2))})


@pytest.mark.parametrize(
    ("definition", "low", "high", "verdict", "sentence", "cell"),
    [
        (GAP, 0, 0.04, "met", "Gaps above 0.040 are ruled out", ">0.040"),
        (GAP, 0, 0.0502, "inconclusive", "Gaps above 0.0502 are ruled out", ">0.0502"),
        (GAP, 0.1, 0.2, "violated", "The gap is at least 0.100, and gaps above 0.200", ">0.200"),
        (GAP, 0.1, 1, "violated", "The gap is at least 0.100, and no worse one is", "nothing"),
        (GAP, 0, 1, "inconclusive", "No gap is ruled out", "nothing"),
        (GAP, 0, 0.9999, "inconclusive", "No gap is ruled out", "nothing"),
        (GAP, None, None, "undefined", "No gap is ruled out", "nothing"),
        (RATIO, 0.85, 1, "met", "Ratios below 0.850 are ruled out", "<0.850"),
        (RATIO, 0.5, 0.7, "violated", "The ratio is at most 0.700, and ratios below", "<0.500"),
        (RATIO, 0, 1, "inconclusive", "No ratio is ruled out", "nothing"),
    ],
)
def test_a_verdict_leads_with_what_is_ruled_out(definition, low, high, verdict, sentence, cell):
    tolerance = 0.05 if definition == GAP else 0.8
    constraint = ConstraintResults(
        tolerance=tolerance, train=None, test=low, low=low, high=high, verdict=verdict
    )
    assert shown(definition, constraint).startswith(sentence)
    assert shown(definition, constraint).endswith(f" is {tolerance}.")
    assert ruled_out(definition, constraint) == cell


def test_an_old_interval_that_left_a_group_out_rules_nothing_out(run):
    partial = replace(run[0].sites["fair"].fairness[GAP], left_out=(LeftOut("sex", "x", "a"),))
    assert partial.high < 0.1 and ruled_out(GAP, partial) == "nothing"


def test_each_site_has_its_own_line_and_its_own_place_to_sign(run):
    html = render(*run)
    for card, (name, site) in zip(cards(html), run[0].sites.items(), strict=True):
        constraint = site.fairness[GAP]
        assert card.startswith(name) and card.endswith("Signature and date")
        assert card.index(f"above {constraint.high:.3f} are") < card.index(constraint.verdict)
    opening = Page(html.partition("<article")[0]).text
    assert "1 inconclusive Sign only for what is ruled out" in opening
    assert "1 violated Do not sign" in opening and "1 met May be signed" in opening


def test_a_line_says_so_where_other_rows_dispute_its_verdict(run):
    passed = stored({"a": Site(20000, settings={"guarantee": 0.9})})[0].sites["a"].guarantee
    small, unfair = (run[0].sites[name] for name in ("small", "unfair"))
    disputed = replace(small.fairness[GAP], violated_on=("unlabelled",), more_rows=())
    sites = {
        "a": replace(small, fairness={GAP: disputed}),
        "b": replace(unfair, guaranteed=True, guarantee=replace(passed, unlabelled_rows=7000)),
    }
    html = render(replace(run[0], sites=sites))
    assert "The unlabelled rows alone show a violation" in cards(html)[0]
    assert "contradicts its guarantee" in cards(html)[1]
    assert (
        "how the labelled and the unlabelled rows differ" in html
        and "too few rows to tell" not in html
    )
    assert "500 rows reserved for this one check and 7,000 unlabelled rows" in html


def test_the_terminal_leads_with_what_is_ruled_out(run, capsys):
    show(run[0])
    printed = capsys.readouterr().out
    high = run[0].sites["small"].fairness[GAP].high
    assert re.search(f"small +{GAP} <=0.1 +>{high:.3f} +inconclusive", printed)
    assert f"small\n  Gaps above {high:.3f} are ruled out; the tolerance is 0.1." in printed


def test_one_sites_report_holds_only_the_runs_warnings_about_its_own_groups():
    results, details = stored({"a": Site(200), "b": Site(200, {"f": 0.5, "N/A": 0.5})})
    of_b = "'N/A' counts as a group of 'sex'. If it means that the value is unknown, list it."
    of_rows = "'.a' in 'y' counts as negative (7 rows)."
    results = replace(results, warnings=(of_b, of_rows))
    whole, a, b = (Page(render(results, details, site=site)).text for site in (None, "a", "b"))
    assert of_b in whole and "'.a' in 'y' counts as “deny”" in whole and "leaves out." not in whole
    assert "N/A" not in a and "'.a'" not in a and "has 2 warnings about all sites' data" in a
    assert of_b in b and "'.a'" not in b


def test_a_notebooks_table_is_escaped_bounded_and_has_no_styles(run):
    fair, unfair = run[0].sites["fair"], run[0].sites["unfair"]
    sites = {f"site {index}": fair for index in range(3000)} | {MARKUP: unfair}
    html = notebook_table(replace(run[0], sites=sites), {"label": MARKUP})
    page = Page(html)
    assert not page.tags & {"script", "style"} and "style=" not in html and len(html) < 15_000
    assert html.count("<tr>") == 1 + SITES_LISTED
    assert page.text.index(MARKUP) < page.text.index("site 0")
    assert "3,001 sites, trained by fhn: 3,000 met, 1 violated." in page.text


def test_an_axis_runs_from_equal_rates_to_just_past_the_unfair_end():
    ratio = gap_axis([GapRow(RATIO, Gap(0.98, 0.93, 0.99), tolerance=0.95)])
    assert 0.85 < ratio.low <= 0.93 and ratio.high == pytest.approx(1)
    difference = gap_axis([GapRow(GAP, Gap(0.04, 0.02, 0.07), tolerance=0.05)])
    assert difference.low == 0 and 0.07 <= difference.high < 0.15
