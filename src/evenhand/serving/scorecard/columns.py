"""One column of a site's own tables, cut into the cases that a scorecard tells apart.

Every case is read by the code that reads cells for `predict`, so that its rules are not repeated.
"""

from collections.abc import Callable, Iterable
from decimal import ROUND_CEILING, Context, Decimal
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.tables import cells
from evenhand.tables.mappings import ColumnMapping, blanked

# As many significant digits as a spreadsheet keeps.
_DIGITS = 15
_NEARLY_ZERO = 1e-300


class Case(NamedTuple):
    """The cells that one row of the card is for."""

    when: Literal["is", "blank", "number", "levels", "other", "always", "total over"]
    value: str | None = None
    low: float | None = None  # included
    high: float | None = None  # left out


OTHER = Case("other")


def bands(edges: Iterable[float]) -> list[Case]:
    """All numbers, cut at these rising edges."""
    return [Case("number", None, low, high) for low, high in pairwise([None, *edges, None])]


class OwnColumn:
    """`name` is the agreed one."""

    def __init__(self, reading: Reading, name: str) -> None:
        self.own_name = reading.own_name(name)
        self._name, self._marks = name, reading.missing_in(self.own_name)
        self._mapping = ColumnMapping.of(reading, name)

    @property
    def is_scaled(self) -> bool:
        return self._mapping.factor != 1

    def listed(self, agreed_values: Iterable[str] = ()) -> tuple[list[Case], pl.Series]:
        """The site's marks and codes, its way to write these values, and last a blank.

        With the cases comes what the model reads for each.
        """
        values = pl.Series(list(agreed_values), dtype=pl.String)
        if self.is_scaled:
            numbers = self.own_numbers(cells.numbers(values)).tolist()
            written = [text if np.isnan(n) else n for text, n in zip(values, numbers, strict=True)]
        else:
            written = values.to_list()
        keys = cells.value_keys([*written, *self._mapping.replacements, *self._marks])
        own = [key for key in dict.fromkeys(keys) if key]
        column = pl.Series(self._name, [*own, None], pl.String)
        read = self._mapping.apply(blanked(column, self._marks) if self._marks else column)
        return [*(Case("is", key) for key in own), Case("blank")], read

    def agreed_numbers(self, own: np.ndarray) -> np.ndarray:
        return self._mapping.scaled(own)

    def own_numbers(self, agreed: np.ndarray) -> np.ndarray:
        mapping = self._mapping
        own = agreed * mapping.divisor if mapping.divisor else agreed / mapping.factor
        return np.array([float(f"{number:.{_DIGITS}g}") for number in own])

    def steps(
        self, level_of: Callable[[pl.Series], np.ndarray], agreed: np.ndarray
    ) -> tuple[list[Case], list[int]]:
        """The bands within which `level_of` is constant, and its level in each.

        It may change at most once between neighbours of the `agreed` numbers, and not beyond them.
        """

        def levels_at(own: np.ndarray) -> np.ndarray:
            return level_of(pl.Series(self._name, self.agreed_numbers(own)))

        points = np.sort(self.own_numbers(agreed))
        levels = levels_at(points)
        changes = np.flatnonzero(np.diff(levels))
        low, high = points[changes], points[changes + 1]
        # Bisection, to the first number that has the next level.
        while (is_open := (low < (middle := low / 2 + high / 2)) & (middle < high)).any():
            is_past = levels_at(middle) != levels[changes]
            low = np.where(is_open & ~is_past, middle, low)
            high = np.where(is_open & is_past, middle, high)
        return bands(map(_rounded_up, high.tolist())), levels[[0, *(changes + 1)]].tolist()


def _rounded_up(edge: float) -> float:
    """No number that a spreadsheet can hold lies between the edge and this one."""
    if -_NEARLY_ZERO < edge <= 0:
        return 0.0
    return float(Context(_DIGITS, ROUND_CEILING).plus(Decimal(repr(edge))))
