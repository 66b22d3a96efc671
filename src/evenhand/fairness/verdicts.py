"""The interval for a population's gap, and the verdict that follows from it.

A gap is the worst of many pairwise gaps: over groups, a definition's rates, and the sensitive
columns judged apart. Its two ends need different care. The unfair end can be wrong only if the one
truly worst pair's bound is, so it needs no correction however many pairs there are. The fair end is
wrong if any pair's is, so its error is divided among them (Bonferroni).

The unfair end also covers whatever could not be judged. A column, a group or a rate that could not
be compared may differ by any amount, and rows with a blank are taken at their worst.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from evenhand.fairness.counts import rates
from evenhand.fairness.definitions import Definition, Rate
from evenhand.fairness.intervals import pair_bounds, pair_gaps
from evenhand.fairness.tally import Tally
from evenhand.fairness.unjudged import extremes, unjudged_rows

Verdict = Literal["met", "violated", "inconclusive", "undefined"]

VERDICT_BY_ENDS_WITHIN: tuple[Verdict, ...] = ("violated", "inconclusive", "met")

TAIL = 0.025  # at each end of a 95% interval


@dataclass(frozen=True)
class Comparison:
    """One rate across the groups, two or more, in which it is defined."""

    tally: Tally
    rate: Rate
    members: np.ndarray  # positions in `tally.groups`
    rates: np.ndarray
    sizes: np.ndarray
    # [member, member], with NaN on the diagonal.
    gap: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The widest gap that the rows with a blank could make, were there no sampling error.
    worst_case: float

    @property
    def mean_rate(self) -> float:
        return float(self.rates @ self.sizes / self.sizes.sum())


@dataclass(frozen=True)
class LeftOut:
    """A group that has no rows in a rate's denominator."""

    grouping: str
    group: str
    rate: Rate


@dataclass(frozen=True)
class Estimate:
    """The gap and its interval are NaN when there is no gap."""

    definition: Definition
    gap: float
    low: float
    high: float
    comparisons: tuple[Comparison, ...]
    left_out: tuple[LeftOut, ...]
    tallies: tuple[Tally, ...]
    # The sensitive columns in which nothing could be compared.
    unjudged_columns: tuple[str, ...]

    @property
    def partial(self) -> bool:
        """Whether a column, a group or one of the definition's rates could not be compared."""
        return bool(self.unjudged_columns or self.left_out)

    @property
    def worst(self) -> float:
        return self.low if self.definition.is_ratio else self.high

    @property
    def worst_case(self) -> float:
        """The gap, with the rows that have a blank taken at their worst."""
        return worst_of(self.definition, [one.worst_case for one in self.comparisons])

    @property
    def unjudged_rows(self) -> int:
        """The most rows with a blank that any one of the compared rates lacks."""
        return max((unjudged_rows(one.rate, one.tally) for one in self.comparisons), default=0)

    def verdict(self, tolerance: float) -> Verdict:
        return verdict(self.definition, tolerance, self.low, self.high)

    def within(self, grouping: str) -> "Estimate":
        """One grouping's part of this estimate, with the same correction."""
        return _summarise(
            self.definition,
            [one for one in self.tallies if one.name == grouping],
            [one for one in self.comparisons if one.tally.name == grouping],
            [one for one in self.left_out if one.grouping == grouping],
        )


def verdict(definition: Definition, tolerance: float, low: float, high: float) -> Verdict:
    if math.isnan(low):
        return "undefined"
    return VERDICT_BY_ENDS_WITHIN[
        sum(definition.excess(end, tolerance) <= 0 for end in (low, high))
    ]


def estimate(definition: Definition, tallies: Sequence[Tally], tail: float = TAIL) -> Estimate:
    comparable, left_out = [], []
    for tally in tallies:
        for rate in definition.rates:
            values = rates(rate, tally.counts)
            undefined = np.isnan(values)
            left_out += [LeftOut(tally.name, tally.groups[g], rate) for g in undefined.nonzero()[0]]
            members = (~undefined).nonzero()[0]
            if len(members) >= 2 and (values[members].any() or not definition.is_ratio):
                comparable.append((tally, rate, members, values[members]))
    pairs = sum(math.comb(len(members), 2) for _, _, members, _ in comparable)

    comparisons = []
    for tally, rate, members, values in comparable:
        sizes = tally.sizes(rate)[members]
        gap = worst_case = pair_gaps(values, definition.is_ratio)
        best, worst = pair_bounds(values, sizes, tail / pairs, tail, definition.is_ratio)
        if unjudged_rows(rate, tally):
            worst_case, bound = _at_worst(definition, rate, tally, members, tail)
            worst = _least_fair(definition)(worst, bound)
        for matrix in (gap, worst_case, best, worst):
            matrix.flat[:: len(members) + 1] = np.nan
        low, high = (worst, best) if definition.is_ratio else (best, worst)
        widest = worst_of(definition, worst_case)
        comparisons.append(Comparison(tally, rate, members, values, sizes, gap, low, high, widest))
    return _summarise(definition, tallies, comparisons, left_out)


def worst_of(definition: Definition, gaps: ArrayLike) -> float:
    """The least fair of the gaps that are defined, or NaN if none is."""
    return float(_least_fair(definition).reduce(gaps, axis=None, initial=np.nan))


def _least_fair(definition: Definition) -> np.ufunc:
    return np.fmin if definition.is_ratio else np.fmax


def _at_worst(
    definition: Definition, rate: Rate, tally: Tally, members: np.ndarray, tail: float
) -> tuple[np.ndarray, np.ndarray]:
    """[member, member]: the gap and its bound, with one rate at its lowest and one its highest."""
    values, sizes = np.hstack(extremes(rate, tally, members))
    gaps = pair_gaps(values, definition.is_ratio)
    _, bounds = pair_bounds(values, sizes, tail, tail, definition.is_ratio)

    def either_way(matrix: np.ndarray) -> np.ndarray:
        lowest_by_highest = matrix[: len(members), len(members) :]
        return _least_fair(definition)(lowest_by_highest, lowest_by_highest.T)

    return either_way(gaps), either_way(bounds)


def _summarise(
    definition: Definition,
    tallies: Sequence[Tally],
    comparisons: list[Comparison],
    left_out: list[LeftOut],
) -> Estimate:
    compared = {one.tally.name for one in comparisons}
    columns = [one.name for one in tallies if one.name not in compared]
    columns += [name for one in tallies if one.name in compared for name in one.single_valued]
    gap = low = high = math.nan
    if comparisons:
        ends = np.hstack([np.reshape((c.gap, c.low, c.high), (3, -1)) for c in comparisons])
        gap, low, high = _least_fair(definition).reduce(ends, axis=1).tolist()
        if columns or left_out:
            low, high = (0.0, high) if definition.is_ratio else (low, 1.0)
    found = (tuple(comparisons), tuple(left_out), tuple(tallies), tuple(columns))
    return Estimate(definition, gap, low, high, *found)
