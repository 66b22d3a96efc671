"""How many independent observations a group's rows are worth, with units or weights.

A unit is one person with several rows. A part is the rows that one unit has in one group; with no
units, each row is a part. Below, m is a part's rows in a rate's denominator and h its hits: those
in the numerator. With weights, each is a sum of weights. The group has n = Σm and the rate
p = Σh / n.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import confusion, divide, indicator, rates, rows_in
from evenhand.fairness.definitions import RATES, ConfusionEntry, Rate

# How many typical units are added to each group's own in the borrowed size. More would steady a
# small group further, and hide more of what is truly different about it.
_BORROWED_UNITS = 5
# A sample seldom holds the heaviest weights. The row that it may have missed is taken to lie this
# many times as far above the mean as its own heaviest. `python -m benchmarks coverage` checks that.
_MISSED_ROW_REACH = 2


class _Parts(NamedTuple):
    unit: np.ndarray  # by part
    group: np.ndarray
    of_row: np.ndarray
    entry: np.ndarray  # by row, its place in a flat confusion table
    weight: np.ndarray | None  # by row

    def rows_in(self, entries: frozenset[ConfusionEntry], classes: int) -> np.ndarray:
        """Each part's. A whole table for each part would be vast with many classes."""
        is_in = indicator(entries, classes)[self.entry]
        return np.bincount(self.of_row, is_in if self.weight is None else is_in * self.weight)


def effective_sizes(
    codes: np.ndarray,
    n_groups: int,
    favourable_label: np.ndarray,
    selected: np.ndarray,
    unit: np.ndarray | None,
    weight: np.ndarray | None = None,
    wanted: Sequence[Rate] = RATES,
) -> dict[str, np.ndarray]:
    """By rate's name, each group's effective sample size. Every row must be in a group."""
    classes = wanted[0].classes
    if weight is not None:
        # No rate changes, and a group that a survey drew more of is not taken for a lucky one.
        weight = weight / divide(np.bincount(codes, weight), np.bincount(codes))[codes]
    if unit is None:
        part_of_row = unit_of_part = np.arange(len(codes))
        group_of_part = codes
    else:
        keys, part_of_row = np.unique(unit.astype(np.int64) * n_groups + codes, return_inverse=True)
        _, unit_of_part = np.unique(keys // n_groups, return_inverse=True)
        group_of_part = keys % n_groups
    counts = confusion(codes, n_groups, favourable_label, selected, weight, classes)
    entry = favourable_label.astype(np.intp) * classes + selected
    parts = _Parts(unit_of_part, group_of_part, part_of_row, entry, weight)
    missed = dict.fromkeys(wanted, np.zeros(n_groups))
    if weight is not None:
        rows = confusion(codes, n_groups, favourable_label, selected, classes=classes)
        heaviest = np.zeros(counts.shape)
        np.maximum.at(heaviest, (codes, favourable_label * 1, selected * 1), weight)
        # What the rows of one label show of the weights' tail is taken to hold for the other too.
        mean = divide(counts, rows)
        heaviest = np.nan_to_num(mean * np.fmax.reduce(heaviest / mean, axis=1, keepdims=True))
        rows_in_part = divide(rows.sum(axis=(1, 2)), np.bincount(group_of_part, None, n_groups))
        missed = {
            rate: _missed_row(rate, rows, counts, heaviest) * rows_in_part**2 for rate in wanted
        }
    return {rate.name: _effective_size(rate, counts, parts, missed[rate]) for rate in wanted}


def _missed_row(
    rate: Rate, rows: np.ndarray, weights: np.ndarray, heaviest: np.ndarray
) -> np.ndarray:
    """What Σ(h − p m)² would gain if one hit, or one miss, of mean weight were a very heavy one.

    It is 0 where weights are even, and fades as a group grows. The arrays are confusion tables.
    """

    def gain(entries: frozenset[ConfusionEntry]) -> np.ndarray:
        mean = divide(rows_in(entries, weights), rows_in(entries, rows))
        most = np.max([heaviest[:, int(label), int(chosen)] for label, chosen in entries], axis=0)
        return np.asarray((mean + _MISSED_ROW_REACH * (most - mean)) ** 2 - mean**2)

    p, misses = rates(rate, weights), rate.denominator - rate.numerator
    larger = np.fmax((1 - p) ** 2 * gain(rate.numerator), p**2 * gain(misses))
    return np.asarray(np.fmax(larger, 0))


def _effective_size(
    rate: Rate, counts: np.ndarray, parts: _Parts, missed: np.ndarray
) -> np.ndarray:
    """The least of three estimates.

    Kish's, n² / Σm², takes a unit's rows to be copies of each other, so units of equal size count
    once each. It is too large when the units with many rows are also the unusual ones.

    The cluster-robust one, n² p (1 − p) / Σ(h − p m)², allows for that. With weights, its sum
    also has `missed` in it.

    Both go wrong in a small group that by luck holds few of the heavy units. So the borrowed size,
    n / ((1 − p) H + p M), leans on what all groups show of how many hits (H) and misses (M) come
    to a unit.
    """
    rows = parts.rows_in(rate.denominator, rate.classes)
    hits = parts.rows_in(rate.numerator, rate.classes)
    share_of_unit = divide(rows, np.bincount(parts.unit, rows)[parts.unit])

    def sum_by_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(parts.group, values, len(counts))

    def sum_of_squares(values: np.ndarray) -> np.ndarray:
        # A unit with rows in several groups makes them covary. Dividing by its share bounds that.
        return sum_by_group(np.nan_to_num(divide(values**2, share_of_unit)))

    def per_unit(values: np.ndarray) -> np.ndarray:
        """How many such rows are in the unit of a typical one, shrunk towards all groups'."""
        squares, sums = sum_of_squares(values), sum_by_group(values)
        typical = divide(squares.sum(), sums.sum())
        return divide(squares + _BORROWED_UNITS * typical**2, sums + _BORROWED_UNITS * typical)

    n, p = rows_in(rate.denominator, counts), rates(rate, counts)
    kish = divide(n**2, sum_of_squares(rows))
    squares = sum_of_squares(hits - p[parts.group] * rows) + missed
    cluster_robust = divide(n**2 * p * (1 - p), squares)
    borrowed = n / ((1 - p) * per_unit(hits) + p * per_unit(rows - hits))
    # Where all rows are hits, or none, rounding may leave a sum of squares that is not quite 0.
    cluster_robust[(p <= 0) | (p >= 1)] = np.nan
    least: np.ndarray = np.nan_to_num(np.fmin.reduce([kish, cluster_robust, borrowed]))
    return least
