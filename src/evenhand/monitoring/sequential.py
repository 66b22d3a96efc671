"""Evidence that stays valid however often it is looked at: Robbins's normal mixture.

Take a statistic that is χ² with k degrees of freedom on n rows if nothing has changed. Its
likelihood ratio, averaged over changes with variance 1/ρ, is

e = (1 + n/ρ)^(−k/2) exp(χ²/2 · n / (n + ρ))

As rows arrive this is a martingale, so by Ville's inequality it ever reaches 1/α with chance at
most α. Against a reference of m rows, n becomes 1 / (1/n + 1/m). The reference's error is then one
random offset that all periods share, and e is a martingale still. The χ² is a large-sample
approximation, which `python -m benchmarks monitoring` checks.
"""

import numpy as np
from scipy.special import ndtr, rel_entr

# ρ for each degree of freedom. The mixture then expects changes with a PSI of about 0.1.
_PRIOR_ROWS = 10.0


def log_evidence(
    chi_square: np.ndarray, rows: np.ndarray, freedom: np.ndarray | int = 1
) -> np.ndarray:
    prior = _PRIOR_ROWS * np.maximum(freedom, 1)
    return np.asarray((chi_square * rows / (rows + prior) - freedom * np.log1p(rows / prior)) / 2)


def tail_at_any_time(rows: np.ndarray | float, error: np.ndarray | float) -> np.ndarray:
    """The tail to give each end of a one-look interval, for it ever to miss with chance `error`."""
    growth = np.maximum(rows, 1) / _PRIOR_ROWS
    return np.asarray(ndtr(-np.sqrt((1 + 1 / growth) * (np.log1p(growth) - 2 * np.log(error)))))


def joint_rows(rows: np.ndarray, reference_rows: np.ndarray | float) -> np.ndarray:
    """The size of one sample whose mean is as precise as the difference of these two's."""
    return np.asarray(rows * reference_rows / np.maximum(rows + reference_rows, 1e-12))


def g_terms(
    shares: np.ndarray, rows: np.ndarray, reference: np.ndarray, reference_rows: np.ndarray
) -> np.ndarray:
    """Each bin's part of G, the likelihood ratio's χ², which bears small counts well."""
    pooled = (shares * rows + reference * reference_rows) / np.maximum(rows + reference_rows, 1e-12)
    pooled = np.maximum(pooled, 1e-300)
    parts = rows * rel_entr(shares, pooled) + reference_rows * rel_entr(reference, pooled)
    return np.asarray(2 * parts)


def rate_evidence(
    rate: np.ndarray,
    rows: np.ndarray,
    reference: np.ndarray | float,
    reference_rows: np.ndarray | float,
) -> np.ndarray:
    """The log of the evidence that two rates differ."""
    rate, before = rate.clip(0, 1), np.clip(reference, 0, 1)
    size = np.asarray(reference_rows)
    g = g_terms(rate, rows, before, size) + g_terms(1 - rate, rows, 1 - before, size)
    return log_evidence(g, joint_rows(rows, size))


def mean_evidence(logs: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Over the first axis. The mean of e-values is one too, however they depend on each other."""
    with np.errstate(under="ignore"):
        return np.asarray(np.logaddexp.reduce(logs, axis=0) - np.log(len(logs)))
