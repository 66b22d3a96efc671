"""Signs that a column is a person's identifier, a leak of the label, codes, or has sentinels.

They lead only to advice. Each limit is a rule of thumb that trades a missed hint for a false one.
"""

import re

import numpy as np
import polars as pl

from evenhand.tables import cells
from evenhand.tables.columns import named_like_identifier

# A column with fewer values than this is categories, not people or a measurement.
_MANY_VALUES = 20

_PERSON_NAME = re.compile(
    r"patient|person|customer|client|member|subject|user|student|account", re.IGNORECASE
)
# Rows for each value, on average. With fewer nothing repeats, and with more it is a category.
_FEWEST_ROWS_PER_PERSON = 1.05
_MOST_ROWS_PER_PERSON = 200
# People keep their group. That shows only if shuffled groups would change this often...
_FEWEST_CHANCE_CHANGES = 20
# ...and the true ones change at most this share of that, which allows for mistakes in the records.
_MOST_CHANGES = 0.05

# A balanced accuracy that one honest column seldom reaches.
_LEAK_ACCURACY = 0.95
# Numbers are looked up by quantile bins, each large enough to show its commoner label.
_ROWS_PER_BIN = 20
_MOST_BINS = 100
# Of each class, in the half that is judged. Fewer could all be guessed by luck.
_FEWEST_JUDGED = 5

# Stands for a curve's knots. A column with no more values than this gains nothing as categories.
_CURVE_BINS = 32
# A code must have rows enough to show an effect of its own.
_FEWEST_ROWS_PER_CODE = 10
# Codes must explain this many times the variance that a curve does, and this much on top.
_CODES_GAIN = 1.2
_CODES_MARGIN = 0.02
# A value's effect is shrunk as if it had this many more rows at the mean, to quieten rare ones.
_SHRINKAGE_ROWS = 10

# Numbers that customarily stand for an unknown value.
_SENTINELS = (0, -1, -9, -99, -999, -9999, 99, 999, 9999)
# One or two such cells may be outliers or slips.
_FEWEST_SENTINELS = 3


def names_people(column: pl.Series, site: np.ndarray, group: np.ndarray) -> bool:
    """Many values that each repeat a little, with a person's name or a person's one group."""
    if column.dtype.is_float() and (column != column.round()).any():
        return False
    distinct = cells.categories(column)
    is_known = (distinct.codes >= 0) & (group >= 0)
    # The same value at two sites is two people.
    site_and_value = site * len(distinct.keys) + distinct.codes
    people, person = np.unique(site_and_value[is_known], return_inverse=True)
    fewest_rows = _FEWEST_ROWS_PER_PERSON * len(people)
    most_rows = _MOST_ROWS_PER_PERSON * len(people)
    if len(distinct.keys) < _MANY_VALUES or not fewest_rows <= len(person) <= most_rows:
        return False
    if named_like_identifier(column.name) or _PERSON_NAME.fullmatch(column.name):
        return True
    # A permutation test, with one permutation.
    group = group[is_known]
    changes = _group_changes(person, group)
    by_chance = _group_changes(person, np.sort(group)[_shuffled(len(group))])
    return by_chance >= _FEWEST_CHANCE_CHANGES and changes <= _MOST_CHANGES * by_chance


def gives_away_label(column: pl.Series, label: np.ndarray) -> bool:
    """Whether a lookup on this column, made from half of the rows, sorts out the other half."""
    fitted, judged = _random_halves(len(label))
    truth = label[judged]
    if min(truth.sum(), (~truth).sum()) < _FEWEST_JUDGED:
        return False
    codes = _lookup_codes(column)
    excess = np.bincount(codes[fitted], label[fitted] - label.mean(), minlength=codes.max() + 1)
    guess = excess[codes[judged]] > 0
    balanced_accuracy = (guess[truth].mean() + (~guess[~truth]).mean()) / 2
    return bool(balanced_accuracy >= _LEAK_ACCURACY)


def acts_as_codes(column: pl.Series, label: np.ndarray) -> bool:
    """Whether each whole number says much more about the label than its neighbourhood does."""
    values = cells.numbers(column)
    is_known = ~np.isnan(values)
    values, label = values[is_known], label[is_known]
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not _CURVE_BINS < len(distinct) < len(values) / _FEWEST_ROWS_PER_CODE:
        return False
    # Where one value dominates, as 0 does an amount, the quantiles below all fall on it.
    if (distinct % 1).any() or counts.max() > len(values) / 2:
        return False
    bins = np.searchsorted(np.quantile(values, np.linspace(0, 1, _CURVE_BINS)), values)
    as_curve = max(_explained_variance(bins, label), 0)
    return _explained_variance(codes, label) > _CODES_GAIN * as_curve + _CODES_MARGIN


def sentinels(column: pl.Series) -> list[int]:
    """Customary marks for an unknown value, an interquartile range or more beyond the others."""
    values = cells.numbers(column)
    values = values[~np.isnan(values)]
    others = values[~np.isin(values, _SENTINELS)]
    if len(np.unique(others)) < _MANY_VALUES:
        return []
    lowest, lower_quartile, upper_quartile, highest = np.quantile(others, [0, 0.25, 0.75, 1])
    reach = upper_quartile - lower_quartile
    outside = [mark for mark in _SENTINELS if not lowest - reach <= mark <= highest + reach]
    return [mark for mark in outside if (values == mark).sum() >= _FEWEST_SENTINELS]


def _group_changes(person: np.ndarray, group: np.ndarray) -> int:
    """How many groups people have beyond one each."""
    pairs = np.unique(person * (group.max(initial=0) + 1) + group)
    return len(pairs) - len(np.unique(person))


def _lookup_codes(column: pl.Series) -> np.ndarray:
    """Each row's quantile bin or category, counted from 1, and 0 where it has no value."""
    values = cells.numbers(column)
    is_known = ~np.isnan(values)
    if not is_known.any() or cells.unreadable(column).any():
        codes: np.ndarray = cells.categories(column).codes + 1
        return codes
    bins = int(np.clip(len(values) // _ROWS_PER_BIN, 2, _MOST_BINS))
    cuts = np.unique(np.quantile(values[is_known], np.linspace(0, 1, bins + 1)))
    return np.where(is_known, np.searchsorted(cuts, values) + 1, 0)


def _explained_variance(codes: np.ndarray, label: np.ndarray) -> float:
    """R² on one half of the rows, of each code's mean label in the other half."""
    fitted, judged = _random_halves(len(label))
    excess = label - label.mean()
    code_count = codes.max() + 1
    sums = np.bincount(codes[fitted], excess[fitted], minlength=code_count)
    rows = np.bincount(codes[fitted], minlength=code_count)
    effects = sums / (rows + _SHRINKAGE_ROWS)
    errors = excess[judged] - effects[codes[judged]]
    variance = max(np.mean(excess[judged] ** 2), 1e-12)  # A constant label has none.
    return float(1 - np.mean(errors**2) / variance)


def _random_halves(size: int) -> list[np.ndarray]:
    return np.array_split(_shuffled(size), 2)


def _shuffled(size: int) -> np.ndarray:
    """With a fixed seed, so that the same tables always get the same advice."""
    return np.random.default_rng(0).permutation(size)
