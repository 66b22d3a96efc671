"""How the others' model does at the site that was left out. An undefined figure is None."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri

from evenhand.constraints import operating_point
from evenhand.dataset.holdings import Rows
from evenhand.evidence import cautions
from evenhand.evidence.calibration import calibrations
from evenhand.evidence.decisions import decide, logits_of
from evenhand.evidence.gaps import gap_of
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import estimate
from evenhand.studies.leave_out_model import LeftOut

Z_95 = float(ndtri(0.975))
Figures = dict[str, float | None]


def judge_left_out(left_out: LeftOut) -> tuple[Figures, list[str]]:
    """By column of validation.csv, and warnings."""
    site, design = left_out.site, left_out.design
    rows = replace(site.train)  # `decide` gives no intervals on a site's `train` itself.
    logits = logits_of(left_out.model, design, rows)
    model = replace(left_out.model, threshold=operating_point.threshold(site, rows, logits))
    decided = decide(model, design, site, rows)
    measured = decided.performance(rows)

    kept = ("auc", "auc_low", "auc_high", "accuracy", "recall", "share_positive")
    figures: Figures = {name: getattr(measured, name) for name in kept}
    figures |= calibration_figures(rows, logits)
    estimates = {
        name: estimate(DEFINITIONS[name], decided.tallies) for name in site.settings.fairness
    }
    for name, estimated in estimates.items():
        gap = gap_of(estimated)
        figures |= {name: gap.test, f"{name}_low": gap.low, f"{name}_high": gap.high}

    warnings = list(cautions.about_groups(estimates, decided.tallies, "rows"))
    if measured.auc is None:
        warnings.insert(0, "Its rows are all of one class, so it has no AUC, slope or intercept.")
    elif "calibration_slope" not in figures:
        reason = "Some cut of the scores parts its events from its other rows"
        unpooled = " An AUC of 0 or 1 has no logit, so it is not pooled." * (measured.auc in (0, 1))
        warnings.insert(0, f"{reason}, so it has no calibration slope.{unpooled}")
    if estimates and (
        constant := cautions.constant(decided.decided, rows.label, site.settings.decision, "rows")
    ):
        warnings.append(constant)
    return figures, warnings


def calibration_figures(rows: Rows, logits: np.ndarray) -> Figures:
    """The Brier score, and the slope and the intercept with Wald's 95% intervals."""
    weights = None if rows.weight is None else [rows.weight]
    (found,) = calibrations([rows.label], [logits], weights)
    figures: Figures = {"brier": found.brier}
    ones = np.ones((len(logits), 1))
    if found.intercept is not None:
        error = _standard_error(rows, ones, logits + found.intercept)
        figures |= _with_interval("calibration_intercept", found.intercept, error)
    if found.slope is not None:
        # The slope's regression has an intercept of its own.
        (at_slope,) = calibrations([rows.label], [found.slope * logits], weights)
        fitted = found.slope * logits + (at_slope.intercept or 0)
        error = _standard_error(rows, np.column_stack([ones, logits]), fitted)
        figures |= _with_interval("calibration_slope", found.slope, error)
    return figures


def _with_interval(name: str, value: float, error: float | None) -> Figures:
    if error is None:
        return {name: value}
    return {name: value, f"{name}_low": value - Z_95 * error, f"{name}_high": value + Z_95 * error}


def _standard_error(rows: Rows, inputs: np.ndarray, fitted: np.ndarray) -> float | None:
    """Of a logistic regression's last coefficient, from its fitted logits.

    With weights or units, the likelihood is no true one, so the variance is a sandwich over units.
    """
    chance, weight = expit(fitted), 1.0 if rows.weight is None else rows.weight
    covariance = np.linalg.pinv((inputs.T * (weight * chance * (1 - chance))) @ inputs)
    variance = covariance[-1, -1]
    if rows.weight is not None or rows.unit is not None:
        influence = weight * (rows.label - chance) * (inputs @ covariance[-1])
        if rows.unit is not None:
            influence = np.bincount(np.unique(rows.unit, return_inverse=True)[1], influence)
        units = len(influence)
        if units <= inputs.shape[1]:
            return None
        variance = influence @ influence * units / (units - 1)
    return float(np.sqrt(variance)) if variance > 0 else None
