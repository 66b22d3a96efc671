"""When new rows are too unlike a site's training rows for chance to explain it.

A false alarm teaches people to ignore the true ones. So a difference must be both large and
clear, except where training never once saw such a cell.
"""

from typing import NamedTuple

import numpy as np

from evenhand.encoding.profile import SIZE_TAIL, TAIL, Profile

# Log-likelihood ratios. Chance alone passes one of x about once in e^x times, or less.
_CLEAR_FOR_CELLS = 7.0
_CLEAR_FOR_NUMBERS = 12.0
_ODDS_RATIO = 4
# What training never saw in n rows is a surprise once it is this many times 1/n of the new ones.
_NEVER_SEEN = 10
_NEVER_SO_FAR = 2
_LEAST_SHARE_OUTSIDE = 0.25
_LEAST_SHARE_RESIZED = 0.5
_RESIZED = 4
# With no record of training's blanks, only a column that is blank in this many rows stands out.
_TELLING_ROWS = 20


class Fences(NamedTuple):
    """[site, feature]. NaN is no fence."""

    far_below: np.ndarray
    far_above: np.ndarray
    too_small: np.ndarray
    too_large: np.ndarray

    @classmethod
    def of(cls, seen: Profile) -> "Fences":
        whole, usual = seen.highest - seen.lowest, seen.high - seen.low
        # A long tail in training foretells a longer one in more rows.
        with np.errstate(all="ignore"):
            tail = np.fmax(np.where(usual > 0, whole / usual, 10), seen.large / seen.median_size)
            reach = tail * np.where(whole > 0, whole, np.fmax(np.abs(seen.highest), 1))
        # Amounts that stay well clear of zero are far off long before they turn negative.
        clear_of_zero = seen.lowest > usual / 50
        below = seen.lowest - reach
        return cls(
            np.where(clear_of_zero, np.maximum(below, seen.lowest / 20), below),
            seen.highest + reach,
            np.minimum(seen.small, seen.median_size / _RESIZED),
            np.maximum(seen.large, seen.median_size * _RESIZED),
        )


class NumberCounts(NamedTuple):
    """[site, feature]: how many of the new numbers lie where."""

    numbers: np.ndarray
    far: np.ndarray
    below: np.ndarray
    above: np.ndarray
    sizes: np.ndarray
    too_small: np.ndarray
    too_large: np.ndarray


def many_blanks(count: np.ndarray, rows: np.ndarray, seen: Profile) -> np.ndarray:
    unrecorded = np.isnan(seen.blanks) & (count == rows) & (rows >= _TELLING_ROWS)
    return unrecorded | _many_cells(count, rows, seen.blanks, seen.rows)


def many_strangers(count: np.ndarray, rows: np.ndarray, seen: Profile) -> np.ndarray:
    """Where training had none at any site, one is enough."""
    first_ever = (count > 0) & ~(seen.strangers_anywhere > 0)
    return first_ever | _many_cells(count, rows, seen.strangers, seen.rows)


def least_blanks_of_an_empty_row(seen: Profile) -> np.ndarray:
    """[site]: half way from the emptiest training row to a row with nothing in it."""
    most, features = seen.most_blanks[:, 0], seen.rows.shape[1]
    return most + np.maximum((features - most) / 2, 1)


def strange_numbers(new: NumberCounts, seen: Profile) -> np.ndarray:
    """How many of a column's numbers suggest other units, or 0 where chance explains them."""
    clear = _CLEAR_FOR_NUMBERS + _for_many_sites(new.numbers)

    def beyond(
        count: np.ndarray, total: np.ndarray, trained: np.ndarray, tail: float, least: float
    ) -> np.ndarray:
        evidence = _evidence(count, total, tail * trained + 1, trained + 2)
        return count * ((count >= least * total) & (evidence > clear))

    far = new.far * (new.far * (seen.numbers + 1) >= _NEVER_SO_FAR * new.numbers)
    outside = (
        beyond(count, new.numbers, seen.numbers, TAIL, _LEAST_SHARE_OUTSIDE)
        for count in (new.below, new.above)
    )
    resized = (
        beyond(count, new.sizes, seen.sizes, SIZE_TAIL, _LEAST_SHARE_RESIZED)
        for count in (new.too_small, new.too_large)
    )
    return np.max([far, *outside, *resized], axis=0)


def _many_cells(
    count: np.ndarray, rows: np.ndarray, before: np.ndarray, trained: np.ndarray
) -> np.ndarray:
    never_seen = (before == 0) & (count > 0) & (count * trained >= _NEVER_SEEN * rows)
    large = count * (trained - before) > _ODDS_RATIO * before * (rows - count)
    clear = _evidence(count, rows, before, trained) > _CLEAR_FOR_CELLS + _for_many_sites(rows)
    return never_seen | (large & clear)


def _for_many_sites(rows: np.ndarray) -> float:
    """Each site with rows is one more chance of a false alarm (Bonferroni)."""
    return float(np.log(max(int(rows.any(axis=1).sum()), 1)))


def _evidence(
    count: np.ndarray, total: np.ndarray, before: np.ndarray, trained: np.ndarray
) -> np.ndarray:
    """The G-test's log-likelihood ratio of two shares against one; 0 unless the new is larger."""

    def log_likelihood(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            terms = [np.where(n > 0, n * np.log(n / whole), 0) for n in (part, whole - part)]
        return terms[0] + terms[1]

    apart = log_likelihood(count, total) + log_likelihood(before, trained)
    ratio = apart - log_likelihood(count + before, total + trained)
    return np.where(count * trained > before * total, ratio, 0)
