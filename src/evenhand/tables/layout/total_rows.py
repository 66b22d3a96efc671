"""Rows of totals, which would otherwise pass for one very large person."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.tables import cells
from evenhand.tables.layout.sample import Sample, is_number, values_in

_TOTAL = (
    r"((grand|overall|sub)[ -]?)?totals?|sum"
    r"|summe|gesamt(summe)?|totale|totaal|suma|итого|[合总][計计]"
)
_AVERAGE = "average|avg|mean|median"
# Any cell that the rules below could take for the label of a total. Polars uses it too.
MAYBE_TOTAL_PATTERN = rf"(?i)total|^({_TOTAL}|{_AVERAGE}|count|min|max|all)[:.]?$"

_says_total = re.compile(rf"(?i)({_TOTAL})[:.]?").fullmatch
_says_total_or_average = re.compile(rf"(?i)({_TOTAL}|{_AVERAGE})[:.]?").fullmatch
_may_say_total = re.compile(MAYBE_TOTAL_PATTERN).search
_has_word = re.compile(r"[^\W\d_]{2}").search

# Fewer values than this may all differ and still be categories, one of which is "Total".
_FEWEST_ROW_NAMES = 10
# A value may equal the sum of fewer numbers than this by chance.
_FEWEST_SUMMED = 5
# The rows that get a first look: the last one, and as many as a sum must have.
_TAIL_ROWS = _FEWEST_SUMMED + 1
# Relative. A printed total is often the sum of numbers that had more digits than are shown.
_SUM_TOLERANCE = 1e-3


def is_labelled_total(row: Sequence[str], sample: Sample) -> bool:
    """Whether the row is a label such as "Total" and numbers. "Total" may be a category too."""
    position, label = next(iter(values_in(row).items()))
    if not _may_say_total(label) or _has_other_words(row, position):
        return False
    column = sample[position]
    if column.is_numeric or label.lower().startswith(("grand total", "subtotal")):
        return True
    if not sample.can_judge_text or not (_says_total(label) or "total" in label.lower().split()):
        return False
    rows_with_words = [other for other in sample.rows if _has_other_words(other, position)]
    if len(rows_with_words) > len(sample.rows) / 2:
        # This row lacks the words that most have. It is a total unless one of those has its label.
        return all(other[position].lower() != label.lower() for other in rows_with_words)
    # The table is labels and numbers throughout, so the label must stand among rows' names.
    all_differ = len(column.counts) == column.counts.total()
    return all_differ and len(column.counts) >= _FEWEST_ROW_NAMES and bool(_says_total(label))


def ends_in_summary(columns: Sequence[pl.Series]) -> bool:
    """Whether the last row is numbers after a word such as "Average" that no other row has."""
    if not columns or len(columns[0]) < 3:  # A summary needs two rows above it.
        return False
    last_row = [_text(column[-1]) for column in columns]
    position, label = next(iter(values_in(last_row).items()), (0, ""))
    if not _says_total_or_average(label) or _has_other_words(last_row, position):
        return False
    return (columns[position] == label).sum() == 1


def ends_in_sums(columns: Sequence[pl.Series], table_rows: int) -> bool:
    """Whether the last row adds up the others. `columns` may hold only the table's last rows."""
    if not columns or len(columns[0]) < _TAIL_ROWS:
        return False
    tails = [[_text(cell) for cell in column[-_TAIL_ROWS:].to_list()] for column in columns]
    last_row = [tail[-1] for tail in tails]
    numeric = [position for position, cell in enumerate(last_row) if is_number(cell)]
    tail_values = _as_numbers([tails[position] for position in numeric])
    last, just_above = tail_values[:, -1], tail_values[:, :-1]

    # Half of the row's positive numbers must be sums, and two at least, unless it has one value.
    sums_needed = 1 if len(values_in(last_row)) == 1 else max(2, (last > 0).sum() / 2)
    # A sum exceeds the rows just above it. Checking that spares almost every table the addition.
    candidates = np.flatnonzero((last > 0) & ~(just_above >= last[:, None]).any(axis=1))
    if len(candidates) < sums_needed:
        return False
    is_whole = len(columns[0]) == table_rows
    sums = sum(_is_sum(last[index], columns[numeric[index]][:-1], is_whole) for index in candidates)
    return bool(sums >= sums_needed)


def _as_numbers(tails: list[list[str]]) -> np.ndarray:
    """[column, row], with NaN for a cell that is no number."""
    figures = [cell if is_number(cell) else None for tail in tails for cell in tail]
    return cells.numbers(pl.Series(figures, dtype=pl.String)).reshape(-1, _TAIL_ROWS)


def _is_sum(value: float, above: pl.Series, is_whole: bool) -> bool:
    """Unless `above` is the whole column, the value need only reach the sum of what is there."""
    addends = cells.numbers(above)
    addends = addends[np.abs(addends) > 0]  # neither zero nor missing
    if len(addends) < _FEWEST_SUMMED or addends.max() >= value:
        return False
    if is_whole:
        return bool(abs(value - addends.sum()) <= _SUM_TOLERANCE * value)
    return bool(addends.min() > 0 and value >= addends.sum())


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def _has_other_words(row: Sequence[str], label_position: int) -> bool:
    values = values_in(row)
    return any(_has_word(cell) for position, cell in values.items() if position != label_position)
