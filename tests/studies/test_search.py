"""`frontier` as the record of a search for a less discriminatory model."""

import hashlib
import re
from importlib.metadata import version

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_ratio
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.report.frontier_page import SiteRecord
from evenhand.studies import stand_ins, validation
from tests import browser
from tests.privacy.test_private_runs import seeded_noise  # noqa: F401  It applies to every test.
from tests.support import cli, federation, people, write_federation

HOSTILE = "<img src=x> مصرف"
KEYS = {
    "fairness": {"selection_ratio": 0.1},
    "favourable": 0,
    "decision": {"share": 0.3},
    "features": ["club", "skill"],
    "monotone": {"Club": "up"},
    "scale": {"club": 2.0},
    "dictionary": {"club": {"title": "Years in the club"}},
    "training": {"rounds": 2},
}


def applicants(rows, seed, *, club_tells):
    """`club` stands in for sex. Where it tells of default too, a model learns to use it."""
    rng = np.random.default_rng(seed)
    table = people(rows, seed).select("skill", "sex")
    club = rng.normal(2.0 * (table["sex"] == "male").to_numpy()).round(2)
    risk = table["skill"].to_numpy() + club_tells * (club - 1) + 0.5 * rng.normal(size=rows)
    return table.with_columns(club=club, y=(risk > 0.6).astype(int))


TRAINING = {"east": applicants(500, 0, club_tells=0.6), HOSTILE: applicants(300, 1, club_tells=0.6)}
# In the east `club` has stopped telling anything, so going without it is truly better there.
TESTS = {"east": applicants(1_500, 2, club_tells=0), HOSTILE: applicants(600, 3, club_tells=0.6)}
SITES = {name: {"test": rows} for name, rows in TESTS.items()}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """The folder that holds the federation's files and `out`, and what the command printed."""
    folder = tmp_path_factory.mktemp("search")
    path = write_federation(folder, TRAINING, sites=SITES, **KEYS)
    options = ["--drop-each", "--tolerance", 0.1, "--repeats", 1, "--seed", 3]
    result = cli("frontier", path, "--out", folder / "out", *options)
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


@pytest.fixture(scope="module")
def record(searched):
    return pl.read_csv(searched[0] / "out" / "frontier-held-out.csv")


def assert_as_trained(rows, run):
    assert rows.height
    for row in rows.iter_rows(named=True):
        site = run.results["sites"][row["site"]]
        entry = site["fairness"][row["constraint"]]
        for name in row.keys() & {"accuracy", "auc", "auc_low", "auc_high", "recall"}:
            assert row[name] == pytest.approx(site[name], abs=1e-9), name
        gaps = [row[name] for name in ("train_gap", "gap", "low", "high")]
        assert gaps == pytest.approx([entry[name] for name in ("train", "test", "low", "high")])
        if row.get("point") != "tried":
            assert row["verdict"] == entry["verdict"]


def test_the_chosen_model_is_trains_and_its_figures_are_the_libraries(record):
    run = evenhand.train(federation(TRAINING, sites=SITES, **KEYS), seed=3)
    assert_as_trained(record.filter(point="own"), run)
    row, test = record.filter(point="own", site="east").row(0, named=True), TESTS["east"]
    predicted = evenhand.predict(run, test, site="east")
    label, decided = test["y"].to_numpy(), predicted["prediction"].to_numpy()
    assert row["auc"] == pytest.approx(roc_auc_score(label, predicted["score"]), abs=1e-4)
    assert row["bad_rate"] == pytest.approx(1 - precision_score(label, decided, pos_label=0))
    assert row["recall"] == pytest.approx(recall_score(label, decided))
    assert row["share_favourable"] == pytest.approx(np.mean(decided == 0))
    ratio = demographic_parity_ratio(1 - label, 1 - decided, sensitive_features=test["sex"])
    assert row["gap"] == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("point", "changes"),
    [
        ({"point": "tried"}, {"fairness": {"selection_ratio": 0.9}}),
        ({"dropped": "club"}, {"features": ["skill"], "monotone": {}, "dictionary": {}}),
    ],
)
def test_an_alternative_is_what_train_gives_with_that_change(record, point, changes):
    run = evenhand.train(federation(TRAINING, sites=SITES, **KEYS | changes), seed=3)
    assert_as_trained(record.filter(**point), run)


def test_only_a_truly_better_model_wins_beyond_chance(record):
    without = record.filter(dropped="club")
    assert (without["stand_in"] > 0.5).all() and (without["fairer_low"] > 0).all()
    assert dict(without["site", "beyond_chance"].rows()) == {"east": True, HOSTILE: False}
    assert dict(without["site", "beats_chosen"].rows()) == {"east": True, HOSTILE: False}
    for site in record.partition_by("site"):
        assert site["point"][:3].to_list() == ["own", "tried", "unconstrained"]
        assert site["fairer_by"].to_numpy() == pytest.approx(site["gap"] - site["gap"][0])
        assert site["better_by"].to_numpy() == pytest.approx(site["bad_rate"][0] - site["bad_rate"])


def test_the_released_columns_come_first(searched):
    points = pl.read_csv(searched[0] / "out" / "frontier.csv")
    released = "site constraint point tolerance accuracy accuracy_sd cost cost_sd train_gap"
    assert points.columns[:11] == [*released.split(), "validation_gap", "constant"]
    assert ((points["auc_low"] < points["auc"]) & (points["auc"] < points["auc_high"])).all()
    # The training rows, which alone validate, still reward `club`.
    assert points.filter(dropped="club")["beats_chosen"].to_list() == [False, False]
    assert "without club" in searched[1] and "frontier.html" in searched[1]


def test_the_page_is_a_record_of_the_search(searched, record):
    page = (searched[0] / "out" / "frontier.html").read_text()
    text = " ".join(re.sub(r"(?s)<style>.*?</style>|</?(b|bdi)>", "", page).split())
    assert "beats the chosen model beyond chance at 1 of 2 sites" in text
    assert "of those decided “0”, the share whose outcome was “1”" in text
    assert "looks better than it will on new ones" in text
    assert hashlib.sha256((searched[0] / "east.csv").read_bytes()).hexdigest() in text
    assert "--seed 3 --repeats 1 --tolerance 0.1 --drop-each" in text
    assert f"Evenhand {version('evenhand')}" in text
    assert text.count('<tr class="sure">') == record["beyond_chance"].sum()
    assert text.count('<td data-label="Verdict">') == record.height
    assert not re.search(r"<img|<script|https?:", page)


def test_the_page_names_the_cheapest_model_that_is_met_where_the_chosen_is_not():
    def cheapest(*verdicts):
        rows = [
            {"verdict": verdict, "better_by": -place, "constant": place == 1}
            for place, verdict in enumerate(verdicts)
        ]
        return SiteRecord(None, [rows]).cheapest_met

    assert cheapest("inconclusive", "met", "violated", "met", "met")["better_by"] == -3
    assert cheapest("met", "met", "met") is None and cheapest("violated", "met") is None


@browser.needs_chromium
def test_the_page_fits_a_phone_and_a_desk(searched):
    for screen in browser.screens(searched[0] / "out" / "frontier.html", [390, 1280], ".scatter"):
        assert screen["overflow"] <= 0 and screen["fetched"] == 0
        assert len(screen["charts"]) == 2 and min(screen["charts"]) > 300


def test_a_site_keeps_its_clear_stand_in_among_many_sites_weak_ones():
    common = {f"x{n}": 0.2 - n / 100 for n in range(9)}
    strengths = {f"s{n}": dict([*common.items()][n % 7 :]) for n in range(45)}
    strengths["last"] = {"postcode": 0.4, "unrelated": 0.0}
    dropped = stand_ins.columns_to_drop(strengths)
    assert dropped[0] == "postcode" and len(dropped) == 6 and "unrelated" not in dropped


def test_a_column_that_a_site_cannot_go_without_costs_no_other_result(tmp_path):
    tables = {"east": TRAINING["east"], "west": TRAINING[HOSTILE].drop("skill")}
    tables["east"] = tables["east"].with_columns(skill=pl.col("skill") + pl.col("club"))
    keys = {"interactions": [["club", "skill"]], "decision": {"cost_ratio": 3}}
    settings = federation(tables, mitigation="none", training={"rounds": 2}, **keys)
    found = evenhand.frontier(settings, drop_each=True, repeats=1)
    assert found.points["dropped"].to_list() == [None, None, "skill"] * 2
    assert found.held_out["stand_in"].is_null().to_list() == [True, True, False, True, True, True]
    assert "No model could be trained without 'club'" in found.tables()[-1].note
    east = found.held_out.filter(site="east")
    positives = tables["east"]["y"].mean()
    errors, misses = 1 - east["accuracy"], (1 - east["recall"]) * positives
    assert east["error_cost"].to_numpy() == pytest.approx(errors + 2 * misses, abs=0.01)
    found.save(tmp_path)
    assert "No model could be trained without" in (tmp_path / "frontier.html").read_text()


def surveyed(**keys):
    """One site with weights that matter, and four times as many rows with no outcome."""

    def weighted(rows, seed):
        return people(rows, seed).with_columns(w=pl.when(pl.col("skill") > 0).then(3).otherwise(1))

    sites = {"east": {"unlabelled": weighted(1_600, 1).drop("y")}}
    keys |= {"fairness": {"demographic_parity": 0.1, "equal_opportunity": 0.3}}
    return federation(
        {"east": weighted(400, 0)}, sites=sites, weight="w", training={"rounds": 2}, **keys
    )


def test_weights_and_unlabelled_rows_count_as_in_train():
    run = evenhand.train(surveyed())
    found = evenhand.frontier(surveyed(), tolerances=[0.999], repeats=1).held_out
    assert_as_trained(found.filter(point="own"), run)
    assert_as_trained(evenhand.compare(surveyed(), methods="fhn", seeds=1).runs[2:], run)
    # A tolerance that binds nothing is judged on the same rows as no constraint.
    loose, free = (found.filter(point=point) for point in ("tried", "unconstrained"))
    for name in ("gap", "high", "train_gap", "fairer_high"):
        assert free[name].to_list() == pytest.approx(loose[name].to_list())


def test_validation_judges_on_steering_rows_alone():
    # A private run is the harder case, since it numbers a site's rows afresh.
    settings = load_federation(surveyed(privacy={"epsilon": 2.0}))
    holdings = prepare(settings, 0)
    split = validation.split(holdings, {}, 0)
    real, (site,) = holdings.sites[0].unlabelled, split.sites
    parts = (site.unlabelled.steering, site.unlabelled.judging)
    assert sorted(np.concatenate([rows.source for rows in parts])) == sorted(real.steering.source)
    for constrained in (True, False):
        trained, _ = validation.train(settings.plan(), split, constrained=constrained)
        judging = trained.sites[0].data.unlabelled.judging
        assert np.array_equal(judging.weight, parts[1].weight) and len(judging) == 133
