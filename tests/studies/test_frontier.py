import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand
from evenhand.api import validation
from evenhand.config import load_federation
from evenhand.data.prepare import prepare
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
    (site,), (split,) = holdings.sites, validation.stand_in(holdings, 0).sites
    assert sorted([*split.train.source, *split.test.source]) == sorted(site.train.source)
    assert not set(split.train.unit) & set(split.test.unit)
    assert split.reserved is None
    (other,) = validation.stand_in(holdings, 0, repeat=1).sites
    assert set(other.test.source) != set(split.test.source)


def test_a_holdout_in_file_order_validates_on_the_latest_training_rows():
    holdings = prepare(load_federation(federation(holdout={"last": 0.2})), 0)
    for site in validation.stand_in(holdings, 0).sites:
        assert site.train.source.max() < site.test.source.min()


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
