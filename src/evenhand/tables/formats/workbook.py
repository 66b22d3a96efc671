"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import listed, name_key, quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.formats.frames import Part, whole_numbers
from evenhand.tables.formats.sheet_size import DamagedWorkbook, sheet_extents
from evenhand.tables.layout.header import HEAD_ROWS, data_above, find_header
from evenhand.tables.layout.stray_rows import Screen, Warn


class Workbook:
    def __init__(
        self, path: Path, reading: Reading, expect: Collection[str], warn: Warn | None
    ) -> None:
        self._path, self._reading, self._expect, self._warn = path, reading, expect, warn

    def table(self, *, any_sheet: bool) -> Part:
        """The names and columns of the sheet that holds the table."""
        try:
            self._extent = sheet_extents(self._path)
            self._book = fastexcel.read_excel(self._path.read_bytes())
            name = self._named_sheet(any_sheet) or self._find_sheet()
            self._extent(name).check(self._where(name))
            return self._read(name)
        except (fastexcel.FastExcelError, DamagedWorkbook) as error:
            raise EvenhandError(
                f"{self._path} cannot be read as a workbook ({str(error).splitlines()[0]}). It may "
                "be text or a web page with a workbook's name. Open it, and save it as .xlsx with "
                "no password, or as CSV."
            ) from None

    def _where(self, name: str) -> str:
        return f"{self._path}, sheet {quoted(name)}"

    def _named_sheet(self, any_sheet: bool) -> str | None:
        sheet, names = self._reading.sheet, self._book.sheet_names
        if sheet is None:
            return None
        for name in names:
            if name_key(name) == name_key(str(sheet)):
                return name
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
            return names[int(sheet) - 1]
        if any_sheet:
            return None
        raise EvenhandError(
            f"{self._path} has no `sheet` {quoted(sheet)}. {suggestion(str(sheet), names)}"
        )

    def _find_sheet(self) -> str:
        """The one sheet that names most of the expected columns."""
        names = self._book.sheet_names
        unloadable = [name for name in names if self._extent(name).is_scattered]
        if len(names) == 1 or unloadable == names:
            return names[0]
        known = set(map(name_key, self._expect))
        fits = {name: self._fit(name, known) for name in names if name not in unloadable}
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if unloadable and fits[best[0]][0] < len(known):
            return max(unloadable, key=lambda name: self._extent(name).table_width)
        # Of a sheet that cannot be loaded, only the shape is known.
        width = self._extent(best[0]).table_width
        best += [name for name in unloadable if self._extent(name).table_width == width]
        if len(best) > 1:
            raise EvenhandError(
                f"{self._path}: the table could be on any of the sheets {listed(best)}. Name one "
                "in the key `sheet`, or save it as a file of its own."
            )
        if self._warn and any(self._extent(name).table_width > width for name in unloadable):
            self._warn(
                f"Read the sheet {quoted(best[0])}, and did not look at {listed(unloadable)}, "
                "which has a stray cell far from the others."
            )
        return best[0]

    def _fit(self, name: str, known: set[str]) -> tuple[int, bool, bool]:
        sheet = self._book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        head = _rows(sheet.to_polars())
        matches = max((len(known.intersection(map(name_key, row))) for row in head), default=0)
        return matches, sheet.visible == "visible", sheet.width > 1 and sheet.height > 1

    def _read(self, name: str) -> Part:
        where = self._where(name)
        sheet = self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        check_size(where, sheet.height, sheet.width)
        text = sheet.to_polars()
        del sheet  # It holds every cell, and the next load needs as much memory again.
        head = _rows(text.head(HEAD_ROWS))
        header = find_header(head, self._reading.columns, self._expect)
        if header is None:
            raise EvenhandError(
                f"{where} is empty. Name the sheet of the table in the key `sheet`."
            )
        if len(header.names) != text.width:
            raise EvenhandError(
                f"{where} has {text.width} columns, but `columns` names {len(header.names)}. Name "
                "each one, or give the sheet a header."
            )
        text = text.slice(header.first_row).select(pl.all().str.strip_chars().replace("", None))
        screen = Screen(where, header, self._reading, self._warn, "row")
        screen.report_above([row + 1 for row in data_above(head, header)])
        kept = screen.keep(text.get_columns(), header.first_row + 1 + np.arange(text.height))
        screen.finish()
        rows = _Rows(self._book, name, header.first_row, kept)
        return Part(header.names, rows.with_numbers(text.filter(kept)).get_columns())


class _Rows:
    """The table's rows in a sheet, which can be loaded as any one type."""

    def __init__(self, book: fastexcel.ExcelReader, name: str, first: int, kept: np.ndarray):
        self._book, self._name, self._first, self._kept = book, name, first, kept

    def with_numbers(self, text: pl.DataFrame) -> pl.DataFrame:
        """As text a number is rounded, so numbers are read again as such."""
        filled = [column.name for column in text if column.null_count() < text.height]
        typed = [column for column in self._load(filled, None) if column.dtype.is_numeric()]
        text = text.with_columns(map(whole_numbers, typed))
        mixed = [
            column.name
            for column in text.select(pl.col(pl.String))
            if column.cast(pl.Float64, strict=False).is_not_null().any()
        ]
        # Text such as "007" loads as a number too, but only a true number loads as a boolean.
        both = zip(self._load(mixed, "float"), self._load(mixed, "boolean"), strict=True)
        return text.with_columns(_exact(text[n.name], n, true.is_not_null()) for n, true in both)

    def _load(self, columns: list[str], dtype: fastexcel.DType | None) -> list[pl.Series]:
        if not columns:
            return []
        wanted = set(columns)
        sheet = self._book.load_sheet(
            self._name,
            header_row=None,
            skip_rows=self._first,
            schema_sample_rows=None,
            use_columns=lambda column: column.name in wanted,
            dtypes=dtype,
        )
        return sheet.to_polars().filter(self._kept).get_columns()


def _exact(text: pl.Series, numbers: pl.Series, is_number: pl.Series) -> pl.Series:
    """A column in which some cells are numbers, with all of their digits."""
    rounded = text.cast(pl.Float64, strict=False)
    is_number &= rounded.is_not_null()
    if (is_number | text.is_null()).all():
        return whole_numbers(numbers.set(~is_number, None))
    exact = text.zip_with(~is_number | (rounded == numbers), numbers.cast(pl.String))
    # A further zero keeps the number 1.234 from being taken for 1,234.
    return exact.zip_with(~is_number, exact.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0"))


def _rows(text: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in text.iter_rows()]
