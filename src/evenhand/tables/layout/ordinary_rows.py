"""What a table's ordinary rows hold, so that a doubtful row can be compared with them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from evenhand.tables.cells import MISSING, MISSING_NUMBER

_NUMBER = (
    r"^([$€£¥(+−-]* ?[0-9.,'’ ]*[0-9]\.?([eE][+-]?[0-9]+)? ?[$€£¥%)-]*"
    r"|[0-9]+[-/.][0-9]+[-/.][0-9]+([T ].*)?)$"  # A date counts too.
)
# How a note starts. The pattern serves both Python and Polars.
NOTE = (
    r"(?i)[^0-9\s]:(\s|$)|^(# |#$|##|//|[*†©]|[-=_]{3})|^\(.* .*\)$"
    r"|^(sources?|notes?|confidential|end of|page [0-9]+|(report|data) (generated|as of)"
    r"|(generated|exported|printed|prepared|created) (on|by|at|from)|[0-9]+ (rows|records))( |$)"
)
# What people write in place of a number.
_NO_NUMBER = re.compile(
    r"unk(nown)?|missing|refused|declined|withheld|pending|blank|nil|tb[acd]|n/?[dk]|dk|x+|\?+"
    r"|(not|no|don.t|prefer not) .*|\.[a-z]|[+-]?inf(inity)?|[<>≤≥~].*|[a-z]?\d[\w.+]*"
)
_TELLING_ROWS = 5
_BLANK = frozenset((*MISSING, *MISSING_NUMBER))

is_number = re.compile(_NUMBER).match
is_note = re.compile(NOTE).search


def filled_cells(row: Sequence[str]) -> dict[int, str]:
    """The cells that hold a value, by position."""
    return {at: cell for at, cell in enumerate(row) if cell.lower() not in _BLANK}


def few_cells(width: int) -> float:
    """A row with no more values than this could be a note."""
    return min(3, width / 2)


class Column:
    def __init__(self, cells: Iterable[str]) -> None:
        self.values = Counter(cell for cell in map(str.lower, cells) if cell not in _BLANK)

    @cached_property
    def number_share(self) -> float:
        numbers = sum(count for value, count in self.values.items() if is_number(value.upper()))
        return numbers / max(self.values.total(), 1)

    @property
    def is_numeric(self) -> bool:
        return self.number_share >= 0.75

    @property
    def repeats(self) -> bool:
        """Whether it holds categories, rather than names or free text."""
        return len(self.values) <= self.values.total() / 2

    @cached_property
    def holds_notes(self) -> bool:
        return sum(count for value, count in self.values.items() if is_note(value)) > 1

    @cached_property
    def holds_codes(self) -> bool:
        """Whether it holds identifiers, such as A1043."""
        return not self.repeats and all(map(_is_code, self.values))

    @cached_property
    def most_words(self) -> int:
        return max((len(value.split()) for value in self.values), default=1)

    def fits(self, cell: str) -> bool:
        return cell.lower() in self.values or (self.is_numeric and bool(is_number(cell)))

    def clashes(self, cell: str) -> bool:
        """Whether the cell is a word among numbers, and none that stands in for a number."""
        return self.is_numeric and not self.fits(cell) and not _NO_NUMBER.fullmatch(cell.lower())

    def is_remark(self, cell: str) -> bool:
        """Whether text has the wrong shape to be a new value of this column of text."""
        if self.holds_codes:
            return not _is_code(cell)
        return len(cell.split()) > self.most_words + (0 if self.repeats else 1)


class Sample:
    """Keeps the rows that are surely data: well filled, and with a number if any row has one."""

    def __init__(self, rows: Sequence[Sequence[str]], width: int) -> None:
        self._given, self.width = rows, width
        self._columns: dict[int, Column] = {}

    @cached_property
    def rows(self) -> list[Sequence[str]]:
        full = [row for row in self._given if sum(map(bool, row)) > few_cells(self.width)]
        return [row for row in full if any(map(is_number, row))] or full

    @property
    def is_telling(self) -> bool:
        """Whether it has rows enough to show what is unusual in a column of text."""
        return len(self.rows) >= _TELLING_ROWS

    def __getitem__(self, at: int) -> Column:
        if at not in self._columns:
            self._columns[at] = Column(row[at] for row in self.rows if at < len(row))
        return self._columns[at]

    def fitting(self, row: Sequence[str]) -> list[int]:
        """The positions of the cells that are usual in their column."""
        return [at for at, cell in filled_cells(row).items() if self[at].fits(cell)]


def _is_code(cell: str) -> bool:
    return " " not in cell and any(map(str.isdigit, cell))
