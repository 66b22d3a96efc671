"""The rules that tell a note, a title or a row of units from a person of whom little is known."""

import numpy as np

from evenhand.tables.layout.sample import Sample, reads_like_note, sparse_limit, values_in


class SuspectRow:
    """A row with at least one value, set against a sample of its table's ordinary rows.

    `cells` are its judged cells, and `filled` counts the cells of the whole row that are not empty.
    """

    def __init__(self, cells: list[str], filled: int, sample: Sample) -> None:
        self._sample = sample
        self._width = len(cells)
        self._filled = filled
        self._values = values_in(cells)
        missing_marks = sum(map(bool, cells)) - len(self._values)
        self._value_count = filled - missing_marks
        self._is_sparse = self._value_count <= sparse_limit(self._width)
        self._usual_positions = sample.usual_positions(cells)

        self._lead_position = min(self._values)
        self._lead_column = sample[self._lead_position]
        self.lead = self._values[self._lead_position]  # the row's first value
        self.words_among_numbers = [
            cell
            for position, cell in self._values.items()
            if sample[position].is_word_among_numbers(cell)
        ]

    def is_worded_as_note(self) -> bool:
        """Its lead reads like "Source: ward records", and the rest does not look like a person."""
        if not reads_like_note(self.lead) or self._lead_column.holds_notes:
            return False
        if self._is_sparse or self._width == 1:
            return True
        is_short = self._value_count <= max(2, self._width / 2)
        return bool(self.words_among_numbers) and (is_short or not self._usual_positions)

    def is_units(self, *, is_first_row: bool) -> bool:
        """It has words such as "kg" and "EUR" where numbers belong, and no usual value."""
        words = self.words_among_numbers
        if not words or self._usual_positions:
            return False
        if len(set(words)) > 1:
            return True
        # One word, however often, may say "not known" in another language. It is taken for a
        # unit only right below the header, and not in a full row that has other values too.
        is_person = len(self._values) == self._width and len(words) < self._width
        if not is_first_row or is_person:
            return False
        return len(words) > 1 or len(self._values) <= self._width / 2

    def is_remark_among_numbers(self) -> bool:
        """It is sparse, leads with a word in a column of numbers, and has no known category."""
        if not (self._is_sparse and self._lead_column.is_numeric):
            return False
        has_category = not all(self._sample[usual].is_numeric for usual in self._usual_positions)
        return self.lead in self.words_among_numbers and not has_category

    def is_remark_among_text(self) -> bool:
        """Its only value is in a first column of text, and is shaped like no value there."""
        stands_alone = self._is_sparse and self._value_count == 1 and self._lead_position == 0
        if not stands_alone or self._lead_column.is_numeric:
            return False
        return self._sample.can_judge_text and self._lead_column.has_wrong_shape(self.lead)

    def could_be_title(self) -> bool:
        """It is sparse and leads with unknown text. It is a title only if a header follows it."""
        if self._filled > sparse_limit(self._width):
            return False
        column = self._lead_column
        return not (column.is_numeric or column.holds_identifiers or column.is_usual(self.lead))


def lone_values_below(filled: np.ndarray) -> np.ndarray:
    """The last rows, if each has one value only and an empty row parts them from the table.

    `filled` counts each row's values.
    """
    table_rows = np.flatnonzero(filled > 1)
    if not len(table_rows):
        return table_rows
    table_end = table_rows[-1]
    lone_rows = table_end + 1 + np.flatnonzero(filled[table_end + 1 :])
    follows_empty_row = np.diff(lone_rows, prepend=table_end) > 1
    is_apart = np.logical_or.accumulate(follows_empty_row)
    return np.extract(is_apart, lone_rows)
