"""Performance on the rows whose outcome has arrived, against that on the held-out rows."""

import numpy as np

from evenhand.evidence.auc import area
from evenhand.fairness.counts import divide
from evenhand.monitoring.findings import Watch, either
from evenhand.monitoring.reference import Counts
from evenhand.monitoring.results import Figure, PeriodPerformance
from evenhand.monitoring.sequential import rate_evidence

# A smaller fall in accuracy or AUC raises no alarm, however sure it is.
_LEAST_FALL = 0.01
_ERRORS_IN_INTERVAL = 2 * 1.96
_TRUE_NEGATIVE, _FALSE_POSITIVE, _FALSE_NEGATIVE, _TRUE_POSITIVE = range(4)


def judge_performance(watch: Watch) -> list[PeriodPerformance]:
    rows, results, windows = watch.rows, watch.held_out, watch.windows
    counts = windows.counts(np.where(rows.label < 0, -1, 2 * rows.label + rows.decided), 4)
    accuracy = rate_and_size(
        counts, [_TRUE_POSITIVE, _TRUE_NEGATIVE], [_FALSE_POSITIVE, _FALSE_NEGATIVE]
    )
    recall = rate_and_size(counts, [_TRUE_POSITIVE], [_FALSE_NEGATIVE])
    precision = rate_and_size(counts, [_TRUE_POSITIVE], [_FALSE_POSITIVE])
    areas = np.array([_auc(watch, window) for window in windows], np.float64)
    positives, negatives = counts.rows[:, 2:].sum(axis=1), counts.rows[:, :2].sum(axis=1)
    design_effect = np.fmax(counts.design_effect, divide(positives, recall[1]))
    auc = areas, np.nan_to_num(auc_size(areas, positives, negatives) / design_effect)

    shown_by = []
    held_out = _held_out_size(watch)
    if results.accuracy is not None:
        shown_by.append(_judge_fall(watch, "accuracy", *accuracy, results.accuracy, held_out))
    if results.auc is not None and results.majority_accuracy is not None:
        classes = held_out * results.majority_accuracy, held_out * (1 - results.majority_accuracy)
        size = float(auc_size(np.array(results.auc), *map(np.array, classes)))
        if (
            watch.subject.results.weight
            and results.auc_low is not None
            and results.auc_high is not None
        ):
            # One class may hold most of the heavy rows, which only the stored interval shows.
            error = (results.auc_high - results.auc_low) / _ERRORS_IN_INTERVAL
            size = min(size, max(results.auc * (1 - results.auc) / error**2, 1))
        shown_by.append(_judge_fall(watch, "auc", *auc, results.auc, size))
    alarmed = (either(*shown_by) >= 0).tolist() if shown_by else [None] * windows.periods
    figures = (watch.figures(*measured) for measured in (accuracy, auc, recall, precision))
    return [
        PeriodPerformance(
            accuracy=accuracy_now,
            auc=auc_now,
            recall=recall_now,
            precision=precision_now,
            alarm=None if accuracy_now.value is None else alarm,
        )
        for accuracy_now, auc_now, recall_now, precision_now, alarm in zip(
            *figures, alarmed, strict=True
        )
    ]


def judge_accuracy(watch: Watch) -> tuple[list[Figure], list[bool | None]]:
    """Of all the classes together: by period, the figure and its alarm."""
    rows, before = watch.rows, watch.held_out.accuracy
    counts = watch.windows.counts(np.where(rows.label < 0, -1, rows.label == rows.decided), 2)
    accuracy = rate_and_size(counts, [1], [0])
    figures = watch.figures(*accuracy)
    if before is None:
        return figures, [None] * len(figures)
    alarmed = _judge_fall(watch, "accuracy", *accuracy, before, _held_out_size(watch)) >= 0
    by_period = zip(figures, alarmed.tolist(), strict=True)
    return figures, [None if figure.value is None else alarm for figure, alarm in by_period]


def _held_out_size(watch: Watch) -> float:
    return watch.subject.results.rows.test / watch.subject.held_out_design_effect


def rate_and_size(
    counts: Counts, hits: list[int], misses: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """By window, the share of these bins' rows that are hits, and its effective size."""
    hit_rows, miss_rows = (counts.rows[:, bins].sum(axis=1) for bins in (hits, misses))
    hit_units, miss_units = (counts.unit_rows[:, bins].sum(axis=1) for bins in (hits, misses))
    rows = hit_rows + miss_rows
    rate = divide(hit_rows, rows)
    # Kish's, unless the units with many rows are mostly on the rarer side.
    uneven = (1 - rate) * divide(hit_units, hit_rows) + rate * divide(miss_units, miss_rows)
    return rate, np.nan_to_num(rows / np.fmax(divide(hit_units + miss_units, rows), uneven))


def auc_size(auc: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The rows of a rate as precise as this AUC, by Newcombe's (2006) form of its variance."""
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    inflation = 1 + ((positives + negatives) / 2 - 1).clip(0) * shape
    return np.asarray(positives * negatives / inflation)


def _auc(watch: Watch, window: slice) -> float | None:
    rows = watch.rows
    known = rows.label[window] >= 0
    label, logits = rows.label[window][known] == 1, rows.logits[window][known]
    return area(label, logits, None if rows.weight is None else rows.weight[window][known])


def _judge_fall(
    watch: Watch, name: str, rate: np.ndarray, size: np.ndarray, before: float, size_before: float
) -> np.ndarray:
    windows = watch.windows
    evidence = rate_evidence(np.nan_to_num(rate), size, before, size_before)
    has_fallen = before - rate >= _LEAST_FALL
    matters = has_fallen & windows.in_last_period(has_fallen)
    # The evidence is of a change either way, so the falls of two figures fit in one error.
    shown_by = windows.alarms(evidence, watch.error("performance"), matters)
    watch.raise_if_shown(
        "performance", name, shown_by, lambda at: f"{rate[at]:.3f}, against {before:.3f} held out."
    )
    return shown_by
