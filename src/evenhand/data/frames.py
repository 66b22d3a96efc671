"""Tables that come with types: pandas and Polars frames, and Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError
from evenhand.limits import check_size

_BATCH_CELLS = 1_000_000


def frame_columns(frame: Any, where: str) -> tuple[list[str], list[pl.Series]]:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.get_columns()
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise EvenhandError(
            f"{where} is of type {type(frame).__name__}. Give the path of a file, or a pandas or "
            "Polars frame with named columns."
        )
    return [str(name) for name in frame.columns], [_from_pandas(c) for _, c in frame.items()]


def parquet_batches(path: Path, *, whole: bool) -> Iterator[tuple[list[str], list[pl.Series]]]:
    try:
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        rows, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        check_size(str(path), rows if whole else 0, width)
        step = max(1, rows if whole else _BATCH_CELLS // max(width, 1))
        for start in range(0, max(rows, 1), step):
            batch = scan.slice(start, step).collect()
            yield batch.columns, batch.get_columns()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise EvenhandError(
            f"{path} cannot be read as Parquet ({str(error).splitlines()[0]}). Export it again."
        ) from None


def plain(column: pl.Series, where: str) -> pl.Series:
    """The column as numbers, booleans or text, which is all that later steps know."""
    dtype = column.dtype
    if dtype.is_integer() or dtype in (pl.Float64, pl.Boolean, pl.String):
        return column
    if dtype.is_float():
        # By way of text, a float32 0.1 is the 0.1 that a CSV file of it would hold.
        return column.cast(pl.String).cast(pl.Float64)
    if dtype.is_decimal():
        return column.cast(pl.Float64)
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


def _from_pandas(column: Any) -> pl.Series:
    """Needs no PyArrow, and takes columns that mix types."""
    if column.dtype.kind in "iufbMm" and not hasattr(column.dtype, "na_value"):
        values = column.to_numpy()
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(values, nan_to_null=True)
    codes, distinct = column.map(str, na_action="ignore").factorize()
    text = pl.Series([*distinct, None], dtype=pl.String).gather(codes % (len(distinct) + 1))
    if column.dtype.kind == "b":
        return text == "True"
    return text.cast(pl.Float64) if column.dtype.kind == "f" else text
