"""Matching the names that people type, and naming things in messages."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

Entry = TypeVar("Entry")

_LISTED = 12
_QUOTED_CHARACTERS = 80


@lru_cache(maxsize=65_536)
def name_key(name: str) -> str:
    """What is left of a name once letter case, spacing and Unicode form are set aside."""
    return " ".join(unicodedata.normalize("NFKC", name).lower().split())


def entry_for(name: str, table: Mapping[str, Entry]) -> Entry | None:
    """What a table of settings holds under a name, however it spells the name."""
    return next((entry for key, entry in table.items() if name_key(key) == name_key(name)), None)


def is_utf8(name: str) -> bool:
    """False for a file's name or an argument that was written in another encoding."""
    return name.encode(errors="replace").decode() == name


def quoted(value: object) -> str:
    """A user's text for a message: short, on one line, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "...")


def listed(values: Iterable[object]) -> str:
    values = list(values)
    shown = ", ".join(quoted(value) for value in values[:_LISTED])
    return shown if len(values) <= _LISTED else f"{shown} and {len(values) - _LISTED:,} more"


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_key = {name_key(other): other for other in known}
    close = difflib.get_close_matches(name_key(name), by_key, n=1)
    return by_key[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    known = list(known)
    close = nearest(name, known)
    if close is not None:
        return f"Did you mean {quoted(close)}?"
    return f"Choose from {listed(known)}." if known else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
