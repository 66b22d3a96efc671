"""The rates that the federation bounds: one for each kind of rate and each group of any site.

A hit is a row in a rate's numerator. Hits and sizes add up over sites, so sums give every rate.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.groups import grouping_of, labels_of
from evenhand.across_sites.outcome import SharedBound
from evenhand.constraints.bounds import Bound, bounds_of, counted_in
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.fairness.counts import divide, spread
from evenhand.fairness.definitions import DEFINITIONS, Rate

_ROUNDING = 1e-12


class Family(NamedTuple):
    """One bound over one grouping."""

    definition: str
    bound: Bound
    members: np.ndarray  # the places of its rates


class SharedRates:
    """Every party lays them out alike: by kind, and then in the order of the groups' labels."""

    def __init__(self, tolerances: Mapping[str, float], groups: Sequence[str]) -> None:
        self.tolerances, self.groups = dict(tolerances), list(groups)
        names = sorted(tolerances)
        self.kinds = list(dict.fromkeys(rate for name in names for rate in DEFINITIONS[name].rates))
        groupings = [
            np.array(list(places))
            for _, places in groupby(range(len(groups)), lambda at: grouping_of(groups[at]))
        ]
        self.families = [
            Family(name, bound, self.first_of(bound.rate) + places)
            for name in names
            for bound in bounds_of({name: tolerances[name]})
            for places in groupings
        ]

    def __len__(self) -> int:
        return len(self.kinds) * len(self.groups)

    def first_of(self, kind: Rate) -> int:
        return self.kinds.index(kind) * len(self.groups)

    def taken_from(self, other: "SharedRates", by_rate: np.ndarray) -> np.ndarray:
        """Numbers for the rates of some of these groups, with 0 for the other groups."""
        table = np.zeros((len(self.kinds), len(self.groups)))
        places = np.searchsorted(np.array(self.groups, str), np.array(other.groups, str))
        table[:, places] = np.reshape(by_rate, (len(self.kinds), len(other.groups)))
        return table.ravel()

    def standing(self, hits: np.ndarray, sizes: np.ndarray) -> tuple[SharedBound, ...]:
        """A rate whose size is 0 is left out."""
        rates, bounds = divide(hits, sizes), []
        for name, tolerance in self.tolerances.items():
            definition = DEFINITIONS[name]
            own = (family for family in self.families if family.definition == name)
            spreads = [float(spread(rates[family.members], definition.is_ratio)) for family in own]
            worst = min if definition.is_ratio else max
            gap = worst((each for each in spreads if not np.isnan(each)), default=None)
            holds = gap is not None and definition.excess(gap, tolerance) <= _ROUNDING
            bounds.append(SharedBound(name, tolerance, gap, holds))
        return tuple(bounds)


class Column(NamedTuple):
    """How one site's rows count in one kind of rate under one grouping."""

    grouping: int  # its place in `Rows.groupings`
    places: np.ndarray  # of the rate of each of the site's groups
    slope_by_label: np.ndarray  # the slope of a negative row, and of a positive one
    may_count: np.ndarray  # by row, like the rest: it has a label, or needs none
    rate: np.ndarray  # Where the row is in none, the rest are 0.
    counted: np.ndarray
    if_negative: np.ndarray  # 1 if it is a hit when decided negative
    slope: np.ndarray  # what deciding it positive adds to that


class SiteRates:
    """One site's part in the federation's rates."""

    def __init__(self, rates: SharedRates, site: SiteData, rows: Rows) -> None:
        self.count = len(rates)
        self.weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        self.columns = []
        label, labels = rows.label.astype(np.intp), np.array([False, True])
        place_of = {group: place for place, group in enumerate(rates.groups)}
        for at, grouping in enumerate(rows.groupings):
            groups = np.array([place_of[each] for each in labels_of(site, grouping)], np.intp)
            for kind in rates.kinds if len(groups) else ():
                may_count = np.ones(len(rows), bool)
                if kind.needs_label and rows.has_label is not None:
                    may_count = rows.has_label
                is_counted = counted_in(kind.denominator, site, labels)[0] > 0
                counted = may_count & is_counted[label] & (grouping.codes >= 0)
                if_negative, if_positive = counted_in(kind.numerator, site, labels)
                slope, places = if_positive - if_negative, rates.first_of(kind) + groups
                by_row = counted, counted * if_negative[label], counted * slope[label]
                self.columns.append(
                    Column(at, places, slope, may_count, places[grouping.codes], *by_row)
                )

    def sizes(self, power: int = 1) -> np.ndarray:
        """The sum of the weights, or of a power of them."""
        return self._totals([each.counted * self.weight**power for each in self.columns])

    def hits(self, positive: np.ndarray) -> np.ndarray:
        """`positive` may be a chance, and may be of the first rows alone."""
        weight = self.weight[: len(positive)]
        if_negative = [each.if_negative[: len(weight)] * weight for each in self.columns]
        hits: np.ndarray = self._totals(if_negative) + self.gained(positive)
        return hits

    def gained(self, positive: np.ndarray) -> np.ndarray:
        """Over the hits if every row were decided negative."""
        weighed = positive * self.weight[: len(positive)]
        return self._totals([each.slope[: len(weighed)] * weighed for each in self.columns])

    def _totals(self, by_column: list[np.ndarray]) -> np.ndarray:
        totals = np.zeros(self.count)
        for column, by_row in zip(self.columns, by_column, strict=True):
            totals += np.bincount(column.rate[: len(by_row)], by_row, self.count)
        return totals
