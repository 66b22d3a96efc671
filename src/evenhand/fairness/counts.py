"""Rates and gaps from counts. Whatever is undefined is NaN, never 0.

Counts are shaped [..., group, label is favourable, selected]; any leading axes are kept.
"""

from functools import cache

import numpy as np

from evenhand.fairness.definitions import ConfusionEntry, Definition, Rate


def confusion(
    codes: np.ndarray, n_groups: int, favourable_label: np.ndarray, selected: np.ndarray
) -> np.ndarray:
    """Counts rows by group, label and decision. A row of group -1 is in no count."""
    cell = (codes.astype(np.int64) + 1) * 4 + favourable_label * 2 + selected
    return np.bincount(cell, minlength=4 * (n_groups + 1))[4:].reshape(n_groups, 2, 2)


@cache
def _indicator(cells: frozenset[ConfusionEntry]) -> np.ndarray:
    return np.array(
        [float((label, selected) in cells) for label in (False, True) for selected in (False, True)]
    )


def rows_in(cells: frozenset[ConfusionEntry], counts: np.ndarray) -> np.ndarray:
    """Each group's rows in the given cells."""
    return counts.reshape(*counts.shape[:-2], 4) @ _indicator(cells)


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def rates(rate: Rate, counts: np.ndarray) -> np.ndarray:
    return divide(rows_in(rate.numerator, counts), rows_in(rate.denominator, counts))


def part_and_whole(rate: Rate, counts: list[list[int]]) -> tuple[int, int]:
    """Of one group's [label is favourable][selected] counts, as results.json holds them."""
    return (
        sum(counts[label][selected] for label, selected in rate.numerator),
        sum(counts[label][selected] for label, selected in rate.denominator),
    )


def spread(values: np.ndarray, is_ratio: bool = False) -> np.ndarray:
    """Largest minus smallest along the last axis, or smallest over largest. It needs two values."""
    largest = np.fmax.reduce(values, axis=-1, initial=np.nan)
    smallest = np.fmin.reduce(values, axis=-1, initial=np.nan)
    comparable = (values == values).sum(axis=-1) >= 2
    return np.where(
        comparable, divide(smallest, largest) if is_ratio else largest - smallest, np.nan
    )


def gap(definition: Definition, counts: np.ndarray) -> np.ndarray:
    """Where only one of a definition's rates can be compared, this is that rate's gap."""
    return np.fmax.reduce(
        [spread(rates(rate, counts), definition.is_ratio) for rate in definition.rates]
    )
