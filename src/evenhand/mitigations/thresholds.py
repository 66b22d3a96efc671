"""One threshold for each group, after Hardt, Price and Srebro (2016), without their coin flips.

The constraints hold when every group's rates fall in one window as wide as the tolerance. Once the
window is fixed, each group can take its cheapest threshold inside it alone. So the search is over
windows, placed around the rates that the group with the fewest thresholds can reach.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from evenhand.constraints.bounds import Bound, bounds_of, tolerances
from evenhand.constraints.narrowing import aim_inside
from evenhand.constraints.operating_point import Cuts, cuts_between, error_costs, share_excess
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.fairness import aim
from evenhand.fairness.counts import rates
from evenhand.mitigations.base import Mitigation, Repaired
from evenhand.models.fitted import FittedModel

# These two bound the time at a large site, at a resolution of 0.1% and 0.4% of a group's rows.
_MOST_THRESHOLDS = 1000
_MOST_ANCHORS = 250
_ROUNDING = 1e-9  # keeps rates inside their window in floating point
_TIE_BREAK = 1e-6  # Of two thresholds that cost the same, the one nearer the site's own wins.


class Thresholds(Mitigation[None]):
    meets_tolerance = True
    needs_linear = False
    reads_group = True

    def repair(self, position: int, fitted: FittedModel, *, may_move_weights: bool) -> Repaired:
        problem = self.problem.steered
        if (aimed := problem.to_repair(position)) is None:
            return Repaired(fitted)
        site, rows = problem.sites.sites[position], problem.sites.rows[position]
        logits, judged = aimed.logits(fitted), problem.as_judged(position, aimed)

        def under(bounds: list[Bound] | None) -> FittedModel:
            offsets = group_offsets(site, rows, logits, fitted.threshold, bounds)
            return fitted.with_logit_offsets(rows.joint.groups, offsets)

        closest = under(None)
        if not judged.holds(closest):
            return Repaired.falling_short(closest)
        if site.settings.aim != "new-rows" or site.guarantee:
            return Repaired(closest)

        inside = aim_inside(site, rows, aimed.logits(closest) > closest.threshold)
        warnings = (aim.too_tight(inside.too_tight),) if inside.too_tight else ()
        narrower = under(inside.bounds)
        # One threshold may have no way to equalise two rates, but to decide everyone alike.
        labelled = len(rows) if aimed.weight is None else aimed.weight.sum()
        affordable = aim.HIGHEST_PRICE * inside.widest_margin * labelled
        if judged.holds(narrower) and aimed.cost(narrower) - aimed.cost(closest) <= affordable:
            return Repaired(narrower, warnings)
        return Repaired(closest, warnings or (aim.OUT_OF_REACH,))


class _Options(NamedTuple):
    """The thresholds that one group could take."""

    threshold: np.ndarray
    flagged: np.ndarray
    cost: np.ndarray
    rates: np.ndarray  # (thresholds, bounds)


class _Windows(NamedTuple):
    bottom: np.ndarray  # (windows, bounds), like the next
    top: np.ndarray


def group_offsets(
    site: SiteData,
    rows: Rows,
    logits: np.ndarray,
    threshold: float,
    bounds: list[Bound] | None = None,
) -> np.ndarray:
    """What to add to each joint group's logits, so that the site's threshold acts as its own."""
    codes, offsets = rows.joint.codes, np.zeros(len(rows.joint.groups))
    present = np.unique(codes[codes >= 0])
    bounds = bounds or bounds_of(tolerances(site, rows.joint.name))
    if len(present) < 2 or not bounds:
        return offsets

    by_group = [
        _options(logits[codes == group], rows.take(codes == group), threshold, site, bounds)
        for group in present
    ]
    windows = _windows(min(by_group, key=lambda options: len(options.threshold)), bounds)
    excess, cost, flagged = np.zeros((3, len(windows.top)))
    thresholds = []
    for options in by_group:
        chosen, miss = _choose(options, windows)
        excess += miss
        cost += options.cost[chosen]
        flagged += options.flagged[chosen]
        thresholds.append(options.threshold[chosen])
    if share := site.settings.decision.share:
        weight = (codes >= 0) * _or_ones(rows.weight, rows)
        # The share is of the labelled rows. Among others, keep what the threshold flags.
        wanted = share * weight.sum() if rows.has_label is None else weight @ (logits > threshold)
        excess += share_excess(flagged - wanted, share, len(codes))

    best = np.lexsort([cost, excess])[0]  # the cheapest of those with the least excess
    offsets[present] = threshold - np.array(thresholds)[:, best]
    return offsets


def _options(
    logits: np.ndarray, rows: Rows, threshold: float, site: SiteData, bounds: list[Bound]
) -> _Options:
    cuts = cuts_between(logits)
    kept = _evenly_spaced(len(cuts.thresholds), _MOST_THRESHOLDS)
    cuts = Cuts(cuts.thresholds[kept], cuts.flagged[kept])

    weight = _or_ones(rows.weight, rows)
    label = rows.label
    if rows.has_label is not None:  # A row with no label costs what its score expects.
        label = np.where(rows.has_label, label, expit(logits))
    by_row = [weight, error_costs(label, threshold, rows.weight)]
    for bound in bounds:
        counted = _or_ones(rows.counted(needs_label=bound.rate.needs_label), rows)
        by_row += [counted * ~rows.label, counted * rows.label]
    flagged, cost, *by_bound_and_label = cuts.totals(logits, np.column_stack(by_row)).T

    by_label = np.reshape(by_bound_and_label, (len(bounds), 2, -1)).mT  # [bound, cut, label]
    confusion = np.stack([by_label[:, -1:] - by_label, by_label], axis=-1)  # The last flags all.
    if not site.favours_positive:
        confusion = confusion[..., ::-1, ::-1]
    return _Options(
        cuts.thresholds,
        flagged,
        cost + _TIE_BREAK * np.abs(cuts.thresholds - threshold),
        np.column_stack([rates(b.rate, own) for b, own in zip(bounds, confusion, strict=True)]),
    )


def _or_ones(weight: np.ndarray | None, rows: Rows) -> np.ndarray:
    return np.ones(len(rows)) if weight is None else weight


def _windows(anchor: _Options, bounds: list[Bound]) -> _Windows:
    """Around each of the anchor's rates, the windows that have it at an end or in the middle."""
    scale = np.array([bound.scale for bound in bounds])
    slack = np.array([bound.slack for bound in bounds])
    reached = anchor.rates[_evenly_spaced(len(anchor.rates), _MOST_ANCHORS)]
    if_undefined = np.linspace(0, 1, len(reached))[:, None]
    lowest_top = np.where(np.isnan(reached), if_undefined, reached) + _ROUNDING
    highest_top = (lowest_top + slack - 2 * _ROUNDING) / np.maximum(scale, _ROUNDING)
    # Every combination is tried, so many bounds must do without the middle.
    places = (0, 0.5, 1) if len(bounds) <= 2 else (0, 1)
    combinations = np.array(list(product(places, repeat=len(bounds))))[:, None]
    top = (lowest_top + combinations * (highest_top - lowest_top)).reshape(-1, len(bounds))
    return _Windows(bottom=scale * top - slack, top=top)


def _choose(options: _Options, windows: _Windows) -> tuple[np.ndarray, np.ndarray]:
    """For each window, the cheapest threshold among those that miss it least, and that miss."""
    miss = np.zeros((len(windows.top), len(options.threshold)))
    for bound, by_threshold in enumerate(options.rates.T):
        if np.isnan(by_threshold).all():
            continue  # The group never has this rate, so it is not compared.
        rate = np.nan_to_num(by_threshold, nan=-1)  # To leave a rate undefined is a miss.
        above, below = rate - windows.top[:, bound, None], windows.bottom[:, bound, None] - rate
        miss += np.maximum(np.maximum(above, below) + _ROUNDING / 4, 0)
    least = miss.min(axis=1)
    return np.where(miss <= least[:, None], options.cost, np.inf).argmin(axis=1), least


def _evenly_spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


MITIGATION = Thresholds
