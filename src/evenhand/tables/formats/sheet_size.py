"""How far a workbook's sheets reach, found before they are loaded.

A sheet is loaded with all its empty cells, so one stray value far off could exhaust the memory.
The range that a sheet declares may be absent or false, so its cells are streamed instead, by one
small scanner for each of .xlsx, .ods and .xlsb. An .xls sheet is too small for this to matter.
"""

import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from evenhand.errors import EvenhandError
from evenhand.limits import MAX_EMPTY_CELLS, check_size

# What a broken archive, or broken contents, make the scanners raise.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    expat.ExpatError,
    ElementTree.ParseError,
    struct.error,
    LookupError,
    ValueError,
    RuntimeError,
    EOFError,
)
# Types of record in an .xlsb sheet: the start of a row, and the cells that hold a value.
_XLSB_ROW = 0
_XLSB_VALUES = range(2, 12)


class DamagedWorkbook(Exception):
    pass


class SheetSize:
    """The rows and columns of one sheet that hold values, counted from 1."""

    def __init__(self) -> None:
        self.rows: set[int] = set()
        self.columns: Counter[int] = Counter()  # the number of values in each

    def add(self, row: int, column: int) -> None:
        self.rows.add(row)
        self.columns[column] += 1

    @property
    def table_width(self) -> int:
        """The number of columns with more than one value, which leaves out a stray cell."""
        return sum(values > 1 for values in self.columns.values())

    @property
    def is_scattered(self) -> bool:
        """Whether it reaches so far past its rows and columns in use that it must not be loaded."""
        height, width = self._far_corner
        cells_in_use = len(self.rows) * len(self.columns)
        # Twice those, so that a large table may have an empty row after each of its own.
        return height * width > 2 * cells_in_use + MAX_EMPTY_CELLS

    def check(self, where: str) -> None:
        """Refuses a sheet that is scattered or too large."""
        height, width = self._far_corner
        if self.is_scattered:
            raise EvenhandError(
                f"{where} has values as far as row {height:,} and column {width:,}, which makes "
                f"{height * width:,} cells, nearly all empty. Delete the rows and columns that "
                "are no part of the table."
            )
        check_size(where, len(self.rows), len(self.columns))

    @property
    def _far_corner(self) -> tuple[int, int]:
        return max(self.rows, default=0), max(self.columns, default=0)


class SheetSizes:
    """`sizes[name]` scans a sheet of an .xlsx workbook when it is first asked for.

    Every sheet of an .ods or .xlsb workbook is checked at once instead, and then shows as empty.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._xlsx_files: dict[str, str] = {}
        self._sizes: dict[str, SheetSize] = {}
        if not zipfile.is_zipfile(path):
            return
        where = f"A sheet of {path}"
        with _opened(path) as archive:
            for name in archive.namelist():
                if name.lower() == "xl/workbook.xml":
                    self._xlsx_files = _xlsx_sheet_files(archive)
                elif name == "content.xml":
                    _OdsScanner(where).check(archive.open(name))
                elif PurePosixPath(name).match("xl/worksheets/*.bin"):
                    _scan_xlsb(archive.open(name)).check(where)

    def __getitem__(self, sheet: str) -> SheetSize:
        if sheet not in self._xlsx_files:
            return SheetSize()
        if sheet not in self._sizes:
            with _opened(self._path) as archive:
                self._sizes[sheet] = _scan_xlsx(archive.open(self._xlsx_files[sheet]))
        return self._sizes[sheet]


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except EvenhandError:
        raise  # It is a ValueError, but no sign of damage.
    except _DAMAGE as error:
        raise DamagedWorkbook(repr(error)) from None


def _xlsx_sheet_files(archive: zipfile.ZipFile) -> dict[str, str]:
    """The file in the archive that holds each sheet. A sheet names a link, and the link a file."""
    # Writers differ in letter case and in the direction of slashes.
    files = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    links = ElementTree.parse(archive.open(files["xl/_rels/workbook.xml.rels"])).getroot()
    file_of_link = {}
    for link in links:
        target = link.attrib["Target"].lower().lstrip("/").removeprefix("xl/")
        file_of_link[link.get("Id")] = files.get(f"xl/{target}")

    workbook = ElementTree.parse(archive.open(files["xl/workbook.xml"]))
    file_of_sheet = {}
    for sheet in workbook.iterfind(".//{*}sheet"):
        link_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if file := file_of_link.get(link_id):
            file_of_sheet[sheet.attrib["name"]] = file
    return file_of_sheet


def _scan_xlsx(sheet: IO[bytes]) -> SheetSize:
    """A <row> holds cells such as <c r="B7">, and a cell with a value holds <v> or <is>."""
    size = SheetSize()
    row = column = 0

    def on_element(tag: str, attributes: dict[str, str]) -> None:
        # A row or a cell with no address follows the one before it.
        nonlocal row, column
        tag = _without_namespace(tag)
        if tag == "c":
            if address := attributes.get("r"):
                letters = address.rstrip("0123456789")
                row, column = int(address[len(letters) :]), _column_number(letters)
            else:
                column += 1
        elif tag in ("v", "is"):
            size.add(row, column)
        elif tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0

    _stream_xml(sheet, on_element)
    return size


class _OdsScanner:
    """All sheets lie in one file, in which equal rows and cells are written once with a count."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._size = SheetSize()
        self._rows = range(1, 1)  # those that the current row element stands for
        self._column = 1

    def check(self, content: IO[bytes]) -> None:
        _stream_xml(content, self._on_element)
        self._size.check(self._where)

    def _on_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            repeats = int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                check_size(self._where, len(self._rows), repeats)
                self._size.rows.update(self._rows)
                self._size.columns.update(range(self._column, self._column + repeats))
            self._column += repeats
        elif tag == "table:table-row":
            repeats = int(attributes.get("table:number-rows-repeated", 1))
            self._rows = range(self._rows.stop, self._rows.stop + repeats)
            self._column = 1
        elif tag == "table:table":  # The next sheet starts.
            self._size.check(self._where)
            self._size = SheetSize()
            self._rows = range(1, 1)


def _scan_xlsb(sheet: IO[bytes]) -> SheetSize:
    """A sheet is a list of records: type, length, body. A row's or cell's starts with its index."""
    size = SheetSize()
    data = sheet.read()
    row = offset = 0
    while offset < len(data):
        record_type, offset = _read_varint(data, offset)
        length, offset = _read_varint(data, offset)
        if record_type == _XLSB_ROW:
            row = struct.unpack_from("<I", data, offset)[0] + 1
        elif record_type in _XLSB_VALUES:
            column = struct.unpack_from("<I", data, offset)[0] + 1
            size.add(row, column)
        offset += length
    return size


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """An LEB128 integer, of seven bits to a byte with the lowest first, and the offset after it."""
    value = shift = 0
    while True:
        byte = data[offset]
        offset += 1
        value |= (byte & 0x7F) << shift
        if not byte & 0x80:
            return value, offset
        shift += 7


def _stream_xml(file: IO[bytes], on_element: Callable[[str, dict[str, str]], None]) -> None:
    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    parser.ParseFile(file)


@cache
def _without_namespace(tag: str) -> str:
    return tag.rpartition(":")[2]


@cache
def _column_number(letters: str) -> int:
    """A is 1, Z is 26 and AA is 27."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
