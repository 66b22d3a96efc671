"""How alike two sites' columns are, in their names and in what they hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.config.names import name_words
from evenhand.drafting import vocabularies
from evenhand.drafting.vocabularies import MOST_VALUES, Counts
from evenhand.tables import cells

# Factors between units, the usual ones first. Each is the larger unit in the smaller.
USUAL_FACTORS = (2.2046, 2.54, 10, 12, 24, 60, 100, 1000)
RARER_FACTORS = (3.2808, 7, 7.5006, 18.016, 38.67, 39.37, 52, 88.4, 365.25, 1440, 3600, 1e4, 1e6)
WORDS_OF_UNITS: dict[float, set[str]] = {
    2.2046: {"lb", "lbs", "pounds"},
    2.54: {"in", "inch", "inches"},
    7: {"week", "weeks"},
    12: {"month", "months", "monthly"},
    24: {"h", "hr", "hrs", "hour", "hours"},
    60: {"min", "mins", "minutes", "sec", "secs", "seconds"},
    100: {"cents", "pence", "pct", "percent"},
    1000: {"k", "thousands", "g", "grams"},
}

_SYNONYMS = (
    {"sex", "gender"},
    {"race", "ethnicity", "ethnic"},
    {"label", "target", "outcome", "class", "y"},
    {"income", "salary", "earnings", "wage", "pay"},
)
# These say how a thing is measured, not what it is.
_FILLERS = {"of", "in", "is", "has", "num", "n", "no", "amt", "code", "type", "flag", "total"}
_SAMPLED_NUMBERS = 2000
_STRAY_TEXT_SHARE = 0.1
# With fewer numbers than this, any two columns of flags or grades look alike.
_TELLING_NUMBERS = 5
_MOST_GRADES = 8


@dataclass(frozen=True, eq=False)
class Contents:
    """One site's column."""

    column: pl.Series

    @cached_property
    def counts(self) -> Counts | None:
        """None if it has many values."""
        values = cells.categories(self.column)
        is_few = 0 < len(values.keys) <= MOST_VALUES
        return (vocabularies.without_marks(values.counts()) or None) if is_few else None

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """A sorted sample, or None if it is not a column of numbers."""
        numbers = cells.numbers(self.column)
        numbers = np.sort(numbers[~np.isnan(numbers)])
        if not len(numbers) or cells.unreadable(self.column).sum() > _STRAY_TEXT_SHARE * len(
            numbers
        ):
            return None
        return numbers[:: -(-len(numbers) // _SAMPLED_NUMBERS)]

    @cached_property
    def is_telling(self) -> bool:
        """Whether a like column would be more than a coincidence."""
        if self.counts is None:
            return self.numbers is not None
        if self.numbers is not None:
            return len(self.counts) >= _TELLING_NUMBERS
        words = [key for key in self.counts if not vocabularies.are_truth_values([key])]
        return len(words) > 1

    @property
    def is_grades(self) -> bool:
        """Whether it has so few values that no change of units makes it a measurement."""
        return self.counts is not None and len(self.counts) <= _MOST_GRADES

    @cached_property
    def size(self) -> float:
        """Of a usual number other than 0."""
        sizes = np.zeros(0) if self.numbers is None else np.abs(self.numbers[self.numbers != 0])
        return float(np.median(sizes)) if len(sizes) else 1.0


def distance(own: Contents, other: Contents, *, may_recode: bool) -> float:
    """From 0 to 1: the largest difference in the share of some values, less what chance gives.

    Words may be abbreviated, and numbers in a unit that a name mentions or that all are
    multiples of. With `may_recode`, the codes and the unit may be any.
    """
    if any(a.is_grades and b.counts is None for a, b in ((own, other), (other, own))):
        return 1.0
    distances = [1.0]
    if own.numbers is not None and other.numbers is not None:
        words = {*name_words(own.column.name), *name_words(other.column.name)}
        signalled = [factor for factor, units in WORDS_OF_UNITS.items() if units & words]
        signalled += [
            f for f in USUAL_FACTORS if not ((own.numbers % f).any() and (other.numbers % f).any())
        ]
        factors = [1.0, *signalled, *(1 / factor for factor in signalled)]
        for factor in [*factors, other.size / own.size] if may_recode else factors:
            distances.append(_kolmogorov_smirnov(own.numbers * factor, other.numbers))
    if own.counts and other.counts:
        translations = [vocabularies.by_meaning(own.counts, other.counts)]
        if may_recode:
            translations.append(vocabularies.by_shares(own.counts, other.counts) or {})
        distances += [_total_variation(own.counts, other.counts, each) for each in translations]
    elif own.numbers is None and other.numbers is None:
        counts = [cells.categories(each.column).counts() for each in (own, other)]
        if all(counts):
            distances.append(_total_variation(counts[0], counts[1], {}))
    chance = np.sqrt(sum(1 / min(len(each.column), _SAMPLED_NUMBERS) for each in (own, other)))
    return 1.0 if min(distances) == 1 else max(min(distances) - float(chance), 0.0)


def are_related(first: str, second: str) -> bool:
    """Whether two names share a word, are synonyms, or one abbreviates the other."""
    if differ_in_number(first, second):
        return False
    words = [name_words(name) for name in (first, second)]
    telling = [{word for word in each if word.isalpha()} - _FILLERS for each in words]
    if telling[0] & telling[1] or any(telling[0] & s and telling[1] & s for s in _SYNONYMS):
        return True
    return any(
        _abbreviates(short, long)
        for own, other in (words, words[::-1])
        for short in {*own, "".join(own)} - _FILLERS
        for long in (other, *([word] for word in other))
    )


def differ_in_number(first: str, second: str) -> bool:
    """As the columns of a series do, such as bill_1 and bill_2, whose contents are often alike."""
    numbers = [[int(w) for w in name_words(name) if w.isdecimal()] for name in (first, second)]
    return all(numbers) and numbers[0] != numbers[1]


def _abbreviates(short: str, words: list[str]) -> bool:
    if len(short) < 2 or not short.isalpha() or not words:
        return False
    if short == "".join(word[0] for word in words):
        return True
    long = "".join(words)
    letters = iter(long)
    is_within = short[0] == long[0] and all(letter in letters for letter in short)
    return is_within and (len(short) > 2 or short[-1] == long[-1])


def _kolmogorov_smirnov(first: np.ndarray, second: np.ndarray) -> float:
    # Just past each number, so that rounding in a change of units does not part equal ones.
    points = np.concatenate([first, second])
    points = points + 1e-9 * np.abs(points)
    below = [np.searchsorted(each, points, side="right") / len(each) for each in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def _total_variation(own: Counts, other: Counts, translation: dict[str, str]) -> float:
    own_rows, other_rows = sum(own.values()), sum(other.values())
    in_common = sum(
        min(rows / own_rows, other.get(translation.get(key, key), 0) / other_rows)
        for key, rows in own.items()
    )
    return 1 - min(in_common, 1.0)
