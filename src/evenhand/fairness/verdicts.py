"""The interval for a population's gap, and the verdict that follows from it.

A gap is the worst of many pairwise gaps: over groups, a definition's rates, and the sensitive
columns judged apart. Its two ends need different care. The unfair end can be wrong only if the one
truly worst pair's bound is, so it needs no correction however many pairs there are. The fair end is
wrong if any pair's is, so its error is divided among them (Bonferroni).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.fairness.counts import rates
from evenhand.fairness.definitions import Definition, Rate
from evenhand.fairness.intervals import pair_bounds, pair_gaps
from evenhand.fairness.tally import Tally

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
    # Groupings in which only one of the definition's two rates could be compared.
    partial: tuple[str, ...]

    @property
    def worst(self) -> float:
        return self.low if self.definition.is_ratio else self.high

    def verdict(self, tolerance: float) -> Verdict:
        return verdict(self.definition, tolerance, self.low, self.high)

    def within(self, grouping: str) -> "Estimate":
        """One grouping's part of this estimate, with the same correction."""
        return _summarise(
            self.definition,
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
        gap = pair_gaps(values, definition.is_ratio)
        best, worst = pair_bounds(values, sizes, tail / pairs, tail, definition.is_ratio)
        for matrix in (gap, best, worst):
            matrix.flat[:: len(members) + 1] = np.nan
        low, high = (worst, best) if definition.is_ratio else (best, worst)
        comparisons.append(Comparison(tally, rate, members, values, sizes, gap, low, high))
    return _summarise(definition, comparisons, left_out)


def _summarise(
    definition: Definition, comparisons: list[Comparison], left_out: list[LeftOut]
) -> Estimate:
    gap = low = high = math.nan
    if comparisons:
        least_fair = np.fmin if definition.is_ratio else np.fmax
        ends = np.hstack([np.reshape((c.gap, c.low, c.high), (3, -1)) for c in comparisons])
        gap, low, high = least_fair.reduce(ends, axis=1).tolist()
    names = [one.tally.name for one in comparisons]
    partial = tuple(name for name in names if names.count(name) < len(definition.rates))
    if partial:
        high = 1.0  # The rate that could not be compared may differ by any amount.
    return Estimate(definition, gap, low, high, tuple(comparisons), tuple(left_out), partial)
