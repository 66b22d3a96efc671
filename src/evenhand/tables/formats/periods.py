"""Months, quarters and other periods, which pandas and statistical packages store as counts."""

from typing import NamedTuple

import polars as pl


class _PartOfYear(NamedTuple):
    per_year: int
    mark: str  # between the year and the period's number


# The units have pandas' names. "half" and "week" are Stata's, whose year has exactly 52 weeks.
_PARTS_OF_YEAR = {
    "M": _PartOfYear(12, "-"),
    "Q": _PartOfYear(4, "Q"),
    "half": _PartOfYear(2, "H"),
    "week": _PartOfYear(52, "W"),
}
_MILLISECONDS = {
    "W": 604_800_000,
    "D": 86_400_000,
    "h": 3_600_000,
    "min": 60_000,
    "s": 1000,
    "ms": 1,
}


def period_names(counts: pl.Series, unit: str) -> pl.Series:
    """Periods that are counted from 1970, as text such as 2020-04 or 2020Q2, or as dates."""
    counts = counts.cast(pl.Int64, strict=False)
    if unit in _PARTS_OF_YEAR:
        per_year, mark = _PARTS_OF_YEAR[unit]
        year = (1970 + counts // per_year).cast(pl.String)
        number = (counts % per_year + 1).cast(pl.String).str.zfill(len(str(per_year)))
        return year + mark + number
    if unit in _MILLISECONDS:
        # pandas numbers the first week 1, and the first of any other period 0.
        elapsed = counts - 1 if unit == "W" else counts
        times = (elapsed * _MILLISECONDS[unit]).cast(pl.Datetime("ms"))
        return times.dt.date() if unit in ("W", "D") else times
    return counts + 1970 if unit in ("Y", "A") else counts
