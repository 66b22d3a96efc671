"""The container recipe names files, extras and commands that exist. No image is built."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.support import refusal

ROOT = Path(__file__).parents[2]
RECIPE = (ROOT / "containers" / "Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def instructions(name, text=RECIPE):
    return re.findall(f"^{name} (.*)", text, re.MULTILINE)


def test_the_builder_gets_what_the_package_needs_and_nothing_else():
    copied = {
        path for line in instructions("COPY") for path in line.split()[:-1] if "--" not in line
    }
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored and copied == {line[1:] for line in ignored if line.startswith("!")}
    assert copied == {"pyproject.toml", PROJECT["readme"], "src"}
    extras = re.search(r'"\.\[(.*)\]"', RECIPE)[1].split(",")
    assert {"deploy", "privacy"} <= set(extras) <= PROJECT["optional-dependencies"].keys()


@pytest.mark.parametrize("role", ["site", "coordinator"])
def test_each_target_serves_from_the_mounted_kit_and_not_as_root(role, tmp_path):
    ((program,),) = map(json.loads, instructions("ENTRYPOINT"))
    *command, kit = json.loads(instructions("CMD", RECIPE.partition(f" AS {role}\n")[2])[0])
    assert program in PROJECT["scripts"] and [kit] == instructions("VOLUME")
    assert f"Give the {role}'s folder" in refusal(*command, tmp_path)
    (user,) = instructions("USER")
    assert int(user.partition(":")[0]) > 0
