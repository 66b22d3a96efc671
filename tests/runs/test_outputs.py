"""What a command may write over, where `-` goes, and files that do not belong to a run."""

import json
import os
import shutil
import subprocess
import sys

import polars as pl
import pytest

import evenhand
from tests.support import cli, cli_process, federation, refusal


@pytest.fixture
def commands(moved_run, applicants, tmp_path):
    applicants.write_csv(tmp_path / "rows.csv")
    return {
        "predict": ["predict", moved_run.path, tmp_path / "rows.csv", "--keep", "id", "--explain"],
        "report": ["report", moved_run.path],
        "export": ["export", moved_run.path, "--site", "north"],
    }


@pytest.mark.parametrize("name", ["predict", "report", "export"])
def test_only_an_earlier_output_or_an_empty_file_is_replaced(commands, name, tmp_path):
    out = tmp_path / "out"
    command = [*commands[name], "--out", out]
    for mine in ("age,income\n30,1\n", "prediction,score,outcome\n1,0.9,1\n", "<!DOCTYPE html>"):
        out.write_text(mine)
        assert "--force" in refusal(*command) and out.read_text() == mine
    assert cli(*command, "--force").returncode == 0
    written = out.read_bytes()
    assert cli(*command).returncode == 0
    out.write_text("")
    assert cli(*command).returncode == 0 and out.read_bytes() == written


@pytest.mark.parametrize("name", ["predict", "report", "export"])
def test_a_dash_is_standard_output_and_holds_nothing_else(commands, name, tmp_path):
    cli(*commands[name], "--out", tmp_path / "out")
    command = [sys.executable, "-m", "evenhand", *commands[name], "--out", "-"]
    assert subprocess.check_output(command, cwd=tmp_path) == (tmp_path / "out").read_bytes()
    assert not (tmp_path / "-").exists()


def test_init_can_print_its_draft_but_a_folder_cannot_be_printed(commands, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draft = cli_process("init", "rows.csv", "--label", "y", "--sensitive", "sex", "--out", "-")
    (tmp_path / "federation.toml").write_text(draft.stdout)
    for command in ("train", "compare", "frontier"):
        assert "writes a folder" in refusal(command, "federation.toml", "--out", "-")
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize("more", [["--json"], []])
def test_a_closed_pipe_is_not_told_as_a_violation(commands, tmp_path, more):
    options = ["--prediction", "y", "--positive", "grant", "--sensitive", "sex", *more]
    options += ["--fairness", "demographic_parity=0.9", "--fail-on-violation"]
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "evenhand", "audit", tmp_path / "rows.csv", *options]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_unbuffered_output_that_is_cut_short_is_not_told_as_written(
    moved_run, applicants, tmp_path
):
    pl.concat([applicants] * 10).write_csv(rows := tmp_path / "rows.csv")
    command = [
        sys.executable,
        "-u",
        "-m",
        "evenhand",
        "predict",
        moved_run.path,
        rows,
        "--out",
        "-",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.read(1000)
        process.stdout.close()
    assert process.returncode == 141


def test_a_fault_in_evenhand_is_not_told_as_a_violation(monkeypatch):
    monkeypatch.setattr("evenhand.evidence.audit.table.audit_table", lambda *_: 1 / 0)
    options = ["--prediction", "p", "--sensitive", "sex", "--fairness", "demographic_parity=0.1"]
    result = cli("audit", "log.csv", *options)
    assert result.returncode == 70 and "ZeroDivisionError" in result.stderr


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two runs that differ in their seed alone."""
    folder, settings = tmp_path_factory.mktemp("twins"), federation(training={"rounds": 2})
    return [evenhand.train(settings, folder / str(seed), seed=seed) for seed in (0, 1)]


@pytest.mark.parametrize(
    "name", ["results.json", "details.json", "models.safetensors", "checkpoint.safetensors"]
)
def test_another_runs_file_is_refused_by_name(twins, name, tmp_path):
    run = shutil.copytree(twins[0].path, tmp_path / "run")
    shutil.copy(twins[1].path / name, run)
    with pytest.raises(evenhand.EvenhandError, match=f"{name} has been edited, or is from another"):
        evenhand.load(run).save(tmp_path / "copy")


def test_edited_results_are_refused_but_reindented_ones_are_not(twins, tmp_path):
    run = shutil.copytree(twins[0].path, tmp_path / "run")
    assert twins[0].manifest == json.loads((run / "manifest.json").read_text())
    results = json.loads((run / "results.json").read_text())
    (run / "results.json").write_text(json.dumps(results, indent=4), newline="\r\n")
    assert cli("report", run).returncode == 0
    results["sites"]["north"]["accuracy"] = 0.99
    (run / "results.json").write_text(json.dumps(results))
    assert "results.json has been edited" in refusal("report", run)
