"""Matching the names that people type, and naming things in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

Entry = TypeVar("Entry")

_LISTED = 12
_QUOTED_CHARACTERS = 80
_NEAR_RATIO = 0.8
# Shorter names are alike by chance, as "age" and "wage" are.
_TELLING_LETTERS = 4


@lru_cache(maxsize=65_536)
def name_key(name: str) -> str:
    """What is left of a name once letter case, spacing and Unicode form are set aside."""
    return " ".join(unicodedata.normalize("NFKC", name).lower().split())


def entry_for(name: str, table: Mapping[str, Entry]) -> Entry | None:
    """What a table of settings holds under a name, however it spells the name."""
    return next((entry for key, entry in table.items() if name_key(key) == name_key(name)), None)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Each name once, however many ways it is spelt."""
    return list({name_key(name): name for name in names}.values())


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


def name_words(name: str) -> list[str]:
    """The words and numbers in a name such as `billAmt_1`."""
    return re.findall(r"[^\W\d_]+|\d+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def are_near(first: str, second: str) -> bool:
    """Whether two names may well be of one column, as pay_1 and pay_2 are not."""
    words = name_words(first), name_words(second)
    short, long = sorted(map("".join, words), key=len)
    numbers = [[int(word) for word in each if word.isdecimal()] for each in words]
    if not short or numbers[0] != numbers[1]:
        return False
    if short == long or set(words[0]) <= set(words[1]) or set(words[1]) <= set(words[0]):
        return True
    if len(short) < _TELLING_LETTERS:
        return False
    is_respelt = difflib.SequenceMatcher(None, short, long).ratio() >= _NEAR_RATIO
    return is_respelt or long.startswith(short) or sorted(short) == sorted(long)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    known = list(known)
    close = nearest(name, known)
    if close is not None:
        return f"Did you mean {quoted(close)}?"
    return f"Choose from {listed(known)}." if known else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
