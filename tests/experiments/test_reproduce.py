import json

import polars as pl
import pytest

from evenhand.experiments import fairfed_table, reproduction
from evenhand.experiments.trials import Presentation
from evenhand.report.study_tables import Table
from tests.support import cli, refusal


@pytest.mark.parametrize(
    ("experiment", "published", "charts"),
    [
        ("fhn-table2", "(0.792)", 1),
        ("fhn-table4", "(0.780)", 2),
        ("fhn-figure3", "within ±0.0504", 1),
        ("fairfed", "(-0.176)", 1),
    ],
)
def test_quick_prints_ours_beside_the_published(
    public_data, tmp_path, experiment, published, charts
):
    result = cli("reproduce", experiment, "--quick", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "quick check, not a reproduction" in " ".join(result.stdout.split())
    assert "Reproducing" in result.stderr
    assert published in (tmp_path / f"{experiment}.md").read_text(encoding="utf-8")
    assert [png.read_bytes()[:4] for png in tmp_path.glob("*.png")] == [b"\x89PNG"] * charts
    accuracy = pl.read_csv(tmp_path / f"{experiment}.csv").select("^(members_)?.*accuracy$")
    assert accuracy.max_horizontal().is_between(0.2, 1).all()


class Counting:
    """An experiment that trains nothing, and can be stopped after some trials."""

    SEEDS = 2

    def __init__(self):
        self.ran, self.stop_after = [], None

    def cases(self, quick):
        return [{"case": 1}, {"case": 2}]

    def run(self, trial, quick):
        if len(self.ran) == self.stop_after:
            raise KeyboardInterrupt
        self.ran.append((trial["case"], trial["seed"]))
        return [{"value": 10 * trial["case"] + trial["seed"], "gap": float("nan")}]

    def present(self, runs):
        return Presentation([Table("Values", ["Value"], [[str(v)] for v in runs["value"]])], {})


@pytest.fixture
def counting(monkeypatch):
    experiment = Counting()
    monkeypatch.setitem(reproduction._EXPERIMENTS, "fairfed", experiment)
    return experiment


def test_a_stopped_run_resumes_without_repeating_a_trial(counting, tmp_path):
    counting.stop_after = 3
    stopped = cli("reproduce", "fairfed", "--out", tmp_path)
    assert stopped.returncode != 0
    assert "--resume" in stopped.stderr
    assert "--resume" in refusal("reproduce", "fairfed", "--out", tmp_path)
    counting.stop_after = None
    assert cli("reproduce", "fairfed", "--out", tmp_path, "--resume").returncode == 0
    assert counting.ran == [(1, 0), (2, 0), (1, 1), (2, 1)]
    written = pl.read_csv(tmp_path / "fairfed.csv")
    assert written["value"].to_list() == [10, 20, 11, 21]
    assert written["gap"].null_count() == 4


def test_resuming_with_other_seeds_runs_only_what_is_missing(counting, tmp_path):
    for seeds, rows in ((1, 2), (3, 6), (2, 4)):
        (table,) = reproduction.reproduce("fairfed", tmp_path, seeds=seeds, resume=True)
        assert len(table.rows) == rows
    assert len(counting.ran) == 6
    reproduction.reproduce("fairfed", tmp_path, seeds=1, force=True)
    assert len(counting.ran) == 8


def test_saved_trials_that_do_not_fit_are_refused_and_kept(counting, tmp_path):
    reproduction.reproduce("fairfed", tmp_path, quick=True)
    saved = tmp_path / "fairfed.json"
    assert "--quick" in refusal("reproduce", "fairfed", "--out", tmp_path, "--resume")
    assert len(json.loads(saved.read_bytes())["trials"]) == 2
    saved.write_text("{")
    assert "damaged" in refusal("reproduce", "fairfed", "--out", tmp_path, "--resume")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fhn-tabel2"], "fhn-table2"),
        (["fairfed", "--seeds", "0"], "--seeds"),
        (["fairfed", "--resume", "--force"], "Give one"),
    ],
)
def test_mistakes_are_refused(tmp_path, arguments, words):
    assert words in refusal("reproduce", *arguments, "--out", tmp_path)


def test_the_best_local_mitigation_is_picked_on_training_rows():
    figures = {"reweighing": (0.01, 0.3), "fairbatch": (0.2, 0.0)}
    runs = pl.DataFrame(
        case | {"mitigation": name, "train_gap": train, "gap": gap, "signed_gap": gap}
        for case in fairfed_table.cases(quick=True)
        for name, (train, gap) in figures.items()
    ).with_columns(accuracy=0.8)
    absolute = fairfed_table.present(runs).tables[-1]
    assert ["Local / best", "0.300"] in absolute.rows
