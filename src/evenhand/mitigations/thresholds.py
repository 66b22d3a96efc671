"""One threshold for each group, after Hardt, Price and Srebro (2016), without their coin flips.

Constraints hold when every group's rates fall in one window as wide as the tolerance. Once the
window is fixed, each group can take its cheapest threshold inside it alone. So the search is over
windows, placed around the rates that the smallest group can reach.
"""

from itertools import product

import numpy as np

from evenhand.constraints.bounds import tolerances
from evenhand.constraints.operating_point import cuts_between, error_costs, share_leeway
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.fairness.counts import rates
from evenhand.fairness.definitions import DEFINITIONS, Rate

_CUTS = 1000
_ANCHORS = 250
_ROUNDING = 1e-9


def group_offsets(site: SiteData, rows: Rows, logits: np.ndarray, threshold: float) -> np.ndarray:
    """What to add to each joint group's logits."""
    codes = rows.joint.codes
    offsets = np.zeros(len(rows.joint.groups))
    present = np.unique(codes[codes >= 0])
    bounds = [
        (rate, *((tolerance, 0.0) if DEFINITIONS[name].is_ratio else (1.0, tolerance)))
        for name, tolerance in tolerances(site, rows.joint.name).items()
        for rate in DEFINITIONS[name].rates
    ]
    if len(present) < 2 or not bounds:
        return offsets
    compared = [rate for rate, _, _ in bounds]
    scale, slack = np.array([bound[1:] for bound in bounds]).T
    options = [
        _Options(site, logits[codes == g], rows.label[codes == g], threshold, compared)
        for g in present
    ]
    tops = _windows(min(options, key=lambda option: len(option.cuts)), scale, slack)
    choices, misses = zip(*(o.choose(scale * tops - slack, tops) for o in options), strict=True)
    miss = np.sum(misses, axis=0)
    cost = sum(o.cost[choice] for o, choice in zip(options, choices, strict=True))
    if share := site.settings.decision.share:
        flagged = sum(o.flagged[choice] for o, choice in zip(options, choices, strict=True))
        drift = np.abs(flagged - share * (codes >= 0).sum()) - share_leeway(share, len(codes))
        miss += 4 * np.maximum(drift, 0) / len(codes)
    best = np.lexsort([cost, miss])[0]
    offsets[present] = [threshold - o.cuts[c[best]] for o, c in zip(options, choices, strict=True)]
    return offsets


class _Options:
    """The thresholds that one group could take."""

    def __init__(
        self,
        site: SiteData,
        logits: np.ndarray,
        label: np.ndarray,
        threshold: float,
        compared: list[Rate],
    ) -> None:
        cuts, flagged = cuts_between(logits)
        kept = _spaced(len(cuts), _CUTS)
        self.cuts, self.flagged = cuts[kept], flagged[kept]
        ordered = label[np.argsort(-logits, kind="stable")]
        # The slight pull toward the common threshold only breaks ties.
        cost = np.append(0, error_costs(ordered, threshold).cumsum())[self.flagged]
        self.cost = cost + 1e-6 * np.abs(self.cuts - threshold)
        hits = np.append(0, ordered.cumsum())[self.flagged]
        positive = np.stack([self.flagged - hits, hits], axis=-1)
        counts = np.stack([positive[-1] - positive, positive], axis=-1)
        if not site.favours_positive:
            counts = counts[:, ::-1, ::-1]
        self.rates = np.column_stack([rates(rate, counts[:, None])[:, 0] for rate in compared])
        # A rate that no threshold defines is left out. One that a threshold undefines is a miss.
        self._judged = ~np.isnan(self.rates).all(axis=0)

    def choose(self, bottoms: np.ndarray, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each window, the cheapest threshold among those that miss it least, and the miss."""
        miss = np.zeros((len(tops), len(self.cuts)))
        for column in np.flatnonzero(self._judged):
            values = np.nan_to_num(self.rates[:, column], nan=-1)
            outside = np.maximum(values - tops[:, column, None], bottoms[:, column, None] - values)
            miss += np.maximum(outside + _ROUNDING / 4, 0)
        least = miss.min(axis=1)
        return np.where(miss <= least[:, None], self.cost, np.inf).argmin(axis=1), least


def _windows(anchor: _Options, scale: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """The top of each window, by rate."""
    reached = anchor.rates[_spaced(len(anchor.rates), _ANCHORS)]
    sweep = np.linspace(0, 1, len(reached))[:, None]
    lowest = np.where(np.isnan(reached), sweep, reached) + _ROUNDING
    highest = (lowest + slack - 2 * _ROUNDING) / np.maximum(scale, _ROUNDING)
    places = (0, 0.5, 1) if len(scale) <= 2 else (0, 1)
    shifts = np.array(list(product(places, repeat=len(scale))))[:, None]
    return (lowest + shifts * (highest - lowest)).reshape(-1, len(scale))


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
