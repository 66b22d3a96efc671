"""`frontier` and `compare` under differential privacy."""

import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand
from evenhand.errors import EvenhandError
from evenhand.privacy import noise
from evenhand.studies import validation
from tests.privacy.test_private_runs import seeded_noise  # noqa: F401  It applies to every test.
from tests.support import cli, federation, people, refusal, write_federation

SHORT = {"training": {"rounds": 4}}
PRIVATE = {"privacy": {"epsilon": 2.0}, **SHORT}
TWO = {"east": people(400, 0), "north": people(400, 1)}


def test_each_epsilon_is_set_between_training_alone_and_no_privacy(monkeypatch):
    plans, simulate = [], validation.simulate
    monkeypatch.setattr(
        validation, "simulate", lambda plan, *a, **k: plans.append(plan) or simulate(plan, *a, **k)
    )
    own = {
        "east": {"fairness": {"demographic_parity": 0.05, "equal_opportunity": 0.1}},
        "north": {"fairness": {}},
    }
    settings = federation(TWO, sites=own, privacy={"epsilon": 2.0, "delta": 1e-8}, **SHORT)
    steps = []
    found = evenhand.frontier(
        settings, epsilons=[8, 2], repeats=2, progress=lambda *s: steps.append(s)
    )
    assert found.points.is_empty() and steps[-1] == (8, 8)
    tried = [(plan.method, plan.privacy.epsilon) for plan in plans]
    assert tried == [("local", 2), ("fhn", 2), ("fhn", 8), ("fhn", None)] * 2
    assert {plan.privacy.delta for plan in plans} == {1e-8}

    points = found.epsilon_points
    for curve in points.partition_by("site", "constraint"):
        kinds = [("alone", 0), ("own", 2), ("tried", 8), ("no_privacy", None)]
        assert curve.select("point", "epsilon").rows() == kinds
        accuracy = curve["accuracy"].to_numpy()
        assert curve["cost"].to_numpy() == pytest.approx(accuracy[-1] - accuracy)
        assert curve["gain"].to_numpy() == pytest.approx(accuracy - accuracy[0])
    assert (points["train_gap"] <= points["tolerance"]).sum() == 2 * 4

    mean, north = points.filter(pl.col("site").is_null()), points.filter(site="north")
    east = points.filter(constraint="demographic_parity")
    halfway = (east["accuracy"] + north["accuracy"]) / 2
    assert mean["accuracy"].to_list() == pytest.approx(halfway.to_list())
    assert [table.title for table in found.tables()] == [
        "east: demographic_parity at 0.05",
        "east: equal_opportunity at 0.1",
        "north: no constraint",
        "Mean over all 2 sites",
    ]


def test_the_held_out_rows_play_no_part(monkeypatch):
    monkeypatch.setattr(noise, "with_gaussian", lambda values, deviation: values)

    def swept(label):
        sites = {name: {"test": people(200, 9).with_columns(y=label)} for name in TWO}
        settings = federation(TWO, sites=sites, fairness={}, **SHORT)
        return evenhand.frontier(settings, epsilons=[1], repeats=1).epsilon_points

    assert_frame_equal(swept(pl.col("y")), swept(1 - pl.col("y")))


def test_noise_does_not_pass_for_the_cost_of_a_tolerance():
    found = evenhand.frontier(federation(TWO, **PRIVATE), tolerances=[0.05, 0.9], repeats=2)
    own, same, loose, free = (
        rows.drop("point", "tolerance") for rows in found.points.partition_by("point", "tolerance")
    )
    assert_frame_equal(own, same)
    assert_frame_equal(loose, free)
    assert own["train_gap"].max() <= 0.05 and free["train_gap"].min() > 0.2
    assert found.epsilon_points.is_empty() and "at epsilon 2" in found.tables()[-1].note


def test_a_private_file_gets_both_sweeps_and_no_file_outlives_its_sweep(tmp_path):
    tables = {"=east": TWO["east"], "north": TWO["north"]}
    keys = {"privacy": {"epsilon": 0.7}, "sites": {"north": {"fairness": {}}}, **SHORT}
    path, out = write_federation(tmp_path, tables, **keys), tmp_path / "out"
    result = cli("frontier", path, "--out", out, "--repeats", 1)
    assert result.returncode == 0, result.stderr
    assert "0.7 (own)" in result.stdout and "are not private" in " ".join(result.stdout.split())
    assert set(pl.read_csv(out / "frontier.csv")["site"]) == {"'=east"}
    written = pl.read_csv(out / "frontier-epsilon.csv")
    assert set(written["site"]) == {None, "'=east", "north"}
    assert written.filter(site="north")["epsilon"].to_list() == [0, 0.25, 0.5, 0.7, 1, 2, 4, None]
    assert "<b>is not private</b>" in (out / "frontier.html").read_text()
    assert (out / "frontier-epsilon.png").read_bytes().startswith(b"\x89PNG")

    evenhand.frontier(federation(TWO, **SHORT), out, tolerances=[0.1], repeats=1, force=True)
    assert {file.stem for file in out.iterdir()} == {"frontier", "frontier-held-out"}


def test_a_private_file_needs_no_constraint(tmp_path):
    (tmp_path / "frontier.html").write_text("An earlier search")
    settings = federation(TWO, fairness={}, **PRIVATE)
    found = evenhand.frontier(settings, tmp_path, repeats=1, force=True)
    assert found.tables()[-1].header == ("Epsilon", "Accuracy", "Cost", "Against alone")
    assert {file.stem for file in tmp_path.iterdir()} == {"frontier-epsilon"}


def test_compare_skips_the_methods_that_cannot_honour_epsilon():
    found = evenhand.compare(federation(TWO, **PRIVATE), seeds=1, grid={"rounds": [2, 3]})
    reasons = dict(found.methods.select("method", "skipped").rows())
    ran = {method for method, reason in reasons.items() if reason is None}
    assert ran == {"local", "fhn", "fedavg", "fedavg-finish"} == set(found.grid["method"])
    assert sum("cannot honour `[privacy] epsilon`" in (why or "") for why in reasons.values()) == 6
    assert found.grid["failure"].is_null().all() and "not private" in found.tables()[-1].note


@pytest.mark.parametrize(
    ("keys", "arguments", "words"),
    [
        ({}, "frontier --epsilon 0", "--epsilon"),
        ({}, "frontier --epsilon 1 --epsilon nan", "--epsilon"),
        ({}, "frontier --epsilon 1 --method fairfed", "fairfed cannot honour"),
        ({}, "frontier --epsilon 1 --method local", "nothing leaves"),
        (PRIVATE, "frontier --method fhn-paper", "fhn-paper cannot honour"),
        ({"fairness": {}}, "frontier --epsilon 1 --tolerance 0.1", "no constraint"),
        ({"fairness": {}}, "frontier --epsilon 1 --drop-each", "no constraint"),
        (PRIVATE, "compare --grid epsilon=1,2", "frontier --epsilon"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, keys, arguments, words):
    command, *options = arguments.split()
    path, out = write_federation(tmp_path, TWO, **keys), tmp_path / "out"
    assert words in refusal(command, path, "--out", out, *options)
    assert not out.exists()


@pytest.mark.parametrize("epsilons", [[], [1, None], 1.0, "1", [True]])
def test_epsilons_are_a_list_of_numbers(epsilons):
    with pytest.raises(EvenhandError, match=r"epsilon.* must be .*number"):
        evenhand.frontier(federation(TWO), epsilons=epsilons)


@pytest.mark.parametrize(
    ("keys", "arguments"),
    [({}, "frontier --epsilon 1"), (PRIVATE, "frontier"), (PRIVATE, "compare")],
)
def test_the_missing_extra_is_named_before_any_work(tmp_path, monkeypatch, keys, arguments):
    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    monkeypatch.setattr(noise, "opendp", noise.opendp.__wrapped__)
    path, out = write_federation(tmp_path, TWO, **keys), tmp_path / "out"
    assert "`privacy` extra" in refusal(*arguments.split(), path, "--out", out)
    assert not out.exists()
