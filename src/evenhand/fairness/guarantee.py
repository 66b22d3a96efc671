"""Guarantees: train with a margin, then test the one candidate on rows kept for that alone."""

import numpy as np
from scipy.special import ndtri

from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import Definition

# The margin is sized so that a candidate passes about nine times in ten.
_PASSING_QUANTILE = 1.28
# Hard decisions on finitely many rows cannot reach a gap of exactly 0.
_LEAST_SHARE_OF_TOLERANCE = 0.05


def training_tolerance(
    definition: Definition, tolerance: float, confidence: float, reserved_cells: np.ndarray
) -> float:
    """The tighter tolerance to train at, from the expected [group, label is favourable] counts.

    The margin pays for the width of the check's bound, and for the candidate's gap differing
    between two samples: the training rows and the reserved ones. It affects only how often the
    check passes, never whether a pass can be trusted.
    """
    room = 1 - tolerance if definition.is_ratio else tolerance
    error = _standard_error(definition, reserved_cells)
    margin = (float(ndtri(confidence)) + _PASSING_QUANTILE * np.sqrt(2)) * error
    room = float(np.clip(room - margin, _LEAST_SHARE_OF_TOLERANCE * room, room))
    return 1 - room if definition.is_ratio else room


def _standard_error(definition: Definition, cells: np.ndarray) -> float:
    """Of the gap between the two smallest groups, before any decision is known."""
    share = float(np.clip(cells[:, 1].sum() / max(cells.sum(), 1), 0.01, 0.99))
    counts = cells[:, :, None] * np.array([1 - share, share])
    variance = (1 - share) / share if definition.is_ratio else 0.25
    errors = [0.0]
    for rate in definition.rates:
        sizes = np.sort(rows_in(rate.denominator, counts))
        errors.append(np.sqrt(variance * (1 / sizes[sizes > 0][:2]).sum()))
    return float(max(errors))
