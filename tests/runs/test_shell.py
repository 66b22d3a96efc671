"""What every command shares: help, a quick start, and one message for a mistake."""

import pkgutil
import re
import subprocess
import sys
from typing import get_args

import evenhand
from evenhand.cli import commands
from evenhand.config.plan import MethodName
from tests.support import cli, refusal, write_federation


def loading(*arguments):
    """Runs a command in a new process. Returns its result and the packages that it imported."""
    script = """
import sys
from evenhand.cli.app import main
try:
    main()
finally:
    print(*sys.modules)
"""
    command = [sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    return result, set(result.stdout.splitlines()[-1].split())


def test_help_loads_no_slow_library():
    result, loaded = loading("--help")
    assert result.returncode == 0 and "typer" in loaded
    assert not loaded & {"pydantic", "numpy", "polars", "jax"}


def test_a_mistake_in_the_settings_loads_no_numerical_library(tmp_path):
    settings = write_federation(tmp_path, lable="y")
    result, loaded = loading("train", settings, "--out", tmp_path / "run")
    assert result.returncode == 2 and "Did you mean 'label'" in result.stderr
    assert not loaded & {"numpy", "polars", "jax"}


def test_help_lists_every_command_from_the_first_that_a_user_needs():
    listing = cli("--help").stdout.partition("Commands:")[2]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert names[:4] == ["demo", "init", "train", "predict"]
    assert set(names) == {module.name for module in pkgutil.iter_modules(commands.__path__)}


def test_help_lists_every_method():
    text = "".join(cli("train", "--help").stdout.split())
    assert f"Oneof{','.join(get_args(MethodName))}." in text


def test_running_out_of_memory_is_one_message(monkeypatch, tmp_path):
    def exhausted(*arguments, **options):
        raise MemoryError

    monkeypatch.setitem(vars(evenhand), "train", exhausted)
    assert "Out of memory" in refusal("train", "federation.toml", "--out", tmp_path / "run")
