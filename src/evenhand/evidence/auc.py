"""The area under the ROC curve: the chance that a positive row outranks a negative one.

A tie counts as half. A row's placement is the share of the other class that it is rightly ordered
against, so the area is the mean placement of either class. DeLong's variance is that of those two
means, and with units it is taken over each unit's sum (Obuchowski 1997).

A normal interval on that variance fails with few rows or an area near 1, where it shrinks to
nothing. So each class gets one more row, placed at random, and the area is bounded as a rate would
be that had the same variance. With many rows this is DeLong's interval.
"""

from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import divide
from evenhand.fairness.intervals import rate_bounds
from evenhand.fairness.verdicts import TAIL


class Areas(NamedTuple):
    """Each field has an entry for each group, which is NaN unless it has both labels."""

    auc: np.ndarray
    low: np.ndarray
    high: np.ndarray


def area(label: np.ndarray, logits: np.ndarray, weight: np.ndarray | None) -> float | None:
    """Of all these rows, with no interval."""
    weight = np.ones(len(label)) if weight is None else weight
    pairs = weight[label].sum() * weight[~label].sum()
    wins = _rightly_ordered(np.zeros(len(label), np.intp), label, logits, weight)[label]
    return min(float(wins @ weight[label] / pairs), 1.0) if pairs else None


def areas(
    group: np.ndarray,
    groups: int,
    label: np.ndarray,
    logits: np.ndarray,
    weight: np.ndarray | None = None,
    unit: np.ndarray | None = None,
) -> Areas:
    """`group` has each row's position among so many `groups`."""
    side = 2 * group.astype(np.intp) + label  # a group's negatives, or its positives
    weight = np.ones(len(label)) if weight is None else weight

    def by_side(values: np.ndarray) -> np.ndarray:
        return np.bincount(side, values, 2 * groups).reshape(groups, 2)

    totals = by_side(weight)
    placement = divide(_rightly_ordered(group, label, logits, weight), totals.ravel()[side ^ 1])
    auc = divide(by_side(weight * placement), totals)[:, 1].clip(0, 1)

    share = weight / totals.ravel()[side]
    influence = share * (placement - auc[group])
    if unit is None:
        variance = np.bincount(group, influence**2, groups)
        row_share = by_side(share**2)
    else:
        parts, part = np.unique(unit.astype(np.int64) * groups + group, return_inverse=True)
        variance = np.bincount(parts % groups, np.bincount(part, influence) ** 2, groups)
        part_side = 2 * part + label
        row_share = by_side(share * np.bincount(part_side, share)[part_side])

    # `row_share` is one over Kish's size of each side. The added row's placement is uniform.
    added = row_share / (1 + row_share)
    variance = variance + (added**2).sum(axis=1) * (1 / 12 + (auc - 0.5) ** 2)
    smoothed = auc + (0.5 - auc) * added.sum(axis=1) / (1 + added.sum(axis=1))
    # No area is surer than a rate among as many rows as it has pairs.
    size = np.fmax(divide(smoothed * (1 - smoothed), variance), 0)
    size = np.fmin(size, divide(np.ones(groups), row_share.prod(axis=1)))
    low, high = np.where(np.isnan(auc), np.nan, rate_bounds(auc, size, TAIL))
    return Areas(auc, low, high)


def _rightly_ordered(
    group: np.ndarray, label: np.ndarray, logits: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """In its group, the negatives' weight below a positive row, or the positives' above another."""
    if not len(label):
        return np.zeros(0)
    order = np.argsort(logits)
    if group.any():
        order = order[np.argsort(group[order], kind="stable")]
    group, label, logits, weight = group[order], label[order], logits[order], weight[order]
    starts_group = np.append(True, group[1:] != group[:-1])
    starts_tie = starts_group | np.append(True, logits[1:] != logits[:-1])
    tie = np.cumsum(starts_tie) - 1
    negatives, positives = np.bincount(tie, weight * ~label), np.bincount(tie, weight * label)
    below = _earlier_in_run(negatives, starts_group[starts_tie])
    ends_group = np.roll(starts_group[starts_tie], -1)
    above = _earlier_in_run(positives[::-1], ends_group[::-1])[::-1]
    ordered = np.empty(len(label))
    ordered[order] = np.where(label, (below + negatives / 2)[tie], (above + positives / 2)[tie])
    return ordered


def _earlier_in_run(values: np.ndarray, starts_run: np.ndarray) -> np.ndarray:
    """The sum of the values before each one, since the start of its run."""
    earlier = np.cumsum(values) - values
    since_start: np.ndarray = earlier - earlier[starts_run][np.cumsum(starts_run) - 1]
    return since_start
