import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand
from evenhand.config import load_federation
from evenhand.constraints.bounds import tolerances
from evenhand.dataset.prepare import prepare
from evenhand.studies import validation
from tests.support import SITES, cli, federation, people, refusal, write_federation

SHORT = {"training": {"rounds": 4}}


def swept(flip_test_labels):
    tests = {name: people(200, seed=50 + i) for i, name in enumerate(SITES)}
    label = 1 - pl.col("y") if flip_test_labels else pl.col("y")
    sites = {name: {"test": rows.with_columns(y=label)} for name, rows in tests.items()}
    return evenhand.frontier(federation(sites=sites, **SHORT), tolerances=[0.2, 0.01], repeats=2)


@pytest.fixture(scope="module")
def points():
    return swept(False).points


def test_each_tolerance_holds_on_the_training_rows(points):
    assert points.filter(site="east").select("point", "tolerance").rows() == [
        ("own", 0.05),
        ("tried", 0.01),
        ("tried", 0.2),
        ("unconstrained", 1.0),
    ]
    assert (points["train_gap"] <= points["tolerance"] + 1e-9).all()
    assert points.filter(point="unconstrained")["train_gap"].min() > 0.2


def test_cost_is_the_accuracy_lost_against_no_constraint(points):
    for site in points.partition_by("site"):
        (free,) = site.filter(point="unconstrained")["accuracy"]
        assert site["cost"].to_numpy() == pytest.approx(free - site["accuracy"].to_numpy())
    tight, loose = (points.filter(tolerance=tolerance)["cost"].mean() for tolerance in (0.01, 0.2))
    assert tight > loose


def test_the_test_rows_play_no_part(points):
    assert_frame_equal(points, swept(True).points)


def test_validation_rows_are_training_rows_and_keep_units_whole():
    rows = people().with_columns(person=pl.int_range(pl.len()) // 5)
    holdings = prepare(load_federation(federation({"one": rows}, unit="person", guarantee=0.95)), 0)
    (site,), (split,) = holdings.sites, validation.split(holdings, {}, 0).sites
    assert sorted([*split.train.source, *split.test.source]) == sorted(site.train.source)
    assert not set(split.train.unit) & set(split.test.unit)
    assert split.reserved is None
    (other,) = validation.split(holdings, {}, 0, repeat=1).sites
    assert set(other.test.source) != set(split.test.source)


@pytest.mark.parametrize("by", [None, "day"])
def test_a_holdout_in_time_validates_on_the_latest_training_rows(by):
    days = np.random.default_rng(0).permutation(1_200)
    tables = {
        "a": people().with_columns(day=days[:600]),
        "b": people().with_columns(day=days[600:]),
    }
    settings = load_federation(federation(tables, holdout={"last": 0.2, "by": by}))
    holdings, time = prepare(settings, 0), days if by else np.arange(1_200)
    times = validation.training_times(settings, holdings)
    for site in validation.split(holdings, times, 0).sites:
        assert (len(site.train), len(site.test)) == (360, 120)
        assert time[site.train.source].max() < time[site.test.source].min()


GUARANTEED = {"guarantee": 0.9, "fairness": {"demographic_parity": 0.15}, **SHORT}


@pytest.fixture
def trained_on(monkeypatch):
    """Each run that a study validates, as its plan and its first site."""
    runs, simulate = [], validation.simulate

    def recording(plan, holdings, **options):
        runs.append((plan, holdings.sites[0]))
        return simulate(plan, holdings, **options)

    monkeypatch.setattr(validation, "simulate", recording)
    return runs


def test_a_guarantee_costs_its_margin_and_half_of_the_rows(trained_on):
    settings = federation({"one": people(8_000)}, **GUARANTEED)
    found = evenhand.frontier(settings, tolerances=[0.15], repeats=1)
    real = evenhand.train(settings).results["sites"]["one"]["fairness"]["demographic_parity"]
    assert real["train"] < 0.11
    assert found.points["train_gap"][:2].to_list() == pytest.approx([real["train"]] * 2, abs=0.015)
    assert "guarantee" in found.tables()[-1].note

    (site,) = prepare(load_federation(settings), 0).sites
    own, _, free = (one for _, one in trained_on if one.test.source[0] in site.train.source)
    assert tolerances(own, "sex") == tolerances(site, "sex")
    assert (len(own.train), len(free.train), free.settings.fairness) == (1_200, 2_400, {})
    assert {*free.train.source, *free.test.source} == set(site.train.source) > set(own.train.source)


def test_a_grid_is_validated_with_the_margin_of_a_guarantee(trained_on):
    settings = federation({"one": people(8_000)}, **GUARANTEED)
    evenhand.compare(settings, methods=["local"], seeds=1, grid={"local_steps": [12, 24]})
    (site,) = prepare(load_federation(settings), 0).sites
    assert tolerances(site, "sex")["demographic_parity"] < 0.11
    assert [tolerances(one, "sex") for _, one in trained_on] == [tolerances(site, "sex")] * 2


def test_the_unconstrained_point_is_free_of_every_mitigation():
    def free_point(**keys):
        settings = federation(use_sensitive=True, **keys, **SHORT)
        points = evenhand.frontier(settings, tolerances=[0.1], repeats=1).points
        return points.filter(point="unconstrained", site="east").select(
            "accuracy", "auc", "^.*_gap$"
        )

    sites = {"east": {"mitigation": "thresholds"}, "south": {"mitigation": "reweighing"}}
    assert_frame_equal(free_point(sites=sites), free_point())


def test_the_command_sweeps_a_ratio_and_names_the_sites_left_out(tmp_path):
    sites = {
        "east": {"fairness": {"selection_ratio": 0.8}, "favourable": 1},
        "south": {"mitigation": "reweighing"},
    }
    path, out = write_federation(tmp_path, sites=sites, **SHORT), tmp_path / "out"
    result = cli("frontier", path, "--out", out, "--tolerance", 0.1, "--repeats", 1)
    assert result.returncode == 0, result.stderr
    assert "south" in result.stdout.rpartition("Left")[2]
    written = pl.read_csv(out / "frontier.csv")
    assert set(written["site"]) == {"east", "north"}
    east = written.filter(site="east")
    assert east["tolerance"].to_list() == [0.8, 0.9, 0.0]
    assert (east["train_gap"] >= east["tolerance"] - 1e-9).all()
    assert (out / "frontier.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in refusal("frontier", path, "--out", out)


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({}, ["--tolerance", "5"], "--tolerance"),
        ({}, ["--tolerance", "nan"], "--tolerance"),
        ({}, ["--repeats", "0"], "--repeats"),
        ({}, ["--method", "fedavg"], "depends on a tolerance"),
        ({"mitigation": "fairrep"}, [], "use_sensitive"),
        ({"fairness": {}}, [], "no constraint"),
    ],
)
def test_mistakes_are_refused(tmp_path, keys, options, words):
    path = write_federation(tmp_path, **keys)
    assert words in refusal("frontier", path, "--out", tmp_path / "out", *options)
