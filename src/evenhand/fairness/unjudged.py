"""How far rows that lack a group, a label or a decision could move each group's rate.

Nothing says that such rows are like the others: a log may leave every refusal blank. So each is
taken at its worst, which gives Manski's bounds. For a rate of h hits in n rows, where a of the
incomplete rows could be hits and b could be misses:

h / (n + b) ≤ rate ≤ (h + a) / (n + a)
"""

from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import divide, indicator, rows_in
from evenhand.fairness.definitions import ConfusionEntry, Rate
from evenhand.fairness.tally import Tally


class Extreme(NamedTuple):
    rates: np.ndarray
    sizes: np.ndarray


def unjudged_rows(rate: Rate, tally: Tally) -> int:
    """How many rows may belong to this rate, and are not counted in it."""
    incomplete = tally.unweighted.incomplete
    return 0 if incomplete is None else int(_could_be_in(rate.denominator, incomplete).sum())


def extremes(rate: Rate, tally: Tally, members: np.ndarray) -> tuple[Extreme, Extreme]:
    """The rates of the groups at positions `members`: at their lowest, and at their highest."""
    hits = rows_in(rate.numerator, tally.counts)[members]
    total = rows_in(rate.denominator, tally.counts)[members]
    sizes = tally.sizes(rate)[members]

    def possible(entries: frozenset[ConfusionEntry], counted: Tally) -> np.ndarray:
        assert counted.incomplete is not None
        rows = _could_be_in(entries, counted.incomplete)
        in_member_or_no_group: np.ndarray = rows[members] + rows[-1]
        return in_member_or_no_group

    def adding(entries: frozenset[ConfusionEntry], are_hits: bool) -> Extreme:
        more = possible(entries, tally)
        # The added rows are taken to share units as much as the counted ones do, but they may
        # weigh more.
        each = total / sizes
        each_added = np.fmax(each, divide(more, possible(entries, tally.unweighted)))
        size = (total + more) ** 2 / (total * each + more * each_added)
        return Extreme((hits + more * are_hits) / (total + more), size)

    return adding(rate.denominator - rate.numerator, False), adding(rate.numerator, True)


def _could_be_in(entries: frozenset[ConfusionEntry], incomplete: np.ndarray) -> np.ndarray:
    """The rows of each group, and last those of no known group, that may lie in these entries."""
    classes = incomplete.shape[-1] - 1
    # What a label or a decision could be, by its position in `Tally.incomplete`.
    could_be = np.vstack([np.eye(classes), np.ones(classes)])
    is_possible = could_be @ indicator(entries, classes).reshape(classes, classes) @ could_be.T > 0
    rows: np.ndarray = (incomplete * is_possible).sum(axis=(1, 2))
    return rows
