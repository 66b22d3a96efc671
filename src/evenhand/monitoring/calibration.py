"""Whether `risk` matches the outcomes as well as it did.

No model is calibrated exactly, and enough rows would always show that. So the residuals are
compared with the reference's, and not with zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from evenhand.evidence.calibration import calibrations
from evenhand.evidence.gaps import none_if_nan
from evenhand.fairness.counts import divide
from evenhand.monitoring.findings import Watch, either
from evenhand.monitoring.performance import rate_and_size
from evenhand.monitoring.residuals import RESIDUAL, ROWS, SQUARED, VARIANCE, residual_terms
from evenhand.monitoring.results import PeriodCalibration, RiskBand
from evenhand.monitoring.sequential import joint_rows, log_evidence

# An intercept nearer 0 than this, or a slope nearer 1, raises no alarm.
_LEAST_ERROR = 0.1
_BANDS = 10
_FEWEST_IN_BAND = 30


class _Before(NamedTuple):
    """The reference's side of one comparison."""

    mean: np.ndarray | float  # of the residuals
    variance: float
    size: float


def judge_calibration(watch: Watch) -> list[PeriodCalibration]:
    rows, windows = watch.rows, watch.windows
    known = rows.label >= 0
    counts = windows.counts(rows.label.astype(np.int32), 2)
    observed, size = rate_and_size(counts, [1], [0])
    expected, shown_by = np.full(len(windows), np.nan), []
    periods = [(rows.period == period) & known for period in range(windows.periods)]
    fits = calibrations([rows.label[:0]] * len(periods), [np.zeros(0)] * len(periods))
    if (logits := rows.risk_logits) is not None:
        expected = divide(windows.sums(expit(logits) * known), counts.rows.sum(axis=1))
        fits = calibrations(
            [rows.label[one] == 1 for one in periods],
            [logits[one] for one in periods],
            None if rows.weight is None else [rows.weight[one] for one in periods],
        )
        shown_by = _alarms(watch, logits, observed, expected, size)
    elif known.any():
        watch.unjudged.append(
            "Calibration, since an earlier Evenhand trained this site, and it has no risk model."
        )
    alarmed = (either(*shown_by) >= 0).tolist() if shown_by else [None] * windows.periods
    return [
        PeriodCalibration(
            observed=figure,
            expected=none_if_nan(expected[window]),
            **fit._asdict(),
            alarm=None if figure.value is None else alarm,
        )
        for figure, window, fit, alarm in zip(
            watch.figures(observed, size), windows.alone, fits, alarmed, strict=True
        )
    ]


def risk_bands(watch: Watch) -> list[RiskBand]:
    """All rows with an outcome, in equal parts by their risk."""
    rows = watch.rows
    known = rows.label >= 0
    bands = min(_BANDS, int(known.sum()) // _FEWEST_IN_BAND)
    if rows.risk_logits is None or not bands:
        return []
    risk, label = expit(rows.risk_logits[known]), rows.label[known]
    weight = np.ones(len(risk)) if rows.weight is None else rows.weight[known]
    return [
        RiskBand(
            rows=len(one),
            expected=float(np.average(risk[one], weights=weight[one])),
            observed=float(np.average(label[one], weights=weight[one])),
        )
        for one in np.array_split(np.argsort(risk, kind="stable"), bands)
    ]


def _alarms(
    watch: Watch, logits: np.ndarray, observed: np.ndarray, expected: np.ndarray, size: np.ndarray
) -> list[np.ndarray]:
    label = watch.rows.label

    def sums(centre: float | None = None) -> np.ndarray:
        return watch.windows.sums(residual_terms(label, logits, centre) * (label >= 0)[:, None])

    def about_level(at: int) -> str:
        return (
            f"{observed[at]:.1%} of outcomes are {watch.outcome}, where the risks say "
            f"{expected[at]:.1%}."
        )

    shown = []
    if before := _level_before(watch, logits):
        shown.append(_compare(watch, sums(), size, before))
        watch.raise_if_shown("calibration", "intercept", shown[-1], about_level)
    reference = watch.score_reference
    if reference is not None and reference.slope_sums[ROWS]:
        slopes = sums(reference.slope_centre)
        shown.append(_compare(watch, slopes, size, _before(watch, reference.slope_sums)))
        # A wrong level bends this test too, and is the plainer thing to report.
        only_slope = np.where(shown[0] >= 0, -1, shown[-1])
        watch.raise_if_shown(
            "calibration",
            "slope",
            only_slope,
            lambda at: (
                "Outcomes differ "
                f"{'less' if slopes[at, RESIDUAL] < 0 else 'more'} between low and high risks "
                "than the risks say."
            ),
        )
    return shown


def _level_before(watch: Watch, logits: np.ndarray) -> _Before | None:
    subject, known = watch.subject, watch.rows.label >= 0
    if watch.score_reference is not None:
        return _before(watch, watch.score_reference.intercept_sums)
    intercept, brier = subject.results.calibration_intercept, subject.results.brier
    if not isinstance(intercept, float) or not isinstance(brier, float):
        return None
    # The mean residual that these rows would have, were they miscalibrated as the held-out were.
    excess = (expit(logits + intercept) - expit(logits)) * known
    mean = np.nan_to_num(divide(watch.windows.sums(excess), watch.windows.sums(known)))
    return _Before(mean, brier, subject.results.rows.test / subject.held_out_design_effect)


def _before(watch: Watch, sums: np.ndarray) -> _Before:
    means = sums / sums[ROWS]
    size = sums[ROWS] / watch.subject.held_out_design_effect
    return _Before(means[RESIDUAL], max(means[SQUARED], means[VARIANCE]), size)


def _compare(watch: Watch, sums: np.ndarray, size: np.ndarray, before: _Before) -> np.ndarray:
    windows = watch.windows
    means = sums / np.maximum(sums[:, [ROWS]], 1)
    residual = means[:, RESIDUAL]
    # With few events any one estimate of the variance may be far too low, so the largest is taken.
    variance = np.maximum(means[:, [SQUARED, VARIANCE]].max(axis=1), max(before.variance, 1e-12))
    rows = joint_rows(size, before.size)
    evidence = log_evidence(rows * (residual - before.mean) ** 2 / variance, rows)
    # Residual over variance is one Newton step towards the intercept, or the slope less 1.
    is_wrong = np.abs(residual) > _LEAST_ERROR * means[:, VARIANCE]
    is_worse = residual * (residual - before.mean) > 0
    matters = is_wrong & is_worse & windows.in_last_period(is_wrong)
    return windows.alarms(evidence, watch.error("calibration") / 2, matters)
