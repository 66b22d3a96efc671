"""A frame of one row as Python values, since the reader's work on whole columns takes milliseconds.

The values are those that `tables.reader` would give. Whatever it might rewrite, leave out or refuse
is `Unusual`, and is left to it. pandas is no dependency, so its objects are typed `Any`.
"""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.limits import MAX_COLUMNS
from evenhand.tables.layout.sample import reads_like_note
from evenhand.tables.layout.total_rows import MAYBE_TOTAL_PATTERN

Cell = str | float | int | bool | None

# Such as 1,234 and 1.234, whose meaning depends on the row's other cells.
_may_be_ambiguous = re.compile(r"[1-9]\d{0,2}[.,]\d{3}(?!\d)").search
_may_say_total = re.compile(MAYBE_TOTAL_PATTERN).search
_REMEMBERED_TEXTS = 20_000

_POLARS_TYPES_READ_AS_THEY_ARE = {
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float64, pl.Boolean, pl.String, pl.Categorical, pl.Enum, pl.Null),
}
# Stands for a cell of another type, such as a time. It is no obstacle in a column that is not read.
_OTHER = object()


class Unusual(Exception):
    """The row needs the general path."""


class LoneRow:
    """A pandas or Polars frame of one row."""

    def __init__(self, frame: Any) -> None:
        is_polars = isinstance(frame, pl.DataFrame)
        # pandas' public ways to a row are slow. Should this one go, only speed is lost.
        if not (is_polars or hasattr(frame, "_iter_column_arrays")) or len(frame) != 1:
            raise Unusual
        self.names = tuple(frame.columns if is_polars else frame.columns.tolist())
        if len(self.names) > MAX_COLUMNS or set(map(type, self.names)) != {str}:
            raise Unusual
        self._values: Sequence[Any] = (
            _polars_values(frame)
            if is_polars
            else [_pandas_value(array) for array in frame._iter_column_arrays()]
        )
        if not self._is_surely_data():
            raise Unusual

    def cells(self, positions: Iterable[int]) -> list[Cell]:
        cells = [self._values[position] for position in positions]
        for cell in cells:
            if cell is _OTHER or (type(cell) is str and _may_be_ambiguous(cell)):
                raise Unusual
        # NaN is unequal to itself, so it could never be looked up.
        return [cell if cell == cell else None for cell in cells]

    def _is_surely_data(self) -> bool:
        """With no other row to compare it with, only its words can mark a note, total or header."""
        first = self._values[0]
        if type(first) in (int, float) and not math.isnan(first):
            return True
        words = {_bare_words(str(value)) for value in self._values if value is not None}
        return None not in words and words.isdisjoint(_bare_names(self.names))


def _polars_values(frame: pl.DataFrame) -> Sequence[Any]:
    dtypes = frame.dtypes
    if set(map(type, dtypes)) <= _POLARS_TYPES_READ_AS_THEY_ARE:
        return frame.row(0)
    values = []
    for position, dtype in enumerate(dtypes):
        if type(dtype) in _POLARS_TYPES_READ_AS_THEY_ARE:
            values.append(frame.to_series(position).item())
        elif dtype == pl.Float32:
            value = frame.to_series(position).item()
            values.append(None if value is None else _widened(value))
        else:
            values.append(_OTHER)
    return values


def _pandas_value(array: Any) -> Any:
    dtype = array.dtype
    if isinstance(array, np.ndarray) and dtype.kind != "O":
        if dtype == np.float32:
            return _widened(array[0])
        return array.item(0) if dtype.kind in "iub" or dtype == np.float64 else _OTHER
    if getattr(dtype, "storage", None) == "pyarrow" and dtype.kind == "O" and dtype.type is str:
        return array.__arrow_array__().to_pylist()[0]

    # The reader takes every other column by way of its cells' text.
    value = array[0]
    if value is None or value is getattr(dtype, "na_value", None):
        return None
    if isinstance(value, float) and math.isnan(value):
        return None
    if dtype.kind == "b":
        return bool(value)
    if dtype.kind == "f":
        return float(value) if dtype.itemsize == 8 else _OTHER
    is_among_objects = isinstance(array, np.ndarray)
    if isinstance(value, str | int | np.integer) or (is_among_objects and type(value) is float):
        return str(value)
    return _OTHER


def _widened(single: float) -> float:
    """A float32 0.1 is the 0.1 that a CSV file of it would hold."""
    return float(str(np.float32(single)))


@lru_cache(_REMEMBERED_TEXTS)
def _bare_words(text: str) -> str | None:
    """None if it could begin a note or a row of totals."""
    text = text.strip()
    return None if reads_like_note(text) or _may_say_total(text) else _letters_and_digits(text)


@lru_cache
def _bare_names(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_letters_and_digits, names))


def _letters_and_digits(text: str) -> str:
    return "".join(filter(str.isalnum, name_key(text)))
