"""Excel and OpenDocument workbooks: choosing the sheet, and reading the table on it."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import fastexcel
import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import listed, name_key, quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.formats.part import Part
from evenhand.tables.formats.sheet_numbers import SheetRows, with_exact_numbers
from evenhand.tables.formats.sheet_size import DamagedWorkbook, SheetSizes
from evenhand.tables.layout.header import HEAD_ROWS, Header, count_names, data_above, find_header
from evenhand.tables.layout.left_out import LeftOutRows, Warn
from evenhand.tables.layout.screen import Screen


class _SheetFit(NamedTuple):
    """How likely a sheet is to hold the table. The greater is the likelier, field by field."""

    names_found: int  # the most expected names in any one row
    is_visible: bool
    is_table_shaped: bool  # it has several rows and several columns


def workbook_part(
    path: Path, reading: Reading, expect: Collection[str], warn: Warn | None, *, any_sheet: bool
) -> Part:
    """The table in a workbook. With `any_sheet`, a `sheet` that it lacks is no error."""
    try:
        workbook = _Workbook(path, reading, expect, warn)
        return workbook.read(workbook.named_sheet(any_sheet) or workbook.likeliest_sheet())
    except (fastexcel.FastExcelError, DamagedWorkbook) as error:
        raise EvenhandError(
            f"{path} cannot be read as a workbook ({str(error).splitlines()[0]}). It may be text "
            "or a web page with a workbook's name. Open it, and save it as .xlsx with no password, "
            "or as CSV."
        ) from None


class _Workbook:
    def __init__(
        self, path: Path, reading: Reading, expect: Collection[str], warn: Warn | None
    ) -> None:
        self._path = path
        self._reading = reading
        self._expect = expect
        self._warn = warn
        self._sizes = SheetSizes(path)  # first, since opening some formats loads every sheet
        self._book = fastexcel.read_excel(path.read_bytes())

    def named_sheet(self, any_sheet: bool) -> str | None:
        """The sheet that the key `sheet` gives, by its name or by its number from 1."""
        if self._reading.sheet is None:
            return None
        wanted, names = str(self._reading.sheet), self._book.sheet_names
        for name in names:
            if name_key(name) == name_key(wanted):
                return name
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        if any_sheet:
            return None
        raise EvenhandError(
            f"{self._path} has no `sheet` {quoted(wanted)}. {suggestion(wanted, names)}"
        )

    def likeliest_sheet(self) -> str:
        """The one sheet that names most of the expected columns.

        A scattered sheet is too large to load, so only its width is known. If it is chosen,
        `read` refuses it and says where its stray cell is.
        """
        names = self._book.sheet_names
        scattered = [name for name in names if self._sizes[name].is_scattered]
        if len(names) == 1 or scattered == names:
            return names[0]
        keys = set(map(name_key, self._expect))
        fits = {name: self._fit(name, keys) for name in names if name not in scattered}
        best_fit = max(fits.values())
        if scattered and best_fit.names_found < len(keys):
            return max(scattered, key=self._width)

        best = [name for name, fit in fits.items() if fit == best_fit]
        chosen = best[0]
        best += [name for name in scattered if self._width(name) == self._width(chosen)]
        if len(best) > 1:
            raise EvenhandError(
                f"{self._path}: the table could be on any of the sheets {listed(best)}. Name one "
                "in the key `sheet`, or save it as a file of its own."
            )
        if self._warn and any(self._width(name) > self._width(chosen) for name in scattered):
            self._warn(
                f"Read the sheet {quoted(chosen)}, and did not look at {listed(scattered)}, "
                "which has a stray cell far from the others."
            )
        return chosen

    def read(self, sheet: str) -> Part:
        """Finds the header and the rows of data in the sheet's text, then restores its numbers."""
        where = f"{self._path}, sheet {quoted(sheet)}"
        text = self._load_as_text(sheet, where)
        head = _text_rows(text.head(HEAD_ROWS))
        header = self._header(head, text.width, where)
        text = text.slice(header.first_row).select(pl.all().str.strip_chars().replace("", None))

        left_out = LeftOutRows(where, "row", self._warn)
        left_out.report_data_above_header([row + 1 for row in data_above(head, header)])
        screen = Screen(header, self._reading, left_out)
        places = header.first_row + 1 + np.arange(text.height)
        is_data = screen.data_rows(text.get_columns(), places)
        screen.close()

        rows = SheetRows(self._book, sheet, header.first_row, is_data)
        return Part(header.names, with_exact_numbers(text.filter(is_data), rows).get_columns())

    def _width(self, sheet: str) -> int:
        return self._sizes[sheet].table_width

    def _fit(self, sheet: str, keys: set[str]) -> _SheetFit:
        head = self._book.load_sheet(sheet, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        return _SheetFit(
            names_found=max(count_names(_text_rows(head.to_polars()), keys), default=0),
            is_visible=head.visible == "visible",
            is_table_shaped=head.width > 1 and head.height > 1,
        )

    def _load_as_text(self, sheet: str, where: str) -> pl.DataFrame:
        self._sizes[sheet].check(where)
        loaded = self._book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
        check_size(where, loaded.height, loaded.width)
        return loaded.to_polars()

    def _header(self, head: list[list[str]], width: int, where: str) -> Header:
        header = find_header(head, self._reading.columns, self._expect)
        if header is None:
            raise EvenhandError(
                f"{where} is empty. Name the sheet of the table in the key `sheet`."
            )
        if len(header.names) != width:
            raise EvenhandError(
                f"{where} has {width} columns, but `columns` names {len(header.names)}. Name "
                "each one, or give the sheet a header."
            )
        return header


def _text_rows(text: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in text.iter_rows()]
