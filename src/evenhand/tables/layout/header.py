"""Where a table starts in a file, and what its columns are called."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from evenhand.config.names import name_key
from evenhand.tables.layout.ordinary_rows import Sample, is_number

HEAD_ROWS = 60
UNNAMED = re.compile(r"unnamed: \d+")


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each field; empty for a column with no name and no values
    first_row: int  # the index of the first row of data
    written: list[str]  # the header row's own cells; empty if the file has none

    @property
    def width(self) -> int:
        """The number of fields up to the last that has a name."""
        return max((at + 1 for at, name in enumerate(self.names) if name), default=0)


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
        sample = Sample(head, len(columns))
        first = next(
            i
            for i, row in enumerate(head)
            if filled[i] >= min(2, most) or (len(row) >= len(columns) and sample.fitting(row))
        )
        return Header([name.strip() for name in columns], first, [])
    # The header names most of the expected columns; failing that, it is the first full row.
    at = max(range(len(head)), key=lambda i: (matches[i], filled[i] > 0.6 * most, -i))
    written = head[at]
    first = at + 1 + (at + 1 < len(head) and _is_rule(head[at + 1]))
    if columns is not None and _renames(columns, written):
        return Header([name.strip() for name in columns], first, written)
    used = {i for row in head[at + 1 :] for i, cell in enumerate(row) if cell}
    names = [name or (f"Unnamed: {i}" if i in used else "") for i, name in enumerate(written)]
    return Header(names, first, written)


def data_above(head: Sequence[list[str]], header: Header) -> list[int]:
    """The indices of rows above the header that are no titles, since they look like its rows."""
    sample = Sample(head[header.first_row :], header.width)
    above = enumerate(head[: header.first_row])
    return [i for i, row in above if row is not header.written and _is_data(row, sample)]


def _is_data(row: list[str], sample: Sample) -> bool:
    cells = list(filter(None, row))
    numbering = [list(map(str, range(start, start + len(cells)))) for start in (0, 1)]
    if cells in numbering:
        return False
    if len(sample.fitting(row)) > sample.width / 2:
        return True
    # The rows of another export may have their columns in another order.
    numeric = sum(sample[at].is_numeric for at in range(sample.width))
    return len(cells) >= sample.width > 2 and sum(map(bool, map(is_number, cells))) == numeric > 0


def _is_rule(row: list[str]) -> bool:
    """Short dashes alone are a row of missing values."""
    return set("".join(row)) == {"-"} and max(map(len, row)) > 2


def _names_in_a_header(columns: Sequence[str], expect: Collection[str]) -> float:
    """One match is too few: a label column `churn` may hold the value `churn`."""
    return min(len(columns), max(2, min(len(expect or columns), len(columns)) / 2))


def _renames(columns: Sequence[str], written: list[str]) -> bool:
    """Whether `columns` gives new names to some of the columns of this header."""
    given, own = list(map(name_key, columns)), list(map(name_key, written))
    alike = sum(a == b for a, b in zip(given, own, strict=False))
    return len(given) == len(own) and set(given) != set(own) and alike >= len(own) / 2
