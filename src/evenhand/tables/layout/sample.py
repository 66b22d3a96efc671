"""What a table's ordinary rows hold, so that a doubtful row can be compared with them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from evenhand.tables.cells import MISSING, MISSING_NUMBER

# Loose on purpose: it says that a cell is no word, and `cells.numbers` says what it is worth.
_NUMBER_OR_DATE = re.compile(
    r"^([$€£¥(+−-]* ?[0-9.,'’ ]*[0-9]\.?([eE][+-]?[0-9]+)? ?[$€£¥%)-]*"
    r"|[0-9]+[-/.][0-9]+[-/.][0-9]+([T ].*)?)$"
)
# How a note reads: "Source: ...", "# checked", "(in thousands)", "Printed by ...". It is kept as
# text, since Polars uses it too.
NOTE_PATTERN = (
    r"(?i)[^0-9\s]:(\s|$)|^(# |#$|##|//|[*†©]|[-=_]{3})|^\(.* .*\)$"
    r"|^(sources?|notes?|confidential|end of|page [0-9]+|(report|data) (generated|as of)"
    r"|(generated|exported|printed|prepared|created) (on|by|at|from)|[0-9]+ (rows|records))( |$)"
)
# What people write in place of a number: "unknown", "not stated", "<5", "65+".
_STANDS_FOR_NUMBER = re.compile(
    r"unk(nown)?|missing|refused|declined|withheld|pending|blank|nil|tb[acd]|n/?[dk]|dk|x+|\?+"
    r"|(not|no|don.t|prefer not) .*|\.[a-z]|[+-]?inf(inity)?|[<>≤≥~].*|[a-z]?\d[\w.+]*"
)
_NO_VALUE = frozenset((*MISSING, *MISSING_NUMBER))

# Below 1, so that a column of numbers stays one despite some cells such as "unknown".
_NUMERIC_SHARE = 0.75
# With fewer rows than this, almost any text would look unusual.
_FEWEST_ROWS_FOR_TEXT = 5
# A note fills a cell or a few, as in "Rows:", "30". More would put more people under suspicion.
_MOST_VALUES_IN_NOTE = 3

# Bound methods rather than functions, since they run once for each cell.
is_number = _NUMBER_OR_DATE.match
reads_like_note = re.compile(NOTE_PATTERN).search


def values_in(row: Sequence[str]) -> dict[int, str]:
    """The cells that hold a value, by position. A mark such as NA is no value."""
    return {position: cell for position, cell in enumerate(row) if cell.lower() not in _NO_VALUE}


def sparse_limit(width: int) -> float:
    """A row with no more values than this is sparse: empty enough to be a note."""
    return min(_MOST_VALUES_IN_NOTE, width / 2)


class SampleColumn:
    """The values that the sample has in one column, in lower case."""

    def __init__(self, cells: Iterable[str]) -> None:
        self.counts = Counter(cell for cell in map(str.lower, cells) if cell not in _NO_VALUE)

    @cached_property
    def number_share(self) -> float:
        # In upper case, for the T between a date and its time.
        numbers = sum(count for value, count in self.counts.items() if is_number(value.upper()))
        return numbers / max(self.counts.total(), 1)

    @property
    def is_numeric(self) -> bool:
        return self.number_share >= _NUMERIC_SHARE

    @property
    def holds_categories(self) -> bool:
        """Whether its values occur twice on average, as names and free text do not."""
        return len(self.counts) <= self.counts.total() / 2

    @cached_property
    def holds_notes(self) -> bool:
        """Whether text that reads like a note is normal here, as in a column of comments."""
        return sum(count for value, count in self.counts.items() if reads_like_note(value)) > 1

    @cached_property
    def holds_identifiers(self) -> bool:
        """Whether all its values are like A1043, and few of them repeat."""
        return not self.holds_categories and all(map(_is_identifier, self.counts))

    def is_usual(self, cell: str) -> bool:
        """Whether the cell is a value seen here, or a number among numbers."""
        return cell.lower() in self.counts or (self.is_numeric and bool(is_number(cell)))

    def is_word_among_numbers(self, cell: str) -> bool:
        """A word that stands in for a number, such as "unknown", does not count."""
        if not self.is_numeric or self.is_usual(cell):
            return False
        return not _STANDS_FOR_NUMBER.fullmatch(cell.lower())

    def has_wrong_shape(self, cell: str) -> bool:
        """Whether text is no identifier among identifiers, or too wordy for this column."""
        if self.holds_identifiers:
            return not _is_identifier(cell)
        # A person's name may well be a word longer than the others. A category seldom is.
        extra_words = 0 if self.holds_categories else 1
        return len(cell.split()) > self._most_words + extra_words

    @cached_property
    def _most_words(self) -> int:
        return max((len(value.split()) for value in self.counts), default=1)


class Sample:
    """Those of the given rows that are surely data. `sample[position]` is one of its columns."""

    def __init__(self, candidates: Sequence[Sequence[str]], width: int) -> None:
        self.width = width
        self._candidates = candidates
        self._columns: dict[int, SampleColumn] = {}

    @cached_property
    def rows(self) -> list[Sequence[str]]:
        """The well-filled rows that have a number, or all well-filled rows if none has."""
        limit = sparse_limit(self.width)
        well_filled = [row for row in self._candidates if sum(map(bool, row)) > limit]
        with_number = [row for row in well_filled if any(map(is_number, row))]
        return with_number or well_filled

    @property
    def can_judge_text(self) -> bool:
        """Whether it has rows enough to show what is unusual in a column of text."""
        return len(self.rows) >= _FEWEST_ROWS_FOR_TEXT

    def __getitem__(self, position: int) -> SampleColumn:
        if position not in self._columns:
            cells = (row[position] for row in self.rows if position < len(row))
            self._columns[position] = SampleColumn(cells)
        return self._columns[position]

    def usual_positions(self, row: Sequence[str]) -> list[int]:
        """Where a row's values are usual for their column."""
        values = values_in(row)
        return [position for position, cell in values.items() if self[position].is_usual(cell)]


def _is_identifier(cell: str) -> bool:
    return " " not in cell and any(map(str.isdigit, cell))
