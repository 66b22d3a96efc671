"""The small files that let a coordinator or a site go on after a crash."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.store.files import sync_folder, write_file
from evenhand.store.folder import FORMAT, RunFolder
from evenhand.store.tensors import pack, unpack


def write_record(path: Path, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    write_file(path, pack({"facts": facts}, arrays))
    sync_folder(path.parent)


def read_record(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header, arrays = unpack(RunFolder(path.parent), path.name)
    return header["facts"], arrays


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, json.dumps({"format": FORMAT} | content, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    content = RunFolder(path.parent).read_json(path.name)
    del content["format"]
    return content
