"""Columns that a program added to number the rows, known by the names that it gives them."""

import re

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.tables import cells

# From pandas, Polars, Dask and R, also after a further reading and writing.
AUTOMATIC = re.compile(
    r"__index_level_\d+__|__null_dask_index__|unnamed: 0(\.\d+)+|row_nr|row[._]?names|\.\.\.1"
)
# Programs give these too, but so do people.
_DOUBTFUL = re.compile(r"X(\.\d+)?|V1|_c0|level_0|[Rr]ow([ _]?(index|idx|nr))?")
_TELLING_ROWS = 20
# Filtering leaves gaps among the row numbers.
_MOST_PER_ROW = 10


def find_row_names(table: pl.DataFrame) -> frozenset[str]:
    """The keys of those columns. Any of doubtful name must lead the table, and count its rows."""
    keys = {key for key in map(name_key, table.columns) if AUTOMATIC.fullmatch(key)}
    for name in table.columns:
        if _DOUBTFUL.fullmatch(name) and _counts_rows(table[name]):
            keys.add(name_key(name))
        elif name_key(name) not in keys and name != "Unnamed: 0":
            break
    return frozenset(keys)


def _counts_rows(column: pl.Series) -> bool:
    values = cells.numbers(column)
    in_range = (values >= 0) & (values <= _MOST_PER_ROW * len(values)) & (values % 1 == 0)
    return bool(in_range.all()) and len(np.unique(values)) == len(values) >= _TELLING_ROWS
