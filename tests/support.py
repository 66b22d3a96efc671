"""Generated federations, and ways to run the command line."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

SITES = ("east", "north", "south")


def people(rows=600, seed=0, *, women=0.45, shift=0.0):
    """Rows whose label `y` rises with `income`, which is higher for men.

    An unconstrained model therefore has a wide gap by `sex`. `shift` moves the label's log-odds.
    """
    rng = np.random.default_rng(seed)
    female = rng.random(rows) < women
    income = rng.normal(np.where(female, -0.5, 0.5))
    skill = rng.normal(size=rows)
    colour = rng.choice(["red", "blue", "green"], rows)
    logit = 1.5 * income + 1.5 * skill + 0.8 * (colour == "red") - 0.5 + shift
    return pl.DataFrame(
        {
            "income": (50 + 10 * income).round(2),
            "skill": skill.round(3),
            "colour": colour,
            "sex": np.where(female, "female", "male"),
            "race": rng.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2]),
            "y": (rng.random(rows) < expit(logit)).astype(int),
        }
    )


GRADES = ["fail", "pass", "merit"]


def graded_people(rows=600, seed=0, *, women=0.45, shift=0.0):
    """Like `people`, but `y` is one of `GRADES`. `shift` moves the log-odds of a merit."""
    table = people(rows, seed, women=women)
    income, skill = (table["income"].to_numpy() - 50) / 10, table["skill"].to_numpy()
    is_red = (table["colour"] == "red").to_numpy()
    logits = np.column_stack([-1.2 * income - skill, 0.3 + is_red, 1.2 * income + skill + shift])
    noise = np.random.default_rng([seed, 1]).gumbel(size=logits.shape)
    return table.with_columns(y=np.array(GRADES)[(logits + noise).argmax(axis=1)])


def graded_federation(tables=None, **keys):
    if tables is None:
        tables = {name: graded_people(seed=seed) for seed, name in enumerate(SITES)}
    return federation(tables, **{"classes": GRADES} | keys)


def federation(tables=None, *, sites=None, **keys):
    """Settings for `evenhand.train` over frames. `sites` holds each site's own keys."""
    if tables is None:
        tables = {name: people(seed=seed) for seed, name in enumerate(SITES)}
    entries = {
        name: {"data": table} | (sites or {}).get(name, {}) for name, table in tables.items()
    }
    defaults = {"label": "y", "sensitive": ["sex"], "fairness": {"demographic_parity": 0.05}}
    return defaults | keys | {"sites": entries}


def write_federation(folder, tables=None, **keys):
    """The same federation as CSV files and a federation file, whose path is returned."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = federation(tables, **keys)
    for position, (name, entry) in enumerate(settings["sites"].items()):
        for key in entry.keys() & {"data", "test"}:
            stem = name if name.isalnum() else f"site{position}"
            file_name = f"{stem}.csv" if key == "data" else f"{stem}-test.csv"
            entry[key].write_csv(folder / file_name)
            entry[key] = file_name
    return write_toml(folder / "federation.toml", settings)


def write_toml(path, settings):
    path.write_text("".join(f"{_pair(*item)}\n" for item in settings.items()), encoding="utf-8")
    return path


def _pair(key, value):
    return f"{json.dumps(key, ensure_ascii=False)} = {_toml(value)}"


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(*item) for item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def fitted_model(encoding, table, *, bias=(0.0,), output=(), threshold=0.0, offsets=None):
    """A model with these parameters. `offsets` maps each group to what it adds."""
    from evenhand.models.fitted import FittedModel
    from evenhand.models.model import Model
    from evenhand.models.parameters import Parameters

    groups = tuple(offsets or ())
    by_group = np.reshape([offsets[group] for group in groups], (len(groups), len(bias)))
    parameters = Parameters(table, np.array(bias), np.array(output))
    return FittedModel(Model(encoding, len(output)), parameters, threshold, groups, by_group)


def cli(*arguments):
    """Runs a command in this process. Returns its `returncode`, `stdout` and `stderr`."""
    from evenhand.cli.app import run_command

    argv = ["evenhand", *map(str, arguments)]
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    with mock.patch.object(sys, "argv", argv), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            run_command()
        except SystemExit as stop:
            status = stop.code or 0
    return subprocess.CompletedProcess(argv, status, stdout.getvalue(), stderr.getvalue())


def cli_process(*arguments, **options):
    """Runs a command in a process of its own."""
    command = [sys.executable, "-m", "evenhand", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def onnx_session(model):
    """For a file or its bytes. The newest Python may have no onnxruntime yet."""
    return pytest.importorskip("onnxruntime").InferenceSession(model)


def refusal(*arguments):
    """The message of a command that must be refused as a user's mistake."""
    result = cli(*arguments)
    assert result.returncode == 2, result
    assert result.stderr.count("Error: ") == 1, result.stderr
    return result.stderr
