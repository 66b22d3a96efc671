"""SPSS, Stata and SAS files."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyreadstat

from evenhand.config import Reading
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.formats.column_types import whole_numbers
from evenhand.tables.formats.detection import STATISTICAL
from evenhand.tables.formats.part import Part
from evenhand.tables.formats.periods import period_names


class _DateUnit(NamedTuple):
    unit: str  # as `period_names` takes it
    count_at_1970: int  # Stata and SAS count from 1960, and SPSS from 14 October 1582


# The display formats of dates that pyreadstat leaves as numbers, each as a pattern.
_STATA_DATES = {
    "%-?t?d": _DateUnit("D", 3_653),
    "%-?tw": _DateUnit("week", 520),
    "%-?tm": _DateUnit("M", 120),
    "%-?tq": _DateUnit("Q", 40),
    "%-?th": _DateUnit("half", 20),
    "%-?tc": _DateUnit("ms", 315_619_200_000),
}
_SPSS_DATES = {"MOYR|QYR|WKYR|[AEJS]?DATE|YMDHMS": _DateUnit("s", 12_219_379_200)}
_SAS_DATES = {
    "DATETIME|[BE]8601DT": _DateUnit("s", 315_619_200),
    "MONYY|MMYY|YYMM|YYMON|YYQ|DDMMYY|MMDDYY|WORDDAT|WEEKDAT|DATE|[BE]8601DA": _DateUnit(
        "D", 3_653
    ),
}
_DATES = {".dta": _STATA_DATES, ".sas7bdat": _SAS_DATES, ".xpt": _SAS_DATES}


def statistical_part(path: Path, reading: Reading) -> Part:
    """Values that the file declares missing, such as Stata's `.a`, come as missing."""
    ending = path.suffix.lower()
    read = getattr(pyreadstat, STATISTICAL[ending])
    # The other formats name their own encoding.
    options = {"encoding": reading.encoding} if ending == ".xpt" else {}
    try:
        _, metadata = read(path, metadataonly=True, output_format="polars", **options)
        check_size(str(path), metadata.number_rows or 0, metadata.number_columns)
        frame, metadata = read(path, output_format="polars", **options)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        raise EvenhandError(
            f"{path} cannot be read as a {ending} file ({error}). Export it again, or as CSV."
        ) from None
    dates = _DATES.get(ending, _SPSS_DATES)
    return Part(frame.columns, [_as_shown(column, metadata, dates) for column in frame])


def _as_shown(column: pl.Series, metadata: Any, dates: dict[str, _DateUnit]) -> pl.Series:
    """The column as its package would show it, by pyreadstat's `metadata`."""
    if column.dtype == pl.String:
        column = column.replace("", None)
    if column.dtype.is_numeric():
        column = whole_numbers(column.fill_nan(None) if column.dtype.is_float() else column)
        display_format = metadata.original_variable_types[column.name] or ""
        for pattern, date in dates.items():
            if re.match(pattern, display_format, re.IGNORECASE):
                return period_names(column - date.count_at_1970, date.unit)
    if column.dtype.is_float() and metadata.readstat_variable_types[column.name] == "float":
        column = column.cast(pl.Float32)
    return _with_value_labels(column, metadata.variable_value_labels.get(column.name, {}))


def _with_value_labels(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """Puts the package's value labels in place of codes, such as "female" for 2.

    A measurement keeps its numbers. It has a single label, or many values without one.
    """
    labels = {code: label for code, label in labels.items() if label.strip()}
    values = column.drop_nulls().unique().to_list()
    unlabelled = sum(value not in labels for value in values)
    if len(labels) < 2 or unlabelled > min(len(labels), len(values)) / 2:
        return column
    shown = [labels.get(value, str(value)) for value in values]
    return column.replace_strict(values, shown, default=None, return_dtype=pl.String)
