"""Numbers, names and lists as text, for the report and the terminal. None of it is markup."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from evenhand.evidence.cautions import beside
from evenhand.fairness.definitions import DEFINITIONS

_Entry = TypeVar("_Entry")

# A number in a name. Its minus sign counts only where it is not a hyphen after a word.
_NUMBER = re.compile(r"((?:(?<!\w)-)?\d+(?:\.\d+)?)")
# The word that opens the lowest band, "under 30", and not the one in "30 to under 40".
_LOWEST_BAND = re.compile(r"(?<!to )under (?=-?\d)")
# A longer list would be hard to read inside a sentence.
_LONGEST_SERIES = 4
UNDEFINED = "–"


def named(value: object) -> str:
    return f"“{value}”"


def figure(value: float | None) -> str:
    return UNDEFINED if value is None or math.isnan(value) else f"{value:z.3f}"


def percent(value: float | None) -> str:
    return UNDEFINED if value is None or math.isnan(value) else f"{value:.1%}"


def gap(value: float | None, tolerance: float | None) -> str:
    """A figure that is never rounded to a tolerance that it differs from."""
    return figure(value) if value is None or tolerance is None else beside(value, tolerance)


def ends(low: float | None, high: float | None, tolerance: float | None = None) -> list[str]:
    """An interval's ends, or nothing if it is undefined."""
    return [gap(end, tolerance) for end in (low, high) if end is not None]


def title(definition: str) -> str:
    return definition.replace("_", " ").capitalize()


def heading(text: str) -> str:
    """Unlike `capitalize`, this leaves a name within the text as it is."""
    return text[:1].upper() + text[1:]


def span(low: float | None, high: float | None, tolerance: float | None = None) -> str:
    return " to ".join(ends(low, high, tolerance)) or UNDEFINED


def shortened(names: Sequence[str], most: int) -> list[str]:
    """Each name cut to so many characters, but never so that two come to read alike."""
    at_the_end = [_cut(name, most - 1, 0) for name in names]
    in_the_middle = [_cut(name, (most - 1) // 2, most // 2) for name in names]
    for cut in (at_the_end, in_the_middle):
        if len(set(cut)) == len(set(names)):
            return cut
    return list(names)


def _cut(name: str, head: int, tail: int) -> str:
    if len(name) <= head + 1 + tail:
        return name
    return f"{name[:head].rstrip(', ')}…{name[len(name) - tail :]}"


def bound(definition: str, tolerance: float) -> str:
    return f"{'≥' if DEFINITIONS[definition].is_ratio else '≤'} {tolerance:g}"


def joined(parts: Sequence[str], conjunction: str) -> str:
    """Such as 'a, b or c'."""
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"


def series(items: Iterable[str], rest: str = "more") -> str:
    """'a, b and c', or of many, 'a, b, c and 5 more'."""
    parts = list(items)
    if len(parts) > _LONGEST_SERIES:
        kept = _LONGEST_SERIES - 1
        parts = [*parts[:kept], f"{len(parts) - kept:,} {rest}"]
    return joined(parts, "and")


def in_order(groups: Mapping[str, _Entry]) -> list[tuple[str, _Entry]]:
    """By name, with numbers and bands in rising order: 2 before 10, "under 30" before "30 to"."""
    return [(name, groups[name]) for name in sorted(groups, key=_natural_key)]


def _natural_key(name: str) -> list[str | float]:
    # Splitting on a pattern with a group leaves text at even places and numbers at odd ones.
    parts = _NUMBER.split(_LOWEST_BAND.sub("", name.casefold()))
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
