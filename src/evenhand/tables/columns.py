"""Finding a column by name, whatever its letter case and spacing."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from evenhand.config.names import listed, name_key, nearest, quoted, suggestion
from evenhand.errors import EvenhandError

_ID_WORDS = {"id", "uuid", "guid", "ssn", "mrn", "nbr", "rowid", "userid", "email", "surname"}


def find_columns(
    present: Sequence[str], wanted: Iterable[str], where: str, purpose: str
) -> list[str]:
    """The table's own spelling of each wanted column. `purpose` says what asks for them."""
    spelling = {name_key(name): name for name in present}
    wanted = list(wanted)
    absent = [name for name in wanted if name_key(name) not in spelling]
    if not absent:
        return [spelling[name_key(name)] for name in wanted]
    wanted_keys = set(map(name_key, wanted))
    unclaimed = [name for key, name in spelling.items() if key not in wanted_keys]
    if _look_like_data(present):
        fix = "Its first row looks like data. If it has no header, name its columns in `columns`."
    elif nearest(absent[0], unclaimed):
        fix = suggestion(absent[0], unclaimed)
    else:
        fix = f"Its columns are {listed(present)}."
    names = f"column {quoted(absent[0])}" if len(absent) == 1 else f"columns {listed(absent)}"
    raise EvenhandError(f"{where} has no {names}, which {purpose} needs. {fix}")


def find_column(present: Sequence[str], wanted: str, where: str, purpose: str) -> str:
    return find_columns(present, [wanted], where, purpose)[0]


def column_named(frame: pl.DataFrame, name: str | None) -> pl.Series | None:
    """For a column that the table may lack, or that the settings may not name."""
    key = None if name is None else name_key(name)
    return next((frame[own] for own in frame.columns if name_key(own) == key), None)


def named_like_identifier(name: str) -> bool:
    """Whether a name ends in a word such as "id", as `patient_id` and `patientID` do."""
    spaced = re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", name)
    words = re.findall(r"[^\W_]+", spaced.lower())
    # "Index" counts only alone: a "body mass index" or a "price index" is a measurement.
    return bool(words) and (words[-1] in _ID_WORDS or words == ["index"])


def _look_like_data(names: Sequence[str]) -> bool:
    """Whether over a quarter of the names start as numbers do."""
    return sum(name.lstrip("+-")[:1].isdigit() for name in names) > len(names) / 4
