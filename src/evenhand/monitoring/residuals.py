"""Sums of label minus risk, from which calibration is compared between two sets of rows."""

import numpy as np
from scipy.special import expit

# In log-odds. One row with an extreme risk then cannot decide the slope.
_REACH = 3.0
# The last axis of `residual_terms`.
ROWS, RESIDUAL, SQUARED, VARIANCE = range(4)


def residual_terms(
    label: np.ndarray, logits: np.ndarray, centre: np.ndarray | float | None = None
) -> np.ndarray:
    """[row, term]: the score of a logistic regression's intercept, or with `centre` its slope.

    The terms are 1, the score, its square, and its variance if the risks are right.
    """
    risk = expit(logits)
    weight = 1.0 if centre is None else (logits - centre).clip(-_REACH, _REACH)
    residual = (label - risk) * weight
    with np.errstate(under="ignore"):
        variance = risk * (1 - risk) * weight**2
        return np.column_stack([np.ones(len(label)), residual, residual**2, variance])
