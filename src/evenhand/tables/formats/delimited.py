"""CSV and TSV files, plain or gzipped, as text cells in batches of bounded size."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import name_key
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_LINE_CHARACTERS, MAX_ROWS, check_size
from evenhand.tables.formats.detection import GZIP
from evenhand.tables.formats.quotes import swallows_rows
from evenhand.tables.layout.header import HEAD_ROWS, Header, data_above, find_header
from evenhand.tables.layout.ordinary_rows import Sample
from evenhand.tables.layout.stray_rows import Screen, Warn

_SEPARATORS = "\t;,|"
_BATCH_CHARACTERS = 4_000_000
_JOINER = "\x1f"
# A line that starts with a value such as #1043 or #N/A is a row that was cut short.
_COMMENT = re.compile(r"(?!#(\S*\d\S*|N/A)$)(#|```)")


class DelimitedFile:
    """Reads the file once from start to end, so it may be a pipe."""

    def __init__(
        self, path: Path, reading: Reading, expect: Collection[str], warn: Warn | None
    ) -> None:
        self._path, self._reading, self._expect, self._warn = path, reading, expect, warn
        self.separator = ","

    def batches(self, *, whole: bool) -> Iterator[tuple[list[str], list[pl.Series]]]:
        """Names and columns, at least once. Cells are trimmed, and empty ones are null."""
        try:
            with self._open() as file:
                yield from self._read(file, whole)
        except UnicodeError:
            raise EvenhandError(
                f"{self._path} is not {self._reading.encoding} text. Save it as UTF-8, or name its "
                'encoding in the key `encoding`, such as encoding = "cp1252" or "utf-16".'
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise EvenhandError(
                f"{self._path} cannot be read as gzip ({error}). Copy it again, or take "
                f"{self._path.suffix} off its name if it is not compressed."
            ) from None

    def _open(self) -> TextIO:
        if self._path.suffix.lower() in GZIP:
            return gzip.open(self._path, "rt", encoding=self._reading.encoding)
        return self._path.open(encoding=self._reading.encoding)

    def _read(self, file: TextIO, whole: bool) -> Iterator[tuple[list[str], list[pl.Series]]]:
        lines = self._block(file)
        if lines:
            lines[0] = lines[0].removeprefix("\ufeff")
        header, screen, skipped = self._start(lines)
        if whole:
            self._check_length(len(header.names), skipped)
        line, lines = skipped + 1, lines[skipped:]
        while True:
            fields, starts = self._split(lines, file, line)
            columns, places = self._columns(fields, starts, header)
            if not (kept := screen.keep(columns, places)).all():
                columns = [column.filter(kept) for column in columns]
            line = starts[-1]
            if not (lines := self._block(file)):
                break
            yield header.names, columns
        screen.finish()
        yield header.names, columns

    def _check_length(self, width: int, skipped: int) -> None:
        """Counts the lines of a large file, to refuse it before its rows fill the memory."""
        packed = self._path.suffix.lower() in GZIP and self._path.is_file()
        if self._path.stat().st_size <= MAX_ROWS and not packed:
            return
        with self._open() as file:
            lines = -skipped
            while text := file.read(_BATCH_CHARACTERS):
                lines += text.count("\n")
                check_size(f"{self._path}, up to line {lines + skipped:,}", lines, width)

    def _block(self, file: TextIO) -> list[str]:
        text = file.read(_BATCH_CHARACTERS)
        rest = file.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS:
            raise EvenhandError(
                f"{self._path} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Give a table with one row on each line."
            )
        return [line + "\n" for line in (text + rest).removesuffix("\n").split("\n") if text]

    def _start(self, lines: list[str]) -> tuple[Header, Screen, int]:
        """Chooses the separator and finds the header. Also returns the lines above the data."""
        lines = lines[: 4 * HEAD_ROWS]
        self.separator = max(_SEPARATORS, key=lambda mark: _fit(lines, mark, self._expect))
        head, ends = _head(lines, self.separator)
        header = find_header(head, self._reading.columns, self._expect)
        if header is None:
            raise EvenhandError(f"{self._path} is empty. Export it again, with a header and rows.")
        check_size(str(self._path), 0, len(header.names))
        starts = [1, *(end + 1 for end in ends)]
        above = [starts[row] for row in data_above(head, header)]
        rows = head[header.first_row :]
        if _has_row_names(header, rows, [lines[n - 1] for n in starts[header.first_row : -1]]):
            header = replace(
                header, names=["Unnamed: 0", *header.names], written=["", *header.written]
            )
        self._sample = Sample(rows, header.width)
        for row in range(header.first_row):
            self._check_quotes(head[row], starts[row], starts[row + 1] - 1)
        screen = Screen(str(self._path), header, self._reading, self._warn, "line")
        screen.report_above(above)
        return header, screen, starts[header.first_row] - 1

    def _split(self, lines: list[str], file: TextIO, line: int) -> tuple[pl.Series, np.ndarray]:
        """Each row's fields, and the line on which each starts, followed by the next line."""
        if '"' not in "".join(lines):
            split = pl.Series(lines, dtype=pl.String).str.split(self.separator)
            return split, line + np.arange(len(lines) + 1)
        # A quoted field may run past the end of the batch, so the reader can go on in the file.
        unpadded = _unpadded(chain(lines, file), self.separator)
        reader = csv.reader(unpadded, delimiter=self.separator, skipinitialspace=True, strict=True)
        joined, starts = [], [line]
        try:
            while reader.line_num < len(lines):
                joined.append(_JOINER.join(next(reader)))
                starts.append(line + reader.line_num)
        except csv.Error as error:
            raise EvenhandError(
                f"{self._path}, line {starts[-1]}: a quotation mark is not closed where its field "
                f'ends ({error}). Inside a quoted field, write it twice: "".'
            ) from None
        finally:
            # Rows that were swallowed come earlier in the file than a mark that is left open.
            numbers = np.array(starts)
            for row in np.flatnonzero(np.diff(numbers) > 1).tolist():
                self._check_quotes(joined[row].split(_JOINER), starts[row], starts[row + 1] - 1)
        return pl.Series(joined).str.split(_JOINER), numbers

    def _check_quotes(self, fields: list[str], first: int, last: int) -> None:
        if last > first and swallows_rows(fields, self.separator, self._sample):
            raise EvenhandError(
                f"{self._path}, line {first}: a quotation mark opens here and closes on line "
                f"{last}, which would make {last - first + 1:,} rows into one. If it is a ditto "
                'mark, write the value in its place. A mark that belongs to a value is written "" '
                "inside a quoted field."
            ) from None

    def _columns(
        self, fields: pl.Series, lines: np.ndarray, header: Header
    ) -> tuple[list[pl.Series], np.ndarray]:
        """The columns and each row's line, without comments and lines too blank to be a row."""
        lengths = fields.list.len().to_numpy().astype(np.int64)
        starts = np.cumsum(lengths) - lengths
        cells = fields.explode().str.strip_chars()
        cells = cells.set(cells == "", None)
        filled_before = np.append(0, np.cumsum(cells.is_not_null().to_numpy(), dtype=np.int32))
        filled = filled_before[starts + lengths] - filled_before[starts]
        width = header.width
        inside = filled_before[starts + np.minimum(lengths, width)] - filled_before[starts]
        kept = lengths >= width
        for row in np.flatnonzero((filled > 0) & (~kept | (inside < filled))).tolist():
            is_comment = _COMMENT.match(cells[int(starts[row])] or "")
            if kept[row] or not is_comment or lines[row + 1] > lines[row] + 1:
                raise EvenhandError(self._ragged(lines[row], lengths[row], width, header))
        first = starts[kept]
        # One gather for the whole batch: one for each column would cost columns times batches.
        turned = cells.gather((np.arange(width)[:, None] + first).ravel())
        return [turned.slice(i * len(first), len(first)) for i in range(width)], lines[:-1][kept]

    def _ragged(self, line: int, length: int, width: int, header: Header) -> str:
        source = "the header has" if header.written else "`columns` names"
        fix = (
            f"Put quotes around a value that holds {self.separator!r}."
            if length > width
            else "Complete that line, or delete it if it is no row of the table."
        )
        return f"{self._path}, line {line}: found {length} fields, but {source} {width}. {fix}"


def _has_row_names(header: Header, rows: list[list[str]], lines: list[str]) -> bool:
    """R's `write.table` starts each row with its name in quotes, and gives that no heading."""
    return (
        header.names == header.written
        and {len(row) for row in rows} == {len(header.names) + 1}
        and any(row[-1] for row in rows)
        and all(line.startswith('"') for line in lines)
        and len({row[0] for row in rows if row[0].isdecimal()}) == len(rows)
    )


def _unpadded(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drops the spaces after a closing quotation mark, which a strict reader would refuse."""
    padded = re.compile(rf'((?:^|[{separator}]) *+"(?:[^"]++|"")*+") *')
    inside = False
    for line in lines:
        # A field that spans lines is left as it is.
        began_inside, inside = inside, inside ^ (line.count('"') % 2 == 1)
        yield line if began_inside or inside or '" ' not in line else padded.sub(r"\1", line)


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in islice(reader, HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    except csv.Error:
        pass  # The wrong separator, or a broken row that the full read will name.
    return rows, ends


def _fit(lines: list[str], separator: str, expect: Collection[str]) -> tuple[int, int]:
    """How many expected names a separator finds in one row, then how many rows it splits alike.

    `csv.Sniffer` counts characters instead, and so fails on titles and on decimal commas.
    """
    if not any(separator in line for line in lines):
        return 0, 0
    rows = [row for row in _head(lines, separator)[0] if len(row) > 1]
    names = set(map(name_key, expect))
    found = max((len(names.intersection(map(name_key, row))) for row in rows), default=0)
    return found, max(Counter(map(len, rows)).values(), default=0)
