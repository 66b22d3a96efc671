"""How well risks match the labels. All sites are fitted at once, since there may be thousands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from evenhand.fairness.counts import divide

# A fit has ended when a step moves no row's log-odds by more than this.
_SETTLED = 1e-7
_MOST_STEPS = 200
# Keeps a Newton step finite where every chance has rounded to 0 or 1.
_LEAST_CURVATURE = 1e-12


class Calibration(NamedTuple):
    """A figure is None where it is undefined."""

    brier: float | None = None  # the mean squared error of the risks
    # Of a logistic regression of the label on the risk's log-odds. Below 1, risks are too extreme.
    slope: float | None = None
    # Of the same with its slope held at 1. Above 0, risks are too low on the whole.
    intercept: float | None = None


def calibrations(
    labels: Sequence[np.ndarray],
    logits: Sequence[np.ndarray],
    weights: Sequence[np.ndarray] | None = None,
) -> list[Calibration]:
    """For each site or group, from its rows' labels, the log-odds of their risks and weights."""
    if not labels:
        return []
    sites, label, logit = len(labels), np.concatenate(labels), np.concatenate(logits)
    rows = np.array([len(at_site) for at_site in labels])
    site = np.repeat(np.arange(sites), rows)
    weight = np.ones(len(label)) if weights is None else np.concatenate(weights)
    weight = weight / divide(np.bincount(site, weight, sites), rows)[site]
    brier = divide(np.bincount(site, weight * (expit(logit) - label) ** 2, sites), rows)

    lowest, highest = np.full((2, sites), np.inf), np.full((2, sites), -np.inf)  # [label, site]
    np.minimum.at(lowest, (label.astype(np.intp), site), logit)
    np.maximum.at(highest, (label.astype(np.intp), site), logit)
    has_both_labels = np.isfinite(lowest).all(axis=0)
    # If some cut separates the labels, the likelihood rises with the slope for ever.
    labels_overlap = lowest.max(axis=0) < highest.min(axis=0)

    ones, zeros = np.ones(len(logit)), np.zeros(len(logit))
    line = np.column_stack([ones, logit])
    slope = _regressions(label, weight, line, zeros, site, labels_overlap)[:, 1]
    intercept = _regressions(label, weight, ones[:, None], logit, site, has_both_labels)[:, 0]
    return [
        Calibration(*(None if np.isnan(figure) else figure for figure in figures))
        for figures in np.column_stack([brier, slope, intercept]).tolist()
    ]


def _regressions(
    label: np.ndarray,
    weight: np.ndarray,
    inputs: np.ndarray,
    offset: np.ndarray,
    site: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """[site, input]: logistic regressions by Newton's method, and NaN where none was found.

    A site's step is shortened until it lowers the loss, and a site that has settled drops out.
    """
    sites, width = len(wanted), inputs.shape[1]
    coefficients, reach = np.zeros((sites, width)), np.ones(sites)
    unsettled = wanted.copy()

    def by_site(by_row: np.ndarray) -> np.ndarray:
        return np.bincount(site, weight * by_row, sites)

    for _ in range(_MOST_STEPS):
        rows = unsettled[site]
        if not rows.any():
            break
        label, inputs, offset, site = label[rows], inputs[rows], offset[rows], site[rows]
        weight = weight[rows]
        logit = offset + (inputs * coefficients[site]).sum(axis=1)
        chance = expit(logit)
        spread = chance * (1 - chance)
        gradient = np.array([by_site((label - chance) * column) for column in inputs.T]).T
        curvature = np.array([[by_site(spread * a * b) for a in inputs.T] for b in inputs.T]).T
        step = np.linalg.solve(
            curvature + _LEAST_CURVATURE * np.eye(width), (reach[:, None] * gradient)[..., None]
        )[..., 0]
        change = (inputs * step[site]).sum(axis=1)
        is_better = by_site(_loss(label, logit + change) - _loss(label, logit)) <= 0
        coefficients[is_better] += step[is_better]
        reach = np.where(is_better, np.minimum(2 * reach, 1), reach / 4)
        unsettled &= by_site(np.abs(change) > _SETTLED) > 0
    return np.where((wanted & ~unsettled)[:, None], coefficients, np.nan)


def _loss(label: np.ndarray, logit: np.ndarray) -> np.ndarray:
    with np.errstate(under="ignore"):
        return np.asarray(np.logaddexp(0, np.where(label, -logit, logit)))
