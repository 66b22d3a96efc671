"""What the reader of every format hands back."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl


class Part(NamedTuple):
    """Some rows of a table, with what its format says about the columns."""

    names: list[str]  # as written, so one may be empty or occur twice
    columns: list[pl.Series]
    categorical: Collection[str] = ()  # names of columns whose type is "category"
    row_index: Collection[str] = ()  # names of columns that were the writer's row index
