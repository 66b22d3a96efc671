"""Columns that a program added to number the rows, known by the names that it gives them."""

import re

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.tables import cells

# Keys that only a program gives: pandas, Polars, Dask or R, also after reading and writing again.
AUTOMATIC_INDEX = re.compile(
    r"__index_level_\d+__|__null_dask_index__|unnamed: 0(\.\d+)+|row_nr|row[._]?names|\.\.\.1"
)
# Programs give these names too, but so do people.
POSSIBLE_INDEX = re.compile(r"X(\.\d+)?|V1|_c0|level_0|[Rr]ow([ _]?(index|idx|nr))?")
# In a shorter table, a measurement's values may all differ by chance.
_FEWEST_ROWS = 20
# Filtering leaves gaps among the row numbers. This allows for one row in ten to be left.
_NUMBERS_PER_ROW = 10


def find_row_index(table: pl.DataFrame) -> frozenset[str]:
    """The keys of those columns.

    A column whose name a person might give must also number the rows, and have only other index
    columns to its left.
    """
    keys = {key for key in map(name_key, table.columns) if AUTOMATIC_INDEX.fullmatch(key)}
    for name in table.columns:
        if POSSIBLE_INDEX.fullmatch(name) and _numbers_the_rows(table[name]):
            keys.add(name_key(name))
        elif name_key(name) not in keys and name != "Unnamed: 0":
            break
    return frozenset(keys)


def _numbers_the_rows(column: pl.Series) -> bool:
    """Whether it holds small whole numbers that all differ."""
    numbers = cells.numbers(column)
    rows = len(numbers)
    in_range = (numbers >= 0) & (numbers <= _NUMBERS_PER_ROW * rows) & (numbers % 1 == 0)
    return rows >= _FEWEST_ROWS and bool(in_range.all()) and len(np.unique(numbers)) == rows
