"""Tables that come with types: pandas and Polars frames, and Parquet and Feather files.

pandas is no dependency, so its frames and columns are known by their attributes, and typed `Any`.
"""

import json
import os
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.config.names import is_utf8, name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.formats.part import Part
from evenhand.tables.formats.periods import period_names

# Larger batches take more memory, and smaller ones more reads of the file.
_BATCH_CELLS = 1_000_000
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def frame_part(frame: object, where: str, expect: Collection[str], encoding: str) -> Part:
    """A whole frame. An index of pandas becomes a column only if `expect` names it."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return _polars_part(frame, {}, expect)
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _pandas_part(frame, expect, encoding)
    raise EvenhandError(
        f"{where} is of type {type(frame).__name__}. Give the path of a file, or a pandas or "
        "Polars frame with named columns."
    )


def parquet_parts(path: Path, expect: Collection[str], *, whole: bool) -> Iterator[Part]:
    """At least one part, and with `whole` only one."""
    if not is_utf8(str(path.resolve())):  # Polars cannot open it.
        raise EvenhandError(f"The path {quoted(path.resolve())} is not UTF-8 text. Rename it.")
    try:
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        rows = scan.select(pl.len()).collect().item()
        width = len(scan.collect_schema())
        check_size(str(path), rows if whole else 0, width)
        with path.open("rb") as file:
            pandas_metadata = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        batch_rows = max(1, rows if whole else _BATCH_CELLS // max(width, 1))
        for first_row in range(0, max(rows, 1), batch_rows):
            frame = scan.slice(first_row, batch_rows).collect()
            yield _polars_part(frame, pandas_metadata, expect, first_row)
    except (*_POLARS_ERRORS, json.JSONDecodeError) as error:
        raise _unreadable(path, "Parquet", error) from None


def feather_part(path: Path, expect: Collection[str]) -> Part:
    """Through PyArrow, since Polars does not say which columns pandas wrote as its index."""
    if not find_spec("pyarrow"):
        raise EvenhandError(
            f"{path} is a Feather file, which needs Evenhand's `feather` extra. In its source "
            'folder, run: pip install ".[feather]"'
        )
    import pyarrow.ipc  # type: ignore[import-untyped]

    try:
        with pyarrow.OSFile(os.fsencode(path)) as file:
            table = pyarrow.ipc.open_file(file).read_all()
        check_size(str(path), table.num_rows, table.num_columns)
        return _polars_part(pl.DataFrame(table), table.schema.pandas_metadata or {}, expect)
    except (pyarrow.ArrowException, OSError, json.JSONDecodeError, *_POLARS_ERRORS) as error:
        raise _unreadable(path, "Feather", error) from None


def _polars_part(
    frame: pl.DataFrame,
    pandas_metadata: dict[str, Any],
    expect: Collection[str],
    first_row: int = 0,
) -> Part:
    """`pandas_metadata` is what pandas noted in the file, if pandas wrote it."""
    columns = [_with_named_periods(column) for column in frame]
    categorical = [
        column.name for column in frame if isinstance(column.dtype, pl.Categorical | pl.Enum)
    ]
    for entry in pandas_metadata.get("columns", ()):
        if entry.get("pandas_type") == "categorical":
            categorical.append(str(entry.get("field_name")))
    row_index = []
    for entry in pandas_metadata.get("index_columns", ()):
        if isinstance(entry, str):
            row_index.append(entry)
        elif _is_asked_for(entry["name"], expect, frame.columns):
            # Evenly spaced numbers are stored as a range, not as a column.
            positions = pl.int_range(first_row, first_row + frame.height, eager=True)
            columns.append((entry["start"] + entry["step"] * positions).alias(str(entry["name"])))
            row_index.append(str(entry["name"]))
    return Part([column.name for column in columns], columns, categorical, row_index)


def _pandas_part(frame: Any, expect: Collection[str], encoding: str) -> Part:
    names, columns, row_index = [], [], []
    for name, column in frame.items():
        names.append(name.decode(errors="replace") if isinstance(name, bytes) else str(name))
        columns.append(column)
    for level, name in enumerate(frame.index.names):
        if _is_asked_for(name, expect, names):
            names.append(str(name))
            columns.append(frame.index.get_level_values(level).to_series())
            row_index.append(str(name))
    categorical = [
        name for name, column in zip(names, columns, strict=True) if column.dtype.name == "category"
    ]
    converted = [_from_pandas(column, encoding) for column in columns]
    return Part(names, converted, categorical, row_index)


def _is_asked_for(index_name: object, expect: Collection[str], columns: Collection[str]) -> bool:
    """Whether an index has an expected name that no column has."""
    lacking = set(map(name_key, expect)) - set(map(name_key, columns))
    return index_name is not None and name_key(str(index_name)) in lacking


def _with_named_periods(column: pl.Series) -> pl.Series:
    """pandas stores a period, such as a month, as a count since 1970."""
    dtype = column.dtype
    if not isinstance(dtype, pl.Extension) or dtype.ext_name() != "pandas.period":
        return column
    frequency = json.loads(dtype.ext_metadata() or "")["freq"]  # such as "M" or "Q-DEC"
    return period_names(column.ext.storage(), frequency.partition("-")[0])


def _from_pandas(column: Any, encoding: str) -> pl.Series:
    """Unlike `pl.from_pandas`, this needs no PyArrow, and takes columns that mix types."""
    # NumPy's kinds: integers, unsigned integers, floats, booleans, times and durations.
    is_numpy = column.dtype.kind in "iufbMm" and not hasattr(column.dtype, "na_value")
    if is_numpy:
        values = column.to_numpy()
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(values, nan_to_null=True)

    codes, distinct = column.map(_bytes_or_text, na_action="ignore").factorize()
    positions = codes % (len(distinct) + 1)  # A missing cell's -1 becomes the None at the end.
    if any(isinstance(cell, bytes) for cell in distinct):
        as_bytes = [
            cell if isinstance(cell, bytes) else cell.encode(encoding, "replace")
            for cell in distinct
        ]
        return pl.Series([*as_bytes, None], dtype=pl.Binary).gather(positions)
    text = pl.Series([*distinct, None], dtype=pl.String).gather(positions)
    if column.dtype.kind == "b":
        return text == "True"
    return text.cast(pl.Float64) if column.dtype.kind == "f" else text


def _bytes_or_text(cell: object) -> bytes | str:
    return bytes(cell) if isinstance(cell, bytes | bytearray | memoryview) else str(cell)


def _unreadable(path: Path, format_name: str, error: BaseException) -> EvenhandError:
    cause = str(error).partition("\n")[0]
    return EvenhandError(f"{path} cannot be read as {format_name} ({cause}). Export it again.")
