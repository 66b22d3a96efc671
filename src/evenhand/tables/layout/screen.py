"""Keeps notes, totals and further headers from passing for people.

A note, an empty row or a repeat of the header is left out. A total, a row of units or a different
header is refused, since the user should know that the file holds it.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.tables.layout.header import UNNAMED, Header
from evenhand.tables.layout.left_out import LeftOutRows
from evenhand.tables.layout.notes import SuspectRow, lone_values_below
from evenhand.tables.layout.repeated_headers import HeaderMatcher
from evenhand.tables.layout.row_batch import JUDGED_COLUMNS, RowBatch, count_filled
from evenhand.tables.layout.sample import Sample, values_in
from evenhand.tables.layout.suspects import find_suspects
from evenhand.tables.layout.total_rows import ends_in_summary, ends_in_sums, is_labelled_total


class _Kind(IntEnum):
    DATA = 0
    EMPTY = 1
    NOTE = 2
    HEADER = 3


class Screen:
    """Says which rows of one table are data. Give each batch to `data_rows`, then call `close`.

    `is_frame` is for a table with typed columns, which has no layout on a page: its empty rows
    are kept, and a repeated header counts as a note.
    """

    def __init__(
        self, header: Header, reading: Reading, left_out: LeftOutRows, *, is_frame: bool = False
    ) -> None:
        self._left_out = left_out
        self._is_frame = is_frame
        self._named = _named_positions(header.names, is_frame)
        judged = self._named[:JUDGED_COLUMNS]
        self._header = HeaderMatcher(header, judged)
        self._missing_marks = [
            {str(mark).lower() for mark in reading.missing_in(header.names[position])}
            for position in judged
        ]
        # The data of the last two batches, since the very last may be a single row.
        self._recent: list[list[pl.Series]] = []
        self._data_count = 0
        self._last_data_place = 0

    def data_rows(self, columns: Sequence[pl.Series], places: np.ndarray) -> np.ndarray:
        """Marks the rows that are data. `places` has each one's line or row, for messages."""
        named = [columns[position] for position in self._named]
        batch = RowBatch(named, len(places), self._recent[-1] if self._recent else None)
        kinds = self._kinds_by_emptiness(columns, batch)
        self._judge_suspects(batch, places, kinds)
        # In a table of two columns, one value is half of a row.
        if len(named) > 2 and not self._is_frame:
            kinds[lone_values_below(batch.filled)] = _Kind.NOTE

        is_data: np.ndarray = kinds == _Kind.DATA
        self._left_out.add_notes(places[kinds == _Kind.NOTE])
        self._left_out.add_empty_rows(places, kinds == _Kind.EMPTY, is_data)
        self._remember(batch, places, is_data)
        return is_data

    def close(self) -> None:
        """Refuses a last row of totals, and reports what was left out."""
        recent = [pl.concat(parts) for parts in zip(*self._recent, strict=True)]
        is_summary = not self._is_frame and ends_in_summary(recent)
        if is_summary or ends_in_sums(recent, self._data_count):
            self._left_out.refuse(self._last_data_place, "this looks like a row of totals")
        self._left_out.report()

    def _kinds_by_emptiness(self, columns: Sequence[pl.Series], batch: RowBatch) -> np.ndarray:
        """A row with nothing in the named columns is empty, or a note beside the table."""
        kinds = np.full(len(batch.filled), _Kind.DATA, np.int8)
        is_blank = batch.filled == 0
        if not self._is_frame and is_blank.any():
            kinds[is_blank] = _Kind.NOTE
            kinds[count_filled(columns, len(kinds)) == 0] = _Kind.EMPTY
        return kinds

    def _judge_suspects(self, batch: RowBatch, places: np.ndarray, kinds: np.ndarray) -> None:
        """Marks in `kinds` the notes, the repeated headers and the titles above those."""
        suspects = find_suspects(batch, self._header)
        if not len(suspects):
            return
        first_row = int((kinds == _Kind.DATA).argmax()) if batch.starts_table else None
        titles: list[int] = []  # the rows just above this one, if they could be a header's titles
        for row, written in zip(suspects.tolist(), batch.text(suspects), strict=True):
            cells = self._without_missing_marks(written)
            if not values_in(cells):
                # Dashes right below the header are more likely a line, or units, than a person.
                if row == first_row and not self._is_frame and set("".join(written)) == {"-"}:
                    kinds[row] = _Kind.NOTE
                continue
            if titles and batch.filled[titles[-1] + 1 : row].any():
                titles = []  # Data came between.
            if self._repeats_header(cells, batch.sample, places[row]):
                kinds[titles] = _Kind.NOTE
                kinds[row] = _Kind.NOTE if self._is_frame else _Kind.HEADER
                titles = []
                continue
            suspect = SuspectRow(cells, int(batch.filled[row]), batch.sample)
            if is_labelled_total(cells, batch.sample):
                why = f"{quoted(suspect.lead)} looks like the start of a row of totals"
                self._left_out.refuse(places[row], why)
            if self._is_note(suspect, places[row], is_first_row=row == first_row):
                kinds[row] = _Kind.NOTE
                titles.append(row)
            elif suspect.could_be_title():
                titles.append(row)

    def _without_missing_marks(self, cells: list[str]) -> list[str]:
        """Empties the cells that the key `missing` names."""
        with_marks = zip(cells, self._missing_marks, strict=True)
        return ["" if cell.lower() in marks else cell for cell, marks in with_marks]

    def _repeats_header(self, cells: list[str], sample: Sample, place: int) -> bool:
        """Refuses a header that differs from the table's own."""
        if not self._header.could_be_header(cells, sample):
            return False
        if self._header.is_same_header(cells):
            return True
        if self._header.is_other_header(cells, sample):
            raise EvenhandError(
                f"{self._left_out.locate(place)}: this is a second header, with other columns or "
                "in another order. Give both parts the same columns in the same order, or save "
                "each as a file of its own."
            )
        return False

    def _is_note(self, suspect: SuspectRow, place: int, *, is_first_row: bool) -> bool:
        """Refuses a row of units."""
        if suspect.is_worded_as_note():
            return True
        if suspect.is_units(is_first_row=is_first_row):
            self._left_out.refuse(
                place,
                f"{quoted(suspect.words_among_numbers[0])} stands in a column of numbers, and "
                "nothing beside it is a usual value, so this looks like a row of units or a "
                "second header",
            )
        return suspect.is_remark_among_numbers() or suspect.is_remark_among_text()

    def _remember(self, batch: RowBatch, places: np.ndarray, is_data: np.ndarray) -> None:
        """Keeps a batch's data for the next batch's sample, and for the check in `close`."""
        if not is_data.any():
            return
        self._recent = [*self._recent[-1:], filtered(batch.columns, is_data)]
        self._data_count += int(is_data.sum())
        self._last_data_place = int(places[is_data][-1])


def filtered(columns: list[pl.Series], kept: np.ndarray) -> list[pl.Series]:
    """The marked rows of each column, with no copy if all are marked."""
    return columns if kept.all() else [column.filter(kept) for column in columns]


def _named_positions(names: list[str], is_frame: bool) -> list[int]:
    """The table's own columns.

    In a file, an unnamed first column is the row index, and any other holds remarks beside the
    table.
    """
    return [
        position
        for position, name in enumerate(names)
        if name and (is_frame or position == 0 or not UNNAMED.fullmatch(name_key(name)))
    ]
