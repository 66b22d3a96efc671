"""A batch of rows in the form in which it is screened."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.tables.layout.sample import Sample

# A row is judged by its first columns, so that a wide table costs no more than a narrow one.
JUDGED_COLUMNS = 64
# A sample is read cell by cell in Python: more rows would know more values, and take longer.
_SAMPLE_ROWS = 200


class RowBatch:
    """Made from a table's named columns. `earlier` is the last batch's rows of data, if any."""

    def __init__(
        self, named: Sequence[pl.Series], height: int, earlier: Sequence[pl.Series] | None
    ) -> None:
        self.columns = [_comparable(column) for column in named[:JUDGED_COLUMNS]]
        self.filled = count_filled(named, height)  # for each row, over all the named columns
        self._earlier = earlier

    @property
    def starts_table(self) -> bool:
        """Whether no row of data came before this batch."""
        return self._earlier is None

    def text(self, rows: np.ndarray) -> list[list[str]]:
        """The judged cells of these rows, with "" for an empty one."""
        return _as_text(self.columns, rows)

    @cached_property
    def sample(self) -> Sample:
        """Rows from all over this batch, and from the earlier one if this is short."""
        rows = np.flatnonzero(self.filled)
        step = math.ceil(len(rows) / _SAMPLE_ROWS)
        candidates = self.text(rows[::step])
        if self._earlier is not None and len(rows) < _SAMPLE_ROWS:
            borrowed = min(len(self._earlier[0]), _SAMPLE_ROWS)
            candidates += _as_text(self._earlier, np.arange(borrowed))
        return Sample(candidates, len(self.columns))


def count_filled(columns: Sequence[pl.Series], height: int) -> np.ndarray:
    """For each row, how many of its cells in these columns are not empty."""
    filled = np.full(height, len(columns), np.int32)
    for column in columns:
        if column.has_nulls():
            filled -= column.is_null().to_numpy()
    return filled


def _comparable(column: pl.Series) -> pl.Series:
    """Numbers and text, with empty cells in place of what is neither, such as lists."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.String, pl.Boolean):
        return column
    if dtype in (pl.Categorical, pl.Enum, pl.Date, pl.Datetime):
        return column.cast(pl.String)
    return pl.Series(dtype=pl.Boolean).clear(len(column))


def _as_text(columns: Sequence[pl.Series], rows: np.ndarray) -> list[list[str]]:
    by_column = [column.gather(rows).to_list() for column in columns]
    by_row = zip(*by_column, strict=True)
    return [["" if cell is None else str(cell).strip() for cell in row] for row in by_row]
