"""The one reader, for files of every format and for pandas or Polars frames.

A table goes through three steps: its format's reader gives parts with only rows of data in them,
the wanted columns are picked out by name, and their cells are cleaned and mapped. Callers name
columns by their agreed names, which are those after `rename`.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.columns import find_columns
from evenhand.tables.decimals import DecimalMarks
from evenhand.tables.format_choice import PartReader
from evenhand.tables.formats import detection
from evenhand.tables.formats.column_types import with_plain_type
from evenhand.tables.formats.part import Part
from evenhand.tables.layout.left_out import Warn
from evenhand.tables.mappings import SiteReadings, TableMapper, blanked

# A frame is hashed in slices of this many rows, so that its whole text is never in memory. Each
# slice has a header, so another size would change the digests that stored runs hold.
_HASHED_ROWS = 100_000


class Batch(NamedTuple):
    written: pl.DataFrame  # as in the file and under its own names, less the spaces around cells
    cells: pl.DataFrame  # cleaned and mapped, under the agreed names


class WholeTable(NamedTuple):
    """A table, with what its format says about the columns."""

    cells: pl.DataFrame
    categorical: frozenset[str]  # the keys of columns whose type is "category"
    row_index: frozenset[str]  # the keys of columns that were the writer's row index


def describe(source: object) -> str:
    """What messages call a table."""
    return str(source) if isinstance(source, str | os.PathLike) else "The frame"


def read_table(
    source: object,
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

    Args:
        source: A path, or a pandas or Polars frame.
        reading: The user's settings for this table.
        expect: Names of columns, which help to find the separator, the header and the sheet.
        only_for: What needs the expected columns, such as "the model". If it is given, they must
            exist, and all others are dropped.
        optional: Columns that are kept despite `only_for`, if they exist.
        ignore: Columns whose cells are neither checked nor cleaned.
        where: What messages call the table.
        on_warning: Hears of the notes that are left out. Without it, a note is refused.
    """
    reader = Reader(
        source,
        reading or Reading(),
        expect=expect,
        only_for=only_for,
        optional=optional,
        ignore=ignore,
        where=where,
        on_warning=on_warning,
    )
    return reader.whole().cells


def read_batches(
    source: object,
    reading: Reading | None = None,
    *,
    expect: Collection[str] = (),
    only_for: str | None = None,
    optional: Collection[str] = (),
    keep: Collection[str] = (),
    by_site: SiteReadings | None = None,
    any_sheet: bool = False,
    on_warning: Warn | None = None,
) -> Iterator[Batch]:
    """Like `read_table`, in one or more batches, so that memory does not grow with the file.

    Only text and Parquet come in several. With `any_sheet`, a `sheet` that the workbook lacks is
    no error, which suits settings that were written for another file. A frame never loses a row,
    since its caller matches rows by position. `keep` asks for more columns, by their own names.
    `by_site` maps each site's rows by that site's `scale` and `recode`.
    """
    reader = Reader(
        source,
        reading or Reading(),
        expect=expect,
        only_for=only_for,
        optional=optional,
        keep=keep,
        by_site=by_site,
        on_warning=on_warning if isinstance(source, str | os.PathLike) else None,
    )
    return reader.batches(any_sheet=any_sheet)


def fingerprint(source: object, table: pl.DataFrame) -> str:
    """The SHA-256 of a file, or of a frame's contents as CSV."""
    if isinstance(source, Path) and source.is_file():
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for rows in table.iter_slices(_HASHED_ROWS):
        digest.update(rows.write_csv().encode())
    return digest.hexdigest()


class Reader:
    """Reads one table once, whole or in batches. The two functions above explain the arguments.

    `likely` are optional columns that help as `expect` does. `on_header` hears the table's own
    names before any is found to be lacking.
    """

    def __init__(
        self,
        source: object,
        reading: Reading,
        *,
        expect: Collection[str],
        only_for: str | None,
        optional: Collection[str] = (),
        likely: Collection[str] = (),
        keep: Collection[str] = (),
        ignore: Collection[str] = (),
        by_site: SiteReadings | None = None,
        where: str | None = None,
        on_warning: Warn | None = None,
        on_header: Callable[[list[str]], None] | None = None,
    ) -> None:
        self._source = source
        self._reading = reading
        # Up to the last step, columns go by the table's own names.
        needed = {name_key(name): name for name in (*map(reading.own_name, expect), *keep)}
        self._needed = list(needed.values())
        self._expect = [*self._needed, *map(reading.own_name, likely)]
        self._only_for = only_for
        self._optional = list(map(reading.own_name, optional))
        self._ignored = _own_keys(reading, ignore)
        self._where = where or describe(source)
        self._on_header = on_header
        self._parts = PartReader(reading, self._expect, self._where, on_warning)
        self.mapper = TableMapper(reading, by_site)
        self._decimals = DecimalMarks(self._where, reading.decimal)
        # What reading finds out.
        self._categorical: set[str] = set()
        self._row_index: set[str] = set()

    def whole(self) -> WholeTable:
        frames, rows = [], 0
        for frame in self._frames(whole=True, any_sheet=False):
            # A batch's columns share their memory, so those that are kept are copied out of it.
            frames.append(_copied(frame) if self._only_for else frame)
            rows += frame.height
            check_size(self._where, rows, frame.width)
        table = self._cleaned(pl.concat(frames))
        return WholeTable(table, self._agreed(self._categorical), self._agreed(self._row_index))

    def batches(self, *, any_sheet: bool) -> Iterator[Batch]:
        for frame in self._frames(whole=False, any_sheet=any_sheet):
            yield Batch(frame, self._cleaned(frame))

    def _agreed(self, own_keys: Iterable[str]) -> frozenset[str]:
        return frozenset(map(name_key, filter(None, map(self._reading.agreed_name, own_keys))))

    def _frames(self, *, whole: bool, any_sheet: bool) -> Iterator[pl.DataFrame]:
        """The wanted columns of each part, with their cells as written."""
        if not isinstance(self._source, str | os.PathLike):
            yield from map(self._wanted_columns, self._parts.frame_parts(self._source))
            return
        path = Path(self._source)
        detection.check_path(path)
        try:
            parts = self._parts.file_parts(path, whole=whole, any_sheet=any_sheet)
            yield from map(self._wanted_columns, parts)
        except EvenhandError:
            # If the file is of another format than its name says, that is the better message.
            detection.check_contents(path)
            raise

    def _wanted_columns(self, part: Part) -> pl.DataFrame:
        """One column for each name. A name may repeat only where the values do too."""
        self._categorical.update(map(name_key, part.categorical))
        self._row_index.update(map(name_key, part.row_index))
        check_size(self._where, 0, len(part.names))
        wanted = self._wanted_keys([name for name in part.names if name])
        columns: dict[str, pl.Series] = {}
        # A header may end in empty names, which have no column.
        for name, column in zip(part.names, part.columns, strict=False):
            key = name_key(name)
            if key not in wanted:
                continue
            column = column.alias(" ".join(name.split()))
            if key not in self._ignored:
                column = with_plain_type(column, self._where, self._reading.encoding)
                if key in columns and not columns[key].equals(column):
                    raise EvenhandError(
                        f"{self._where} has two columns named {quoted(name)}, with different "
                        "values. Rename one, or list the name under `drop`."
                    )
            columns.setdefault(key, column)
        return pl.DataFrame(list(columns.values()))

    def _wanted_keys(self, names: list[str]) -> set[str]:
        """The keys of the columns to keep. Refuses a table that lacks one that is needed."""
        if self._on_header:
            self._on_header(names)
        if self._only_for:
            find_columns(names, self._needed, self._where, self._only_for)
            names = [*self._expect, *self._optional]
        return set(map(name_key, names)) - {""}

    def _cleaned(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Settles numbers such as 1,234, blanks the cells that `missing` names, and maps them."""
        columns = {column.name: column for column in frame}
        used = [name for name in columns if name_key(name) not in self._ignored]
        separator = self._parts.separator
        for column in self._decimals.settle([columns[name] for name in used], separator):
            columns[column.name] = column
        for name in used:
            if marks := self._reading.missing_in(name):
                columns[name] = blanked(columns[name], marks)
        return self.mapper.mapped(columns, self._ignored)


def _own_keys(reading: Reading, agreed: Iterable[str]) -> set[str]:
    """Of the columns that end up with these names."""
    keys = set(map(name_key, agreed))
    unrenamed = keys - set(map(name_key, reading.rename))
    return unrenamed | {name_key(own) for own, to in reading.rename.items() if name_key(to) in keys}


def _copied(frame: pl.DataFrame) -> pl.DataFrame:
    return frame[np.arange(frame.height)]
