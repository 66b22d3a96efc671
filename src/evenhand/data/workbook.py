"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import listed, name_key, quoted, suggestion
from evenhand.data.extent import check_extent
from evenhand.data.header import HEAD_ROWS, check_first_row, check_last_row, find_header
from evenhand.errors import EvenhandError
from evenhand.limits import check_size


def read_sheet(
    path: Path, reading: Reading, expect: Collection[str], *, any_sheet: bool
) -> tuple[list[str], list[pl.Series]]:
    """The names and columns of the sheet that holds the table."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        check_extent(path)
        name = _named_sheet(book, path, reading.sheet, any_sheet) or _find_sheet(book, path, expect)
        return _read(book, name, f"{path}, sheet {quoted(name)}", reading, expect)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise EvenhandError(
            f"{path} cannot be read as a workbook ({str(error).splitlines()[0]}). Save it again "
            "as .xlsx with no password, or as CSV."
        ) from None


def _named_sheet(
    book: fastexcel.ExcelReader, path: Path, sheet: str | int | None, any_sheet: bool
) -> str | None:
    if sheet is None:
        return None
    for name in book.sheet_names:
        if name_key(name) == name_key(str(sheet)):
            return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(book.sheet_names):
        return book.sheet_names[int(sheet) - 1]
    if any_sheet:
        return None
    raise EvenhandError(
        f"{path} has no `sheet` {quoted(sheet)}. {suggestion(str(sheet), book.sheet_names)}"
    )


def _find_sheet(book: fastexcel.ExcelReader, path: Path, expect: Collection[str]) -> str:
    """The one sheet that names most of the expected columns."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    known = set(map(name_key, expect))
    fits = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        head = _rows(sheet.to_polars())
        matches = max((len(known.intersection(map(name_key, row))) for row in head), default=0)
        fits[name] = (matches, sheet.visible == "visible", sheet.width > 1 and sheet.height > 1)
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise EvenhandError(
            f"{path}: the table could be on any of the sheets {listed(best)}. Name one in the key "
            "`sheet`, or save it as a file of its own."
        )
    return best[0]


def _read(
    book: fastexcel.ExcelReader, name: str, where: str, reading: Reading, expect: Collection[str]
) -> tuple[list[str], list[pl.Series]]:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    check_size(where, sheet.height, sheet.width)
    text = sheet.to_polars()
    head = _rows(text.head(HEAD_ROWS))
    header = find_header(head, reading.columns, expect)
    if header is None:
        raise EvenhandError(f"{where} is empty. Name the sheet of the table in the key `sheet`.")
    check_first_row(head, header, where)
    if len(header.names) != text.width:
        raise EvenhandError(
            f"{where} has {text.width} columns, but `columns` names {len(header.names)}. Name "
            "each one, or give the sheet a header."
        )
    text = text.slice(header.first_row).select(pl.all().str.strip_chars().replace("", None))
    if filled := {column.name for column in text if column.null_count() < text.height}:
        # As text a number is rounded, so columns of numbers are read again as such.
        typed = book.load_sheet(
            name,
            header_row=None,
            skip_rows=header.first_row,
            schema_sample_rows=None,
            use_columns=lambda column: column.name in filled,
        ).to_polars()
        text = text.with_columns(_whole(column) for column in typed if column.dtype.is_numeric())
    columns = text.filter(pl.any_horizontal(pl.all().is_not_null())).get_columns()
    check_last_row(columns, where)
    return header.names, columns


def _rows(text: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in text.iter_rows()]


def _whole(column: pl.Series) -> pl.Series:
    """A workbook stores 7 as 7.0."""
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(column).all() else column
