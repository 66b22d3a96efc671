"""SPSS, Stata and SAS files."""

import re
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from evenhand.config import Reading
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.formats.detection import STATISTICAL
from evenhand.tables.formats.frames import Part, whole_numbers
from evenhand.tables.times import period_names

# Formats of dates that pyreadstat leaves as numbers: each one's unit, and its count at 1970.
_STATA_DATES = {
    "%-?t?d": ("D", 3_653),
    "%-?tw": ("week", 520),
    "%-?tm": ("M", 120),
    "%-?tq": ("Q", 40),
    "%-?th": ("half", 20),
    "%-?tc": ("ms", 315_619_200_000),
}
_SPSS_DATES = {"MOYR|QYR|WKYR|[AEJS]?DATE|YMDHMS": ("s", 12_219_379_200)}
_SAS_DATES = {
    "DATETIME|[BE]8601DT": ("s", 315_619_200),
    "MONYY|MMYY|YYMM|YYMON|YYQ|DDMMYY|MMDDYY|WORDDAT|WEEKDAT|DATE|[BE]8601DA": ("D", 3_653),
}
_DATES = {".dta": _STATA_DATES, ".sas7bdat": _SAS_DATES, ".xpt": _SAS_DATES}


def statistical_part(path: Path, reading: Reading) -> Part:
    """Values that the file declares missing, such as Stata's `.a`, come as missing."""
    ending = path.suffix.lower()
    read = getattr(pyreadstat, STATISTICAL[ending])
    # The other formats name their own encoding.
    options = {"encoding": reading.encoding} if ending == ".xpt" else {}
    try:
        _, about = read(path, metadataonly=True, output_format="polars", **options)
        check_size(str(path), about.number_rows or 0, about.number_columns)
        frame, about = read(path, output_format="polars", **options)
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
    return Part(frame.columns, [_meant(column, about, dates) for column in frame])


def _meant(column: pl.Series, about: Any, dates: dict[str, tuple[str, int]]) -> pl.Series:
    """The column as its package would show it."""
    if column.dtype == pl.String:
        column = column.replace("", None)
    if column.dtype.is_numeric():
        column = whole_numbers(column.fill_nan(None) if column.dtype.is_float() else column)
        for pattern, (unit, at_1970) in dates.items():
            if re.match(pattern, about.original_variable_types[column.name] or "", re.I):
                return period_names(column - at_1970, unit)
    if column.dtype.is_float() and about.readstat_variable_types[column.name] == "float":
        column = column.cast(pl.Float32)
    return _labelled(column, about.variable_value_labels.get(column.name, {}))


def _labelled(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """Puts labels in place of codes, unless they only remark on some values of a measurement."""
    labels = {code: label for code, label in labels.items() if label.strip()}
    values = column.drop_nulls().unique().to_list()
    unlabelled = sum(value not in labels for value in values)
    if len(labels) < 2 or unlabelled > min(len(labels), len(values)) / 2:
        return column
    shown = [labels.get(value, str(value)) for value in values]
    return column.replace_strict(values, shown, default=None, return_dtype=pl.String)
