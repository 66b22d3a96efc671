"""Where a site cuts its logits into decisions."""

from typing import NamedTuple

import numpy as np

from evenhand.dataset.holdings import Rows, SiteData

_DISTINCT = 1e-6  # Logits closer than this are one value, which no threshold should split.
# With `decision.share`, a search may miss the number to flag by one row and this part of the
# smaller side, for a constraint's sake.
_SHARE_LEEWAY = 0.02
# Further rows count this many times an equal excess, so that a search keeps to the share first.
_SHARE_PRIORITY = 4


class Cuts(NamedTuple):
    thresholds: np.ndarray  # descending
    flagged: np.ndarray  # how many rows each decides positive

    def totals(self, logits: np.ndarray, by_row: np.ndarray) -> np.ndarray:
        """For each cut of these logits, the sum of [row, ...] over the rows that it flags."""
        ranked = by_row[np.argsort(-logits, kind="stable")]
        totals: np.ndarray = np.insert(ranked.cumsum(axis=0), 0, 0, axis=0)[self.flagged]
        return totals


def fixed_threshold(site: SiteData) -> float:
    """A row is worth flagging once its odds pass 1 / cost_ratio."""
    return -float(np.log(site.settings.decision.cost_ratio or 1))


def threshold(site: SiteData, rows: Rows, logits: np.ndarray) -> float:
    """`decision.share` is a share of the labelled rows."""
    share = site.settings.decision.share
    if share is None:
        return fixed_threshold(site)
    cuts = cuts_between(logits)
    weight = rows.counted(needs_label=True)
    flagged = cuts.flagged if weight is None else cuts.totals(logits, weight)
    return float(cuts.thresholds[np.abs(flagged - share * flagged[-1]).argmin()])


def cuts_between(logits: np.ndarray) -> Cuts:
    """One threshold for each way of deciding these rows, from flagging none to flagging all."""
    descending = np.sort(logits)[::-1]
    padded = np.concatenate([descending[:1] + 1, descending, descending[-1:] - 1])
    flagged = np.flatnonzero(padded[:-1] - padded[1:] > _DISTINCT)
    return Cuts((padded[flagged] + padded[flagged + 1]) / 2, flagged)


def share_excess(extra_flagged: np.ndarray, share: float, rows: float) -> np.ndarray:
    """What flagging more or fewer rows than `share` asks adds to the constraints' excess."""
    leeway = 1 + _SHARE_LEEWAY * min(share, 1 - share) * rows
    excess: np.ndarray = _SHARE_PRIORITY * np.maximum(np.abs(extra_flagged) - leeway, 0) / rows
    return excess


def error_costs(
    label: np.ndarray, threshold: float, weight: np.ndarray | None = None
) -> np.ndarray:
    """What deciding each row positive adds to the cost of errors that the threshold implies.

    With t = sigmoid(threshold), a false positive costs t and a false negative 1 − t (Elkan, 2001).
    """
    costs: np.ndarray = 1 / (1 + np.exp(-np.clip(threshold, -30, 30))) - label
    return costs if weight is None else costs * weight
