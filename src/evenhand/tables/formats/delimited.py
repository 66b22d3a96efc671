"""CSV and TSV files, plain or gzipped, as text cells in batches of bounded size."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_LINE_CHARACTERS, MAX_ROWS, check_size
from evenhand.tables.formats import text_head
from evenhand.tables.formats.detection import GZIP
from evenhand.tables.formats.part import Part
from evenhand.tables.formats.quotes import swallows_rows, without_padding
from evenhand.tables.layout.header import Header, data_above, find_header
from evenhand.tables.layout.left_out import LeftOutRows, Warn
from evenhand.tables.layout.sample import Sample
from evenhand.tables.layout.screen import Screen, filtered

# Larger batches take more memory, and smaller ones more calls into Polars.
_BATCH_CHARACTERS = 4_000_000
# ASCII's unit separator. A record's fields go to Polars as one text, joined by it.
_JOINER = "\x1f"
# A line that starts with a value such as #1043 or #N/A is no comment, but a row cut short.
_COMMENT = re.compile(r"(?!#(\S*\d\S*|N/A)$)(#|```)")


class _Layout(NamedTuple):
    header: Header
    lines_above_data: int
    sample: Sample  # of the first rows


class _Records(NamedTuple):
    """A batch of lines, split into fields. A record is one line, or more if quotes span them."""

    fields: pl.Series  # a list of text for each record
    start_lines: np.ndarray  # the line on which each record starts, and then the next line


class DelimitedFile:
    """A text file. The rows are read once from start to end, so it may be a pipe."""

    def __init__(
        self, path: Path, reading: Reading, expect: Collection[str], warn: Warn | None
    ) -> None:
        self._path = path
        self._reading = reading
        self._expect = expect
        self._left_out = LeftOutRows(str(path), "line", warn)
        self._is_gzipped = path.suffix.lower() in GZIP
        self.separator = ","  # chosen when the first part is read

    def parts(self, *, whole: bool) -> Iterator[Part]:
        """At least one part. Cells are trimmed, and empty ones are null.

        `whole` says that the caller will hold every part at once, so the limits on size apply.
        """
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
        if self._is_gzipped:
            return gzip.open(self._path, "rt", encoding=self._reading.encoding)
        return self._path.open(encoding=self._reading.encoding)

    def _read(self, file: TextIO, whole: bool) -> Iterator[Part]:
        lines = self._next_lines(file)
        if lines:
            lines[0] = lines[0].removeprefix("\ufeff")  # a byte-order mark
        header, lines_above_data, sample = self._find_layout(lines[: text_head.HEAD_LINES])
        if whole:
            self._check_length(len(header.names), lines_above_data)

        screen = Screen(header, self._reading, self._left_out)
        lines, line_number = lines[lines_above_data:], lines_above_data + 1
        while True:
            records = self._split(lines, file, line_number, sample)
            columns, places = self._to_columns(records, header)
            part = Part(header.names, filtered(columns, screen.data_rows(columns, places)))
            lines, line_number = self._next_lines(file), records.start_lines[-1]
            if not lines:
                break
            yield part
        # The last part waits for the screen, which may yet refuse its last row as a total.
        screen.close()
        yield part

    def _next_lines(self, file: TextIO) -> list[str]:
        """One batch of whole lines, each with its line break. Empty at the end of the file."""
        text = file.read(_BATCH_CHARACTERS)
        rest_of_line = file.readline(MAX_LINE_CHARACTERS)
        if len(rest_of_line) == MAX_LINE_CHARACTERS:
            raise EvenhandError(
                f"{self._path} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Give a table with one row on each line."
            )
        if not text:
            return []
        return [line + "\n" for line in (text + rest_of_line).removesuffix("\n").split("\n")]

    def _find_layout(self, lines: list[str]) -> _Layout:
        """Chooses the separator, finds the header, and accounts for what stands above it."""
        self.separator = text_head.choose_separator(lines, self._expect)
        head = text_head.read_head(lines, self.separator)
        header = find_header(head.rows, self._reading.columns, self._expect)
        if header is None:
            raise EvenhandError(f"{self._path} is empty. Export it again, with a header and rows.")
        check_size(str(self._path), 0, len(header.names))
        misplaced_lines = [head.start_lines[row] for row in data_above(head.rows, header)]

        header = text_head.with_r_row_names(header, head, lines)
        sample = Sample(head.rows[header.first_row :], header.width)
        for row in range(header.first_row):
            span = range(head.start_lines[row], head.start_lines[row + 1])
            self._check_quotes(head.rows[row], span, sample)
        self._left_out.report_data_above_header(misplaced_lines)
        return _Layout(header, head.start_lines[header.first_row] - 1, sample)

    def _check_length(self, width: int, lines_above_data: int) -> None:
        """Counts the lines of a large file, to refuse it before its rows fill the memory."""
        # A row takes a byte at least, unless it is compressed. A pipe cannot be read twice.
        may_be_too_long = self._path.stat().st_size > MAX_ROWS or (
            self._is_gzipped and self._path.is_file()
        )
        if not may_be_too_long:
            return
        with self._open() as file:
            lines = 0
            while text := file.read(_BATCH_CHARACTERS):
                lines += text.count("\n")
                check_size(f"{self._path}, up to line {lines:,}", lines - lines_above_data, width)

    def _split(self, lines: list[str], file: TextIO, first_line: int, sample: Sample) -> _Records:
        """Polars splits a batch with no quotation marks, and Python's CSV reader any other."""
        if '"' not in "".join(lines):
            fields = pl.Series(lines, dtype=pl.String).str.split(self.separator)
            return _Records(fields, first_line + np.arange(len(lines) + 1))
        # A quoted field may run past the end of the batch, so the reader can go on in the file.
        source = without_padding(chain(lines, file), self.separator)
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        joined: list[str] = []
        start_lines = [first_line]
        try:
            while reader.line_num < len(lines):
                joined.append(_JOINER.join(next(reader)))
                start_lines.append(first_line + reader.line_num)
        except csv.Error as error:
            raise EvenhandError(
                f"{self._path}, line {start_lines[-1]}: a quotation mark is not closed where its "
                f'field ends ({error}). Inside a quoted field, write it twice: "".'
            ) from None
        finally:
            # Rows that were swallowed come earlier in the file than a mark that is left open, so
            # their error takes the place of the one above.
            starts = np.array(start_lines)
            for record in np.flatnonzero(np.diff(starts) > 1).tolist():
                span = range(start_lines[record], start_lines[record + 1])
                self._check_quotes(joined[record].split(_JOINER), span, sample)
        return _Records(pl.Series(joined).str.split(_JOINER), starts)

    def _check_quotes(self, fields: list[str], lines: range, sample: Sample) -> None:
        """Refuses a record on these lines that is several rows between stray quotation marks."""
        if len(lines) > 1 and swallows_rows(fields, self.separator, sample):
            raise EvenhandError(
                f"{self._path}, line {lines[0]}: a quotation mark opens here and closes on line "
                f"{lines[-1]}, which would make {len(lines):,} rows into one. If it is a ditto "
                'mark, write the value in its place. A mark that belongs to a value is written "" '
                "inside a quoted field."
            ) from None

    def _to_columns(self, records: _Records, header: Header) -> tuple[list[pl.Series], np.ndarray]:
        """The columns, and each row's line. Short records are dropped if blank or comments."""
        # All cells lie end to end, and a record's are the `lengths` that begin at its offset.
        cells = records.fields.explode().str.strip_chars()
        cells = cells.set(cells == "", None)
        lengths = records.fields.list.len().to_numpy().astype(np.int64)
        offsets = np.cumsum(lengths) - lengths
        width = header.width

        filled_before = np.append(0, np.cumsum(cells.is_not_null().to_numpy(), dtype=np.int32))
        filled_to_end = filled_before[offsets + lengths]
        has_values = filled_to_end > filled_before[offsets]
        overflows = filled_to_end > filled_before[offsets + np.minimum(lengths, width)]
        is_short = lengths < width
        for record in np.flatnonzero(overflows | (is_short & has_values)).tolist():
            line, next_line = records.start_lines[record : record + 2]
            is_comment = next_line == line + 1 and _COMMENT.match(cells[int(offsets[record])] or "")
            if overflows[record] or not is_comment:
                raise self._wrong_length(line, lengths[record], header)

        row_offsets = offsets[~is_short]
        height = len(row_offsets)
        # One gather for the whole batch: one for each column would cost columns times batches.
        by_column = cells.gather((np.arange(width)[:, None] + row_offsets).ravel())
        columns = [by_column.slice(position * height, height) for position in range(width)]
        return columns, records.start_lines[:-1][~is_short]

    def _wrong_length(self, line: int, length: int, header: Header) -> EvenhandError:
        source = "the header has" if header.written else "`columns` names"
        if length > header.width:
            fix = f"Put quotes around a value that holds {self.separator!r}."
        else:
            fix = "Complete that line, or delete it if it is no row of the table."
        return EvenhandError(
            f"{self._path}, line {line}: found {length} fields, but {source} {header.width}. {fix}"
        )
