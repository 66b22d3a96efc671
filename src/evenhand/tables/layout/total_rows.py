"""Rows of totals, which would otherwise pass for one very large person."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.tables import cells
from evenhand.tables.layout.ordinary_rows import Sample, filled_cells, is_number

_TOTAL = (
    r"((grand|overall|sub)[ -]?)?totals?|sum"
    r"|summe|gesamt(summe)?|totale|totaal|suma|итого|[合总][計计]"
)
_AVERAGE = "average|avg|mean|median"
# Any cell that the rules below could take for the label of a total.
MAYBE_TOTAL = rf"(?i)total|^({_TOTAL}|{_AVERAGE}|count|min|max|all)[:.]?$"

_is_total = re.compile(rf"(?i)({_TOTAL})[:.]?").fullmatch
_is_summary = re.compile(rf"(?i)({_TOTAL}|{_AVERAGE})[:.]?").fullmatch
_maybe_total = re.compile(MAYBE_TOTAL).search
_has_word = re.compile(r"[^\W\d_]{2}").search
_FEWEST_NAMES = 10
_GLANCE = 6
_FEWEST_SUMMED = 5
_ROUNDING = 1e-3


def is_labelled_total(row: Sequence[str], sample: Sample) -> bool:
    """Whether the row is a label such as "Total" and numbers. "Total" may be a category too."""
    at, label = next(iter(filled_cells(row).items()))
    if not _maybe_total(label) or _has_other_words(row, at):
        return False
    column = sample[at]
    if column.is_numeric or label.lower().startswith(("grand total", "subtotal")):
        return True
    if not sample.is_telling or not (_is_total(label) or "total" in label.lower().split()):
        return False
    worded = [other for other in sample.rows if _has_other_words(other, at)]
    if len(worded) > len(sample.rows) / 2:
        return all(other[at].lower() != label.lower() for other in worded)
    names_rows = len(column.values) == column.values.total() >= _FEWEST_NAMES
    return names_rows and bool(_is_total(label))


def ends_in_label(columns: Sequence[pl.Series]) -> bool:
    """Whether the last row is numbers after a word such as "Average" that no other row has."""
    if not columns or len(columns[0]) < 3:
        return False
    row = [_text(column[-1]) for column in columns]
    at, label = next(iter(filled_cells(row).items()), (0, ""))
    if not _is_summary(label) or _has_other_words(row, at):
        return False
    return (columns[at] == label).sum() == 1


def ends_in_sums(columns: Sequence[pl.Series], rows: int) -> bool:
    """Whether the last row adds up the others. `columns` may be only the last of all `rows`."""
    if not columns or len(columns[0]) <= _FEWEST_SUMMED:
        return False
    tail = [list(map(_text, column[-_GLANCE:].to_list())) for column in columns]
    row, whole = [own[-1] for own in tail], len(columns[0]) == rows
    # A glance at the nearest rows spares almost every table the full sums.
    numeric = [at for at, cell in enumerate(row) if is_number(cell)]
    figures = [cell if is_number(cell) else None for at in numeric for cell in tail[at]]
    values = cells.numbers(pl.Series(figures, dtype=pl.String)).reshape(-1, len(tail[0]))
    last = values[:, -1]
    largest = np.flatnonzero((last > 0) & ~(values[:, :-1] >= last[:, None]).any(axis=1))
    enough = 1 if len(filled_cells(row)) == 1 else max(2, (last > 0).sum() / 2)
    if len(largest) < enough:
        return False
    return sum(_is_sum(last[i], columns[numeric[i]][:-1], whole) for i in largest) >= enough


def _is_sum(value: float, column: pl.Series, whole: bool) -> bool:
    above = cells.numbers(column)
    above = above[np.abs(above) > 0]
    if len(above) < _FEWEST_SUMMED or above.max() >= value:
        return False
    if whole:
        return bool(abs(value - above.sum()) <= _ROUNDING * value)
    return bool(above.min() > 0 and value >= above.sum())


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def _has_other_words(row: Sequence[str], label_at: int) -> bool:
    return any(_has_word(cell) for at, cell in filled_cells(row).items() if at != label_at)
