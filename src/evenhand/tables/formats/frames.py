"""Tables that come with types: pandas and Polars frames, and Parquet and Feather files."""

import json
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evenhand.config.names import name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.times import period_names

_BATCH_CELLS = 1_000_000
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class Part(NamedTuple):
    """Some rows of a table, with what its format says about the columns."""

    names: list[str]
    columns: list[pl.Series]
    categorical: Collection[str] = ()  # names of columns whose type is "category"
    row_index: Collection[str] = ()  # names of columns that were the writer's row index


def frame_part(frame: Any, where: str, expect: Collection[str], encoding: str) -> Part:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return _polars_part(frame, {}, expect, 0)
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise EvenhandError(
            f"{where} is of type {type(frame).__name__}. Give the path of a file, or a pandas or "
            "Polars frame with named columns."
        )
    found = [(_name(name), column) for name, column in frame.items()]
    index = []
    for level, name in enumerate(frame.index.names):
        if _is_asked_for(name, expect, [name for name, _ in found]):
            found.append((str(name), frame.index.get_level_values(level).to_series()))
            index.append(str(name))
    return Part(
        [name for name, _ in found],
        [_from_pandas(column, encoding) for _, column in found],
        [name for name, column in found if column.dtype.name == "category"],
        index,
    )


def parquet_parts(path: Path, expect: Collection[str], *, whole: bool) -> Iterator[Part]:
    try:
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        rows, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        check_size(str(path), rows if whole else 0, width)
        with path.open("rb") as file:
            pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        step = max(1, rows if whole else _BATCH_CELLS // max(width, 1))
        for start in range(0, max(rows, 1), step):
            yield _polars_part(scan.slice(start, step).collect(), pandas, expect, start)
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
        with pyarrow.OSFile(str(path)) as file:
            table = pyarrow.ipc.open_file(file).read_all()
        check_size(str(path), *table.shape)
        return _polars_part(pl.DataFrame(table), table.schema.pandas_metadata or {}, expect, 0)
    except (pyarrow.ArrowException, OSError, json.JSONDecodeError, *_POLARS_ERRORS) as error:
        raise _unreadable(path, "Feather", error) from None


def plain(column: pl.Series, where: str, encoding: str) -> pl.Series:
    """The column as numbers, booleans or text, which is all that later steps know."""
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
    """Workbooks and statistical packages store 7 as 7.0."""
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(column).all() else column


def _polars_part(
    frame: pl.DataFrame, pandas: dict[str, Any], expect: Collection[str], start: int
) -> Part:
    """`pandas` is what pandas noted in the file, and `start` is the first row's position."""
    columns = [_named_periods(column) for column in frame]
    categorical = [c.name for c in frame if isinstance(c.dtype, pl.Categorical | pl.Enum)]
    for entry in pandas.get("columns", ()):
        if entry.get("pandas_type") == "categorical":
            categorical.append(str(entry.get("field_name")))
    index = []
    for entry in pandas.get("index_columns", ()):
        if isinstance(entry, str):
            index.append(entry)
        elif _is_asked_for(entry["name"], expect, frame.columns):
            # Evenly spaced numbers are stored as a range, not as a column.
            positions = pl.int_range(start, start + frame.height, eager=True)
            columns.append((entry["start"] + entry["step"] * positions).alias(str(entry["name"])))
            index.append(str(entry["name"]))
    return Part([column.name for column in columns], columns, categorical, index)


def _is_asked_for(index_name: Any, expect: Collection[str], columns: Collection[str]) -> bool:
    lacking = set(map(name_key, expect)) - set(map(name_key, columns))
    return index_name is not None and name_key(str(index_name)) in lacking


def _named_periods(column: pl.Series) -> pl.Series:
    """pandas stores a period, such as a month, as a count since 1970."""
    dtype = column.dtype
    if not isinstance(dtype, pl.Extension) or dtype.ext_name() != "pandas.period":
        return column
    unit = json.loads(dtype.ext_metadata() or "")["freq"].partition("-")[0]
    return period_names(column.ext.storage(), unit)


def _from_pandas(column: Any, encoding: str) -> pl.Series:
    """Needs no PyArrow, and takes columns that mix types."""
    if column.dtype.kind in "iufbMm" and not hasattr(column.dtype, "na_value"):
        values = column.to_numpy()
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(values, nan_to_null=True)
    codes, distinct = column.map(_bytes_or_text, na_action="ignore").factorize()
    rows = codes % (len(distinct) + 1)
    if any(isinstance(cell, bytes) for cell in distinct):
        raw = [c if isinstance(c, bytes) else c.encode(encoding, "replace") for c in distinct]
        return pl.Series([*raw, None], dtype=pl.Binary).gather(rows)
    text = pl.Series([*distinct, None], dtype=pl.String).gather(rows)
    if column.dtype.kind == "b":
        return text == "True"
    return text.cast(pl.Float64) if column.dtype.kind == "f" else text


def _bytes_or_text(cell: Any) -> bytes | str:
    return bytes(cell) if isinstance(cell, bytes | bytearray | memoryview) else str(cell)


def _name(name: Any) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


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


def _unreadable(path: Path, kind: str, error: BaseException) -> EvenhandError:
    cause = str(error).partition("\n")[0]
    return EvenhandError(f"{path} cannot be read as {kind} ({cause}). Export it again.")
