"""How well decisions match the labels, whatever the groups."""

from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Performance:
    """Of the positive class, whichever is favourable. A figure is None where it is undefined."""

    accuracy: float | None
    majority_accuracy: float | None  # of always guessing the commoner label
    recall: float | None
    precision: float | None
    auc: float | None
    share_positive: float | None  # of the decisions


def performance(
    label: np.ndarray, decided: np.ndarray, logits: np.ndarray | None = None
) -> Performance:
    rows, positives, flagged = len(label), np.count_nonzero(label), np.count_nonzero(decided)
    true_positives = np.count_nonzero(label & decided)
    return Performance(
        accuracy=share(np.count_nonzero(label == decided), rows),
        majority_accuracy=share(max(positives, rows - positives), rows),
        recall=share(true_positives, positives),
        precision=share(true_positives, flagged),
        auc=None if logits is None else _auc(label, logits),
        share_positive=share(flagged, rows),
    )


def share(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None


def _auc(label: np.ndarray, logits: np.ndarray) -> float | None:
    """The chance that a positive row outranks a negative one, with a tie counting as half.

    That is the Mann-Whitney statistic, U, over the number of such pairs.
    """
    negatives, positives = np.sort(logits[~label]), np.sort(logits[label])
    wins = negatives.searchsorted(positives, "left").sum()
    wins_and_ties = negatives.searchsorted(positives, "right").sum()
    return share((wins + wins_and_ties) / 2, len(negatives) * len(positives))
