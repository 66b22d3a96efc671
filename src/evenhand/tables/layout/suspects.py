"""The quick first pass: picks the rows that might not be data, by work on whole columns.

The rules that decide run in Python, row by row, so they get only these suspects.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.tables.layout.repeated_headers import HeaderMatcher
from evenhand.tables.layout.row_batch import RowBatch, count_filled
from evenhand.tables.layout.sample import NOTE_PATTERN, is_number, sparse_limit
from evenhand.tables.layout.total_rows import MAYBE_TOTAL_PATTERN

_NOTE_OR_TOTAL = f"{NOTE_PATTERN}|{MAYBE_TOTAL_PATTERN}"
# Digits, and the signs that go with them in numbers, dates and ranges.
_FIGURES = r"^[$€£¥(+− .,-]*[0-9][0-9 .,:/%)eE$€£+-]*$"


class _Leads(NamedTuple):
    """The rows whose lead, which is their first value, is a word. No other row is a suspect."""

    rows: np.ndarray
    words: pl.Series


def find_suspects(batch: RowBatch, header: HeaderMatcher) -> np.ndarray:
    """The positions, in order, of rows that could be notes, totals, units or headers."""
    leads = _leading_words(batch, header.written)
    if not len(leads.rows):
        return leads.rows
    is_suspect = leads.words.str.contains(_NOTE_OR_TOTAL).to_numpy(writable=True)
    is_suspect |= batch.filled[leads.rows] <= sparse_limit(len(batch.columns))
    if batch.starts_table:
        # Units such as 0-1 pass for figures, so the first row gets the stricter test.
        first_row = (batch.filled > 0).argmax()
        (cells,) = batch.text(np.array([first_row]))
        if not any(map(is_number, cells)):
            is_suspect |= leads.rows == first_row

    # Of the others, only a row with no number in it could be a header or a row of units.
    wordy = _without_numbers(batch, header.written, leads.rows, np.flatnonzero(~is_suspect))
    if len(wordy):
        leads_with_name = header.are_names(leads.words.gather(wordy))
        is_suspect[wordy] = leads_with_name | _fill_numeric_column(batch, leads.rows[wordy])
    return np.sort(leads.rows[is_suspect])


def _leading_words(batch: RowBatch, names: list[str]) -> _Leads:
    """Goes through the columns from the left, until every row has shown its first value."""
    rows, words = [np.zeros(0, np.int64)], [pl.Series(dtype=pl.String)]
    waiting = batch.filled > 0
    for column, name in zip(batch.columns, names, strict=True):
        if not waiting.any():
            break
        is_filled = column.is_not_null().to_numpy()
        if column.dtype == pl.String:
            starts_here = waiting & is_filled
            first_values = column.filter(starts_here)
            is_word = ~_holds_number(first_values, name)
            rows.append(np.flatnonzero(starts_here)[is_word])
            words.append(first_values.filter(is_word))
        waiting = waiting & ~is_filled
    return _Leads(np.concatenate(rows), pl.concat(words))


def _without_numbers(
    batch: RowBatch, names: list[str], rows: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Of the `candidates`, which index `rows`, those with no number past the first column."""
    for column, name in zip(batch.columns[1:], names[1:], strict=True):
        if not len(candidates):
            break
        has_number = _holds_number(column, name)[rows[candidates]]
        candidates = candidates[~has_number]
    return candidates


def _fill_numeric_column(batch: RowBatch, rows: np.ndarray) -> np.ndarray:
    """Which of these rows have anything in a column of numbers."""
    numeric = [
        column.gather(rows)
        for position, column in enumerate(batch.columns)
        if batch.sample[position].is_numeric
    ]
    return count_filled(numeric, len(rows)) > 0


def _holds_number(column: pl.Series, name: str) -> np.ndarray:
    """Which cells hold a number. One that is the column's name, such as 2024, does not count."""
    if column.dtype != pl.String:
        return column.is_not_null().to_numpy()
    return (column.str.contains(_FIGURES) & (column != name)).fill_null(False).to_numpy()
