"""A site's `missing`, `recode` and `scale` for one cell at a time, as the reader applies them."""

import math
import re

import polars as pl

from evenhand.config import Reading
from evenhand.serving.lone_row import Cell
from evenhand.tables import cells
from evenhand.tables.mappings import ColumnMapping, blanked

_is_plain_number = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?").fullmatch


class CellReader:
    """Of the column with this agreed name."""

    def __init__(self, reading: Reading, name: str) -> None:
        self._marks = reading.missing_in(reading.own_name(name))
        self._mapping = ColumnMapping.of(reading, name)
        self._factor, self._divisor = self._mapping.factor, self._mapping.divisor
        # The values that a mark or a code replaces.
        self._keys: frozenset[str] = frozenset()
        self._numbers: frozenset[float] = frozenset()
        if replaced := [*self._marks, *(code for code, _ in self._mapping.codes)]:
            keys = cells.value_keys(replaced)
            self._keys = frozenset(keys)
            self._numbers = frozenset(cells.numbers(pl.Series(keys, dtype=pl.String)).tolist())

    def column(self, cell: Cell) -> pl.Series:
        """Any cell, by the rules for whole columns. This takes milliseconds."""
        column = pl.Series("cell", [cell], pl.String if cell is None else None)
        return self._mapping.apply(blanked(column, self._marks) if self._marks else column)

    def plain_number(self, cell: Cell) -> float | None:
        """In the agreed units. None unless it plainly is a number that nothing replaces."""
        if cell is None or (isinstance(cell, str) and not _is_plain_number(cell)):
            return None
        number = float(cell)
        if number in self._numbers:
            return None
        number = number / self._divisor if self._divisor else number * self._factor
        return number if math.isfinite(number) else None

    def may_change(self, key: str) -> bool:
        """Whether the category with this key may be read as another."""
        return key in self._keys or self._factor != 1
