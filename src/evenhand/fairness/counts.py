"""Rates and gaps from confusion tables. Whatever is undefined is NaN, never 0.

Counts are shaped [..., group, label is favourable, selected]; any leading axes are kept. With more
than two classes they are [..., group, the label's class, the class that was decided].
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from evenhand.fairness.definitions import ConfusionEntry, Definition, Rate


def confusion(
    codes: np.ndarray,
    n_groups: int,
    favourable_label: np.ndarray,
    selected: np.ndarray,
    weight: np.ndarray | None = None,
    classes: int = 2,
) -> np.ndarray:
    """Counts rows, or sums their weights, by group, label and decision. Group -1 is left out."""
    # The groups' tables lie end to end. The first collects group -1, and is dropped.
    entry = ((codes.astype(np.int64) + 1) * classes + favourable_label) * classes + selected
    tables = np.bincount(entry, weight, (n_groups + 1) * classes**2)
    return tables.reshape(-1, classes, classes)[1:]


@cache
def indicator(entries: frozenset[ConfusionEntry], classes: int) -> np.ndarray:
    """A flat confusion table that holds 1 at these entries and 0 at the others."""
    return np.array([float(entry in entries) for entry in product(range(classes), repeat=2)])


def rows_in(entries: frozenset[ConfusionEntry], counts: np.ndarray) -> np.ndarray:
    """Each group's rows in the given entries of its confusion table."""
    classes = counts.shape[-1]
    rows: np.ndarray = counts.reshape(*counts.shape[:-2], classes**2) @ indicator(entries, classes)
    return rows


def is_among(
    entries: frozenset[ConfusionEntry], favourable_label: np.ndarray, selected: np.ndarray
) -> np.ndarray:
    """For each row, whether it falls in one of these entries."""
    in_each = [(favourable_label == label) & (selected == chosen) for label, chosen in entries]
    in_any: np.ndarray = np.any(in_each, axis=0)
    return in_any


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN wherever the denominator is not positive."""
    quotient: np.ndarray = numerator / np.where(denominator > 0, denominator, np.nan)
    return quotient


def rates(rate: Rate, counts: np.ndarray) -> np.ndarray:
    assert counts.shape[-1] == rate.classes, rate.name
    return divide(rows_in(rate.numerator, counts), rows_in(rate.denominator, counts))


def part_and_whole(rate: Rate, counts: Sequence[Sequence[float]]) -> tuple[float, float]:
    """A rate's numerator and denominator in one group's confusion table."""
    return (
        sum(counts[label][selected] for label, selected in rate.numerator),
        sum(counts[label][selected] for label, selected in rate.denominator),
    )


def spread(values: np.ndarray, is_ratio: bool = False) -> np.ndarray:
    """Largest minus smallest along the last axis, or smallest over largest. It needs two values."""
    largest = np.fmax.reduce(values, axis=-1, initial=np.nan)
    smallest = np.fmin.reduce(values, axis=-1, initial=np.nan)
    apart = divide(smallest, largest) if is_ratio else largest - smallest
    defined_values = (~np.isnan(values)).sum(axis=-1)
    return np.where(defined_values >= 2, apart, np.nan)


def gap(definition: Definition, counts: np.ndarray) -> np.ndarray:
    """The widest spread of the definition's rates, among those that can be compared."""
    spreads = [spread(rates(rate, counts), definition.is_ratio) for rate in definition.rates]
    widest: np.ndarray = np.fmax.reduce(spreads)
    return widest
