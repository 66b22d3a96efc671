"""Where a table starts in a file, and what its columns are called."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from evenhand.config.names import name_key
from evenhand.tables.layout.sample import Sample, is_number

# The head of a file: the rows searched for the header. Room for a long title and some data.
HEAD_ROWS = 60
# The key of a column with values but no name, which is called as pandas would call it.
UNNAMED = re.compile(r"unnamed: \d+")

# A full row has over this share of the fullest row's cells. A header may lack some names.
_FULL_ROW_SHARE = 0.6


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each field; empty for a column with no name and no values
    first_row: int  # the index of the first row of data
    written: list[str]  # the header row's own cells; empty if the file has none

    @property
    def width(self) -> int:
        """The number of fields up to the last that has a name."""
        return max((number for number, name in enumerate(self.names, 1) if name), default=0)


def count_names(rows: Iterable[Sequence[str]], keys: set[str]) -> list[int]:
    """For each row, how many of these column keys it names."""
    return [len(keys.intersection(map(name_key, row))) for row in rows]


def find_header(
    head: Sequence[list[str]], columns: Sequence[str] | None, expect: Collection[str]
) -> Header | None:
    """Skips titles and notes above the table. None if the rows hold no table.

    `columns` is the user's list of names for a file with no header. `expect` holds names that
    the table should have.
    """
    if not any(map(any, head)):
        return None
    keys = set(map(name_key, [*expect, *(columns or ())])) - {""}
    matches = count_names(head, keys)
    if columns is not None and max(matches) < _matches_needed(columns, expect):
        return Header(_stripped(columns), _first_row_of_data(head, len(columns)), [])

    header_row = _likeliest_header(head, matches)
    written, below = head[header_row], head[header_row + 1 :]
    first_row = header_row + (2 if below and _is_underline(below[0]) else 1)
    if columns is not None and _renames(columns, written):
        return Header(_stripped(columns), first_row, written)
    return Header(_with_unnamed(written, below), first_row, written)


def data_above(head: Sequence[list[str]], header: Header) -> list[int]:
    """The indices of rows above the header that are no titles, since they look like its rows."""
    sample = Sample(head[header.first_row :], header.width)
    return [
        index
        for index, row in enumerate(head[: header.first_row])
        if row is not header.written and _looks_like_data(row, sample)
    ]


def _matches_needed(columns: Sequence[str], expect: Collection[str]) -> float:
    """How many names a row must match to be a header, though `columns` is set: half of them.

    One match is too few: a label column `churn` may hold the value `churn`.
    """
    names_sought = min(len(expect or columns), len(columns))
    return min(len(columns), max(2, names_sought / 2))


def _first_row_of_data(head: Sequence[list[str]], width: int) -> int:
    """In a file with no header, the first row that is more than a title in one cell."""
    sample = Sample(head, width)
    filled = [sum(map(bool, row)) for row in head]
    enough = min(2, max(filled))
    return next(
        index
        for index, row in enumerate(head)
        if filled[index] >= enough or (len(row) >= width and sample.usual_positions(row))
    )


def _likeliest_header(head: Sequence[list[str]], matches: list[int]) -> int:
    """The row that names most of the expected columns. Among equals, the first full row."""
    filled = [sum(map(bool, row)) for row in head]
    full = _FULL_ROW_SHARE * max(filled)
    return max(range(len(head)), key=lambda index: (matches[index], filled[index] > full))


def _is_underline(row: list[str]) -> bool:
    """A row of long dashes. Short ones, - and --, are missing values."""
    return set("".join(row)) == {"-"} and max(map(len, row)) > 2


def _renames(columns: Sequence[str], written: list[str]) -> bool:
    """Whether `columns` gives new names to some, and at most half, of this header's columns."""
    new_keys, old_keys = list(map(name_key, columns)), list(map(name_key, written))
    if len(new_keys) != len(old_keys) or set(new_keys) == set(old_keys):
        return False
    unchanged = sum(new == old for new, old in zip(new_keys, old_keys, strict=True))
    return unchanged >= len(old_keys) / 2


def _with_unnamed(written: list[str], rows: Sequence[list[str]]) -> list[str]:
    """The header's names, with one made up for each column that has values but no name."""
    in_use = {position for row in rows for position, cell in enumerate(row) if cell}
    return [
        f"Unnamed: {position}" if not name and position in in_use else name
        for position, name in enumerate(written)
    ]


def _stripped(names: Sequence[str]) -> list[str]:
    return [name.strip() for name in names]


def _looks_like_data(row: list[str], sample: Sample) -> bool:
    cells = [cell for cell in row if cell]
    if _numbers_the_columns(cells):
        return False
    if len(sample.usual_positions(row)) > sample.width / 2:
        return True
    # A row of another export may have its columns in another order, but has as many numbers.
    if sample.width <= 2 or len(cells) < sample.width:
        return False
    numeric_columns = sum(sample[position].is_numeric for position in range(sample.width))
    numbers = sum(bool(is_number(cell)) for cell in cells)
    return numbers > 0 and numbers == numeric_columns


def _numbers_the_columns(cells: list[str]) -> bool:
    """Whether the cells count up from 0 or from 1."""
    counting = [str(number) for number in range(len(cells) + 1)]
    return cells in (counting[:-1], counting[1:])
