"""Which of this machine's fonts can draw a name in a PNG chart."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager, ft2font

# It comes with Matplotlib, and has Latin, Greek, Cyrillic, Arabic and Hebrew.
_BUNDLED = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
# Before 3.11, Matplotlib sets every letter apart and from left to right.
_SHAPES_TEXT = matplotlib.__version_info__ >= (3, 11)


class Fonts(NamedTuple):
    families: list[str]  # to be tried in turn for each letter
    undrawable: frozenset[str]


def fonts_for(texts: Iterable[str]) -> Fonts:
    letters = {letter for text in texts for letter in text}
    garbled = set() if _SHAPES_TEXT else set(filter(_needs_shaping, letters))
    bundled = ft2font.FT2Font(str(_BUNDLED))
    families, missing = [bundled.family_name], _lacked(bundled, letters - garbled)
    for path in _installed() if missing else ():
        font = _upright_font(path)
        if font and (still_missing := _lacked(font, missing)) != missing:
            _register(path)
            families.append(font.family_name)
            if not (missing := still_missing):
                break
    return Fonts(families, frozenset(missing | garbled))


def _installed() -> list[str]:
    """Sans-serif fonts first. Matplotlib's own list would lack any that were installed after it."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, path))


def _upright_font(path: str) -> ft2font.FT2Font | None:
    """None too for a font that cannot be scaled, or that has only a box for each script."""
    try:
        font = ft2font.FT2Font(path)
        entry = font_manager.ttfFontProperty(font)
    except (OSError, RuntimeError):
        return None
    is_plain = entry.style == "normal" and entry.weight in (400, "normal", "regular")
    return font if is_plain and "lastresort" not in entry.name.lower().replace(" ", "") else None


@cache
def _register(path: str) -> None:
    font_manager.fontManager.addfont(path)


def _lacked(font: ft2font.FT2Font, letters: set[str]) -> set[str]:
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


def _needs_shaping(letter: str) -> bool:
    """Letters that run from right to left, and the vowel signs of the Indian scripts."""
    is_sign = unicodedata.category(letter) in ("Mc", "Mn") and not unicodedata.combining(letter)
    return is_sign or unicodedata.bidirectional(letter) in ("R", "AL")
