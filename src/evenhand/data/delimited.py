"""CSV and TSV files, as text cells in batches of bounded size."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.data.header import HEAD_ROWS, Header, check_first_row, check_last_row, find_header
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_LINE_CHARACTERS, MAX_ROWS, check_size

_SEPARATORS = "\t;,|"
_BATCH_CHARACTERS = 4_000_000
_JOINER = "\x1f"


class DelimitedFile:
    """Reads the file once from start to end, so it may be a pipe."""

    def __init__(self, path: Path, reading: Reading, expect: Collection[str]) -> None:
        self._path, self._reading, self._expect = path, reading, expect
        self.separator = ","

    def batches(self, *, whole: bool) -> Iterator[tuple[list[str], list[pl.Series]]]:
        """Names and columns, at least once. Cells are trimmed, and empty ones are null."""
        encoding = self._reading.encoding
        try:
            with self._path.open(encoding=encoding) as file:
                yield from self._read(file, whole)
        except UnicodeError:
            raise EvenhandError(
                f"{self._path} is not {encoding} text. Save it as UTF-8, or name its encoding in "
                'the key `encoding`, such as encoding = "cp1252" or "utf-16". A workbook must '
                "end in .xlsx, and a Parquet file in .parquet."
            ) from None

    def _read(self, file: TextIO, whole: bool) -> Iterator[tuple[list[str], list[pl.Series]]]:
        lines = self._block(file)
        if lines:
            lines[0] = lines[0].removeprefix("\ufeff")
        header, skipped = self._start(lines)
        if whole:
            self._check_length(len(header.names), skipped)
        line, lines = skipped + 1, lines[skipped:]
        while True:
            fields, line_numbers, line = self._split(lines, file, line)
            columns = self._columns(fields, line_numbers, header)
            if not (lines := self._block(file)):
                break
            yield header.names, columns
        check_last_row(columns, str(self._path))
        yield header.names, columns

    def _check_length(self, width: int, skipped: int) -> None:
        """Counts the lines of a large file, to refuse it before its rows fill the memory."""
        if self._path.stat().st_size <= MAX_ROWS:
            return
        with self._path.open(encoding=self._reading.encoding) as file:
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

    def _start(self, lines: list[str]) -> tuple[Header, int]:
        """Chooses the separator and finds the header. Also returns the lines above the data."""
        sample = lines[: 4 * HEAD_ROWS]
        self.separator = max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))
        head, ends = _head(sample, self.separator)
        header = find_header(head, self._reading.columns, self._expect)
        if header is None:
            raise EvenhandError(f"{self._path} is empty. Export it again, with a header and rows.")
        check_size(str(self._path), 0, len(header.names))
        check_first_row(head, header, str(self._path))
        return header, [0, *ends][header.first_row]

    def _split(
        self, lines: list[str], file: TextIO, line: int
    ) -> tuple[pl.Series, np.ndarray, int]:
        """Each row's fields and line number, and the number of the next line."""
        if not any('"' in text for text in lines):
            fields = pl.Series(lines, dtype=pl.String).str.split(self.separator)
            return fields, line + np.arange(len(lines)), line + len(lines)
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
        return pl.Series(joined).str.split(_JOINER), np.array(starts[:-1]), starts[-1]

    def _columns(self, fields: pl.Series, lines: np.ndarray, header: Header) -> list[pl.Series]:
        lengths = fields.list.len().to_numpy().astype(np.int64)
        starts = np.cumsum(lengths) - lengths
        cells = fields.explode().str.strip_chars()
        cells = cells.set(cells == "", None)
        filled_before = np.append(0, np.cumsum(cells.is_not_null().to_numpy(), dtype=np.int32))
        filled = filled_before[starts + lengths] - filled_before[starts]
        kept = filled > 0
        width = max((i + 1 for i, name in enumerate(header.names) if name), default=0)
        inside = filled_before[starts + np.minimum(lengths, width)] - filled_before[starts]
        for row in np.flatnonzero(kept & ((lengths < width) | (inside < filled))).tolist():
            if lengths[row] < width and (cells[int(starts[row])] or "").startswith(("#", "```")):
                kept[row] = False
                continue
            raise EvenhandError(self._ragged(lines[row], lengths[row], width, header))
        first = starts[kept]
        # Files that were joined end to end repeat their header.
        repeats = np.full(len(first), bool(header.written))
        # One gather for the whole batch: one for each column would cost columns times batches.
        turned = cells.gather((np.arange(width)[:, None] + first).ravel())
        columns = [turned.slice(i * len(first), len(first)) for i in range(width)]
        for column, name in zip(columns, header.written, strict=False):
            if repeats.any() and name:
                repeats &= column.eq_missing(name).to_numpy()
        return [column.filter(~repeats) for column in columns] if repeats.any() else columns

    def _ragged(self, line: int, length: int, width: int, header: Header) -> str:
        source = "the header has" if header.written else "`columns` names"
        fix = (
            f"Put quotes around a value that holds {self.separator!r}."
            if length > width
            else "Complete that line, or delete it if it is no row of the table."
        )
        return f"{self._path}, line {line}: found {length} fields, but {source} {width}. {fix}"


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


def _regularity(lines: list[str], separator: str) -> int:
    """How many of the first rows a separator splits into the same number of fields.

    `csv.Sniffer` counts characters instead, and so fails on titles and on decimal commas.
    """
    if not any(separator in line for line in lines):
        return 0
    widths = Counter(len(row) for row in _head(lines, separator)[0] if len(row) > 1)
    return max(widths.values(), default=0)
