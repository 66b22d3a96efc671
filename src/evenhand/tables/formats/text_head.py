"""What the first lines of a text file show: its separator, its header and its first rows."""

import csv
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from evenhand.config.names import name_key
from evenhand.tables.layout.header import HEAD_ROWS, Header, count_names

# The first wins a tie: a tab or a semicolon is less often part of a value than a comma is.
_SEPARATORS = "\t;,|"
# More lines than rows, since a quoted field may span lines.
HEAD_LINES = 4 * HEAD_ROWS


class Head(NamedTuple):
    rows: list[list[str]]
    start_lines: list[int]  # the line on which each row starts, from 1, and then the next line


class _SeparatorFit(NamedTuple):
    """How well a separator splits the first lines. The greater is the better, field by field."""

    names_found: int  # the most expected names in any one row
    rows_alike: int  # the most rows that have the same number of fields


def choose_separator(lines: list[str], expect: Collection[str]) -> str:
    """`csv.Sniffer` is no use here: it counts characters, so titles and decimal commas fool it."""
    keys = set(map(name_key, expect))
    return max(_SEPARATORS, key=lambda separator: _fit(lines, separator, keys))


def read_head(lines: list[str], separator: str) -> Head:
    """The first rows, as far as they can be read."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head = Head(rows=[], start_lines=[1])
    try:
        for row in islice(reader, HEAD_ROWS):
            head.rows.append([cell.strip() for cell in row])
            head.start_lines.append(reader.line_num + 1)
    except csv.Error:
        pass  # The wrong separator, or a broken row that the full read will name.
    return head


def with_r_row_names(header: Header, head: Head, lines: list[str]) -> Header:
    """Adds a first column to the header of a file from R's `write.table`.

    That starts each row with its number in quotes, and gives those numbers no heading.
    """
    rows = head.rows[header.first_row :]
    start_lines = head.start_lines[header.first_row : -1]
    is_from_r = (
        header.names == header.written
        and {len(row) for row in rows} == {len(header.names) + 1}
        and any(row[-1] for row in rows)
        and all(lines[number - 1].startswith('"') for number in start_lines)
        and len({row[0] for row in rows if row[0].isdecimal()}) == len(rows)
    )
    if not is_from_r:
        return header
    return replace(header, names=["Unnamed: 0", *header.names], written=["", *header.written])


def _fit(lines: list[str], separator: str, keys: set[str]) -> _SeparatorFit:
    if not any(separator in line for line in lines):
        return _SeparatorFit(0, 0)
    rows = [row for row in read_head(lines, separator).rows if len(row) > 1]
    rows_by_length = Counter(map(len, rows))
    return _SeparatorFit(
        names_found=max(count_names(rows, keys), default=0),
        rows_alike=max(rows_by_length.values(), default=0),
    )
