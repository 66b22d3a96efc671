import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand
from evenhand.errors import EvenhandError
from evenhand.studies import method_comparison, validation
from tests.support import SITES, cli, federation, people, refusal, write_federation

SHORT = {"training": {"rounds": 4}}
MIXED = {"east": {"fairness": {"equalized_odds": 0.05}}}


@pytest.fixture(scope="module")
def compared():
    steps = []
    found = evenhand.compare(
        federation(sites=MIXED, **SHORT),
        methods=["fhn", "fedavg", "fairfed"],
        seeds=2,
        progress=lambda *step: steps.append(step),
    )
    return found, steps


def test_a_run_is_what_train_gives_under_that_seed(compared):
    run = evenhand.train(federation(sites=MIXED, **SHORT), seed=1)
    for row in compared[0].runs.filter(method="fhn", seed=1).iter_rows(named=True):
        site = run.results["sites"][row["site"]]
        entry = site["fairness"][row["constraint"]]
        assert (row["accuracy"], row["gap"]) == (site["accuracy"], entry["test"])
        assert row["excess"] == pytest.approx(max(entry["test"] - 0.05, 0))


def test_gain_is_against_training_alone_under_the_same_seed(compared):
    runs = compared[0].runs
    accuracy = {key[:3]: key[3] for key in runs.select("method", "seed", "site", "accuracy").rows()}
    assert len(accuracy) == 3 * 2 * len(SITES)
    for method, seed, site, gain in runs.select("method", "seed", "site", "gain").rows():
        assert gain == pytest.approx(accuracy[method, seed, site] - accuracy["local", seed, site])


def test_spread_is_over_seeds(compared):
    first, second = compared[0].runs.filter(method="fedavg", site="north")["accuracy"]
    row = compared[0].sites.filter(method="fedavg", site="north").row(0, named=True)
    assert row["accuracy"] == pytest.approx((first + second) / 2)
    assert row["accuracy_sd"] == pytest.approx(abs(first - second) / 2**0.5)


def test_plain_averaging_is_judged_on_the_constraints_that_it_ignores(compared):
    excess = dict(compared[0].methods.select("method", "excess").rows())
    assert excess["fedavg"] > excess["fhn"] + 0.05


def test_a_method_that_cannot_run_is_listed_with_the_reason(compared):
    found, steps = compared
    ((method, reason),) = found.methods.drop_nulls("skipped").select("method", "skipped").rows()
    assert method == "fairfed"
    assert "track" in reason
    assert (steps[0], steps[-1]) == ((0, 6), (6, 6))


def test_a_method_that_fails_midway_does_not_cost_the_others(monkeypatch):
    simulate, steps = method_comparison.simulate, []

    def failing(plan, *arguments, **options):
        if plan.method == "fedavg" and plan.seed == 1:
            raise EvenhandError("Training diverged.")
        return simulate(plan, *arguments, **options)

    monkeypatch.setattr(method_comparison, "simulate", failing)
    found = evenhand.compare(
        federation(**SHORT), methods="fedavg", seeds=3, progress=lambda *step: steps.append(step)
    )
    assert found.methods.select("method", "skipped").rows() == [
        ("local", None),
        ("fedavg", "Training diverged."),
    ]
    assert found.runs["method"].unique().to_list() == ["local"]
    assert steps[-1] == (6, 6)


def with_test_rows(flipped):
    tests = {name: people(200, seed=50 + i) for i, name in enumerate(SITES)}
    if flipped:
        tests = {name: rows.with_columns(y=1 - pl.col("y")) for name, rows in tests.items()}
    return federation(sites={name: {"test": rows} for name, rows in tests.items()}, **SHORT)


def test_a_grid_is_judged_without_the_test_rows():
    grid = {"learning_rate": [1e-7, 0.5]}
    plain, flipped = (
        evenhand.compare(with_test_rows(flip), methods=["fedavg"], seeds=1, grid=grid)
        for flip in (False, True)
    )
    assert_frame_equal(plain.grid, flipped.grid)
    assert plain.methods["accuracy"].to_numpy() == pytest.approx(1 - flipped.methods["accuracy"])
    for tried in plain.grid.partition_by("method"):
        merit = tried["accuracy"] - tried["excess"]
        assert tried["chosen"].arg_true().to_list() == [merit.arg_max()]
    (rate,) = plain.grid.filter("chosen", method="fedavg")["learning_rate"]
    settings = with_test_rows(False) | {"training": {"rounds": 4, "learning_rate": rate}}
    direct = evenhand.compare(settings, methods=["fedavg"], seeds=1)
    assert_frame_equal(*(c.runs.filter(method="fedavg").drop("gain") for c in (plain, direct)))


def test_a_grid_point_that_fails_is_recorded_and_not_chosen(monkeypatch):
    simulate = validation.simulate

    def failing(plan, *arguments, **options):
        if plan.training.rounds == 2:
            raise EvenhandError("Training diverged.")
        return simulate(plan, *arguments, **options)

    monkeypatch.setattr(validation, "simulate", failing)
    grid = evenhand.compare(federation(), methods=["local"], seeds=1, grid={"rounds": [2, 3]}).grid
    assert grid.select("rounds", "failure", "chosen").rows() == [
        (2, "Training diverged.", False),
        (3, None, True),
    ]


def test_the_command_runs_every_method_and_keeps_names_as_text(tmp_path):
    names = ["=cmd()", "[red]$x$[/red]", "free"]
    tables = {name: people(seed=seed) for seed, name in enumerate(names)}
    path = write_federation(tmp_path, tables, sites={"free": {"fairness": {}}}, **SHORT)
    out = tmp_path / "out"
    result = cli("compare", path, "--out", out, "--seeds", 1)
    assert result.returncode == 0, result.stderr
    assert "[red]$x$[/red]: demographic_parity at 0.05" in result.stdout
    assert "free: no constraint" in result.stdout
    assert "Best for each site" in result.stdout
    methods = pl.read_csv(out / "methods.csv")
    assert methods.height == 10
    assert {"fhn", "fedavg-finish"} <= set(methods.filter(pl.col("seconds") > 0)["method"])
    assert "'=cmd()" in pl.read_csv(out / "sites.csv")["site"]
    for chart in ("methods.png", "sites.png"):
        assert (out / chart).read_bytes().startswith(b"\x89PNG")
    assert "--force" in refusal("compare", path, "--out", out)


def test_a_site_with_one_group_has_an_undefined_gap_not_zero():
    tables = {"both": people(), "women": people(seed=1, women=1.0)}
    found = evenhand.compare(federation(tables, **SHORT), methods=["local"], seeds=1)
    assert found.sites.filter(site="women").select("gap", "excess").row(0) == (None, None)
    (table,) = (table for table in found.tables() if table.title.startswith("women"))
    assert "undefined" in table.rows[0]


def test_a_gap_that_cannot_be_pooled_is_explained_not_tabled():
    sites = {"east": {"favourable": 0, "fairness": {"selection_ratio": 0.8}}}
    found = evenhand.compare(federation(sites=sites, **SHORT), methods=["local"], seeds=1)
    tables = {table.title: table for table in found.tables()}
    pooled = tables["All sites' held-out rows together"]
    assert pooled.header == ["Method", "Accuracy"]
    assert "demographic_parity, selection_ratio" in pooled.note
    assert "Ratio" in tables["east: selection_ratio at 0.8"].header


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--method", "fedavgg"], "fedavg"),
        (["--seeds", "0"], "--seeds"),
        (["--grid", "rounds"], "learning_rate=0.01,0.1"),
        (["--grid", "learning_rat=0.1"], "learning_rate"),
        (["--grid", "rounds=many"], "rounds"),
        (["--grid", "model=tree"], "logistic"),
        (["--site", "nort"], "north"),
    ],
)
def test_mistakes_are_refused(tmp_path, options, words):
    assert words in refusal("compare", write_federation(tmp_path), "--out", tmp_path, *options)
