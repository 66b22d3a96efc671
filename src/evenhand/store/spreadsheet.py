"""The one CSV writer. Users' text stays text when a spreadsheet opens the file."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import polars as pl

from evenhand.store.files import replacing
from evenhand.store.outputs import check_replaceable

_FORMULA = r"^\s*[=+\-@]"
# A signed number, or a bare sign, cannot call anything, and must read back unchanged.
_HARMLESS = r"(?i)^\s*([+-]\p{Sc}?([\d.,' ]+(e[+-]?\d+)?[%\p{Sc}]?|inf|infinity)|[+-]+)\s*$"


def write_csv(
    path: Path, frames: pl.DataFrame | Iterable[pl.DataFrame], *, force: bool = True
) -> int:
    """Writes one frame, or many with the same columns, all or nothing. Returns the rows written.

    Text that would start a formula gets a leading apostrophe, in the header too.
    """
    remaining = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    # Taken before the file is opened, so that a failure to read is not reported as one to write.
    first = next(remaining)
    rows = 0
    check_replaceable(path, force)
    with replacing(path) as file:
        names = _escape_formulas(pl.Series(first.columns, dtype=pl.String))
        file.write(_csv_rows(names.to_frame().transpose()))
        for frame in chain([first], remaining):
            body = pl.DataFrame([_escape_formulas(column) for column in frame])
            file.write(_csv_rows(body))
            rows += frame.height
    return rows


def _csv_rows(frame: pl.DataFrame) -> bytes:
    return frame.write_csv(include_header=False).encode()


def _escape_formulas(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    starts_formula = text.str.contains(_FORMULA).fill_null(False)
    if not starts_formula.any():
        return text
    escaped = ("'" + text).zip_with(starts_formula & ~text.str.contains(_HARMLESS), text)
    return escaped.alias(column.name)
