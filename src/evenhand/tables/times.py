"""Which text is a date, and how to put rows in the order of dates or numbers, or into periods."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError
from evenhand.tables import cells

# The patterns match keys, as `cells.categories` gives them, so they are in lower case.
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

# Each way to write a day with its month's name, and how to rewrite it as day-month-year. In
# order: 3 April 2020; April 3, 2020; 2020 Apr 3.
_NAMED_DAYS = {
    rf"{_WEEKDAY}({_DAY}){_GAP}({_MONTH}){_GAP}(\d{{4}}|\d\d)": "${1}-${2}-${3}",
    rf"{_WEEKDAY}({_MONTH}){_GAP}({_DAY})[-/, ] ?(\d{{4}}|\d\d)": "${2}-${1}-${3}",
    rf"({_YEAR}){_GAP}({_MONTH}){_GAP}(\d\d?)": "${3}-${2}-${1}",
}
# Each way to write a longer period, and how to rewrite it as a day that keeps their order.
_PERIODS = {
    rf"({_MONTH}){_GAP}({_ANY_YEAR})": "1-${1}-${2}",  # Apr-2020
    rf"({_YEAR}){_GAP}({_MONTH})": "1-${2}-${1}",  # 2020 Apr
    rf"({_YEAR})(?:[-/]| ?m|年)({_MONTH_NUMBER})月?": "${1}-${2}-1",  # 2020-04, 2020m4
    rf"({_MONTH_NUMBER})[-/]({_YEAR})": "${2}-${1}-1",  # 04/2020
    rf"(?:fy ?)?({_YEAR}){_GAP}[qh]([1-4])": "${1}-${2}-1",  # 2020Q2, FY2020 H1
    rf"[qh]([1-4]){_GAP}(?:fy ?)?({_YEAR})": "${2}-${1}-1",  # Q2 2020
    # Q2 20 and 2Q20. The quarter is both day and month, so that either may come first.
    rf"(?:q([1-4]){_GAP}(?:fy ?)?|([1-4]) ?q{_GAP})({_ANY_YEAR})": "${1}${2}-${1}${2}-${3}",
    r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d": "${1}",  # a range, which goes by its start
}
_WEEK = rf"^({_YEAR}){_GAP}w([0-5]?\d)$"  # 2020-W14
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH_START}[- ]\d{{2,4}}|{_MONTH_START} \d\d?,? \d{{4}}|{'|'.join(_NAMED_DAYS)}"
)
# `20-Apr` is a date, but has no order: 20 may be its day or its year.
DATE = rf"^({_DAYS})([t,: ].*)?$|^({'|'.join(_PERIODS)}|\d\d-{_MONTH})$|{_WEEK}"

_DAY_FORMATS = (
    "%d-%m-%y",
    "%m-%d-%y",
    "%d-%B-%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%d-%B-%Y",
)
_CLOCK_FORMATS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z")
_DAY_AND_CLOCK = r"^(?<day>\w+[-/. ]\w+[-/. ]\d+)(?:(?:[t:]|,? )(?<clock>.*))?$"
_DOTTED_MONTH = rf"^({_MONTH_NUMBER})\.({_YEAR})$"
_WHOLE_PERIOD = rf"^({'|'.join(_PERIODS)})$|{_WEEK}"
_COMPACT_DAY = rf"^({_YEAR})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:\d{{4}}|\d{{6}})?$"  # 20200403
# A spreadsheet's numbers for the days of 1990 to 2059, which no one would give to periods.
_SERIAL_ZERO, _SERIAL_DAYS = np.datetime64("1899-12-30"), range(32_874, 58_441)
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def read_times(column: pl.Series, where: str) -> np.ndarray:
    """A number for each row that rises with time, and NaN where the cell is missing."""
    column = _without_dotted_months(column)
    if not cells.unreadable(column).any():
        return cells.numbers(column)
    dates = cells.categories(column).without_keys(cells.MISSING_NUMBER)
    if dates.keys.str.contains(_WEEK).all():
        year, week = dates.keys.str.extract_groups(_WEEK).struct.unnest().cast(pl.Float64)
        times = (100 * year + week).to_numpy()
    else:
        where = f"{where}, column {quoted(column.name)}"
        text, why = _in_standard_form(dates.keys), ", and `holdout` orders rows by this column"
        times = _read_dates(text, dates.spellings, where, _has_other_order, why)
    return dates.for_rows(times, missing=np.nan)


def read_periods(column: pl.Series, where: str) -> tuple[list[str], np.ndarray]:
    """The periods' names in order, and each row's position among them, or -1 if it has none.

    A day stands for its month. Any other value is a period, under its own name.
    """
    where = f"{where}, column {quoted(column.name)}"
    values = cells.categories(_without_dotted_months(column)).without_keys(cells.MISSING_NUMBER)
    keys, names = values.keys, values.spellings
    if not len(keys):
        return [], values.codes
    if keys.str.contains(_COMPACT_DAY).all():
        keys = keys.str.replace(_COMPACT_DAY, "${1}-${2}-${3}")
    if not cells.is_text(keys).any():
        times = cells.numbers(keys)
        if ((times >= _SERIAL_DAYS.start) & (times < _SERIAL_DAYS.stop)).all():
            months = (_SERIAL_ZERO + times.astype("timedelta64[D]")).astype("datetime64[M]")
            times, names = _as_periods(months)
    elif not keys.str.contains(DATE).any():
        times = _order_of_words(values)
    elif keys.str.contains(_WEEK).all():
        times = read_times(keys, where)
    elif keys.str.contains(_WHOLE_PERIOD).all():
        times = _read_dates(_in_standard_form(keys), names, where, _has_other_order)
    else:
        # Without the time of day, whose zone could move a row into another month.
        days = _in_standard_form(keys).str.replace(" .*", "")
        times, names = _as_periods(_months(_read_dates(days, names, where, _has_other_months)))
    _, first, positions = np.unique(times, return_index=True, return_inverse=True)
    return names.gather(first).to_list(), values.for_rows(positions.astype(np.int32), missing=-1)


def _without_dotted_months(column: pl.Series) -> pl.Series:
    """04.2020 becomes 04/2020, since it is no number."""
    if column.dtype == pl.String and column.str.contains(_DOTTED_MONTH).all():
        return column.str.replace(".", "/", literal=True)
    return column


def _order_of_words(values: cells.Categories) -> np.ndarray:
    """By the calendar or by their numbers if they have such an order, and else as they come."""
    keys = values.keys.to_list()
    _, first_rows = np.unique(values.codes[values.codes >= 0], return_index=True)
    if values.keys.str.contains(rf"^{_MONTH}\.?$").all():
        months = np.array([_MONTH_NAMES.index(key[:3]) for key in keys])
        # Rows that run from November to February cross a new year.
        from_first = (months - months[first_rows.argmin()]) % 12
        codes = values.codes[values.codes >= 0]
        return from_first if (np.diff(from_first[codes]) >= 0).all() else months
    if len({re.sub(r"\d+", "0", key) for key in keys}) == 1:  # as in "wave 9" and "wave 10"
        numbers = [[int(digits) for digits in re.findall(r"\d+", key)] for key in keys]
        return np.argsort(sorted(range(len(keys)), key=numbers.__getitem__))
    return first_rows


def _as_periods(months: np.ndarray) -> tuple[np.ndarray, pl.Series]:
    return months.astype(np.int64), pl.Series(months.astype(str))


def _months(microseconds: np.ndarray) -> np.ndarray:
    return microseconds.astype(np.int64).astype("datetime64[us]").astype("datetime64[M]")


def _has_other_order(times: np.ndarray, other_times: np.ndarray) -> bool:
    return bool((np.diff(other_times[np.argsort(times, kind="stable")]) < 0).any())


def _has_other_months(times: np.ndarray, other_times: np.ndarray) -> bool:
    return bool((_months(times) != _months(other_times)).any())


def _read_dates(
    text: pl.Series,
    spellings: pl.Series,
    where: str,
    disagree: Callable[[np.ndarray, np.ndarray], bool],
    why: str = "",
) -> np.ndarray:
    """The time of each distinct date. No two formats that read them all may disagree."""
    attempts = [_microseconds(text, day_format) for day_format in _DAY_FORMATS]
    complete = [times for times in attempts if not np.isnan(times).any()]
    if not complete:
        closest = min(attempts, key=lambda times: np.isnan(times).sum())
        example = spellings[int(np.isnan(closest).argmax())]
        raise EvenhandError(
            f"{where}: {quoted(example)} is no date of the form that the other rows have{why}. "
            "Write dates as 2024-01-31."
        )
    times = complete[0]
    for other_times in complete[1:]:
        if disagree(times, other_times):
            example = spellings[int((other_times != times).argmax())]
            raise EvenhandError(
                f"{where}: {quoted(example)} could have the day or the month first, and no row "
                "shows which. Write dates as 2024-01-31."
            )
    return times


def _in_standard_form(keys: pl.Series) -> pl.Series:
    """Each date or period as three parts joined by dashes, and then any time of day."""
    for form, as_day in _PERIODS.items():
        keys = keys.str.replace(f"^{form}$", as_day)
    for form, as_day in _NAMED_DAYS.items():
        keys = keys.str.replace(f"^{form}([t,: ]|$)", as_day + "${4}")
    keys = keys.str.replace(r"^(\d+)[a-z]*-([a-z]{3})[a-z]*-", "${1}-${2}-")  # 1st-april- to 1-apr-
    parts = keys.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    return parts["day"].str.replace_all(r"[/. ]", "-") + (" " + parts["clock"]).fill_null("")


def _microseconds(text: pl.Series, day_format: str) -> np.ndarray:
    """Each time since 1970, and NaN where the text is not of this format."""
    if "%Y" in day_format:  # Otherwise 24 would be read as the year 24.
        text = text.set(~text.str.contains(r"\d{4}").fill_null(False), None)
    attempts = [
        pl.first().str.to_datetime(day_format + clock, strict=False, time_unit="us").dt.epoch("us")
        for clock in _CLOCK_FORMATS
    ]
    return text.to_frame().select(pl.coalesce(attempts).cast(pl.Float64)).to_series().to_numpy()
