"""Bounds that are narrower than a site's own by the sampling error of its gaps."""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.constraints.bounds import Bound, bounds_of, judging_ratio
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.fairness import aim
from evenhand.fairness.counts import confusion, rates, rows_in

# In standard errors. Whole rows could seldom close a gap further, and it would mean nothing.
_AS_GOOD_AS_NO_GAP = 0.25


class Inside(NamedTuple):
    bounds: list[Bound]
    widest_margin: float
    too_tight: set[str]  # the definitions whose tolerance is less than their margin


def aim_inside(site: SiteData, rows: Rows, positive: np.ndarray) -> Inside:
    """`positive` are decisions that meet the site's own bounds. The two noisiest groups count."""
    favourable, selected = rows.label == site.favours_positive, positive == site.favours_positive
    count = partial(confusion, rows.joint.codes, len(rows.joint.groups), favourable, selected)
    bounds, widest_margin, too_tight = [], 0.0, set()
    for name, tolerance in site.settings.fairness.items():
        for bound in bounds_of({name: tolerance}):
            weight = rows.counted(needs_label=bound.rate.needs_label)
            counts = count(weight)
            sizes = rows_in(bound.rate.denominator, counts)
            if weight is not None:
                sizes = sizes**2 / (rows_in(bound.rate.denominator, count(weight**2)) + 1e-300)
            by_group = rates(bound.rate, counts)[sizes > 0]
            margin = 0.0
            if len(by_group) > 1:
                error = np.sqrt(np.sort(aim.rate_variance(by_group, sizes[sizes > 0]))[-2:].sum())
                room = bound.slack + (1 - bound.scale) * by_group.max()
                if aim.ERRORS_INSIDE * error > room:
                    too_tight.add(name)
                ratio = np.array(judging_ratio(site, rows, bound.rate))
                to_show = float(aim.margin_to_show(error, ratio, room))
                wanted = max(aim.ERRORS_INSIDE * error, to_show)
                margin = max(min(wanted, room - _AS_GOOD_AS_NO_GAP * error), 0)
            bounds.append(bound._replace(slack=bound.slack - margin))
            widest_margin = max(widest_margin, margin)
    return Inside(bounds, widest_margin, too_tight)
