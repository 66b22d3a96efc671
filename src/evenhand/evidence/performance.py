"""How well decisions match the labels, whatever the groups."""

from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np
from scipy.special import logsumexp

from evenhand.evidence.auc import areas
from evenhand.evidence.gaps import none_if_nan
from evenhand.fairness.counts import rates, rows_in
from evenhand.fairness.definitions import (
    ACCURACY,
    PRECISION,
    SHARE_SELECTED,
    TRUE_POSITIVE_RATE,
    Rate,
    accuracy_for,
)
from evenhand.fairness.intervals import rate_bounds
from evenhand.fairness.tally import Tally, tally
from evenhand.fairness.verdicts import TAIL


@dataclass(frozen=True, kw_only=True)
class ClassPerformance:
    """Of one class against all the others. A figure is None where it is undefined."""

    rows: int  # that have this label
    confusion: list[int]  # how many of them were given each class
    share_labelled: float | None
    share_given: float | None
    recall: float | None
    recall_low: float | None
    recall_high: float | None
    precision: float | None
    auc: float | None
    auc_low: float | None
    auc_high: float | None
    # Of the class's risk, in a site's own results only.
    brier: float | None = None
    calibration_slope: float | None = None
    calibration_intercept: float | None = None


@dataclass(frozen=True, kw_only=True)
class Performance:
    """Of the positive class, whichever is favourable. A figure is None where it is undefined.

    Each `low` and `high` is an end of a 95% interval, which earlier releases did not store.
    With `classes` none is positive, so its figures are None, and `by_class` has each class's.
    """

    accuracy: float | None
    accuracy_low: float | None = None  # These two only with `classes`.
    accuracy_high: float | None = None
    majority_accuracy: float | None  # of always guessing the commonest label
    recall: float | None
    recall_low: float | None = None
    recall_high: float | None = None
    precision: float | None
    auc: float | None
    auc_low: float | None = None
    auc_high: float | None = None
    share_positive: float | None  # of the decisions
    by_class: dict[str, ClassPerformance] | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """Their names, in order. A binary label has none."""
        return tuple(self.by_class or ())

    def of_class(self, name: str) -> "Performance":
        """As if that class were the positive one. Accuracy is of all classes, so it is left out."""
        one = (self.by_class or {})[name]
        labelled = one.share_labelled
        return Performance(
            accuracy=None,
            majority_accuracy=None if labelled is None else max(labelled, 1 - labelled),
            recall=one.recall,
            precision=one.precision,
            auc=one.auc,
            auc_low=one.auc_low,
            auc_high=one.auc_high,
            share_positive=one.share_given,
        )


def performance(
    label: np.ndarray,
    decided: np.ndarray,
    logits: np.ndarray | None = None,
    *,
    weight: np.ndarray | None = None,
    unit: np.ndarray | None = None,
    classes: tuple[str, ...] = (),
) -> Performance:
    """Each row counts by its `weight`, and rows that share a `unit` are one person."""
    if classes:
        return _with_classes(label, decided, logits, weight, unit, classes)
    one_group = np.zeros(len(label), np.intp)
    counted = tally("", ("",), one_group, label, decided, unit, weight, wanted=[TRUE_POSITIVE_RATE])
    (counts,) = counted.counts
    accuracy, recall, precision, flagged = (
        share(rows_in(rate.numerator, counts), rows_in(rate.denominator, counts))
        for rate in (ACCURACY, TRUE_POSITIVE_RATE, PRECISION, SHARE_SELECTED)
    )
    recall_low, recall_high = _interval(TRUE_POSITIVE_RATE, counted)
    auc = auc_low = auc_high = None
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


def _with_classes(
    label: np.ndarray,
    decided: np.ndarray,
    logits: np.ndarray | None,
    weight: np.ndarray | None,
    unit: np.ndarray | None,
    classes: tuple[str, ...],
) -> Performance:
    one_group, accuracy = np.zeros(len(label), np.intp), accuracy_for(classes)
    counted = tally("", ("",), one_group, label, decided, unit, weight, (), classes, [accuracy])
    (counts,), (rows,) = counted.counts, counted.unweighted.counts

    def of_class(place: int) -> ClassPerformance:
        score = None if logits is None else log_odds_of_class(logits, place)
        found = performance(label == place, decided == place, score, weight=weight, unit=unit)
        return ClassPerformance(
            rows=int(rows[place].sum()),
            confusion=rows[place].tolist(),
            share_labelled=share(counts[place].sum(), counts.sum()),
            share_given=found.share_positive,
            recall=found.recall,
            recall_low=found.recall_low,
            recall_high=found.recall_high,
            precision=found.precision,
            auc=found.auc,
            auc_low=found.auc_low,
            auc_high=found.auc_high,
        )

    low, high = _interval(accuracy, counted)
    return Performance(
        accuracy=share(rows_in(accuracy.numerator, counts), rows_in(accuracy.denominator, counts)),
        accuracy_low=low,
        accuracy_high=high,
        majority_accuracy=share(counts.sum(axis=1).max(), counts.sum()),
        recall=None,
        precision=None,
        auc=None,
        share_positive=None,
        by_class={name: of_class(place) for place, name in enumerate(classes)},
    )


def log_odds_of_class(logits: np.ndarray, place: int) -> np.ndarray:
    """Of one class against all the others, from logits that are (rows, classes)."""
    odds: np.ndarray = logits[:, place] - logsumexp(np.delete(logits, place, axis=1), axis=1)
    return odds


def _interval(rate: Rate, everyone: Tally) -> tuple[float | None, float | None]:
    measured = rates(rate, everyone.counts)
    if np.isnan(measured).all():
        return None, None
    low, high = rate_bounds(measured, everyone.sizes(rate), TAIL)
    return low.item(), high.item()


def share(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None
