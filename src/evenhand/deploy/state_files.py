"""The small files that let a coordinator or a site go on after a crash."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.errors import EvenhandError
from evenhand.store.files import sync_folder, write_file
from evenhand.store.folder import RunFolder
from evenhand.store.tensors import pack, unpack

# Not the run folder's, which changes for reasons of its own.
_FORMAT = 1


def write_record(path: Path, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    write_file(path, pack({"format": _FORMAT, "facts": facts}, arrays))
    sync_folder(path.parent)


def read_record(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header, arrays = unpack(RunFolder(path.parent), path.name)
    return header["facts"], arrays


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, json.dumps(content | {"format": _FORMAT}, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    with RunFolder(path.parent).parsing(path.name):
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content.pop("format") > _FORMAT:
            raise EvenhandError(f"{path} was written by a newer Evenhand. Upgrade this one.")
    return content
