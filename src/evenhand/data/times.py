"""Putting rows in the order of a column of dates or numbers."""

import numpy as np
import polars as pl

from evenhand.config.names import quoted
from evenhand.data import cells
from evenhand.errors import EvenhandError

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Matches canonical text, as `cells.categories` gives it.
DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([t, ].*)?$"
)

_DAYS = (
    *("%d-%m-%y", "%m-%d-%y", "%d-%B-%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y"),
)
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z")
_PARTS = r"^(?<day>\w+[-/. ]\w+(?:,? |[-/.])\d+|\d{4}[-/]\d\d)(?:(?:t|,? )(?<clock>.*))?$"


def read_times(column: pl.Series, where: str) -> np.ndarray:
    """A number for each row that rises with time, and NaN where the cell is missing."""
    if not cells.unreadable(column).any():
        return cells.numbers(column)
    found = cells.categories(column)
    found = found.without(found.keys.is_in(cells.MISSING_NUMBER).to_numpy())
    parts = found.keys.str.extract_groups(_PARTS).struct.unnest()
    day = parts["day"].str.replace_all(r"[/., ]+", "-").str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    text = day + (" " + parts["clock"]).fill_null("")
    readings = [_read(text, day_format) for day_format in _DAYS]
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


def _read(text: pl.Series, day_format: str) -> np.ndarray:
    if "%Y" in day_format:
        text = text.set(~text.str.contains(r"\d{4}").fill_null(False), None)
    attempts = [
        pl.first().str.to_datetime(day_format + clock, strict=False, time_unit="us").dt.epoch("us")
        for clock in _CLOCKS
    ]
    return text.to_frame().select(pl.coalesce(attempts).cast(pl.Float64)).to_series().to_numpy()
