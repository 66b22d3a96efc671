"""The one reader, for files of every format and for pandas or Polars frames."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Reading, Value
from evenhand.config.names import name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables import cells
from evenhand.tables.columns import find_columns
from evenhand.tables.decimals import DecimalMarks
from evenhand.tables.formats import detection
from evenhand.tables.formats.delimited import DelimitedFile
from evenhand.tables.formats.frames import Part, feather_part, frame_part, parquet_parts, plain
from evenhand.tables.layout.header import Header
from evenhand.tables.layout.stray_rows import Screen, Warn


class Batch(NamedTuple):
    written: pl.DataFrame  # as in the file, less the spaces around each cell
    cells: pl.DataFrame  # with `missing` marks blanked and ambiguous numbers settled


class Described(NamedTuple):
    cells: pl.DataFrame
    categorical: frozenset[str]  # the keys of columns whose type is "category"
    row_index: frozenset[str]  # the keys of columns that were the writer's row index


def describe(source: Any) -> str:
    """What messages call a table."""
    return str(source) if isinstance(source, str | os.PathLike) else "The frame"


def read_table(
    source: Any,
    reading: Reading | None = None,
    *,
    expect: Collection[str] = (),
    only_for: str | None = None,
    optional: Collection[str] = (),
    ignore: Collection[str] = (),
    where: str | None = None,
    on_warning: Warn | None = None,
) -> pl.DataFrame:
    """Reads a whole file or frame. Text stays text: `cells` says what a cell means.

    The names in `expect` help to find the header and the sheet. With `only_for`, such as "the
    model", they must exist, and only they and any in `optional` are kept. Columns in `ignore` are
    not checked. A note among the rows is left out and reported to `on_warning`, or refused if
    there is none.
    """
    reading = reading or Reading()
    reader = Reader(source, reading, expect, only_for, ignore, where, on_warning, optional)
    return reader.whole().cells


def read_batches(
    source: Any,
    reading: Reading | None = None,
    *,
    expect: Collection[str] = (),
    only_for: str | None = None,
    optional: Collection[str] = (),
    any_sheet: bool = False,
    on_warning: Warn | None = None,
) -> Iterator[Batch]:
    """Like `read_table`, in one or more batches, so that memory does not grow with the file.

    Only text and Parquet come in several. With `any_sheet`, a `sheet` that the workbook lacks is
    no error, which suits settings that were written for another file. A frame never loses a row,
    since its caller matches rows by position.
    """
    warn = on_warning if isinstance(source, str | os.PathLike) else None
    reader = Reader(source, reading or Reading(), expect, only_for, (), None, warn, optional)
    for part in reader.parts(whole=False, any_sheet=any_sheet):
        yield Batch(part, reader.cleaned(part))


def fingerprint(source: Any, table: pl.DataFrame) -> str:
    """The SHA-256 of a file, or of a frame's contents as CSV."""
    if isinstance(source, Path) and source.is_file():
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in table.iter_slices(100_000):
        digest.update(part.write_csv().encode())
    return digest.hexdigest()


class Reader:
    """Reads one table once. `read_table` explains the arguments."""

    def __init__(
        self,
        source: Any,
        reading: Reading,
        expect: Collection[str],
        only_for: str | None,
        ignore: Collection[str],
        where: str | None,
        warn: Warn | None,
        optional: Collection[str] = (),
    ) -> None:
        self.where = where or describe(source)
        self._source, self._reading, self._warn = source, reading, warn
        self._expect, self._only_for, self._optional = expect, only_for, optional
        self._ignored = set(map(name_key, ignore))
        self._decimals = DecimalMarks(self.where, reading.decimal)
        self._text: DelimitedFile | None = None
        self._categorical: set[str] = set()
        self._index: set[str] = set()

    def whole(self) -> Described:
        parts, rows = [], 0
        for part in self.parts(whole=True):
            # A batch's columns share their memory, so those that are kept are copied out of it.
            parts.append(_copied(part) if self._only_for else part)
            rows += part.height
            check_size(self.where, rows, part.width)
        table = self.cleaned(pl.concat(parts))
        return Described(table, frozenset(self._categorical), frozenset(self._index))

    def parts(self, *, whole: bool, any_sheet: bool = False) -> Iterator[pl.DataFrame]:
        if not isinstance(self._source, str | os.PathLike):
            part = frame_part(self._source, self.where, self._expect, self._reading.encoding)
            yield from map(self._named, self._screened([part]))
            return
        path = Path(self._source)
        detection.check_path(path)
        try:
            yield from map(self._named, self._file_parts(path, whole, any_sheet))
        except EvenhandError:
            detection.check_contents(path)
            raise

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

    def _file_parts(self, path: Path, whole: bool, any_sheet: bool) -> Iterator[Part]:
        ending, reading, expect = path.suffix.lower(), self._reading, self._expect
        if ending in detection.PARQUET:
            yield from self._screened(parquet_parts(path, expect, whole=whole))
        elif ending in detection.FEATHER:
            yield from self._screened([feather_part(path, expect)])
        elif ending in detection.STATISTICAL:
            from evenhand.tables.formats.statistical import statistical_part

            yield from self._screened([statistical_part(path, reading)])
        elif ending in detection.WORKBOOKS:
            from evenhand.tables.formats.workbook import Workbook

            yield Workbook(path, reading, expect, self._warn).table(any_sheet=any_sheet)
        else:
            self._text = DelimitedFile(path, reading, expect, self._warn)
            yield from (Part(*batch) for batch in self._text.batches(whole=whole))

    def _screened(self, parts: Iterable[Part]) -> Iterator[Part]:
        """A frame that was made from a file still holds that file's notes and totals."""
        screen, rows = None, 0
        for part in parts:
            check_size(self.where, 0, len(part.names))
            header = Header(part.names, 0, part.names)
            screen = screen or Screen(
                self.where, header, self._reading, self._warn, "row", frame=True
            )
            height = len(part.columns[0]) if part.columns else 0
            kept = screen.keep(part.columns, rows + 1 + np.arange(height))
            rows += height
            if not kept.all():
                part = part._replace(columns=[column.filter(kept) for column in part.columns])
            yield part
        if screen:
            screen.finish()

    def _named(self, part: Part) -> pl.DataFrame:
        """One column for each name. A name may repeat only where the values do too."""
        names, columns = part.names, part.columns
        self._categorical.update(map(name_key, part.categorical))
        self._index.update(map(name_key, part.row_index))
        check_size(self.where, 0, len(names))
        wanted = None
        if self._only_for:
            present = [name for name in names if name]
            find_columns(present, self._expect, self.where, self._only_for)
            wanted = set(map(name_key, [*self._expect, *self._optional]))
        kept: dict[str, pl.Series] = {}
        for name, column in zip(names, columns, strict=False):
            key = name_key(name)
            if not key or (wanted is not None and key not in wanted):
                continue
            column = column.alias(" ".join(name.split()))
            if key not in self._ignored:
                column = plain(column, self.where, self._reading.encoding)
            if key in kept and key not in self._ignored and not kept[key].equals(column):
                raise EvenhandError(
                    f"{self.where} has two columns named {quoted(name)}, with different values. "
                    "Rename one, or list the name under `drop`."
                )
            kept.setdefault(key, column)
        return pl.DataFrame(list(kept.values()))


def _copied(frame: pl.DataFrame) -> pl.DataFrame:
    return frame[np.arange(frame.height)]


def _blanked(column: pl.Series, marks: tuple[Value, ...]) -> pl.Series:
    keys = cells.value_keys(marks)
    values = cells.numbers(column)
    marked = np.isin(values, cells.numbers(pl.Series(keys)))
    wordy = np.flatnonzero(np.isnan(values))
    if len(wordy):
        marked[wordy] = cells.categories(column.gather(wordy)).holds(keys)
    return column.set(pl.Series(marked), None)
