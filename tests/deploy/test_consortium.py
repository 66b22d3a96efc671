"""The results that sites share, what the coordinator accepts, and the page that it makes."""

import html
import json
import re
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Rejected
from evenhand.deploy.coordinator.reply_checks import checked_results
from evenhand.deploy.kits.consent import CONSENT_TEMPLATE, Item
from evenhand.deploy.site.disclosure import disclosed
from evenhand.deploy.site.head_counts import HeadCounts
from evenhand.evidence.shared import Consortium, Disclosure
from evenhand.report.consortium import render_consortium
from evenhand.runs.held_out import held_out
from evenhand.runs.stored import StoredRun
from tests.browser import needs_chromium, screens
from tests.deploy import markers
from tests.deploy.harness import SITES, Wired, edit, ledger, share
from tests.support import people, refusal

EVERYTHING = get_args(Item)
TOLERANCE = 0.31872
CROWD = HeadCounts(99, 99, 99, {"equal_opportunity": 99, "selection_ratio": 99})


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    """A finished run. West's rows come four to a person, and three people are in a third group."""
    tables = {site: markers.table(seed) for seed, site in enumerate(SITES)}
    person = pl.int_range(pl.len()) // 4
    held_out_at_west = people(120, 9).with_columns(
        person=1000 + person, sex=pl.when(person < 3).then(pl.lit("other")).otherwise("sex")
    )
    tables["west"] = people(400, 3).with_columns(person=person)
    own = {
        "east": {
            "fairness": {"selection_ratio": 0.5, "equal_opportunity": TOLERANCE},
            "favourable": 1,
        },
        "west": {"unit": "person", "test": held_out_at_west},
    }
    wired = Wired(tmp_path_factory.mktemp("consortium"), tables=tables, sites=own)
    assert wired.train()["shared"] == {site: {} for site in SITES}
    return wired


def shared_when(wired, **items_by_site):
    for site, kit in wired.site_kits.items():
        share(kit, *items_by_site.get(site, ()))
    return wired.resume("run-1")["shared"]


def own_results(wired, site):
    return StoredRun(wired.site_kits[site].runs / "run-1").results.sites[site]


def page_of(wired):
    return (wired.coordinator_kit.runs / "run-1" / "report.html").read_text()


def lines_of(page):
    """By site, the words of its line in the first table."""
    table = re.search(r'id="sites".*?<tbody>(.*?)</tbody>', page, re.S)[1]
    lines = re.findall(r"<tr><th[^>]*><bdi>(.*?)</bdi></th>(.*?)</tr>", table, re.S)
    return {
        html.unescape(site): " ".join(html.unescape(re.sub("<[^>]*>", "", cells)).split())
        for site, cells in lines
    }


def page_for(**sites):
    checked = {name: None if sent is None else Disclosure(**sent) for name, sent in sites.items()}
    return render_consortium(
        Consortium(run="r", method="fhn", label="y", sites=checked, privacy=None, warnings=())
    )


def parity(low=0.01, value=0.04, high=0.08, definition="demographic_parity", **more):
    return {"fairness": {definition: {"gap": {"value": value, "low": low, "high": high}, **more}}}


def test_the_page_has_what_each_site_shares_and_a_resume_takes_it_back(wired):
    shared = shared_when(wired, east=EVERYTHING, north=["accuracy", "verdict"], west=["gaps"])
    east, north = own_results(wired, "east"), own_results(wired, "north")

    # These two words cover what they did in every earlier release.
    figures = {name: getattr(north, name) for name in ("accuracy", "majority_accuracy", "auc")}
    assert shared["north"] == figures | {"verdict": north.worst_verdict}
    assert shared["south"] == {}
    assert shared["west"]["fairness"] == {"demographic_parity": {"gap": None}}
    assert ledger(wired.site_kits["east"])[-1]["values"] == {"results": shared["east"]}
    for name, sent in shared["east"]["figures"].items():
        assert sent["value"] == round(getattr(east, name), 3)
    lines = lines_of(page_of(wired))
    high = shared["east"]["fairness"]["equal_opportunity"]["gap"]["high"]
    judged = east.fairness["equal_opportunity"]
    assert 0 <= high - judged.high < 0.001
    assert f"{high:.3f} are ruled out {judged.verdict} Equal opportunity by sex" in lines["east"]
    assert lines["north"] == (
        f"{north.auc:.3f} no interval not shared Gaps not shared "
        f"Least favourable verdict {north.worst_verdict}"
    )
    assert lines["south"] == "Shares nothing"
    assert lines["west"].startswith("not shared not shared Withheld")
    assert markers.found_under(wired.coordinator_kit.folder) == {}

    assert shared_when(wired) == {site: {} for site in SITES}
    assert set(lines_of(page_of(wired)).values()) == {"Shares nothing"}
    stored = (wired.coordinator_kit.runs / "run-1" / "report.json").read_text()
    assert str(TOLERANCE) not in stored


@pytest.mark.parametrize(
    ("items", "keys"),
    [
        (["totals"], ""),
        (["accuracy"], "accuracy majority_accuracy auc"),
        (["verdict"], "verdict"),
        (["auc"], "figures auc value low high"),
        (["recall"], "figures recall value low high"),
        (["operating_point"], "figures share_positive value"),
        (["calibration"], "figures brier calibration_slope calibration_intercept value"),
        (["gaps"], "GAPS"),
        (["gaps", "tolerances"], "GAPS tolerance verdict"),
        (["gaps", "sensitive"], "GAPS sensitive"),
    ],
)
def test_each_word_shares_its_own_figures_and_no_others(items, keys, wired):
    gaps = "fairness equal_opportunity selection_ratio gap value low high is_constant"
    sent = json.dumps(disclosed(own_results(wired, "east"), items, CROWD, 5))

    assert set(re.findall(r'"(\w+)":', sent)) == set(keys.replace("GAPS", gaps).split())
    assert (str(TOLERANCE) in sent) == ("tolerances" in items)
    assert all(f'#   "{item}" ' in CONSENT_TEMPLATE for item in items)


@pytest.mark.parametrize("part", ["tolerances", "sensitive"])
def test_a_part_of_the_gaps_is_refused_without_them(part, wired):
    share(kit := wired.site_kits["south"], part)
    assert f'"{part}" is shared only with "gaps"' in refusal("deploy", "check", kit.folder)


@pytest.mark.parametrize(
    ("few", "withheld"),
    [
        ({}, ""),
        ({"positive": 4}, "auc recall brier calibration_slope calibration_intercept"),
        ({"negative": 4}, "auc brier calibration_slope calibration_intercept"),
        ({"held_out": 4}, "share_positive"),
        ({"in_smallest_group": {"equal_opportunity": 4, "selection_ratio": 5}}, "gap"),
    ],
)
def test_a_figure_with_fewer_people_behind_it_than_the_floor_is_withheld(few, withheld, wired):
    sent = disclosed(own_results(wired, "east"), EVERYTHING, replace(CROWD, **few), 5)
    assert re.findall(r'"(\w+)": null', json.dumps(sent)) == withheld.split()


def test_the_floor_counts_people_and_not_rows(wired):
    kit = wired.site_kits["west"]
    run = StoredRun(kit.runs / "run-1")
    (west,) = held_out(run, prepare(wired.federation, 0, ["west"]))
    rows = pl.read_csv(wired.file.parent / "west-test.csv")
    rows = rows.with_columns(decided=evenhand.predict(run.path, rows)["prediction"])

    def fewest(*among):
        by_group = [rows.filter(each).group_by("sex").agg(pl.n_unique("person")) for each in among]
        return pl.concat(by_group)["person"].min()

    expected = {
        "demographic_parity": fewest(True),
        "equalized_odds": fewest(pl.col("y") == 1, pl.col("y") == 0),
        "predictive_parity": fewest(pl.col("decided") == 1),
    }
    settings = west.site.settings.model_copy(update={"fairness": dict.fromkeys(expected, 0.1)})
    counted = HeadCounts.of(replace(west, site=replace(west.site, settings=settings)))
    by_label = (rows.filter(y=label)["person"].n_unique() for label in (1, 0))
    assert counted == HeadCounts(30, *by_label, expected)
    assert run.results.sites["west"].groups["sex"]["other"].rows == 12


def test_a_site_s_own_floor_and_its_changed_rows_withhold_its_figures(wired, tmp_path):
    east, north = wired.site_kits["east"], wired.site_kits["north"]
    data = wired.file.parent / "north.csv"
    before = data.read_bytes()
    (north.folder / "state").rename(tmp_path / "state")
    markers.table(8).write_csv(data)
    edit(east.folder / "consent.toml", "# floor = 20", "floor = 400")
    shared = shared_when(wired, east=["auc"], north=["auc"], south=["auc"])
    edit(east.folder / "consent.toml", "floor = 400", "# floor = 20")
    data.write_bytes(before)
    (north.folder / "state").rename(tmp_path / "other state")
    (tmp_path / "state").rename(north.folder / "state")

    assert shared["east"] == shared["north"] == {"figures": {"auc": None}}
    assert shared["south"]["figures"]["auc"]["value"] > 0.7
    assert lines_of(page_of(wired))["east"].startswith("withheld not shared")


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3), st.floats(0, 1))
def test_a_shared_interval_holds_the_site_s_own_and_is_accepted(wired, numbers, tolerance):
    low, test, high = sorted(numbers)
    verdict = "met" if high <= tolerance else "violated" if low > tolerance else "inconclusive"
    results = own_results(wired, "south")
    judged = replace(results.fairness["demographic_parity"], tolerance=tolerance, verdict=verdict)
    fairness = {"equal_opportunity": replace(judged, low=low, test=test, high=high)}
    sent = disclosed(replace(results, fairness=fairness), EVERYTHING, CROWD, 5)

    assert checked_results("south", wire.SharedResults(sent), is_private=False) == sent
    gap = sent["fairness"]["equal_opportunity"]["gap"]
    assert low - 0.001 <= gap["low"] <= low and high <= gap["high"] <= high + 0.001
    assert list(gap.values()) == np.round(list(gap.values()), 3).tolist()


@pytest.mark.parametrize(
    "sent",
    [
        {"rows": [1, 2]},
        {"accuracy": 1.5},
        {"accuracy": "0.5"},
        {"verdict": "fine"},
        {"figures": {"income": {"value": 0.5}}},
        {"figures": {"auc": {"value": 1.2}}},
        {"figures": {"auc": {"value": 0.7, "low": 0.6}}},
        {"figures": {"recall": {"value": 0.7, "low": 0.8, "high": 0.9}}},
        {"figures": {"calibration_slope": {"value": float("inf")}}},
        {"sensitive": "x" * 201},
        parity(definition="kindness"),
        parity(low=None, high=None),
        parity(low=-0.1),
        parity(verdict="met"),
        parity(tolerance=0.05, verdict="met"),
        parity(tolerance=0.05, verdict="violated"),
        parity(0.7, 0.85, 0.9, "selection_ratio", tolerance=0.8, verdict="met"),
        parity(tolerance=0.05, verdict="inconclusive") | {"verdict": "met"},
    ],
)
def test_the_coordinator_refuses_results_that_no_site_could_have_made(sent):
    with pytest.raises(Rejected, match="malformed results"):
        checked_results("east", wire.SharedResults(sent), is_private=False)


def test_the_coordinator_takes_no_result_in_a_private_run():
    assert checked_results("east", wire.SharedResults({}), is_private=True) == {}
    with pytest.raises(Rejected, match="private run"):
        checked_results("east", wire.SharedResults({"accuracy": 0.5}), is_private=True)


def test_each_line_leads_with_what_the_rows_rule_out():
    page = page_for(
        a=parity(),
        b=parity(0.81, 0.9, 0.97, "selection_ratio", tolerance=0.8, verdict="met"),
        c=parity(high=1.0) | {"is_constant": True},
        d=parity(0.0, 0.5, 0.9, "selection_ratio"),
        e={"fairness": {}},
        f={},
        g=None,
    )
    lines = {site: line.replace("not shared " * 2, "") for site, line in lines_of(page).items()}

    assert lines["a"] == (
        "Gaps above 0.080 are ruled out "
        "Demographic parity: 0.040 (0.010 to 0.080). Tolerance not shared."
    )
    assert lines["b"].startswith("Ratios below 0.810 are ruled out met Selection ratio")
    assert lines["c"].startswith("No gap is ruled out") and "one decision" in lines["c"]
    assert lines["d"].startswith("No ratio is ruled out")
    assert [lines[site] for site in "efg"] == [
        "Sets no constraint",
        "Shares nothing",
        "Has no model yet",
    ]
    assert ">1 met<" in page and ">6 with no verdict here<" in page
    plotted = re.findall(r"<span><bdi>(\w)</bdi></span>", page)
    assert plotted == ["a", "c", "b", "d"] and page.count('class="limit"') == 1
    assert 'class="range" x1="1.0%" x2="8.0%"' in page  # on an axis from 0 to 1


def test_a_site_s_words_stay_text():
    name = "<script>alert(1)</script>\u202e"
    page = page_for(**{name: parity() | {"sensitive": name}})
    assert "<script" not in page and "\u202e" not in page and page.count("&lt;script&gt;a") == 3


@needs_chromium
def test_the_page_fits_a_desktop_and_a_phone(wired, tmp_path):
    everything = disclosed(own_results(wired, "east"), EVERYTHING, CROWD, 5)
    sites = {"w" * 80: everything | {"sensitive": "x" * 200}, "بنك الجنوب": everything, "c": {}}
    (page := tmp_path / "report.html").write_text(page_for(**sites))

    for screen in screens(page, [1280, 390], ".forest svg[role=img]"):
        assert (screen["overflow"], screen["fetched"]) == (0, 0)
        assert len(screen["charts"]) == 8 and min(screen["charts"]) > 180
