"""A site's bounded rates as linear functions of its rows' decisions, for the search for prices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenhand.constraints.bounds import Bound, bounds_of, counted_in, judging_ratio, tolerances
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
    given: int  # the decision that the slopes are of: 1 for positive, or else a class


# What a site prices, from the rows that it is to price.
Families = Callable[[SiteData, Rows], list[Family]]


def own_families(site: SiteData, priced: Rows) -> list[Family]:
    return [family for each in priced.groupings for family in families_of(site, priced, each)]


def families_of(site: SiteData, priced: Rows, grouping: Grouping) -> list[Family]:
    """`priced` are the first of the rows that `grouping` has."""
    families = []
    is_member = grouping.codes[: len(priced)] == np.arange(len(grouping.groups))[:, None]
    for name, tolerance in tolerances(site, grouping.name).items():
        # A guarantee has already taken a wider margin.
        has_margin = site.settings.aim == "new-rows" and tolerance == site.settings.fairness[name]
        for bound in bounds_of({name: tolerance}, site.definitions):
            given, (counted, if_not, if_given) = _counting(bound, site, priced.label)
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
                    slopes=shares * (if_given - if_not),
                    intercept=shares @ if_not,
                    rows=rows[groups],
                    given=given,
                )
            )
    return families


def _counting(bound: Bound, site: SiteData, label: np.ndarray) -> tuple[int, np.ndarray]:
    """The one decision that the rate turns on. Then, by row: if it is in the rate's denominator,
    and if it is in the numerator without that decision, and with it."""
    given = min(bound.rate.numerator)[1] if site.classes else 1
    hits = counted_in(bound.rate.numerator, site, label)
    counted = counted_in(bound.rate.denominator, site, label)[given]
    return given, np.array([counted, hits[given - 1], hits[given]])
