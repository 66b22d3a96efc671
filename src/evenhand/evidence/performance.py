"""How well decisions match the labels, whatever the groups."""

from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from evenhand.evidence.auc import areas
from evenhand.evidence.gaps import none_if_nan
from evenhand.fairness.counts import rates, rows_in
from evenhand.fairness.definitions import ACCURACY, PRECISION, SHARE_SELECTED, TRUE_POSITIVE_RATE
from evenhand.fairness.intervals import rate_bounds
from evenhand.fairness.tally import tally
from evenhand.fairness.verdicts import TAIL


@dataclass(frozen=True, kw_only=True)
class Performance:
    """Of the positive class, whichever is favourable. A figure is None where it is undefined.

    Each `low` and `high` is an end of a 95% interval, which earlier releases did not store.
    """

    accuracy: float | None
    majority_accuracy: float | None  # of always guessing the commoner label
    recall: float | None
    recall_low: float | None = None
    recall_high: float | None = None
    precision: float | None
    auc: float | None
    auc_low: float | None = None
    auc_high: float | None = None
    share_positive: float | None  # of the decisions


def performance(
    label: np.ndarray,
    decided: np.ndarray,
    logits: np.ndarray | None = None,
    *,
    weight: np.ndarray | None = None,
    unit: np.ndarray | None = None,
) -> Performance:
    """Each row counts by its `weight`, and rows that share a `unit` are one person."""
    one_group = np.zeros(len(label), np.intp)
    counted = tally("", ("",), one_group, label, decided, unit, weight)
    (counts,) = counted.counts
    accuracy, recall, precision, flagged = (
        share(rows_in(rate.numerator, counts), rows_in(rate.denominator, counts))
        for rate in (ACCURACY, TRUE_POSITIVE_RATE, PRECISION, SHARE_SELECTED)
    )
    recall_low = recall_high = auc = auc_low = auc_high = None
    if recall is not None:
        measured = rates(TRUE_POSITIVE_RATE, counted.counts), counted.sizes(TRUE_POSITIVE_RATE)
        recall_low, recall_high = (end.item() for end in rate_bounds(*measured, TAIL))
    if logits is not None:
        found = areas(one_group, 1, label, logits, weight, unit)
        auc, auc_low, auc_high = (none_if_nan(figure.item()) for figure in found)
    return Performance(
        accuracy=accuracy,
        majority_accuracy=share(counts.sum(axis=1).max(), counts.sum()),
        recall=recall,
        recall_low=recall_low,
        recall_high=recall_high,
        precision=precision,
        auc=auc,
        auc_low=auc_low,
        auc_high=auc_high,
        share_positive=flagged,
    )


def share(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None
