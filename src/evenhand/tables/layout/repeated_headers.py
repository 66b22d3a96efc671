"""Headers among the rows, as when files were joined end to end."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.tables.layout.header import UNNAMED, Header
from evenhand.tables.layout.sample import Sample, is_number, values_in

_NOT_LETTER_OR_DIGIT = r"[\W_]+"


class HeaderMatcher:
    """Compares rows with a table's header, in the columns at the `judged` positions."""

    def __init__(self, header: Header, judged: Sequence[int]) -> None:
        written = header.written or header.names
        self.written = [written[position] for position in judged]
        # The two differ where the key `columns` has renamed some.
        names = [header.names[position] for position in judged]
        self._bare_headers = [_bare_names(self.written), _bare_names(names)]
        self._bare_names = set(_bare_names([*header.names, *header.written])) - {""}

    def are_names(self, cells: pl.Series) -> np.ndarray:
        """Which cells hold the name of some column."""
        bare = cells.str.to_lowercase().str.replace_all(_NOT_LETTER_OR_DIGIT, "")
        return bare.is_in(list(self._bare_names)).to_numpy()

    def could_be_header(self, row: list[str], sample: Sample) -> bool:
        """False for a row that holds a measurement, or that could just as well be data."""
        if any(is_number(cell) and cell not in self.written for cell in row):
            return False
        only_numbers = all(is_number(cell) for cell in row if cell)
        # In a table of one column of text, the column's name may be a value too.
        lone_word = len(row) == 1 and not sample[0].is_numeric
        return not (only_numbers or lone_word)

    def is_same_header(self, row: list[str]) -> bool:
        """Whether the row has the same names in the same order, in whatever style."""
        return _bare_names(row) in self._bare_headers

    def is_other_header(self, row: list[str], sample: Sample) -> bool:
        """Whether most of its cells are names of columns, and none is a common value."""
        for position, cell in values_in(row).items():
            if sample[position].counts[cell.lower()] > 1:
                return False
        names = sum(name in self._bare_names for name in _bare_names(row))
        return names > max(1, len(row) / 2)


def _bare_names(names: Sequence[str]) -> list[str]:
    """Only the letters and digits, since exports differ in quotes, marks and spacing."""
    keys = map(name_key, names)
    return ["" if UNNAMED.fullmatch(key) else re.sub(_NOT_LETTER_OR_DIGIT, "", key) for key in keys]
