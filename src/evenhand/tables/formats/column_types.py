"""From the many types that formats give a column to the few that later steps know."""

import polars as pl

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError


def with_plain_type(column: pl.Series, where: str, encoding: str) -> pl.Series:
    """The column as numbers, booleans or text. Durations become seconds, and times UTC."""
    dtype = column.dtype
    if dtype.is_integer() or dtype in (pl.Float64, pl.Boolean, pl.String):
        return column
    if dtype.is_float():
        # By way of text, a float32 0.1 is the 0.1 that a CSV file of it would hold.
        return column.cast(pl.String).cast(pl.Float64)
    if dtype.is_decimal():
        return column.cast(pl.Float64)
    if dtype == pl.Binary:
        return _decoded(column, where, encoding)
    if isinstance(column.dtype, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise EvenhandError(
            f"{where}, column {quoted(column.name)}: values of type {dtype} cannot be used. Give "
            "each row one number or text there, or list the column under `drop`."
        ) from None


def whole_numbers(column: pl.Series) -> pl.Series:
    """As integers, if all its numbers are. Workbooks and statistical packages store 7 as 7.0."""
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(column).all() else column


def _decoded(column: pl.Series, where: str, encoding: str) -> pl.Series:
    distinct = column.drop_nulls().unique()
    try:
        text = pl.Series([cell.decode(encoding) for cell in distinct], dtype=pl.String)
    except UnicodeError:
        raise EvenhandError(
            f"{where}, column {quoted(column.name)} holds bytes that are not {encoding} text. Name "
            'their encoding, such as encoding = "cp1252", or list the column under `drop`.'
        ) from None
    return column.replace_strict(distinct, text, default=None, return_dtype=pl.String)
