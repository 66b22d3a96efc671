"""Regular expressions for the ways of writing a category that tables/cells.py takes as one.

ONNX cannot fold letter case or Unicode forms, so the folding is run backward: each stretch of the
category matches any character that folds to it. "ß" matches "ẞ", and "ii" matches "Ⅱ".
"""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from typing import Literal

from evenhand.config.names import name_key

_IGNORED = r"\x{0}\x{200b}\x{feff}"
_SPACE = r"\s\p{Z}\x{b}\x{85}"
_PLAIN_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)
_SIGMAS = "σς"
# Decorated forms, such as ligatures and wide letters, make a pattern some twenty times as large.
_MOST_CHARACTERS_DECORATED = 1_000

PADDING = f"[{_SPACE}{_IGNORED}]*"

# Where a stretch of a text starts and ends, and a pattern for one character that stands for it.
Stretch = tuple[int, int, str]


class Speller:
    """Spells one column's canonical values, with decorated forms unless they are too many."""

    def __init__(self, keys: Collection[str]) -> None:
        decorated = sum(map(len, keys)) <= _MOST_CHARACTERS_DECORATED
        self._characters = _characters_by_folding("NFKC" if decorated else "NFC")
        self._longest = max(map(len, self._characters))
        self._between = f"[{_IGNORED}]*" if decorated else ""
        self._one = cache(self._one_character)

    def pattern(self, key: str) -> str:
        """Matches a value in any letter case, form and spacing, or a number with spare zeros."""
        if not (number := _PLAIN_NUMBER.fullmatch(key)):
            return self._text(key)
        negative, whole, fraction = number.groups()
        plus, minus, zero, point = map(self._one, "+-0.")
        sign = f"(?:{plus}|{minus})?" if key == "0" else minus if negative else f"{plus}?"
        if fraction is None:
            return f"{sign}{zero}*{self._text(whole)}(?:{point}{zero}*)?"
        return f"{sign}{zero}*{self._text(whole.lstrip('0'))}{point}{self._text(fraction)}{zero}*"

    def _one_character(self, stretch: str) -> str:
        """Matches the single characters that fold to a stretch. Empty if there is none."""
        if stretch == " ":
            return f"[{_SPACE}]+"
        whole = unicodedata.normalize("NFC", stretch)
        return _any_of({*self._characters.get(stretch, ()), *([whole] if len(whole) == 1 else [])})

    def _sigma(self, text: str, at: int) -> str:
        """A capital sigma folds to one letter inside a word, and to another at its end."""
        forms = (form for sigma in _SIGMAS for form in (sigma, *self._characters.get(sigma, ())))
        before, after = text[:at], text[at + 1 :]
        return _any_of(form for form in forms if name_key(before + form + after) == name_key(text))

    def _text(self, key: str) -> str:
        text = unicodedata.normalize("NFD", key)
        stretches = []
        for start, letter in enumerate(text):
            alone = self._sigma(text, start) if letter in _SIGMAS else self._one(letter)
            stretches.append((start, start + 1, alone + self._between))
            for end in range(start + 2, min(start + self._longest, len(text)) + 1):
                if text[start:end] in self._characters:
                    stretches.append((start, end, self._one(text[start:end]) + self._between))
        return _tiled(stretches, 0, len(text))


@cache
def _characters_by_folding(form: Literal["NFC", "NFKC"]) -> dict[str, list[str]]:
    """The characters that folding or taking apart changes, by the letters and marks they become."""
    found = defaultdict(list)
    for character in map(chr, range(sys.maxunicode + 1)):
        if character.lower() != character or not unicodedata.is_normalized("NFKD", character):
            folded = unicodedata.normalize(form, character).lower()
            found[unicodedata.normalize("NFD", folded)].append(character)
    return dict(found)


def _any_of(characters: Iterable[str]) -> str:
    written = sorted(c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in characters)
    return f"[{''.join(written)}]" if len(written) > 1 else "".join(written)


def _tiled(stretches: list[Stretch], start: int, end: int) -> str:
    """Every way to cover text[start:end]. Halving it keeps their number from exploding."""
    inside = [one for one in stretches if start <= one[0] and one[1] <= end]
    if len(inside) == end - start:
        return "".join(pattern for _, _, pattern in inside)

    def across(cut: int) -> list[Stretch]:
        return [one for one in inside if one[0] < cut < one[1]]

    middle = (start + end) / 2
    cut = min(range(start + 1, end), key=lambda cut: (len(across(cut)), abs(cut - middle)))
    ways = [_tiled(inside, start, cut) + _tiled(inside, cut, end)]
    for first, last, pattern in across(cut):
        ways.append(_tiled(inside, start, first) + pattern + _tiled(inside, last, end))
    return ways[0] if len(ways) == 1 else f"(?:{'|'.join(ways)})"
