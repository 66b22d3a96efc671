"""A program written against a release keeps working."""

import json
import re
from pathlib import Path

import pytest

from tests.released import program, surface

RELEASED = json.loads((Path(__file__).parent / "0.1.0" / "surface.json").read_text())


def test_the_program_runs_in_python_and_finds_every_member(tmp_path):
    for kind, returned in program.in_python(tmp_path).items():
        assert [name for name in RELEASED["members"][kind] if not hasattr(returned, name)] == []


def test_the_program_runs_in_a_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program.in_a_shell(tmp_path)


def test_the_program_deals_out_rows():
    program.with_partitions()


def test_the_program_reads_the_public_data(public_data):
    program.with_public_data()


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_function_keeps_its_parameters_and_gains_only_optional_keywords(name):
    then, now = RELEASED["functions"][name], surface.functions()[name]
    assert [parameter for parameter in now if parameter in then] == then
    for _, kind, default in (parameter for parameter in now if parameter not in then):
        assert kind == "KEYWORD_ONLY" and default != "required"


def test_the_program_uses_every_released_name_flag_and_key():
    words = set(re.findall(r"\w+", Path(program.__file__).read_text()))
    names = {name.rpartition(".")[2] for name in RELEASED["functions"]}
    names |= {name for members in RELEASED["members"].values() for name in members}
    for parameters in RELEASED["functions"].values():
        names |= {name for name, kind, _ in parameters if kind == "KEYWORD_ONLY"}
    assert names - words == set()

    lines = program.COMMANDS + program.PARSED_COMMANDS
    for command, flags in RELEASED["commands"].items():
        used = " ".join(line for line in lines if line.startswith(f"{command} ")).split()
        assert used and set(flags) - set(used) == set(), command

    settings = program.every_key()
    keys = {*settings, *(key for own in settings["sites"].values() for key in own)}
    assert set(RELEASED["keys"]) == keys | {f"training.{key}" for key in settings["training"]}
