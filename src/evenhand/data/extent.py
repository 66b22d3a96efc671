"""How far an .xlsx sheet reaches, found before it is loaded.

A sheet is loaded with all its empty cells, so one stray value far off could exhaust the memory.
"""

import fnmatch
import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import IO

from evenhand.limits import MAX_CELLS, check_limit

_DECLARED = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')
_BLOCK_BYTES = 1 << 20
_TAG_BYTES = 200


def check_extent(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
                with archive.open(name) as sheet:
                    _check_sheet(sheet, path)


def _check_sheet(sheet: IO[bytes], path: Path) -> None:
    text = sheet.read(_BLOCK_BYTES)
    declared = _DECLARED.search(text)
    if not declared or _column(declared[1]) * int(declared[2]) <= MAX_CELLS:
        return
    # The declared range counts cells that are only formatted, which are never loaded.
    columns = rows = 0
    while text:
        for letters, row in _FILLED.findall(text):
            columns, rows = max(columns, _column(letters)), max(rows, int(row))
        where = f"{path}, with values as far as row {rows:,} and column {columns:,} of a sheet"
        check_limit(
            where, rows * columns, "cells", MAX_CELLS, "Delete what is no part of the table."
        )
        block = sheet.read(_BLOCK_BYTES)
        text = block and text[-_TAG_BYTES:] + block


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
