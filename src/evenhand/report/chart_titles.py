"""Sites' names as the titles of a PNG chart's panels: legible, and as distinct as the names."""

import itertools
import os
import textwrap
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from evenhand.report.chart_fonts import fonts_for
from evenhand.report.study_tables import Listing

# About how many characters fit in a line, and how many of the wide ones of East Asia.
_LINE, _WIDE_LINE = 38, 21
# What a shortened name keeps, in characters: its opening, and around each place where it differs.
_BEFORE_DIFFERENCE, _FROM_DIFFERENCE = 10, 16
# They shape Persian and Indian words, and take no room.
_JOINERS = "\u200c\u200d"


class Titles(NamedTuple):
    by_name: dict[str, str]
    families: list[str]
    note: str


def titles_of(names: Collection[str], listing: Listing | None) -> Titles:
    """A site whose name no font can draw goes by its place in the `listing`."""
    texts = {name: _printable(name) for name in names}
    fonts = fonts_for(texts.values())
    short = {name: _shortened(text, texts.values()) for name, text in texts.items()}
    titles, note = {}, ""
    for name, text in texts.items():
        title = short[name] if [*short.values()].count(short[name]) == 1 else text
        if not fonts.undrawable.isdisjoint(text):
            runs = itertools.groupby(title, lambda letter: letter in fonts.undrawable)
            title = "".join("…" if is_lost else "".join(run) for is_lost, run in runs)
            if listing and name in listing.sites:
                place = f"Site {listing.sites.index(name) + 1} in {listing.file}"
                title = f"{place}: {title}" if any(map(str.isalnum, title)) else place
                note = (
                    f"Sites whose names cannot be drawn are numbered as in {listing.file}. The "
                    "names need a font for their script, such as Noto Sans, and Matplotlib 3.11."
                )
        titles[name] = textwrap.fill(title, _line_length(title))
    return Titles(titles, fonts.families, note)


def _printable(name: str) -> str:
    spaced = " ".join(unicodedata.normalize("NFC", name).split())
    return "".join(one if one.isprintable() or one in _JOINERS else "?" for one in spaced)


def _line_length(text: str) -> int:
    is_wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return _WIDE_LINE if is_wide else _LINE


def _shortened(name: str, names: Collection[str]) -> str:
    """About two lines. Only what sets the name apart from no other is left out."""
    line = _line_length(name)
    if len(name) <= 2 * line:
        return name
    kept = set(range(line - 1))
    for other in names:
        # The name itself "differs" at its end, which keeps that too.
        difference = len(os.path.commonprefix([name, other]))  # noqa: RUF071
        before = _FROM_DIFFERENCE if other == name else _BEFORE_DIFFERENCE
        kept.update(range(difference - before, difference + _FROM_DIFFERENCE))
    runs = itertools.groupby(enumerate(name), lambda letter: letter[0] in kept)
    return "".join("".join(one for _, one in run) if keep else "…" for keep, run in runs)
