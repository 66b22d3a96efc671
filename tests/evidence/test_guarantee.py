"""The guarantee through real training. Its rate over many trials is in benchmarks/guarantee.py."""

import numpy as np
import polars as pl
import pytest

import evenhand
from benchmarks.guarantee import population, trials
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.fairness.tally import tally
from tests.evidence.builders import check_tallies


def test_reserved_and_held_out_rows_do_not_shape_the_model():
    people = population().head(2500)
    settings = {"label": "y", "sensitive": ["female"], "guarantee": 0.95}
    settings |= {"fairness": {"demographic_parity": 0.1}}

    def federation(rows):
        return settings | {"sites": {"bank": {"data": rows}}}

    (site,) = prepare(load_federation(federation(people)), 0).sites
    unseen = pl.Series(~np.isin(np.arange(people.height), site.train.source))
    moved = people.with_columns(pl.col("income") - 3 * (pl.col("female") & unseen))
    first, second = (evenhand.train(federation(rows)) for rows in (people, moved))
    scores = [run.model("bank").predict_proba(people) for run in (first, second)]
    np.testing.assert_array_equal(*scores)
    checks = [run.results["sites"]["bank"]["guarantee"] for run in (first, second)]
    assert checks[0]["rows"] == 1000
    assert checks[0]["fairness"] != checks[1]["fairness"]


def test_most_sites_with_rows_enough_get_a_guarantee_that_is_true():
    given, broken = trials(population(), "demographic_parity", 0.15, 2000, 30)
    assert given.sum() >= 18
    assert (given & broken).sum() <= 2


def one_bank(people, fairness, **keys):
    settings = {"label": "y", "favourable": True, "sensitive": ["female"], "fairness": fairness}
    return settings | {"guarantee": 0.95, "sites": {"bank": {"data": people}}} | keys


def prepared(people, fairness, **keys):
    (site,) = prepare(load_federation(one_bank(people, fairness, **keys)), 0).sites
    return site


def test_a_site_with_too_few_rows_trains_as_if_it_had_not_asked():
    people, fairness = population().head(500), {"demographic_parity": 0.05}
    asked, plain = (evenhand.train(one_bank(people, fairness, guarantee=c)) for c in (0.95, None))
    scores = [run.model("bank").predict_proba(people) for run in (asked, plain)]
    np.testing.assert_array_equal(*scores)

    site = asked.results["sites"]["bank"]
    assert site["rows"] == {"train": 400, "test": 100, "reserved": 0}
    assert site["guaranteed"] is False and site["guarantee"]["finding"] == "too few rows"
    assert site["guarantee"]["fairness"]["demographic_parity"] == {"reserved": None, "bound": None}
    (warning,) = (text for text in site["warnings"] if text.startswith("No guarantee"))
    assert "no row was reserved" in warning and f"{site['guarantee']['rows_wanted']:,}" in warning
    report = asked.report()
    assert "not guaranteed" in report and "no row was reserved" in report
    assert "reserved for the guarantee" not in report and "on the reserved rows" not in report


@pytest.mark.parametrize(
    "fairness", [{"demographic_parity": 0.05}, {"equalized_odds": 0.1}, {"selection_ratio": 0.9}]
)
def test_rows_are_kept_only_where_a_fair_model_would_fail_and_those_wanted_suffice(fairness):
    people, random = population(), np.random.default_rng(0)

    def share_passing(reserved):
        """Of a model that gets one label in five wrong, and a label that ignores the group."""
        findings = []
        for _ in range(100):
            female, label, wrong = random.random((3, reserved)) < [[0.4], [0.45], [0.2]]
            counted = tally("female", ("no", "yes"), female.astype(int), label, label ^ wrong)
            findings.append(check_tallies(fairness, 0.95, [counted]).finding)
        return findings.count("passed") / len(findings)

    sites = [prepared(people.head(rows), fairness) for rows in 50 * 2 ** np.arange(8)]
    largest = [site for site in sites if site.reserved is None][-1]
    assert share_passing(len(largest.train) // 2) <= 0.02
    wanted = largest.too_few_to_reserve.rows_wanted
    assert share_passing(wanted) >= 0.8
    assert len(prepared(people.head(wanted * 5 // 2), fairness).reserved) == wanted


def test_a_tiny_group_or_few_people_leave_too_few_among_many_rows():
    people, fairness = population().head(5000).with_row_index(), {"demographic_parity": 0.1}
    assert prepared(people, fairness).reserved is not None
    few_women = people.filter(~pl.col("female") | (pl.col("index") < 50))
    assert prepared(few_women, fairness).reserved is None
    repeated = people.with_columns(person=pl.col("index") % 20 * 2 + pl.col("female"))
    assert prepared(repeated, fairness, unit="person").reserved is None


def test_a_column_of_one_group_reserves_nothing_and_is_named():
    people = population().head(2500).with_columns(race=pl.lit("a"))
    keys = {"sensitive": ["female", "race"], "intersect": False}
    run = evenhand.train(one_bank(people, {"demographic_parity": 0.2}, **keys))
    site = run.results["sites"]["bank"]
    assert site["rows"]["reserved"] == 0 and "rows_wanted" not in site["guarantee"]
    assert any("No guarantee" in text and "'race'" in text for text in site["warnings"])
