"""What one cell means: as a number, and as a category.

Each rule looks at its own cell alone, so a row means the same whatever rows come with it.
"""

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import polars as pl

from evenhand.config import Value

# Missing in every column.
MISSING = ("", "?", "nan", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
# Missing among numbers, but a category like any other among text.
MISSING_NUMBER = ("na", "n/a", "n.a.", "<na>", "null", "none", "\\n", "-", "--", "–", "—", ".")
# Stata's and SAS's codes for why a value is missing. Only `missing` makes them so.
CODED_MISSING = r"^\.[a-z_]$"
# The usual ways to write a column of two truth values, each as (false, true).
TRUTH_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"))
# Values that differ only in these, at either end, are probably meant to be one.
PUNCTUATION = " .,;:!'\""

_POINT_DECIMAL = r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*(,\d{3})(\.\d*)?$"
_COMMA_DECIMAL = r"^[+-]?(\d*,\d+(e[+-]?\d+)?|[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,}))$"
_SPACED = r"^[+-]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d+)?$"
_ACCOUNTING = r"^(?:\((\d[^()]*)\)|(\d[^-]*?) ?-)$"  # (12.5) and 12.5-
_WHOLE = r"^\+?(-?)0*(\d+?)(\.0*)?$"
_SHOWN_BYTES = re.compile(r"""b(['"])((?!\1|\\)[ -~]|\\x[0-9a-f]{2})+\1""")
_EXACT_INTEGERS = 2.0**53


@dataclass(frozen=True)
class Categories:
    """A column as codes into its distinct values."""

    codes: np.ndarray  # int32; -1 is missing
    keys: pl.Series  # the canonical text of each code, sorted
    spellings: pl.Series  # how each is most often written

    def holds(self, keys: Iterable[str]) -> np.ndarray:
        """Which rows hold one of these canonical values."""
        return np.append(self.keys.is_in(list(keys)).to_numpy(), False)[self.codes]

    def matches(self, values: Iterable[Value]) -> np.ndarray:
        """Which rows hold one of these values from the settings, where "" is a missing one."""
        keys = value_keys(values)
        return self.holds(keys) | ((self.codes < 0) & ("" in keys))

    def without(self, unwanted: np.ndarray) -> "Categories":
        """Makes missing the values that a mask over `keys` marks."""
        kept = ~unwanted
        renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
        return Categories(
            renumbered[self.codes], self.keys.filter(kept), self.spellings.filter(kept)
        )


def numbers(column: pl.Series) -> np.ndarray:
    """Each cell as a float64, and NaN where it is missing, infinite or not a number."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).to_numpy()
    else:
        text = column.cast(pl.String)
        parsed = text.cast(pl.Float64, strict=False)
        values = parsed.to_numpy(writable=True)
        if parsed.null_count() > text.null_count():
            unread = parsed.is_null() & text.is_not_null()
            distinct, codes = _distinct(text.filter(unread))
            values[unread.to_numpy()] = _parsed(_folded(distinct)).to_numpy()[codes]
    return np.where(np.isfinite(values), values, np.nan)


def categories(column: pl.Series) -> Categories:
    """Merges the ways of writing one value: `Female` and `female `, or `1` and `1.0`."""
    distinct, codes = _distinct(column if column.dtype.is_numeric() else column.cast(pl.String))
    written = distinct.cast(pl.String)
    if column.dtype.is_integer():
        keys = written
    else:
        keys = _keys(written)
        written = written.str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "${1}")
    key_codes = (keys.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy()
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    commonest_first = np.lexsort((-counts, key_codes))
    found, first = np.unique(key_codes[commonest_first], return_index=True)
    chosen = commonest_first[first[found >= 0]]
    row_codes = np.append(key_codes, -1).astype(np.int32)[codes]
    return Categories(row_codes, keys.gather(chosen), written.gather(chosen))


def value_keys(values: Iterable[Value]) -> list[str]:
    """The canonical text of values from the settings; empty where one means missing."""
    return (
        _keys(pl.Series([str(value) for value in values], dtype=pl.String)).fill_null("").to_list()
    )


def match(column: pl.Series, values: Iterable[Value]) -> np.ndarray:
    """Each cell's position among `values`, such as the names of sites, or -1."""
    found = categories(column)
    positions = {key: position for position, key in enumerate(value_keys(values))}
    return np.array([*(positions.get(key, -1) for key in found.keys), -1], np.int32)[found.codes]


def synonyms(known: Collection[str]) -> dict[str, str]:
    """Other ways to write the known values, where those are truth values or stand for bytes."""
    if any(set(known) <= set(pair) for pair in TRUTH_PAIRS):
        return {
            other[truth]: pair[truth]
            for pair, other in permutations(TRUTH_PAIRS, 2)
            for truth in (0, 1)
            if pair[truth] in known
        }
    # Release 0.1.0 stored a frame's bytes as Python shows them, and its runs must still match.
    if not (shown := [key for key in known if _SHOWN_BYTES.fullmatch(key)]):
        return {}
    texts = value_keys(ast.literal_eval(key).decode(errors="replace") for key in shown)
    return {text: key for text, key in zip(texts, shown, strict=True) if text not in known}


def respelled(column: pl.Series, known: Collection[str]) -> pl.Series:
    """The column with its truth values written as the known ones are: 1 and yes as true."""
    if not (other_ways := synonyms(known)):
        return column
    found = categories(column)
    if not found.keys.is_in(list(other_ways)).any():
        return column
    codes = pl.Series(found.codes).replace(-1, None)
    return found.keys.replace(other_ways).gather(codes).alias(column.name)


def is_text(keys: pl.Series) -> np.ndarray:
    """Which canonical values are neither a number nor a mark for a missing one."""
    wordy = keys.cast(pl.Float64, strict=False).is_null() & ~keys.is_in(MISSING_NUMBER)
    return wordy.to_numpy()


def unreadable(column: pl.Series) -> np.ndarray:
    """Which cells hold text where a number is wanted."""
    found = np.zeros(len(column), bool)
    if not column.dtype.is_numeric() and column.dtype != pl.Boolean:
        suspects = np.flatnonzero(np.isnan(numbers(column)) & column.is_not_null().to_numpy())
        if len(suspects):
            values = categories(column.gather(suspects))
            found[suspects] = np.append(is_text(values.keys), False)[values.codes]
    return found


def compact(column: pl.Series) -> pl.Series:
    """Text that is all plain numbers as numbers, which mean the same in half the memory."""
    if column.dtype != pl.String:
        return column
    parsed = column.cast(pl.Float64, strict=False)
    if parsed.null_count() > column.null_count():
        return column
    return column if (np.abs(parsed.to_numpy()) >= _EXACT_INTEGERS).any() else parsed


def _distinct(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The sorted distinct values, and each cell's position among them or -1."""
    distinct = column.drop_nulls().unique().sort()
    if column.dtype == pl.String:
        positions = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
    else:
        positions = distinct.search_sorted(column).cast(pl.Int32).set(column.is_null(), None)
    return distinct, positions.fill_null(-1).to_numpy()


def _folded(text: pl.Series) -> pl.Series:
    cell = pl.first().str.normalize("NFKC").str.to_lowercase()
    cell = cell.str.replace_all(r"[\x00\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
    return text.to_frame().select(cell.str.strip_chars()).to_series()


def _parsed(folded: pl.Series) -> pl.Series:
    """Reads plain numbers, and those that a spreadsheet or a locale has dressed up."""
    plain = folded.cast(pl.Float64, strict=False)
    if not (plain.is_null() & folded.str.contains(r"^[^a-z]*\d[^a-z]*(e[+-]?\d+)?$")).any():
        return plain
    bare = folded.str.replace(r" ?[\p{Sc}%] ?", "").str.replace("−", "-", literal=True)
    bare = bare.str.replace(_ACCOUNTING, "-${1}${2}")
    cell = pl.col("bare")
    digits = (
        pl.when(cell.str.contains(_SPACED))
        .then(cell.str.replace_all(r"[ '’]", "").str.replace(",", "."))
        .when(cell.str.contains(_POINT_DECIMAL))
        .then(cell.str.replace_all(",", ""))
        .when(cell.str.contains(_COMMA_DECIMAL))
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .otherwise(cell)
    )
    per = pl.when(pl.col("folded").str.contains("%", literal=True)).then(100).otherwise(1)
    frame = pl.DataFrame({"folded": folded, "bare": bare})
    return frame.select(digits.cast(pl.Float64, strict=False) / per).to_series()


def _keys(text: pl.Series) -> pl.Series:
    folded = _folded(text)
    cell, number = pl.col("cell"), pl.col("number")
    key = (
        pl.when(cell.is_in(MISSING))
        .then(None)
        .when(number == 0)
        .then(pl.lit("0"))
        # Long identifiers keep every digit, which a float would not.
        .when(cell.str.contains(_WHOLE))
        .then(cell.str.replace(_WHOLE, "${1}${2}"))
        .when(number.abs() < _EXACT_INTEGERS)
        .then(number.cast(pl.String).str.strip_suffix(".0"))
        .otherwise(cell)
    )
    return pl.DataFrame({"cell": folded, "number": _parsed(folded)}).select(key).to_series()
