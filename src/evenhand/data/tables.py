"""The one reader: CSV, TSV, Parquet, Excel, and pandas or Polars frames."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Reading, Value
from evenhand.config.names import name_key, nearest, quoted
from evenhand.data import cells
from evenhand.data.columns import find_columns
from evenhand.data.decimals import DecimalMarks
from evenhand.data.delimited import DelimitedFile
from evenhand.data.frames import frame_columns, parquet_batches, plain
from evenhand.errors import EvenhandError
from evenhand.limits import check_size

_PARQUET = (".parquet", ".pq", ".parq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARCHIVES = (".zip", ".gz", ".bz2", ".xz", ".zst", ".7z")


class Batch(NamedTuple):
    written: pl.DataFrame  # as in the file, less the spaces around each cell
    cells: pl.DataFrame  # with `missing` marks blanked and ambiguous numbers settled


def describe(source: Any) -> str:
    """What messages call a table."""
    return str(source) if isinstance(source, str | os.PathLike) else "The frame"


def read_table(
    source: Any,
    reading: Reading | None = None,
    *,
    expect: Collection[str] = (),
    only_for: str | None = None,
    ignore: Collection[str] = (),
    where: str | None = None,
) -> pl.DataFrame:
    """Reads a whole file or frame. Text stays text: `cells` says what a cell means.

    The names in `expect` help to find the header and the sheet. With `only_for`, such as "the
    model", they must exist and no other column is kept. Columns in `ignore` are not checked.
    """
    table = _Table(source, reading or Reading(), expect, only_for, ignore, where)
    parts, rows = [], 0
    for part in table.parts(whole=True):
        # A batch's columns share their memory, so those that are kept are copied out of it.
        parts.append(_copied(part) if only_for else part)
        rows += part.height
        check_size(table.where, rows, part.width)
    return table.cleaned(pl.concat(parts))


def read_batches(
    source: Any,
    reading: Reading | None = None,
    *,
    expect: Collection[str] = (),
    only_for: str | None = None,
    any_sheet: bool = False,
) -> Iterator[Batch]:
    """Like `read_table`, in one or more batches, so that memory does not grow with the file.

    A workbook or a frame is one batch. With `any_sheet`, a `sheet` that the workbook lacks is no
    error, which suits settings that were written for another file.
    """
    table = _Table(source, reading or Reading(), expect, only_for, (), None)
    for part in table.parts(whole=False, any_sheet=any_sheet):
        yield Batch(part, table.cleaned(part))


def fingerprint(source: Any, table: pl.DataFrame) -> str:
    """The SHA-256 of a file, or of a frame's contents as CSV."""
    if isinstance(source, Path) and source.is_file():
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in table.iter_slices(100_000):
        digest.update(part.write_csv().encode())
    return digest.hexdigest()


class _Table:
    def __init__(
        self,
        source: Any,
        reading: Reading,
        expect: Collection[str],
        only_for: str | None,
        ignore: Collection[str],
        where: str | None,
    ) -> None:
        self.where = where or describe(source)
        self._source, self._reading = source, reading
        self._expect, self._only_for = expect, only_for
        self._ignored = set(map(name_key, ignore))
        self._decimals = DecimalMarks(self.where, reading.decimal)
        self._text: DelimitedFile | None = None

    def parts(self, *, whole: bool, any_sheet: bool = False) -> Iterator[pl.DataFrame]:
        for names, columns in self._columns(whole, any_sheet):
            yield self._named(names, columns)

    def cleaned(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = {column.name: column for column in frame}
        used = [name for name in columns if name_key(name) not in self._ignored]
        separator = self._text.separator if self._text else None
        for column in self._decimals.settle([columns[name] for name in used], separator):
            columns[column.name] = column
        for name in used:
            if marks := self._reading.missing_in(name):
                columns[name] = _blanked(columns[name], marks)
        return pl.DataFrame(columns)

    def _columns(self, whole: bool, any_sheet: bool) -> Iterator[tuple[list[str], list[pl.Series]]]:
        if not isinstance(self._source, str | os.PathLike):
            yield frame_columns(self._source, self.where)
            return
        path = Path(self._source)
        _check_path(path)
        if path.suffix.lower() in _PARQUET:
            yield from parquet_batches(path, whole=whole)
        elif path.suffix.lower() in _WORKBOOKS:
            from evenhand.data.workbook import read_sheet

            yield read_sheet(path, self._reading, self._expect, any_sheet=any_sheet)
        else:
            self._text = DelimitedFile(path, self._reading, self._expect)
            yield from self._text.batches(whole=whole)

    def _named(self, names: list[str], columns: list[pl.Series]) -> pl.DataFrame:
        """One column for each name. A name may repeat only where the values do too."""
        check_size(self.where, 0, len(names))
        wanted = None
        if self._only_for:
            present = [name for name in names if name]
            find_columns(present, self._expect, self.where, self._only_for)
            wanted = set(map(name_key, self._expect))
        kept: dict[str, pl.Series] = {}
        for name, column in zip(names, columns, strict=False):
            key = name_key(name)
            if not key or (wanted is not None and key not in wanted):
                continue
            column = column.alias(" ".join(name.split()))
            if key not in self._ignored:
                column = plain(column, self.where)
            if key in kept and key not in self._ignored and not kept[key].equals(column):
                raise EvenhandError(
                    f"{self.where} has two columns named {quoted(name)}, with different values. "
                    "Rename one, or list the name under `drop`."
                )
            kept.setdefault(key, column)
        return pl.DataFrame(list(kept.values()))


def _copied(frame: pl.DataFrame) -> pl.DataFrame:
    return frame[np.arange(frame.height)]


def _check_path(path: Path) -> None:
    if path.is_dir():
        raise EvenhandError(f"{path} is a folder. Name one CSV, TSV, Parquet or Excel file.")
    if not path.exists():
        # By stem, since an ending in common would make any two short names alike.
        others = sorted(path.parent.glob("*"), key=lambda other: other.suffix == path.suffix)
        names = {other.stem: other.name for other in others}
        close = nearest(path.stem, names)
        fix = f"Did you mean {quoted(names[close])}?" if close else "Check the path."
        raise EvenhandError(f"{path} does not exist. {fix}")
    if path.suffix.lower() in _ARCHIVES:
        raise EvenhandError(f"{path} is compressed. Unpack it, and name the table inside.")


def _blanked(column: pl.Series, marks: tuple[Value, ...]) -> pl.Series:
    keys = cells.value_keys(marks)
    values = cells.numbers(column)
    marked = np.isin(values, cells.numbers(pl.Series(keys)))
    wordy = np.flatnonzero(np.isnan(values))
    if len(wordy):
        marked[wordy] = cells.categories(column.gather(wordy)).holds(keys)
    return column.set(pl.Series(marked), None)
