"""The small files that let a coordinator or a site go on after a crash."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evenhand.errors import EvenhandError
from evenhand.store.files import sync_folder, write_file
from evenhand.store.folder import RunFolder
from evenhand.store.tensors import pack, unpack

# Separate from the run folder's format, which changes for reasons of its own.
_FORMAT = 1


class State(NamedTuple):
    facts: dict[str, Any]  # JSON
    arrays: dict[str, np.ndarray]


def write_state(path: Path, facts: Mapping[str, object], arrays: Mapping[str, np.ndarray]) -> None:
    write_file(path, pack({"format": _FORMAT, "facts": facts}, arrays))
    sync_folder(path.parent)


def read_state(path: Path) -> State:
    header, arrays = unpack(RunFolder(path.parent), path.name)
    return State(header["facts"], arrays)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    write_file(path, json.dumps({**content, "format": _FORMAT}, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    with RunFolder(path.parent).parsing(path.name):
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content.pop("format") > _FORMAT:
            raise EvenhandError(f"{path} was written by a newer Evenhand. Upgrade this one.")
    return content
