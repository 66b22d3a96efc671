"""A site's constraints, as functions of how many rows each stratum decides positive.

A stratum is the rows that share a label and every group, so that a constraint cannot tell them
apart. A family is one rate, such as the true positive rate, for each group of one grouping. Its
excess is how far it is past its bound:

    excess = max(0, scale · largest rate − smallest rate − slack)

With classes, such rows have a stratum for each class, whose positives are those given that class.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.constraints.running_maximum import Counters
from evenhand.fairness.counts import divide

# Keeps a gap that equals its tolerance in exact arithmetic from passing it in floating point.
_ROUNDING = 1e-12
# A tolerance below this asks for rates that are equal, which whole rows seldom allow.
_FINEST_TOLERANCE = 0.001
# Up to this many entries, a table of every rate after every flip is the quicker way.
_SMALL_TABLE = 20_000


class SparseSlopes(NamedTuple):
    stratum: np.ndarray
    rate: np.ndarray
    slope: np.ndarray


@dataclass(frozen=True)
class LinearCounts:
    """Each rate's numerator, or each one's denominator: intercept + Σ slope · positives."""

    rate: np.ndarray  # (strata, families): a stratum counts in at most one rate of a family
    slope: np.ndarray  # (strata, families): 1, −1, or 0 where its decisions change nothing
    intercept: np.ndarray  # (rates,): the count if every row is decided negative

    def at(self, positives: np.ndarray) -> np.ndarray:
        added = (positives[:, None] * self.slope).ravel()
        counts: np.ndarray = (
            np.bincount(self.rate.ravel(), added, len(self.intercept)) + self.intercept
        )
        return counts

    def along(self, positives: np.ndarray, strata: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """(flips, rates): the counts after each flip."""
        changes = np.zeros((len(strata), len(self.intercept)))
        flip = np.arange(len(strata))[:, None]
        changes[flip, self.rate[strata]] = signs[:, None] * self.slope[strata]
        counts: np.ndarray = self.at(positives) + changes.cumsum(axis=0)
        return counts

    def nonzero_slopes(self) -> SparseSlopes:
        stratum, family = np.nonzero(self.slope)
        return SparseSlopes(stratum, self.rate[stratum, family], self.slope[stratum, family])


@dataclass(frozen=True)
class Constraints:
    stratum: np.ndarray  # of each row; with classes, the first of its strata
    strata: int
    numerator: LinearCounts
    denominator: LinearCounts
    family: np.ndarray  # of each rate, ascending
    # The rest are by family.
    first_rate: np.ndarray
    scale: np.ndarray
    slack: np.ndarray
    is_error_rate: np.ndarray  # the rate depends on the labels
    weight: np.ndarray | None = None  # of each row, with a mean of 1; None if all count alike
    classes: int = 0
    has_quotas: bool = False  # Some denominators are then not numbers of these rows.

    @cached_property
    def is_linear(self) -> bool:
        """Whether no decision changes a denominator."""
        return not self.denominator.slope.any()

    def positives(self, decided: np.ndarray) -> np.ndarray:
        """By stratum, from whether each row is decided positive, or else from its class."""
        if self.classes:
            return np.bincount(self.stratum + decided, self.weight, self.strata).astype(float)
        return np.bincount(self.stratum, self.weighed(decided), self.strata)

    def between(self, given: int, otherwise: np.ndarray) -> "Constraints":
        """On yes or no decisions: a row is `given` that class, or else its class in `otherwise`."""
        rate, slope = self.numerator.rate, self.numerator.slope
        if_given = slope[given :: self.classes].repeat(self.classes, axis=0)
        numerator = LinearCounts(
            rate, if_given - slope, self.numerator.at(self.positives(otherwise))
        )
        return replace(self, stratum=self.stratum + otherwise, numerator=numerator, classes=0)

    def in_finer_strata(self, stratum: np.ndarray, example: np.ndarray) -> "Constraints":
        """`stratum` is each row's new one, and `example` a row of each."""
        earlier = self.stratum[example]
        numerator, denominator = (
            LinearCounts(each.rate[earlier], each.slope[earlier], each.intercept)
            for each in (self.numerator, self.denominator)
        )
        return replace(
            self, stratum=stratum, strata=len(example), numerator=numerator, denominator=denominator
        )

    def beside(self, other: "Constraints") -> "Constraints":
        """These families and then the other's. The two have the same strata."""
        rates = len(self.family)

        def both(ours: LinearCounts, theirs: LinearCounts) -> LinearCounts:
            return LinearCounts(
                np.hstack([ours.rate, rates + theirs.rate]),
                np.hstack([ours.slope, theirs.slope]),
                np.append(ours.intercept, theirs.intercept),
            )

        return replace(
            self,
            numerator=both(self.numerator, other.numerator),
            denominator=both(self.denominator, other.denominator),
            family=np.append(self.family, len(self.first_rate) + other.family),
            first_rate=np.append(self.first_rate, rates + other.first_rate),
            scale=np.append(self.scale, other.scale),
            slack=np.append(self.slack, other.slack),
            is_error_rate=np.append(self.is_error_rate, other.is_error_rate),
        )

    def weighed(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """`values` are those of `rows`."""
        return values if self.weight is None else values * self.weight[rows]

    def rates(self, positives: np.ndarray) -> np.ndarray:
        if self.is_linear:
            by_rate: np.ndarray = self.numerator.at(positives) / self.denominator.intercept
            return by_rate
        return divide(self.numerator.at(positives), self.denominator.at(positives))

    def excess(self, positives: np.ndarray) -> np.ndarray:
        """By family. A rate that the decisions leave undefined gives the worst, 1."""
        return self.excess_of(self.rates(positives))

    def excess_of(self, rates: np.ndarray) -> np.ndarray:
        return self._excess_between(*self._extremes(rates))

    def past_bounds(self, rates: np.ndarray) -> np.ndarray:
        """By family, like the excess, but negative inside a bound."""
        return self._past_bounds_between(*self._extremes(rates))

    def excess_along(
        self, positives: np.ndarray, strata: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """(flips, families): `excess` after each flip, which adds `signs` to `strata`."""
        if len(strata) * len(self.family) <= _SMALL_TABLE:
            numerators = self.numerator.along(positives, strata, signs)
            if self.is_linear:
                return self.excess_of(numerators / self.denominator.intercept)
            denominators = self.denominator.along(positives, strata, signs)
            return self.excess_of(divide(numerators, denominators))

        largest, smallest = np.zeros((2, len(strata), len(self.first_rate)))
        starts = [(each, each.at(positives)) for each in (self.numerator, self.denominator)]
        for family in range(len(self.first_rate)):
            members = np.flatnonzero(self.family == family)
            counters = Counters(members, changed=self.numerator.rate[strata, family])
            numerators, denominators = (
                counters.values(start, signs * counts.slope[strata, family])
                for counts, start in starts
            )
            rates = divide(numerators, denominators)
            largest[:, family] = counters.largest(rates)
            smallest[:, family] = -counters.largest(-rates)
        return self._excess_between(largest, smallest)

    def give_or_take_a_row(self) -> "Constraints | None":
        """With one row's room where a tolerance leaves next to none. None if none does."""
        one_row = 1 / np.maximum.reduceat(self.denominator.intercept, self.first_rate)
        too_fine = self.slack + (1 - self.scale) < np.minimum(one_row, _FINEST_TOLERANCE)
        if not too_fine.any():
            return None
        return replace(self, slack=np.where(too_fine, one_row, self.slack))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Every ordered pair of rates within a family."""
        same_family = self.family[:, None] == self.family
        np.fill_diagonal(same_family, False)
        higher, lower = np.nonzero(same_family)
        return higher, lower

    def _extremes(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        largest = np.maximum.reduceat(rates, self.first_rate, axis=-1)
        return largest, np.minimum.reduceat(rates, self.first_rate, axis=-1)

    def _past_bounds_between(self, largest: np.ndarray, smallest: np.ndarray) -> np.ndarray:
        past_bound: np.ndarray = self.scale * largest - smallest - self.slack
        return past_bound

    def _excess_between(self, largest: np.ndarray, smallest: np.ndarray) -> np.ndarray:
        past_bound = self._past_bounds_between(largest, smallest)
        is_broken = (past_bound > -_ROUNDING) & (largest > smallest)
        excess = np.where(is_broken, past_bound + _ROUNDING, 0)
        return np.where(np.isnan(largest), 1, excess)
