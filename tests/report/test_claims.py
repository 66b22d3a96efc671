"""The report's sentences claim no more, and no less, than the figures show."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.api.run import finished_run
from evenhand.fairness.definitions import RATES, SHARE_SELECTED
from evenhand.fairness.tally import Tally
from evenhand.report.cost_view import levelling_down, moves
from evenhand.report.html import render
from evenhand.report.vocabulary import Vocabulary
from tests.evidence.builders import Site
from tests.report.test_html import Page, stored, with_training_gap
from tests.support import cli, federation, people

WORDS = Vocabulary("“yes”", "“no”")
QUICK = {"training": {"rounds": 2}}


def selecting(name, *selected):
    """Groups of 100 people, all of whom have the favourable label."""
    return Tally(name, ("a", "b"), np.array([[[0, 0], [100 - n, n]] for n in selected]))


def test_nobody_is_said_to_be_better_off_only_if_no_column_shows_a_gain():
    by_sex = moves(selecting("sex", 60, 40), selecting("sex", 50, 40), RATES[:2])
    by_race = moves(selecting("race", 70, 30), selecting("race", 55, 35), RATES[:2])
    assert "none better off" in levelling_down(by_sex, [SHARE_SELECTED], WORDS)
    both = levelling_down(by_sex + by_race, [SHARE_SELECTED], WORDS)
    assert "share decided “yes” by “sex”" in both and "none better off" not in both
    assert levelling_down(by_race, [SHARE_SELECTED], WORDS) == ""


@pytest.mark.parametrize(
    ("favourable", "named"), [(None, "“<30” or “>30”"), ("NO", "“NO” or “moved”")]
)
def test_a_class_of_several_values_is_named_whole(favourable, named, tmp_path):
    table = people()
    labels = np.array(["NO", "NO", "moved", "<30", ">30", ">30"])
    table = table.with_columns(y=labels[3 * table["y"].to_numpy() + np.arange(600) % 3])
    keys = {"positive": ["<30", ">30"], "favourable": favourable, **QUICK}
    text = Page(evenhand.train(federation({"north": table}, **keys)).report()).text
    assert f"people get the decision y = {named} equally often" in text
    assert "push toward y = “<30” or “>30”" in text
    table.write_csv(tmp_path / "log.csv")
    options = ["--prediction", "y", "--sensitive", "sex", "--fairness", "demographic_parity=0.1"]
    options += [
        "--positive",
        "<30",
        "--positive",
        ">30",
        *["--favourable", "NO"] * bool(favourable),
    ]
    assert f"Verdict on {named}" in cli("audit", tmp_path / "log.csv", *options).stdout


def test_each_column_of_an_intersection_has_its_own_stand_ins():
    table = people(2000)
    agrees = np.random.default_rng(1).random(2000) < 0.72
    job = np.where((table["sex"] == "female").to_numpy() == agrees, "nurse", "driver")
    table = table.with_columns(job=job + pl.Series(np.arange(2000) % 4).cast(pl.String).to_numpy())
    run = evenhand.train(federation({"north": table}, sensitive=["sex", "race"], **QUICK))
    proxies = finished_run(run).details.sites["north"].proxies
    # Of two even groups, Cramér's V is the correlation: 2 × 0.72 − 1.
    assert dict(proxies["sex"])["job"] == pytest.approx(0.44, abs=0.05)
    assert dict(proxies["race & sex"])["job"] < 0.3
    text = Page(run.report()).text
    assert re.search("“job”[^.]* can stand in for “sex”", text)
    assert "No stand-in for “race” reaches" in text


def test_the_rows_are_not_blamed_for_a_miss_in_training():
    found, _ = stored({"north": Site(200), "south": Site(200)})
    for name, site in found.sites.items():
        found.sites[name] = with_training_gap(site, 0.2)
    text = Page(render(found)).text
    assert "misses this on its own training rows" in text and "few rows to tell" not in text


@pytest.mark.parametrize("basis", ["retrained", "refitted"])
def test_a_partly_constrained_baseline_is_not_called_unconstrained(basis):
    found, details = stored({"north": Site()})
    north = details.sites["north"]
    details.sites["north"] = replace(north, unconstrained=replace(north.unconstrained, basis=basis))
    text = Page(render(found, details)).text
    assert ("model with no constraint" in text) == (basis == "retrained")
    assert ("may understate the cost" in text) == (basis == "refitted")
