"""What one cell means: as a number, and as a category.

Each rule looks at its own cell alone, so a row means the same whatever rows come with it.

A value's key is its canonical text, which all ways of writing it share: `female` for `Female `,
and `1` for `1.0`. Its spelling is how the user wrote it. Match on keys, and show spellings.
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

_POINT_DECIMAL = r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*(,\d{3})(\.\d*)?$"  # 1,234.5 and 1,23,456
# 12,5 and 1.234,5 and 1.234.567
_COMMA_DECIMAL = r"^[+-]?(\d*,\d+(e[+-]?\d+)?|[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,}))$"
_SPACED = r"^[+-]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d+)?$"  # 1 234,5 and 1'234.5
_ACCOUNTING = r"^(?:\((\d[^()]*)\)|(\d[^-]*?) ?-)$"  # (12.5) and 12.5-
_MAYBE_NUMBER = r"^[^a-z]*\d[^a-z]*(e[+-]?\d+)?$"  # a digit, and no letter but an exponent's
_WHOLE = r"^\+?(-?)0*(\d+?)(\.0*)?$"  # +007.0, with the sign and the 7 as groups
_BYTES_LITERAL = re.compile(r"""b(['"])((?!\1|\\)[ -~]|\\x[0-9a-f]{2})+\1""")  # b'F'
# Words, whole numbers and short decimals, written as their keys are.
_OWN_KEY = re.compile(r"[a-z]( ?[a-z0-9_&/.()-])*|0|-?[1-9][0-9]{0,8}(\.[0-9]{0,5}[1-9])?")
# From here on, a float64 cannot hold every whole number.
_EXACT_INTEGERS = 2.0**53


@dataclass(frozen=True)
class Categories:
    """A column as codes into its distinct values."""

    codes: np.ndarray  # int32, for each row; -1 is missing
    keys: pl.Series  # the canonical text of each code, sorted
    spellings: pl.Series  # how each is most often written

    def for_rows(self, by_code: np.ndarray, *, missing: float) -> np.ndarray:
        """From an entry for each key to an entry for each row."""
        return look_up(by_code, self.codes, missing=missing)

    def counts(self) -> dict[str, int]:
        """How many rows hold each key."""
        rows = np.bincount(self.codes + 1, minlength=len(self.keys) + 1)[1:]
        return dict(zip(self.keys, rows.tolist(), strict=True))

    def spellings_of(self, keys: Iterable[str]) -> list[str]:
        """The spellings of those of these keys that occur."""
        return self.spellings.filter(self.keys.is_in(list(keys))).to_list()

    def holds(self, keys: Iterable[str]) -> np.ndarray:
        """Which rows hold one of these keys."""
        return self.for_rows(self.keys.is_in(list(keys)).to_numpy(), missing=False)

    def matches(self, values: Iterable[Value]) -> np.ndarray:
        """Which rows hold one of these values from the settings, where "" is a missing one."""
        keys = value_keys(values)
        return self.for_rows(self.keys.is_in(keys).to_numpy(), missing="" in keys)

    def without(self, unwanted: np.ndarray) -> "Categories":
        """Makes missing the values that a mask over `keys` marks."""
        kept = ~unwanted
        new_codes = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        codes = self.for_rows(new_codes, missing=-1)
        return Categories(codes, self.keys.filter(kept), self.spellings.filter(kept))

    def without_keys(self, unwanted: Iterable[str]) -> "Categories":
        """Makes missing the values that have these keys."""
        return self.without(self.keys.is_in(list(unwanted)).to_numpy())


def look_up(by_code: np.ndarray, codes: np.ndarray, *, missing: float) -> np.ndarray:
    """`by_code[codes]`, with `missing` where a code is -1. The type stays that of `by_code`."""
    # An index of -1 reads the last entry, so that is where `missing` goes.
    padded = np.append(by_code, np.array(missing, by_code.dtype))
    entries: np.ndarray = padded[codes]
    return entries


def numbers(column: pl.Series) -> np.ndarray:
    """Each cell as a float64, and NaN where it is missing, infinite or not a number."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).to_numpy()
    else:
        text = column.cast(pl.String)
        plain = text.cast(pl.Float64, strict=False)
        values = plain.to_numpy(writable=True)
        if plain.null_count() > text.null_count():
            # The slow rules see only the cells that are no plain numbers, and each of those once.
            is_unread = plain.is_null() & text.is_not_null()
            distinct, codes = _factorised(text.filter(is_unread))
            values[is_unread.to_numpy()] = _parsed(_normalised(distinct)).to_numpy()[codes]
    return np.where(np.isfinite(values), values, np.nan)


def categories(column: pl.Series) -> Categories:
    """Merges the ways of writing one value: `Female` and `female `, or `1` and `1.0`."""
    distinct, codes = _factorised(column if column.dtype.is_numeric() else column.cast(pl.String))
    # From here on, arrays have an entry for each distinct way of writing, not for each row.
    spellings = distinct.cast(pl.String)
    if column.dtype.is_integer():
        keys = spellings
    else:
        keys = _keys(spellings)
        spellings = spellings.str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "${1}")
    key_codes = (keys.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy()
    commonest = _commonest_of_each(key_codes, np.bincount(codes[codes >= 0], minlength=len(keys)))
    row_codes = look_up(key_codes, codes, missing=-1)
    return Categories(row_codes, keys.gather(commonest), spellings.gather(commonest))


def value_keys(values: Iterable[Value]) -> list[str]:
    """The keys of values from the settings; empty where one means missing."""
    text = pl.Series([str(value) for value in values], dtype=pl.String)
    return _keys(text).fill_null("").to_list()


def evident_key(text: str) -> str | None:
    """The key, if it is just the text in lower case. This is far quicker than `value_keys`."""
    key = text.lower()
    return key if text.isascii() and _OWN_KEY.fullmatch(key) and key not in MISSING else None


def match(column: pl.Series, values: Iterable[Value]) -> np.ndarray:
    """Each cell's position among `values`, such as the names of sites, or -1."""
    in_column = categories(column)
    position_of = {key: position for position, key in enumerate(value_keys(values))}
    positions = np.array([position_of.get(key, -1) for key in in_column.keys], np.int32)
    return in_column.for_rows(positions, missing=-1)


def synonyms(known: Collection[str]) -> dict[str, str]:
    """Maps other keys to the known ones that they mean, for truth values and for bytes."""
    if any(set(known) <= set(pair) for pair in TRUTH_PAIRS):
        return {
            other_pair[truth]: pair[truth]
            for pair, other_pair in permutations(TRUTH_PAIRS, 2)
            for truth in (False, True)
            if pair[truth] in known
        }
    # Release 0.1.0 stored a frame's bytes as Python shows them, and its runs must still match.
    literals = [key for key in known if _BYTES_LITERAL.fullmatch(key)]
    if not literals:
        return {}
    decoded = value_keys(ast.literal_eval(literal).decode(errors="replace") for literal in literals)
    pairs = zip(decoded, literals, strict=True)
    return {key: literal for key, literal in pairs if key not in known}


def respelled(column: pl.Series, known: Collection[str]) -> pl.Series:
    """The column with its truth values written as the known ones are: 1 and yes as true."""
    replacements = synonyms(known)
    if not replacements:
        return column
    values = categories(column)
    if not values.keys.is_in(list(replacements)).any():
        return column
    codes = pl.Series(values.codes).replace(-1, None)
    return values.keys.replace(replacements).gather(codes).alias(column.name)


def is_text(keys: pl.Series) -> np.ndarray:
    """Which keys are neither a number nor a mark for a missing one."""
    is_no_number = keys.cast(pl.Float64, strict=False).is_null()
    return (is_no_number & ~keys.is_in(MISSING_NUMBER)).to_numpy()


def unreadable(column: pl.Series) -> np.ndarray:
    """Which cells hold text where a number is wanted."""
    holds_text = np.zeros(len(column), bool)
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return holds_text
    not_numbers = np.flatnonzero(np.isnan(numbers(column)) & column.is_not_null().to_numpy())
    if len(not_numbers):
        values = categories(column.gather(not_numbers))
        holds_text[not_numbers] = values.for_rows(is_text(values.keys), missing=False)
    return holds_text


def compact(column: pl.Series) -> pl.Series:
    """Text that is all plain numbers as numbers, which mean the same in half the memory."""
    if column.dtype != pl.String:
        return column
    parsed = column.cast(pl.Float64, strict=False)
    if parsed.null_count() > column.null_count():
        return column
    would_lose_digits = (np.abs(parsed.to_numpy()) >= _EXACT_INTEGERS).any()
    return column if would_lose_digits else parsed


def _factorised(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The sorted distinct values, and each cell's position among them or -1."""
    distinct = column.drop_nulls().unique().sort()
    if column.dtype == pl.String:
        positions = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
    else:
        positions = distinct.search_sorted(column).cast(pl.Int32).set(column.is_null(), None)
    return distinct, positions.fill_null(-1).to_numpy()


def _commonest_of_each(key_codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each code but -1, the position that has it with the highest count."""
    by_code_then_count = np.lexsort((-counts, key_codes))
    codes, first = np.unique(key_codes[by_code_then_count], return_index=True)
    return by_code_then_count[first[codes >= 0]]


def _normalised(text: pl.Series) -> pl.Series:
    """In Unicode's form NFKC and lower case, with single spaces and no invisible characters."""
    cell = pl.first().str.normalize("NFKC").str.to_lowercase()
    cell = cell.str.replace_all(r"[\x00\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
    return text.to_frame().select(cell.str.strip_chars()).to_series()


def _parsed(normalised: pl.Series) -> pl.Series:
    """Reads plain numbers, and those with a currency, a percent sign or a locale's marks."""
    plain = normalised.cast(pl.Float64, strict=False)
    if not (plain.is_null() & normalised.str.contains(_MAYBE_NUMBER)).any():
        return plain
    bare = normalised.str.replace(r" ?[\p{Sc}%] ?", "").str.replace("−", "-", literal=True)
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
    is_percentage = pl.col("normalised").str.contains("%", literal=True)
    divisor = pl.when(is_percentage).then(100).otherwise(1)
    frame = pl.DataFrame({"normalised": normalised, "bare": bare})
    return frame.select(digits.cast(pl.Float64, strict=False) / divisor).to_series()


def _keys(text: pl.Series) -> pl.Series:
    """Each text's key: null if missing, a number's shortest form, or else the normalised text."""
    normalised = _normalised(text)
    cell, number = pl.col("cell"), pl.col("number")
    key = (
        pl.when(cell.is_in(MISSING))
        .then(None)
        .when(number == 0)  # -0 too
        .then(pl.lit("0"))
        # Long identifiers keep every digit, which a float would not.
        .when(cell.str.contains(_WHOLE))
        .then(cell.str.replace(_WHOLE, "${1}${2}"))
        .when(number.abs() < _EXACT_INTEGERS)
        .then(number.cast(pl.String).str.strip_suffix(".0"))
        .otherwise(cell)
    )
    return pl.DataFrame({"cell": normalised, "number": _parsed(normalised)}).select(key).to_series()
