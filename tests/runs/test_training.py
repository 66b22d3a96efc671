"""Starting, stopping, resuming and replacing a run."""

import os
import signal
import subprocess
import sys

import polars as pl
import pytest

import evenhand
from evenhand.api import checkpointing
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import UNFINISHED, RunFolder
from tests.support import cli, refusal, write_federation

SIX_ROUNDS = {"training": {"rounds": 6}}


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


def test_bad_input_leaves_no_folder(tmp_path):
    bad = write_federation(tmp_path, label="outcome")
    refusal("train", bad, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_in_memory_can_be_saved(settings, unbroken, tmp_path):
    run = evenhand.train(settings)
    assert run.path is None and run.sites == ("east", "north", "south")
    assert files(run.save(tmp_path / "run").path) == unbroken


def test_a_mistake_in_the_settings_loads_no_numerical_library(tmp_path):
    script = """
import sys
from evenhand.cli.app import main
try:
    main()
finally:
    print({"numpy", "polars", "jax"} & set(sys.modules))
"""
    arguments = ["train", write_federation(tmp_path, lable="y"), "--out", tmp_path / "run"]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.strip()) == (2, "set()")
    assert "Did you mean 'label'" in result.stderr
