"""Where a site cuts its logits into decisions."""

import numpy as np

from evenhand.dataset.holdings import SiteData

_APART = 1e-6  # Logits closer than this are one value, which no threshold should split.


def fixed_threshold(site: SiteData) -> float:
    """A row is worth flagging once its odds pass 1 / cost_ratio."""
    return -float(np.log(site.settings.decision.cost_ratio or 1))


def threshold(site: SiteData, logits: np.ndarray) -> float:
    share = site.settings.decision.share
    if share is None:
        return fixed_threshold(site)
    cuts, flagged = cuts_between(logits)
    return float(cuts[np.abs(flagged - share * len(logits)).argmin()])


def cuts_between(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every threshold that decides differently, descending, and how many rows each flags."""
    ordered = np.sort(logits)[::-1]
    ordered = np.concatenate([ordered[:1] + 1, ordered, ordered[-1:] - 1])
    (flagged,) = np.nonzero(ordered[:-1] - ordered[1:] > _APART)
    return (ordered[flagged] + ordered[flagged + 1]) / 2, flagged


def share_leeway(share: float, rows: int) -> float:
    """By how many rows the number flagged may miss `share` so that a constraint can hold."""
    return 1 + 0.02 * min(share, 1 - share) * rows


def error_costs(label: np.ndarray, threshold: float) -> np.ndarray:
    """What deciding each row positive adds to the cost of errors that the threshold implies."""
    return 1 / (1 + np.exp(-np.clip(threshold, -30, 30))) - label
