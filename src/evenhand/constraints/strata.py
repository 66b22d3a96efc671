"""Builds a site's `Constraints`: sorts its rows into strata, and counts each rate over them."""

from typing import NamedTuple

import numpy as np

from evenhand.constraints.bounds import Bound, bounds_of, tolerances
from evenhand.constraints.excess import Constraints, LinearCounts
from evenhand.dataset.holdings import Grouping, Rows, SiteData
from evenhand.fairness.definitions import SHARE_SELECTED, ConfusionEntry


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
    strata, families = _Strata(rows, site.favours_positive), []
    for grouping in rows.groupings:
        fairness = tolerances(site, grouping.name) if with_margin else site.settings.fairness
        for bound in bounds_of(fairness):
            if family := strata.family(grouping, bound, least_rows):
                families.append(family)
    if not families:
        return None

    rates = np.array([len(family.numerator.intercept) for family in families])
    first_rate = np.cumsum(rates) - rates
    return Constraints(
        stratum=strata.of_row,
        strata=len(strata.sizes),
        numerator=_side_by_side([family.numerator for family in families], first_rate),
        denominator=_side_by_side([family.denominator for family in families], first_rate),
        family=np.repeat(np.arange(len(families)), rates),
        first_rate=first_rate,
        scale=np.array([family.bound.scale for family in families], float),
        slack=np.array([family.bound.slack for family in families], float),
        is_error_rate=np.array([family.bound.rate != SHARE_SELECTED for family in families]),
        weight=rows.weight,
    )


class _Strata:
    def __init__(self, rows: Rows, favours_positive: bool) -> None:
        is_favourable = rows.label == favours_positive
        has_label = np.ones(len(rows), bool) if rows.has_label is None else rows.has_label
        stratum = np.where(has_label, is_favourable, 2)
        for grouping in rows.groupings:
            # Numbering afresh after each grouping leaves out the combinations that have no rows.
            refined = stratum * (len(grouping.groups) + 1) + grouping.codes + 1
            _, example_row, stratum = np.unique(refined, return_index=True, return_inverse=True)
        self.of_row = stratum
        self.sizes = np.bincount(stratum, rows.weight).astype(float)
        self._rows = np.bincount(stratum)
        self._has_label = has_label[example_row]
        self._example_row = example_row
        self._is_favourable = is_favourable[example_row]
        self._favours_positive = favours_positive

    def family(self, grouping: Grouping, bound: Bound, least_rows: int) -> _Family | None:
        """None unless two groups have a rate."""
        group = grouping.codes[self._example_row]
        if bound.rate.needs_label:
            group = np.where(self._has_label, group, -1)
        may_be_counted = self._rows * np.maximum(*self._is_counted(bound.rate.denominator))
        most_rows = np.bincount(group + 1, may_be_counted, len(grouping.groups) + 1)[1:]
        has_rate = most_rows >= least_rows
        if has_rate.sum() < 2:
            return None
        numerator = self._counts(bound.rate.numerator, group, has_rate)
        return _Family(bound, numerator, self._counts(bound.rate.denominator, group, has_rate))

    def _is_counted(self, entries: frozenset[ConfusionEntry]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each stratum's rows are in these entries if decided negative, and if positive."""

        def if_decided(positive: bool) -> np.ndarray:
            selected = positive == self._favours_positive
            by_label = (True, selected) in entries, (False, selected) in entries
            return np.where(self._is_favourable, *by_label).astype(float)

        return if_decided(False), if_decided(True)

    def _counts(
        self, entries: frozenset[ConfusionEntry], group: np.ndarray, has_rate: np.ndarray
    ) -> LinearCounts:
        is_in_a_rate = np.append(has_rate, False)[group]  # No group is -1.
        if_negative, if_positive = self._is_counted(entries) * is_in_a_rate
        rate = np.maximum(has_rate.cumsum()[group] - 1, 0)
        intercept = np.bincount(rate, self.sizes * if_negative, has_rate.sum())
        return LinearCounts(rate[:, None], (if_positive - if_negative)[:, None], intercept)


def _side_by_side(families: list[LinearCounts], first_rate: np.ndarray) -> LinearCounts:
    return LinearCounts(
        rate=np.hstack([family.rate for family in families]) + first_rate,
        slope=np.hstack([family.slope for family in families]),
        intercept=np.hstack([family.intercept for family in families]),
    )
