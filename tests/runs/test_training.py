"""Starting, stopping, resuming and replacing a run."""

import errno
import io
import os
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest
from rich.console import Console

import evenhand
from evenhand.cli import progress
from evenhand.runs import checkpointing
from evenhand.runtime.stages import watched_by
from evenhand.store import folder as folder_module
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, REPORT, UNFINISHED, RunFolder
from tests.support import cli, refusal, write_federation

SIX_ROUNDS = {"training": {"rounds": 6}}
# Constraints shape the rounds of the first, and the second keeps rows from them.
TRAINED_TWICE = [
    {"method": "fair-fedavg"},
    {"guarantee": 0.9, "fairness": {"demographic_parity": 0.25}},
]


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def settings(tmp_path):
    return write_federation(tmp_path / "data", **SIX_ROUNDS)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    evenhand.train(write_federation(folder, **SIX_ROUNDS), folder / "run")
    return files(folder / "run")


def interrupt(settings, out, at=3, **options):
    def press_ctrl_c(done, total):
        if done == at:
            os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            evenhand.train(settings, out, progress=press_ctrl_c, **options)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("stop", [3, 6])
def test_a_resumed_run_equals_an_unbroken_one(settings, unbroken, tmp_path, stop):
    out, rounds = tmp_path / "run", []
    interrupt(settings, out, stop)
    with pytest.raises(evenhand.EvenhandError, match="unfinished"):
        evenhand.load(out)
    assert "--resume" in refusal("train", settings, "--out", out)
    evenhand.train(settings, out, resume=True, progress=lambda done, _: rounds.append(done))
    assert rounds == list(range(stop, 7))
    assert files(out) == unbroken


@pytest.mark.parametrize("keys", TRAINED_TWICE, ids=str)
def test_a_run_stopped_in_its_baseline_resumes_from_there(keys, tmp_path):
    settings = write_federation(tmp_path / "data", **SIX_ROUNDS, **keys)
    unbroken = files(evenhand.train(settings, tmp_path / "unbroken").path)

    class Watcher:
        def __init__(self, stop_at=None):
            self.stop_at, self.stage, self.rounds = stop_at, "", []

        def begin(self, stage):
            self.stage = stage

        def advance(self, done, total, unit):
            if "no constraints" in self.stage and total == 6:
                self.rounds.append(done)
                if done == self.stop_at:
                    os.kill(os.getpid(), signal.SIGINT)

    with watched_by(Watcher(stop_at=4)):
        interrupt(settings, out := tmp_path / "run", at=None)
    interrupt(settings, out, at=6, resume=True)
    with watched_by(watcher := Watcher()):
        evenhand.train(settings, out, resume=True)
    assert watcher.rounds == [4, 5, 6]
    assert files(out) == unbroken


@pytest.mark.parametrize("keys", [{}, TRAINED_TWICE[1]], ids=str)
def test_a_log_names_each_stage_after_the_last_round(keys, tmp_path, monkeypatch):
    settings = write_federation(tmp_path / "data", **SIX_ROUNDS, **keys)
    train = ["train", settings, "--out", tmp_path / "run", "--force"]
    lines = cli(*train).stderr.splitlines()
    stages = [
        "Finishing each site's model",
        "Training each site alone, to compare",
        *(["Training with no constraints, to compare"] if keys else []),
        "Judging the models",
        "Writing the report",
    ]
    assert lines[lines.index("Training: 6/6 rounds") + 1 :][: len(stages)] == stages
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert "Finishing each site's model: 2/3 sites" in cli(*train).stderr


def test_a_terminal_shows_the_stages_too(settings, tmp_path, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(progress, "err", Console(file=screen, force_terminal=True, _environ={}))
    cli("train", settings, "--out", tmp_path / "run")
    assert "Finishing each site's model" in screen.getvalue()
    assert "Writing the report" in screen.getvalue()


def test_progress_is_saved_as_time_passes(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointing, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpointing, "_MOST_SHARE_OF_TIME", float("inf"))

    def crash(done, total):
        if done == 4:
            raise MemoryError

    with pytest.raises(MemoryError):
        evenhand.train(settings, tmp_path / "run", progress=crash)
    assert read_checkpoint(RunFolder(tmp_path / "run"), UNFINISHED)[0].round == 3


def test_resume_names_what_changed(settings, tmp_path):
    interrupt(settings, out := tmp_path / "run")
    stopped, resume = files(out), ["train", settings, "--out", out, "--resume"]
    assert "`seed` was 0 and is now 1" in refusal(*resume, "--seed", 1)
    assert "Give only one" in refusal(*resume, "--force")
    write_federation(settings.parent, fairness={"demographic_parity": 0.1}, **SIX_ROUNDS)
    assert "`fairness.demographic_parity` was 0.05 and is now 0.1" in refusal(*resume)
    write_federation(settings.parent, **SIX_ROUNDS)
    pl.read_csv(north := settings.parent / "north.csv").head(-1).write_csv(north)
    assert "the data in 'north.csv' has changed" in refusal(*resume)
    assert files(out) == stopped


def test_a_run_is_replaced_only_with_force_and_only_by_a_finished_one(settings, unbroken, tmp_path):
    train = ["train", settings, "--out", out := tmp_path / "run"]
    first = cli(*train, "--resume")
    assert first.returncode == 0 and "6/6 rounds" in first.stderr and "north" in first.stdout
    assert files(out) == unbroken
    assert "--force" in refusal(*train)
    assert cli(*train, "--resume").stdout == first.stdout

    bad = write_federation(tmp_path / "bad", label="outcome")
    assert "'outcome'" in refusal("train", bad, "--out", out, "--force")
    assert files(out) == unbroken
    interrupt(settings, out, seed=1, force=True)
    assert files(out).items() > unbroken.items()

    assert cli(*train, "--seed", 1, "--resume").returncode == 0
    assert files(out).keys() == unbroken.keys()
    assert files(out)["models.safetensors"] != unbroken["models.safetensors"]


def test_a_full_disk_at_the_end_loses_no_round(settings, unbroken, tmp_path, monkeypatch):
    train, synced = ["train", settings, "--out", out := tmp_path / "run"], folder_module.synced

    def full_at_the_report(path):
        if path.name == REPORT:
            raise OSError(errno.ENOSPC, "No space left on device")
        return synced(path)

    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "synced", full_at_the_report)
        message = refusal(*train)
    assert "No space left" in message and "--resume" in message
    assert list(files(out)) == [UNFINISHED]
    assert cli(*train, "--resume").stderr.startswith("Training: 6/6")
    assert files(out) == unbroken


def test_a_killed_process_can_be_resumed(settings, unbroken, tmp_path):
    script = """
import os, signal, sys, evenhand
from evenhand.runs import checkpointing
checkpointing._LEAST_SECONDS, checkpointing._MOST_SHARE_OF_TIME = 0, float("inf")
kill = lambda done, total: done == 3 and os.kill(os.getpid(), signal.SIGKILL)
evenhand.train(*sys.argv[1:], progress=kill)
"""
    killed = subprocess.run([sys.executable, "-c", script, settings, out := tmp_path / "run"])
    assert killed.returncode == -signal.SIGKILL
    assert cli("train", settings, "--out", out, "--resume").stderr.startswith("Training: 2/6")
    assert files(out) == unbroken


def test_a_loaded_run_stays_as_it_was_when_its_folder_is_replaced(settings, run_copy, moved_run):
    loaded = evenhand.load(run_copy)
    evenhand.train(settings, run_copy, force=True)
    assert evenhand.load(run_copy).results != loaded.results == moved_run.results
    assert loaded.model("south").threshold_ == moved_run.model("south").threshold_


def test_nothing_of_a_replaced_run_is_left(run_copy, tmp_path):
    """A deployed site's run has no checkpoint, and must not inherit another run's."""
    (site := shutil.copytree(run_copy, tmp_path / "site")).joinpath(CHECKPOINT).unlink()
    (run_copy / "ledgers/north").mkdir(parents=True)
    (run_copy / "ledgers/north/ledger.jsonl").touch()
    (run_copy / UNFINISHED).touch()
    evenhand.load(site).save(run_copy, force=True)
    assert files(run_copy) == files(site)


def test_a_stopped_demo_leaves_nothing_in_the_way_of_the_next(tmp_path):
    def stop(done, total):
        if done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evenhand.demo(tmp_path / "demo", progress=stop)
    assert not list(tmp_path.iterdir())


def test_bad_input_leaves_no_folder(tmp_path):
    bad = write_federation(tmp_path, label="outcome")
    refusal("train", bad, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_in_memory_can_be_saved(settings, unbroken, tmp_path):
    run = evenhand.train(settings)
    assert run.path is None and run.sites == ("east", "north", "south")
    assert files(run.save(tmp_path / "run").path) == unbroken
