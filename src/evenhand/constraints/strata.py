"""Builds a site's `Constraints`: sorts its rows into strata, and counts each rate over them."""

from typing import NamedTuple

import numpy as np

from evenhand.constraints.bounds import Bound, as_entered, bounds_of, counted_in, tolerances
from evenhand.constraints.excess import Constraints, LinearCounts
from evenhand.dataset.holdings import Grouping, Rows, SiteData
from evenhand.fairness.definitions import ConfusionEntry

SIZEABLE = 10  # rows; a rate of fewer moves by more than a tenth with each decision


class _Family(NamedTuple):
    bound: Bound
    numerator: LinearCounts
    denominator: LinearCounts


def constraints_of(
    site: SiteData, rows: Rows, *, with_margin: bool = True, least_rows: int = 1
) -> Constraints | None:
    """Over the rates that rest on `least_rows` or more. None when there is nothing to compare."""
    if not site.settings.fairness or not rows.groupings:
        return None
    strata, families = _Strata(site, rows), []
    for grouping in rows.groupings:
        fairness = tolerances(site, grouping.name) if with_margin else site.settings.fairness
        for bound in bounds_of(fairness, site.definitions):
            if family := strata.family(grouping, bound, least_rows):
                families.append(family)
    if not families:
        return None

    rates = np.array([len(family.numerator.intercept) for family in families])
    first_rate, each = np.cumsum(rates) - rates, len(site.classes) or 1
    return Constraints(
        stratum=strata.of_row * each,
        strata=len(strata.sizes) * each,
        numerator=_side_by_side([family.numerator for family in families], first_rate),
        denominator=_side_by_side([family.denominator for family in families], first_rate),
        family=np.repeat(np.arange(len(families)), rates),
        first_rate=first_rate,
        scale=np.array([family.bound.scale for family in families], float),
        slack=np.array([family.bound.slack for family in families], float),
        is_error_rate=np.array([family.bound.rate.needs_label for family in families]),
        weight=rows.weight,
        classes=len(site.classes),
    )


class _Strata:
    def __init__(self, site: SiteData, rows: Rows) -> None:
        has_label = np.ones(len(rows), bool) if rows.has_label is None else rows.has_label
        stratum = np.where(has_label, as_entered(site, rows.label), 2)
        for grouping in rows.groupings:
            # Numbering afresh after each grouping leaves out the combinations that have no rows.
            refined = stratum * (len(grouping.groups) + 1) + grouping.codes + 1
            _, example_row, stratum = np.unique(refined, return_index=True, return_inverse=True)
        self.of_row = stratum
        self.sizes = np.bincount(stratum, rows.weight).astype(float)
        self._rows = np.bincount(stratum)
        self._has_label = has_label[example_row]
        self._example_row = example_row
        self._site, self._label = site, rows.label[example_row]

    def family(self, grouping: Grouping, bound: Bound, least_rows: int) -> _Family | None:
        """None unless two groups have a rate."""
        group = grouping.codes[self._example_row]
        if bound.rate.needs_label:
            group = np.where(self._has_label, group, -1)
        may_be_counted = self._rows * self._is_counted(bound.rate.denominator).max(axis=0)
        most_rows = np.bincount(group + 1, may_be_counted, len(grouping.groups) + 1)[1:]
        has_rate = most_rows >= least_rows
        if has_rate.sum() < 2:
            return None
        numerator = self._counts(bound.rate.numerator, group, has_rate)
        return _Family(bound, numerator, self._counts(bound.rate.denominator, group, has_rate))

    def _is_counted(self, entries: frozenset[ConfusionEntry]) -> np.ndarray:
        return counted_in(entries, self._site, self._label)

    def _counts(
        self, entries: frozenset[ConfusionEntry], group: np.ndarray, has_rate: np.ndarray
    ) -> LinearCounts:
        is_in_a_rate = np.append(has_rate, False)[group]  # No group is -1.
        counted = self._is_counted(entries) * is_in_a_rate
        rate = np.maximum(has_rate.cumsum()[group] - 1, 0)
        # With classes, no decision is the negative one. The intercept is what every class counts.
        base, by_decision = (
            (counted.min(axis=0), counted) if self._site.classes else (counted[0], counted[1:])
        )
        intercept = np.bincount(rate, self.sizes * base, has_rate.sum())
        slope = (by_decision - base).T.reshape(-1, 1)
        return LinearCounts(rate.repeat(len(by_decision))[:, None], slope, intercept)


def _side_by_side(families: list[LinearCounts], first_rate: np.ndarray) -> LinearCounts:
    return LinearCounts(
        rate=np.hstack([family.rate for family in families]) + first_rate,
        slope=np.hstack([family.slope for family in families]),
        intercept=np.hstack([family.intercept for family in families]),
    )
