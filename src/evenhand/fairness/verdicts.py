"""The interval for a population's gap, and the verdict that follows from it.

A gap is the worst of many pairwise gaps: over groups, a definition's rates, and the sensitive
columns judged apart. Its two ends need different care. The unfair end can be wrong only if the one
truly worst pair's bound is, so it needs no correction however many pairs there are. The fair end is
wrong if any pair's is, so its error is divided among them (Bonferroni).

The unfair end also covers whatever could not be judged. A column, a group or a rate that could not
be compared may differ by any amount, and rows with a blank are taken at their worst.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evenhand.fairness.counts import rates
from evenhand.fairness.definitions import Definition, Rate
from evenhand.fairness.intervals import pair_bounds, pair_gaps
from evenhand.fairness.tally import Tally
from evenhand.fairness.unjudged import extremes, unjudged_rows

Verdict = Literal["met", "violated", "inconclusive", "undefined"]

# Most in need of attention first.
VERDICTS: tuple[Verdict, ...] = ("violated", "undefined", "inconclusive", "met")
# By how many of an interval's two ends are within the tolerance.
VERDICT_BY_ENDS_WITHIN: tuple[Verdict, ...] = ("violated", "inconclusive", "met")

TAIL = 0.025  # at each end of a 95% interval


@dataclass(frozen=True)
class Comparison:
    """One rate across the groups, two or more, in which it is defined."""

    tally: Tally
    rate: Rate
    members: np.ndarray  # those groups' positions in `tally.groups`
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

    def group(self, member: int) -> str:
        return self.tally.groups[int(self.members[member])]


@dataclass(frozen=True)
class LeftOut:
    """A group that has no rows in the denominator of the rate with this name."""

    grouping: str
    group: str
    rate: str


@dataclass(frozen=True)
class Estimate:
    """One definition's gap and its interval. They are NaN when nothing could be compared."""

    definition: Definition
    gap: float
    low: float
    high: float
    comparisons: tuple[Comparison, ...]
    left_out: tuple[LeftOut, ...]
    tallies: tuple[Tally, ...]
    # The sensitive columns in which nothing could be compared.
    unjudged_columns: tuple[str, ...]
    # By name, the sets of these rows that show a violation when they are judged alone.
    violated_on: Mapping[str, "Estimate"] = field(default_factory=dict)
    disputed: bool = False  # the unfair end is one of theirs, and would otherwise have been `met`

    @property
    def partial(self) -> bool:
        """Whether a column, a group or one of the definition's rates could not be compared."""
        return bool(self.unjudged_columns or self.left_out)

    @property
    def worst(self) -> float:
        """The interval's unfair end."""
        return self.low if self.definition.is_ratio else self.high

    @property
    def worst_case(self) -> float:
        """The gap, with the rows that have a blank taken at their worst."""
        return worst_of(self.definition, [compared.worst_case for compared in self.comparisons])

    @property
    def unjudged_rows(self) -> int:
        """The most rows with a blank that any one of the compared rates lacks."""
        rows = (unjudged_rows(compared.rate, compared.tally) for compared in self.comparisons)
        return max(rows, default=0)

    def verdict(self, tolerance: float) -> Verdict:
        by_interval = verdict(self.definition, tolerance, self.low, self.high)
        # The loosest tolerance admits even the worst gap, which stands for what was not compared.
        return "inconclusive" if by_interval == "met" and self.partial else by_interval

    def heeding(self, parts: Mapping[str, "Estimate"], tolerance: float) -> "Estimate":
        """This estimate, which is not `met` if any of these parts of its rows is `violated`."""
        violated = {
            name: one for name, one in parts.items() if one.verdict(tolerance) == "violated"
        }
        heeded = replace(self, violated_on=violated)
        if not violated or self.verdict(tolerance) != "met":
            return heeded
        return heeded._no_fairer_than(list(violated.values()))

    def within(self, grouping: str) -> "Estimate":
        """One grouping's part of this estimate, with the whole's Bonferroni correction."""
        part = _summarise(
            self.definition,
            [tally for tally in self.tallies if tally.name == grouping],
            [compared for compared in self.comparisons if compared.tally.name == grouping],
            [group for group in self.left_out if group.grouping == grouping],
        )
        if not self.disputed:
            return part
        return part._no_fairer_than([one.within(grouping) for one in self.violated_on.values()])

    def _no_fairer_than(self, others: Sequence["Estimate"]) -> "Estimate":
        worst = worst_of(self.definition, [one.worst for one in (self, *others)])
        if self.definition.is_ratio:
            return replace(self, low=worst, disputed=True)
        return replace(self, high=worst, disputed=True)


class _DefinedRates(NamedTuple):
    """The measured part of a `Comparison`. Its bounds wait until all pairs have been counted."""

    tally: Tally
    rate: Rate
    members: np.ndarray
    rates: np.ndarray


def verdict(definition: Definition, tolerance: float, low: float, high: float) -> Verdict:
    if math.isnan(low):
        return "undefined"
    ends_within = sum(definition.excess(end, tolerance) <= 0 for end in (low, high))
    return VERDICT_BY_ENDS_WITHIN[ends_within]


def estimate(definition: Definition, tallies: Sequence[Tally], tail: float = TAIL) -> Estimate:
    """The gap over all of `tallies`, in an interval whose each end is wrong with chance `tail`."""
    comparable: list[_DefinedRates] = []
    left_out: list[LeftOut] = []
    for tally in tallies:
        for rate in definition.rates:
            values = rates(rate, tally.counts)
            undefined = np.isnan(values)
            for position in undefined.nonzero()[0]:
                left_out.append(LeftOut(tally.name, tally.groups[position], rate.name))
            members = (~undefined).nonzero()[0]
            is_zero_over_zero = definition.is_ratio and not values[members].any()
            if len(members) >= 2 and not is_zero_over_zero:
                comparable.append(_DefinedRates(tally, rate, members, values[members]))
    pairs = sum(math.comb(len(defined.members), 2) for defined in comparable)
    comparisons = [_compare(definition, defined, tail / pairs, tail) for defined in comparable]
    return _summarise(definition, tallies, comparisons, left_out)


def worst_of(definition: Definition, gaps: ArrayLike) -> float:
    """The least fair of the gaps that are defined, or NaN if none is."""
    return float(_least_fair(definition).reduce(gaps, axis=None, initial=np.nan))


def _least_fair(definition: Definition) -> np.ufunc:
    return np.fmin if definition.is_ratio else np.fmax


def _compare(
    definition: Definition, defined: _DefinedRates, best_tail: float, worst_tail: float
) -> Comparison:
    tally, rate, members, values = defined
    sizes = tally.sizes(rate)[members]
    gap = worst_case = pair_gaps(values, definition.is_ratio)
    best, worst = pair_bounds(values, sizes, best_tail, worst_tail, definition.is_ratio)
    if unjudged_rows(rate, tally):
        worst_case, its_bound = _with_blanks_at_worst(definition, defined, worst_tail)
        worst = _least_fair(definition)(worst, its_bound)
    for matrix in (gap, worst_case, best, worst):
        np.fill_diagonal(matrix, np.nan)
    low, high = (worst, best) if definition.is_ratio else (best, worst)
    widest = worst_of(definition, worst_case)
    return Comparison(tally, rate, members, values, sizes, gap, low, high, widest)


def _with_blanks_at_worst(
    definition: Definition, defined: _DefinedRates, tail: float
) -> tuple[np.ndarray, np.ndarray]:
    """[member, member]: the gap and its bound, with one rate at its lowest and one its highest."""
    lowest, highest = extremes(defined.rate, defined.tally, defined.members)
    values = np.concatenate([lowest.rates, highest.rates])
    sizes = np.concatenate([lowest.sizes, highest.sizes])
    gaps = pair_gaps(values, definition.is_ratio)
    _, bounds = pair_bounds(values, sizes, tail, tail, definition.is_ratio)
    count = len(defined.members)

    def either_way(matrix: np.ndarray) -> np.ndarray:
        lowest_by_highest = matrix[:count, count:]
        worse: np.ndarray = _least_fair(definition)(lowest_by_highest, lowest_by_highest.T)
        return worse

    return either_way(gaps), either_way(bounds)


def _summarise(
    definition: Definition,
    tallies: Sequence[Tally],
    comparisons: list[Comparison],
    left_out: list[LeftOut],
) -> Estimate:
    judged = {compared.tally.name for compared in comparisons}
    unjudged_columns = [tally.name for tally in tallies if tally.name not in judged]
    for tally in tallies:
        if tally.name in judged:
            unjudged_columns += tally.single_valued

    gap = low = high = math.nan
    if comparisons:
        by_pair = np.hstack(
            [np.reshape((pairs.gap, pairs.low, pairs.high), (3, -1)) for pairs in comparisons]
        )
        gap, low, high = _least_fair(definition).reduce(by_pair, axis=1).tolist()
        if unjudged_columns or left_out:
            # What could not be compared may differ by any amount.
            low, high = (0.0, high) if definition.is_ratio else (low, 1.0)
    return Estimate(
        definition,
        gap,
        low,
        high,
        tuple(comparisons),
        tuple(left_out),
        tuple(tallies),
        tuple(unjudged_columns),
    )
