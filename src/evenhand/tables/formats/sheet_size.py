"""How far a workbook's sheets reach, found before they are loaded.

A sheet is loaded with all its empty cells, so one stray value far off could exhaust the memory.
The range that a sheet declares may be absent or false, so its cells are streamed instead. An .xls
sheet is too small for this to matter.
"""

import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from evenhand.errors import EvenhandError
from evenhand.limits import MAX_EMPTY_CELLS, check_size

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, expat.ExpatError, ElementTree.ParseError, struct.error),
    *(LookupError, ValueError, RuntimeError, EOFError),
)
_BINARY_ROW = 0
_BINARY_VALUES = range(2, 12)


class DamagedWorkbook(Exception):
    pass


class Extent:
    """The rows and columns of one sheet that hold values, counted from 1."""

    def __init__(self) -> None:
        self.rows: set[int] = set()
        self.columns: Counter[int] = Counter()

    def add(self, row: int, column: int) -> None:
        self.rows.add(row)
        self.columns[column] += 1

    @property
    def table_width(self) -> int:
        return sum(values > 1 for values in self.columns.values())

    @property
    def is_scattered(self) -> bool:
        height, width = self._corner
        return height * width > 2 * len(self.rows) * len(self.columns) + MAX_EMPTY_CELLS

    def check(self, where: str) -> None:
        height, width = self._corner
        if self.is_scattered:
            raise EvenhandError(
                f"{where} has values as far as row {height:,} and column {width:,}, which makes "
                f"{height * width:,} cells, nearly all empty. Delete the rows and columns that "
                "are no part of the table."
            )
        check_size(where, len(self.rows), len(self.columns))

    @property
    def _corner(self) -> tuple[int, int]:
        return max(self.rows, default=0), max(self.columns, default=0)


def sheet_extents(path: Path) -> Callable[[str], Extent]:
    """Gives the extent of an .xlsx sheet by its name. Other workbooks are checked whole, now."""
    parts: dict[str, str] = {}
    if zipfile.is_zipfile(path):
        with _opened(path) as archive:
            for name in archive.namelist():
                if name.lower() == "xl/workbook.xml":
                    parts = _sheet_parts(archive)
                elif name == "content.xml":
                    _OpenDocument(f"A sheet of {path}").scan(archive.open(name))
                elif PurePosixPath(name).match("xl/worksheets/*.bin"):
                    _scan_binary(archive.open(name)).check(f"A sheet of {path}")

    @cache
    def extent(sheet: str) -> Extent:
        if sheet not in parts:
            return Extent()
        with _opened(path) as archive:
            return _scan_xlsx(archive.open(parts[sheet]))

    return extent


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except EvenhandError:
        raise
    except _DAMAGE as error:
        raise DamagedWorkbook(repr(error)) from None


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """The file in the archive that holds each sheet."""
    files = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    targets = {}
    for link in ElementTree.parse(archive.open(files["xl/_rels/workbook.xml.rels"])).getroot():
        target = link.attrib["Target"].lower().lstrip("/").removeprefix("xl/")
        targets[link.get("Id")] = files.get(f"xl/{target}")
    parts = {}
    for sheet in ElementTree.parse(archive.open(files["xl/workbook.xml"])).iterfind(".//{*}sheet"):
        link_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if part := targets.get(link_id):
            parts[sheet.attrib["name"]] = part
    return parts


def _scan_xlsx(sheet: IO[bytes]) -> Extent:
    extent, row, column = Extent(), 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        # A row or a cell with no address follows the one before it.
        nonlocal row, column
        tag = _local(tag)
        if tag == "c":
            if address := attributes.get("r"):
                letters = address.rstrip("0123456789")
                row, column = int(address[len(letters) :]), _column_number(letters)
            else:
                column += 1
        elif tag in ("v", "is"):
            extent.add(row, column)
        elif tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0

    _parse(sheet, start)
    return extent


class _OpenDocument:
    """All sheets lie in one file, in which equal rows and cells are written once with a count."""

    def __init__(self, where: str) -> None:
        self._where, self._extent = where, Extent()
        self._rows = range(1, 1)
        self._column = 1

    def scan(self, content: IO[bytes]) -> None:
        _parse(content, self._start)
        self._extent.check(self._where)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            repeats = int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                check_size(self._where, len(self._rows), repeats)
                self._extent.rows.update(self._rows)
                self._extent.columns.update(range(self._column, self._column + repeats))
            self._column += repeats
        elif tag == "table:table-row":
            repeats = int(attributes.get("table:number-rows-repeated", 1))
            self._rows, self._column = range(self._rows.stop, self._rows.stop + repeats), 1
        elif tag == "table:table":
            self._extent.check(self._where)
            self._extent, self._rows = Extent(), range(1, 1)


def _scan_binary(sheet: IO[bytes]) -> Extent:
    """An .xlsb sheet is a list of records. Those of rows and cells start with their index."""
    extent, row, data, at = Extent(), 0, sheet.read(), 0
    while at < len(data):
        kind, at = _variable_integer(data, at)
        size, at = _variable_integer(data, at)
        if kind == _BINARY_ROW:
            row = struct.unpack_from("<I", data, at)[0] + 1
        elif kind in _BINARY_VALUES:
            extent.add(row, struct.unpack_from("<I", data, at)[0] + 1)
        at += size
    return extent


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Seven bits to a byte, lowest first. Also returns the position after it."""
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _parse(file: IO[bytes], start: Callable[[str, dict[str, str]], None]) -> None:
    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(file)


@cache
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


@cache
def _column_number(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters.upper(), 0)
