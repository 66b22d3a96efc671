"""What a user's type checker sees, and the lazily loaded names behind it."""

import inspect
import re
import subprocess
import sys

import evenhand
from evenhand.api.types import JoinKeys, ReadingKeys
from evenhand.config import Reading
from evenhand.config.federation import SiteEntry

CORRECT = """
from pathlib import Path
from typing import assert_type

import polars as pl

import evenhand
from evenhand import Comparison, Draft, Frontier, Run, SiteClassifier
from evenhand.experiments import datasets, partitions


def use(method: str, frame: pl.DataFrame, out: Path | None) -> None:
    settings = {"label": "y", "sensitive": ["sex"], "sites": {"north": {"data": frame}}}
    run = evenhand.train(settings, out, method=method, progress=lambda done, total: done < total)
    assert_type(evenhand.train(Path("federation.toml"), "run", seed=1), Run)
    assert_type(evenhand.load("run").model("north"), SiteClassifier)
    assert_type(evenhand.predict(run, frame.lazy(), keep=["sex"], sheet=2), pl.DataFrame)
    assert_type(evenhand.predict("run", "new.csv", "out.csv", missing={"age": [0]}), int)
    evenhand.predict(run, frame, out, on_warning=print)
    evenhand.join(run, "west", frame, fairness={}, decision={"share": 0.3}, sensitive="sex")
    evenhand.export(run, "north.onnx", site=run.sites[0])
    evenhand.audit(frame, prediction="p", sensitive="sex", fairness={}, encoding="cp1252")
    assert_type(evenhand.init([Path("a.csv")], label="y", sensitive="sex"), Draft)
    assert_type(evenhand.compare(settings, methods=[method], grid={"knots": [4]}), Comparison)
    assert_type(evenhand.frontier(settings, tolerances=[0.05]), Frontier)
    partitions.dirichlet(datasets.adult(), "sex", sites=2, alpha=1)
"""
# Each line, and the code of mypy's complaint.
MISTAKES = {
    'evenhand.trian("federation.toml")': "attr-defined",
    'evenhand.train("federation.toml", seed="one")': "arg-type",
    'evenhand.join("run", "west", "west.csv", favorable=0)': "call-arg",
    'evenhand.join("run", "west", "west.csv", guarantee="high")': "arg-type",
    'evenhand.predict("run", "new.csv", encodng="utf-8")': "call-overload",
    'evenhand.predict("run", [[1, 2]])': "call-overload",
    'evenhand.predict("run", "new.csv", "out.csv").height': "attr-defined",
    'evenhand.load("run").result': "attr-defined",
    'evenhand.load("run").model().predict("new.csv")': "arg-type",
    'evenhand.compare("federation.toml").points': "attr-defined",
}
# Reading the libraries that no public signature depends on would take most of the time.
CONFIGURATION = """
[mypy]
strict = True
cache_dir = /dev/null
follow_imports = skip

[mypy-evenhand.*,polars.*]
follow_imports = silent

[mypy-jax.*,matplotlib.*,numpy.*]
follow_imports_for_stubs = True
"""


def test_mypy_passes_a_correct_program_and_catches_each_mistake(tmp_path):
    program = CORRECT + "\n".join(MISTAKES) + "\n"
    (tmp_path / "program.py").write_text(program)
    (tmp_path / "mypy.ini").write_text(CONFIGURATION)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"], cwd=tmp_path, capture_output=True, text=True
    )
    errors = re.findall(r"^program\.py:(\d+): error: .*\[([\w-]+)\]$", checked.stdout, re.MULTILINE)
    lines = program.splitlines()
    assert {lines[int(number) - 1]: code for number, code in errors} == MISTAKES, checked


def test_the_typed_keywords_are_the_keys_of_the_settings():
    assert ReadingKeys.__optional_keys__ == Reading.model_fields.keys()
    own_arguments = inspect.signature(evenhand.join).parameters.keys()
    assert JoinKeys.__optional_keys__ == SiteEntry.model_fields.keys() - own_arguments


def test_importing_everything_gives_the_functions_and_loads_no_slow_library():
    script = """
import inspect, sys
import evenhand.api.train, evenhand.api.predict
names = {}
exec("from evenhand import *", names)
print(*sorted(name for name, member in names.items() if inspect.isfunction(member)))
print(*sorted({"jax", "sklearn"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    functions, slow = done.stdout.splitlines()
    assert (
        functions
        == "audit compare demo export frontier init join load monitor predict train validate"
    )
    assert slow == ""
