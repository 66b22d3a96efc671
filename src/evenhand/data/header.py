"""Where a table starts and ends in a file, and what its columns are called."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from evenhand.config.names import name_key, quoted
from evenhand.data.cells import MISSING, MISSING_NUMBER
from evenhand.errors import EvenhandError

HEAD_ROWS = 60
UNNAMED = re.compile(r"unnamed: \d+")

_NUMBER = re.compile(r"[+-]?[\d.,]*\d\.?([eE][+-]?\d+)?")
_TOTAL = re.compile(r"((grand|overall) )?(totals?|sum|average)[:.]?", re.I)
_SAMPLE = 10


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each field; empty for a column with no name and no values
    first_row: int  # the index of the first row of data
    written: list[str]  # the header row's own cells; empty if the file has none


def find_header(
    head: Sequence[list[str]], columns: Sequence[str] | None, expect: Collection[str]
) -> Header | None:
    """Skips titles and notes above the table. None if the rows hold no table."""
    filled = [sum(map(bool, row)) for row in head]
    if not any(filled):
        return None
    known = set(map(name_key, [*expect, *(columns or ())])) - {""}
    most = max(filled)
    matches = [len(known.intersection(map(name_key, row))) for row in head]
    if columns is not None and max(matches) < _names_in_a_header(columns, expect):
        first = next(i for i, count in enumerate(filled) if count >= min(2, most))
        return Header([name.strip() for name in columns], first, [])
    # The header names most of the expected columns; failing that, it is the first full row.
    at = max(range(len(head)), key=lambda i: (matches[i], filled[i] > 0.6 * most, -i))
    written = head[at]
    ruled = at + 1 < len(head) and set("".join(head[at + 1])) == {"-"}
    if columns is not None and _renames(columns, written):
        return Header([name.strip() for name in columns], at + 1 + ruled, written)
    used = {i for row in head[at + 1 :] for i, cell in enumerate(row) if cell}
    names = [name or (f"Unnamed: {i}" if i in used else "") for i, name in enumerate(written)]
    return Header(names, at + 1 + ruled, written)


def check_first_row(head: Sequence[list[str]], header: Header, where: str) -> None:
    """Refuses a row of units, or a second header, that would otherwise pass for data."""
    rows = [row for row in head[header.first_row :] if any(row)][: _SAMPLE + 1]
    if len(rows) < 3 or any(_NUMBER.fullmatch(cell) for cell in rows[0]):
        return
    words = [
        cell
        for cell, *below in zip(*rows, strict=False)
        if cell.lower() not in (*MISSING, *MISSING_NUMBER)
        and all(_NUMBER.fullmatch(other) for other in below)
    ]
    if len(words) >= 2 or (words and sum(map(bool, rows[0])) <= len(header.names) / 2):
        raise EvenhandError(
            f"{where}: the first row of data has {quoted(words[0])} above a column of numbers, so "
            "it looks like a row of units or a second header. Delete that row."
        )


def check_last_row(columns: Sequence[pl.Series], where: str) -> None:
    """Refuses a row of totals, which would otherwise pass for one very large person."""
    last = [column for column in columns if len(column) > 2 and column[-1] is not None]
    if not last or not _TOTAL.fullmatch(word := str(last[0][-1])):
        return
    sums = not any(re.search(r"[^\W\d_]{2}", str(column[-1])) for column in last[1:])
    if sums and (last[0] == word).sum() == 1:
        raise EvenhandError(
            f"{where}: the last row starts with {quoted(word)}, so it looks like a row of totals. "
            "Delete that row."
        )


def _names_in_a_header(columns: Sequence[str], expect: Collection[str]) -> float:
    """One match is too few: a label column `churn` may hold the value `churn`."""
    return min(len(columns), max(2, min(len(expect or columns), len(columns)) / 2))


def _renames(columns: Sequence[str], written: list[str]) -> bool:
    """Whether `columns` gives new names to some of the columns of this header."""
    given, own = list(map(name_key, columns)), list(map(name_key, written))
    alike = sum(a == b for a, b in zip(given, own, strict=False))
    return len(given) == len(own) and set(given) != set(own) and alike >= len(own) / 2
