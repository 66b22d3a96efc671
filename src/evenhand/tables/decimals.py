"""The one kind of cell that cannot be read alone: `1,234` and `1.234`.

Such a number is ambiguous: its mark may set off decimals or thousands. Other numbers, such as
`12.5` or `1.234.567`, show which decimal mark their column uses.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError


def _whole_cell(digits: str) -> str:
    """A pattern for these digits with any sign, currency, brackets or percent around them."""
    return rf"^[\p{{Sc}}\s(+−-]*(?:{digits})[\p{{Sc}}\s%)−-]*$"


_AMBIGUOUS = _whole_cell(r"[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_DECIMAL = r"^-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$"
_HUNDREDS = _whole_cell(r"[1-9]\d\d")
# Numbers that show each decimal mark, unless they are ambiguous.
_SHOWS_MARK = {
    ".": _whole_cell(r"(\d[\d,\s'’]*)?\.\d+([eE][+-]?\d+)?|[1-9]\d{0,2}(,\d{3}){2,}"),
    ",": _whole_cell(r"(\d[\d.\s'’]*)?,\d+([eE][+-]?\d+)?|[1-9]\d{0,2}(\.\d{3}){2,}"),
}
# A few true decimals may all have three digits by chance. This many are suspicious.
_MANY_AMBIGUOUS = 20


class _MarkedCells(NamedTuple):
    """Cells with a point or a comma before a digit, from several columns end to end."""

    text: pl.Series
    column: np.ndarray  # the position of each cell's column

    def first_in_each_column(self, chosen: np.ndarray) -> dict[int, str]:
        """The first chosen cell of each column that has one."""
        columns, first = np.unique(self.column[chosen], return_index=True)
        examples = self.text.gather(np.flatnonzero(chosen)[first])
        return dict(zip(columns.tolist(), examples, strict=True))


class DecimalMarks:
    """Rewrites one table's ambiguous numbers, batch by batch, by what its other numbers show.

    `declared` is the key `decimal`, if the user set it.
    """

    def __init__(self, where: str, declared: str | None) -> None:
        self._where = where
        self._declared = declared
        self._columns_showing: dict[str, set[str]] = {".": set(), ",": set()}
        self._chosen: dict[str, str] = {}  # the mark by which each column is being read

    def settle(self, columns: list[pl.Series], separator: str | None) -> list[pl.Series]:
        """The columns that had to change. `separator` is None unless the table is a text file."""
        columns = [column for column in columns if column.dtype == pl.String]
        marked = _marked_cells(columns)
        if marked is None:
            return []
        is_ambiguous = marked.text.str.contains(_AMBIGUOUS).to_numpy()
        for mark, pattern in _SHOWS_MARK.items():
            shows_mark = marked.text.str.contains(pattern).to_numpy() & ~is_ambiguous
            for position in np.unique(marked.column[shows_mark]):
                self._columns_showing[mark].add(columns[position].name)

        # One ambiguous example for each column: one with a comma, if there is any.
        has_comma = marked.text.str.contains(",", literal=True).to_numpy()
        examples = marked.first_in_each_column(is_ambiguous)
        examples |= marked.first_in_each_column(is_ambiguous & has_comma)
        changed = []
        for position, example in examples.items():
            mark = self._choose(columns[position], example, separator)
            if mark == "," or "," in example:
                changed.append(_rewritten(columns[position], mark))
        self._check_earlier_choices()
        return changed

    def _marks_shown(self, name: str) -> list[str]:
        """The decimal marks that a column's own numbers have shown so far."""
        return [mark for mark, names in self._columns_showing.items() if name in names]

    def _choose(self, column: pl.Series, example: str, separator: str | None) -> str:
        """A column's decimal mark. The first batch's choice holds for the later ones."""
        name = column.name
        mark = self._chosen.setdefault(name, self._likeliest_mark(name, example, separator))
        is_guess = not (self._declared or self._marks_shown(name) or separator == ",")
        if is_guess and mark in example and _looks_like_thousands(column):
            raise self._unclear(name, f"{quoted(example)} stands among whole numbers")
        return mark

    def _likeliest_mark(self, name: str, example: str, separator: str | None) -> str:
        """By the column's own numbers, then by `decimal`, then by other columns, then by custom."""
        in_column = self._marks_shown(name)
        # The column's own numbers outrank `decimal`, which may have been set for another file.
        if len(in_column) == 1:
            return in_column[0]
        if self._declared:
            return self._declared
        if in_column:
            raise self._unclear(name, "some numbers have a decimal point and others a comma")

        in_table = [mark for mark, names in self._columns_showing.items() if names]
        # Semicolons are the separator where the comma is the decimal mark.
        point_is_customary = separator == "," or (separator != ";" and "," not in example)
        if in_table == [","]:
            # In a workbook or a frame, 1.234 may be a true number in a column of text.
            may_be_true_number = separator is None and "," not in example
            if separator != "," and not may_be_true_number:
                return ","
        elif in_table == ["."] or point_is_customary:
            return "."
        raise self._unclear(name, f"the mark in {quoted(example)} could mean either")

    def _check_earlier_choices(self) -> None:
        """Refuses a column whose numbers contradict the mark by which it is being read."""
        for name, mark in self._chosen.items():
            shown = self._marks_shown(name)
            shows_only_the_other = len(shown) == 1 and shown != [mark]
            shows_both = len(shown) == 2
            if shows_only_the_other or (shows_both and not self._declared):
                raise self._unclear(name, "later rows use another decimal mark than the first")

    def _unclear(self, name: str, why: str) -> EvenhandError:
        return EvenhandError(
            f"{self._where}, column {quoted(name)}: thousands cannot be told from decimals, since "
            f'{why}. Set the key `decimal` to "," or ".", or write numbers as 1234.5.'
        )


def _marked_cells(columns: list[pl.Series]) -> _MarkedCells | None:
    """None if there are none. All columns go together, so a wide table costs few calls."""
    if not columns:
        return None
    stacked = pl.concat(columns)
    is_marked = stacked.str.contains(r"[.,]\d")
    if not is_marked.any():
        return None
    text = stacked.filter(is_marked)
    column = is_marked.arg_true().to_numpy() // len(columns[0])
    # Plain decimals all show the same thing, so of several in a row the first is enough.
    is_plain = text.str.contains(_PLAIN_DECIMAL).to_numpy()
    follows_plain = np.append(False, is_plain[:-1] & (column[1:] == column[:-1]))
    kept = ~(is_plain & follows_plain)
    return _MarkedCells(text.filter(kept), column[kept])


def _looks_like_thousands(column: pl.Series) -> bool:
    """Many values such as 1,234 beside one such as 731: as decimals, it would be 731,000."""
    has_many = column.str.contains(_AMBIGUOUS).sum() >= _MANY_AMBIGUOUS
    return has_many and column.str.contains(_HUNDREDS).any()


def _rewritten(column: pl.Series, decimal_mark: str) -> pl.Series:
    """The column with each ambiguous number written as 1234 or as 1.234."""
    thousands_mark = "." if decimal_mark == "," else ","
    plain = column.str.replace(thousands_mark, "", literal=True).str.replace(",", ".")
    return plain.zip_with(column.str.contains(_AMBIGUOUS).fill_null(False), column)
