"""A site's bounded rates as linear functions of its rows' decisions, for the search for prices."""

from dataclasses import dataclass

import numpy as np

from evenhand.constraints.bounds import Bound, bounds_of, judging_ratio, tolerances
from evenhand.dataset.holdings import Grouping, Rows, SiteData
from evenhand.dataset.weights import effective_rows
from evenhand.fairness import aim


@dataclass(frozen=True)
class Family:
    """One bound over one grouping, as linear rates."""

    definition: str
    bound: Bound
    errors_inside: float
    judging_ratio: float
    grouping: Grouping
    groups: np.ndarray  # those that have the rate
    slopes: np.ndarray  # (groups, rows)
    intercept: np.ndarray
    rows: np.ndarray  # each group's effective size


def families_of(site: SiteData, priced: Rows, grouping: Grouping) -> list[Family]:
    """`priced` are the first of the rows that `grouping` has."""
    families = []
    is_member = grouping.codes[: len(priced)] == np.arange(len(grouping.groups))[:, None]
    by_label = (priced.label == site.favours_positive).astype(np.intp)
    for name, tolerance in tolerances(site, grouping.name).items():
        # A guarantee has already taken a wider margin.
        has_margin = site.settings.aim == "new-rows" and tolerance == site.settings.fairness[name]
        for bound in bounds_of({name: tolerance}):
            counted, if_negative, if_positive = _counting(bound, site.favours_positive)[:, by_label]
            weight = priced.counted(needs_label=bound.rate.needs_label)
            weighed = is_member if weight is None else is_member * weight
            totals = weighed @ counted
            groups = np.flatnonzero(totals)
            if len(groups) < 2:
                continue
            shares = weighed[groups] / totals[groups, None]
            rows = totals if weight is None else effective_rows(weighed * counted)
            families.append(
                Family(
                    definition=name,
                    bound=bound,
                    errors_inside=aim.ERRORS_INSIDE * has_margin,
                    judging_ratio=judging_ratio(site, priced, bound.rate) * has_margin,
                    grouping=grouping,
                    groups=groups,
                    slopes=shares * (if_positive - if_negative),
                    intercept=shares @ if_negative,
                    rows=rows[groups],
                )
            )
    return families


def _counting(bound: Bound, favours_positive: bool) -> np.ndarray:
    """By whether a row's label is favourable: if it is in the rate's denominator, and if it is in
    the numerator when decided negative, and when decided positive."""
    rate, labels = bound.rate, (False, True)
    return np.array(
        [
            [(label, True) in rate.denominator for label in labels],
            [(label, not favours_positive) in rate.numerator for label in labels],
            [(label, favours_positive) in rate.numerator for label in labels],
        ],
        float,
    )
