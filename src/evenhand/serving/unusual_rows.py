"""When new rows are too unlike a site's training rows for chance to explain it.

A false alarm teaches people to ignore the true ones. So a difference must be both large and
statistically clear, except where training never once saw such a cell. The limits below are chosen
values: tightening one catches smaller faults, and raises more false alarms.

Arrays are [site, feature], unless a docstring says otherwise.
"""

from typing import NamedTuple

import numpy as np

from evenhand.encoding.profile import SIZE_TAIL, TAIL, Profile

# Clear: a log-likelihood ratio above x, which chance alone gives about once in e^x times, or less.
# Numbers need more, since a column of them is tested in four ways.
_CLEAR_FOR_CELLS = 7.0
_CLEAR_FOR_NUMBERS = 12.0
# Large, for blank or unknown cells: their odds are this many times those in training.
_LARGE_ODDS_RATIO = 4
# Large, for numbers: this share of them lies past one end of the usual range, or is resized.
_LARGE_SHARE_OUTSIDE = 0.25
_LARGE_SHARE_RESIZED = 0.5
# A number is resized only if it is this factor from the median size, which drift seldom reaches.
_RESIZE_FACTOR = 4
# What n training rows never held may still occur at a rate near 1/n. It is a surprise at this many
# times that rate: a higher one for cells, since a stray blank does less harm than a wild number.
_SURPRISE_FOR_CELLS = 10
_SURPRISE_FOR_FAR_NUMBERS = 2
# With no record of training's blanks, only a column that is blank in this many rows stands out.
_LEAST_ROWS_ALL_BLANK = 20
# A column that is nearly constant has no usual range to measure its tail by, so it gets this one.
_TAIL_OF_A_NEAR_CONSTANT = 10
# A column stays clear of zero, as a price does, if its least value exceeds 1/50 of its usual range.
# Its numbers are far off well before they turn negative: below 1/20 of that least value.
_CLEAR_OF_ZERO = 50
_FAR_FACTOR_TOWARD_ZERO = 20


class Fences(NamedTuple):
    """Limits on a single number, past which it is suspect. NaN is no fence."""

    far_below: np.ndarray
    far_above: np.ndarray
    # These two bound a number's size, its absolute value.
    too_small: np.ndarray
    too_large: np.ndarray

    @classmethod
    def of(cls, training: Profile) -> "Fences":
        whole_range = training.highest - training.lowest
        usual_range = training.high - training.low
        with np.errstate(all="ignore"):
            # A long tail in training foretells a longer one in more rows.
            tail = np.where(usual_range > 0, whole_range / usual_range, _TAIL_OF_A_NEAR_CONSTANT)
            tail = np.fmax(tail, training.large / training.median_size)
            scale = np.where(whole_range > 0, whole_range, np.fmax(np.abs(training.highest), 1))
            reach = tail * scale
        far_below = training.lowest - reach
        near_zero = training.lowest / _FAR_FACTOR_TOWARD_ZERO
        clear_of_zero = training.lowest > usual_range / _CLEAR_OF_ZERO
        return cls(
            far_below=np.where(clear_of_zero, np.maximum(far_below, near_zero), far_below),
            far_above=training.highest + reach,
            too_small=np.minimum(training.small, training.median_size / _RESIZE_FACTOR),
            too_large=np.maximum(training.large, training.median_size * _RESIZE_FACTOR),
        )


class NumberCounts(NamedTuple):
    """How many of the new numbers lie where."""

    numbers: np.ndarray  # all of them
    far: np.ndarray  # past `far_below` or `far_above`
    below: np.ndarray  # the usual range of the training rows
    above: np.ndarray
    nonzero: np.ndarray  # Only these have a size, since 0 is the same in every unit.
    too_small: np.ndarray
    too_large: np.ndarray

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "NumberCounts":
        return cls._make(np.zeros(shape) for _ in cls._fields)


class _Share(NamedTuple):
    part: np.ndarray
    whole: np.ndarray


def many_blanks(blanks: np.ndarray, rows: np.ndarray, training: Profile) -> np.ndarray:
    all_blank = (blanks == rows) & (rows >= _LEAST_ROWS_ALL_BLANK)
    unrecorded = np.isnan(training.blanks)
    more = _many_more_cells(_Share(blanks, rows), _Share(training.blanks, training.rows))
    return np.asarray((unrecorded & all_blank) | more)


def many_strangers(unknown: np.ndarray, rows: np.ndarray, training: Profile) -> np.ndarray:
    """Of cells that the encoding cannot place. Where no site trained on any, one is enough."""
    first_ever = (unknown > 0) & ~(training.strangers_anywhere > 0)
    more = _many_more_cells(_Share(unknown, rows), _Share(training.strangers, training.rows))
    return np.asarray(first_ever | more)


def least_blanks_of_an_empty_row(training: Profile) -> np.ndarray:
    """[site]: half way from the emptiest training row to a row with nothing in it."""
    most_blanks, features = training.most_blanks[:, 0], training.rows.shape[1]
    return np.asarray(most_blanks + np.maximum((features - most_blanks) / 2, 1))


def numbers_in_other_units(new: NumberCounts, training: Profile) -> np.ndarray:
    """How many of a column's numbers suggest other units, or 0 where chance explains them."""
    clear = _CLEAR_FOR_NUMBERS + _bonferroni(new.numbers)

    def count_if_many(now: _Share, before: _Share, large_share: float) -> np.ndarray:
        is_large = now.part >= large_share * now.whole
        is_clear = _log_likelihood_ratio(now, before) > clear
        return np.where(is_large & is_clear, now.part, 0)

    # The shares that the profile's quantiles leave outside, by Laplace's rule of succession.
    outside_before = _Share(TAIL * training.numbers + 1, training.numbers + 2)
    resized_before = _Share(SIZE_TAIL * training.sizes + 1, training.sizes + 2)
    far_surprises = new.far * (training.numbers + 1) >= _SURPRISE_FOR_FAR_NUMBERS * new.numbers
    suspect_counts = [
        np.where(far_surprises, new.far, 0),
        count_if_many(_Share(new.below, new.numbers), outside_before, _LARGE_SHARE_OUTSIDE),
        count_if_many(_Share(new.above, new.numbers), outside_before, _LARGE_SHARE_OUTSIDE),
        count_if_many(_Share(new.too_small, new.nonzero), resized_before, _LARGE_SHARE_RESIZED),
        count_if_many(_Share(new.too_large, new.nonzero), resized_before, _LARGE_SHARE_RESIZED),
    ]
    return np.asarray(np.max(suspect_counts, axis=0))


def _many_more_cells(now: _Share, before: _Share) -> np.ndarray:
    """Ratios are cross-multiplied, since any of these counts may be 0."""
    is_new = (before.part == 0) & (now.part > 0)
    surprises = now.part * before.whole >= _SURPRISE_FOR_CELLS * now.whole
    rest_now, rest_before = now.whole - now.part, before.whole - before.part
    is_large = now.part * rest_before > _LARGE_ODDS_RATIO * before.part * rest_now
    is_clear = _log_likelihood_ratio(now, before) > _CLEAR_FOR_CELLS + _bonferroni(now.whole)
    return np.asarray((is_new & surprises) | (is_large & is_clear))


def _bonferroni(rows: np.ndarray) -> float:
    """What to add to a limit on the log-likelihood ratio: each site with rows is one more test."""
    sites_tested = int(rows.any(axis=1).sum())
    return float(np.log(max(sites_tested, 1)))


def _log_likelihood_ratio(now: _Share, before: _Share) -> np.ndarray:
    """The one-sided G-test of two shares: G/2 = ℓ(now) + ℓ(before) − ℓ(both pooled).

    It is 0 unless the share has grown.
    """
    pooled = _Share(now.part + before.part, now.whole + before.whole)
    ratio = _log_likelihood(now) + _log_likelihood(before) - _log_likelihood(pooled)
    has_grown = now.part * before.whole > before.part * now.whole
    return np.where(has_grown, ratio, 0)


def _log_likelihood(share: _Share) -> np.ndarray:
    """The binomial's at its maximum, for k of n: ℓ = k log(k/n) + (n − k) log((n − k)/n)."""

    def addend(count: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(count > 0, count * np.log(count / share.whole), 0)

    return np.asarray(addend(share.part) + addend(share.whole - share.part))
