"""Which text is a date, and how to put rows in the order of dates or numbers."""

import numpy as np
import polars as pl

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError
from evenhand.tables import cells

# These match canonical text, as `cells.categories` gives it.
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MONTH_START = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = r"(?:19|20)\d\d"
_ANY_YEAR = rf"(?:{_YEAR}|\d\d)"
_MONTH_NUMBER = r"(?:0?[1-9]|1[0-2])"
_GAP = r"[-/.,'’ ]{0,2}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"

# Each way to write a day with its month's name, and how to rewrite it as day-month-year.
_NAMED_DAYS = {
    rf"{_WEEKDAY}({_DAY}){_GAP}({_MONTH}){_GAP}(\d{{4}}|\d\d)": "${1}-${2}-${3}",
    rf"{_WEEKDAY}({_MONTH}){_GAP}({_DAY})[-/, ] ?(\d{{4}}|\d\d)": "${2}-${1}-${3}",
    rf"({_YEAR}){_GAP}({_MONTH}){_GAP}(\d\d?)": "${3}-${2}-${1}",
}
# Each way to write a longer period, and how to rewrite it as a day that keeps their order.
_PERIODS = {
    rf"({_MONTH}){_GAP}({_ANY_YEAR})": "1-${1}-${2}",
    rf"({_YEAR}){_GAP}({_MONTH})": "1-${2}-${1}",
    rf"({_YEAR})(?:[-/]| ?m|年)({_MONTH_NUMBER})月?": "${1}-${2}-1",
    rf"({_MONTH_NUMBER})[-/]({_YEAR})": "${2}-${1}-1",
    rf"(?:fy ?)?({_YEAR}){_GAP}[qh]([1-4])": "${1}-${2}-1",
    rf"[qh]([1-4]){_GAP}(?:fy ?)?({_YEAR})": "${2}-${1}-1",
    rf"(?:q([1-4]){_GAP}(?:fy ?)?|([1-4]) ?q{_GAP})({_ANY_YEAR})": "${1}${2}-${1}${2}-${3}",
    r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d": "${1}",
}
_WEEK = rf"^({_YEAR}){_GAP}w([0-5]?\d)$"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH_START}[- ]\d{{2,4}}|{_MONTH_START} \d\d?,? \d{{4}}|{'|'.join(_NAMED_DAYS)}"
)
# `20-Apr` is a date, but has no order: 20 may be its day or its year.
DATE = rf"^({_DAYS})([t,: ].*)?$|^({'|'.join(_PERIODS)}|\d\d-{_MONTH})$|{_WEEK}"

_DAY_FORMATS = (
    *("%d-%m-%y", "%m-%d-%y", "%d-%B-%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%Y-%m-%d", "%d-%B-%Y"),
)
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z")
_PARTS = r"^(?<day>\w+[-/. ]\w+[-/. ]\d+)(?:(?:[t:]|,? )(?<clock>.*))?$"
_DOTTED_MONTH = rf"^({_MONTH_NUMBER})\.({_YEAR})$"

_MILLISECONDS = {
    "W": 604_800_000,
    "D": 86_400_000,
    "h": 3_600_000,
    "min": 60_000,
    "s": 1000,
    "ms": 1,
}
_IN_A_YEAR = {"M": (12, "-"), "Q": (4, "Q"), "half": (2, "H"), "week": (52, "W")}


def period_names(counts: pl.Series, unit: str) -> pl.Series:
    """Periods that are counted from 1970, as text such as 2020-04 or 2020Q2, or as dates."""
    counts = counts.cast(pl.Int64, strict=False)
    if unit in _IN_A_YEAR:
        periods, mark = _IN_A_YEAR[unit]
        part = (counts % periods + 1).cast(pl.String).str.zfill(len(str(periods)))
        return (1970 + counts // periods).cast(pl.String) + mark + part
    if unit in _MILLISECONDS:
        # pandas numbers the first week 1, and the first of any other period 0.
        times = ((counts - (unit == "W")) * _MILLISECONDS[unit]).cast(pl.Datetime("ms"))
        return times.dt.date() if unit in ("W", "D") else times
    return counts + 1970 if unit in ("Y", "A") else counts


def read_times(column: pl.Series, where: str) -> np.ndarray:
    """A number for each row that rises with time, and NaN where the cell is missing."""
    if column.dtype == pl.String and column.str.contains(_DOTTED_MONTH).all():
        column = column.str.replace(".", "/", literal=True)  # 04.2020 is no number.
    if not cells.unreadable(column).any():
        return cells.numbers(column)
    found = cells.categories(column)
    found = found.without(found.keys.is_in(cells.MISSING_NUMBER).to_numpy())
    if found.keys.str.contains(_WEEK).all():
        year, week = found.keys.str.extract_groups(_WEEK).struct.unnest().cast(pl.Float64)
        return np.append(100 * year + week, np.nan)[found.codes]
    parts = _as_days(found.keys).str.extract_groups(_PARTS).struct.unnest()
    text = parts["day"].str.replace_all(r"[/. ]", "-") + (" " + parts["clock"]).fill_null("")
    readings = [_read(text, day_format) for day_format in _DAY_FORMATS]
    complete = [times for times in readings if not np.isnan(times).any()]
    where = f"{where}, column {quoted(column.name)}"
    if not complete:
        best = min(readings, key=lambda times: np.isnan(times).sum())
        raise EvenhandError(
            f"{where}: {quoted(found.spellings[int(np.isnan(best).argmax())])} is no date of the "
            "form that the other rows have, and `holdout` orders rows by this column. Write "
            "dates as 2024-01-31."
        )
    order = np.argsort(complete[0], kind="stable")
    for other in complete[1:]:
        if (np.diff(other[order]) < 0).any():
            example = found.spellings[int((other != complete[0]).argmax())]
            raise EvenhandError(
                f"{where}: {quoted(example)} could have the day or the month first, and no row "
                "shows which. Write dates as 2024-01-31."
            )
    return np.append(complete[0], np.nan)[found.codes]


def _as_days(keys: pl.Series) -> pl.Series:
    """Rewrites periods and named months in the few forms that are then tried."""
    for form, day in _PERIODS.items():
        keys = keys.str.replace(f"^{form}$", day)
    for form, day in _NAMED_DAYS.items():
        keys = keys.str.replace(f"^{form}([t,: ]|$)", day + "${4}")
    return keys.str.replace(r"^(\d+)[a-z]*-([a-z]{3})[a-z]*-", "${1}-${2}-")


def _read(text: pl.Series, day_format: str) -> np.ndarray:
    if "%Y" in day_format:
        text = text.set(~text.str.contains(r"\d{4}").fill_null(False), None)
    attempts = [
        pl.first().str.to_datetime(day_format + clock, strict=False, time_unit="us").dt.epoch("us")
        for clock in _CLOCKS
    ]
    return text.to_frame().select(pl.coalesce(attempts).cast(pl.Float64)).to_series().to_numpy()
