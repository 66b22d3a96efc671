"""How much sites differ from the shared model: a variance for each component of each term."""

import numpy as np

from evenhand.learning.pretrained import Pretrained
from evenhand.models.basis import Basis, Kind
from evenhand.pretraining import messages
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.pretraining.shared_fits import SharedFits

_SCORING_STEPS = 4
_LEAST_VARIANCE = 1e-5
_LARGEST_VARIANCE = 10.0
_STEEPEST_FALL = 4  # The first step overshoots, and an unchecked second would undo it all.
# Before its own evidence, a variance is within about this factor of the mean of its kind.
_TERMS_DIFFER = 2.0


def site_variances(fits: SharedFits, so_far: Pretrained) -> np.ndarray:
    """The bias's comes last. `so_far` has the shifts for lacked features."""
    return fits.stacked([_of_one_logit(fit, so_far.of_class(at)) for at, fit in enumerate(fits)])


def _of_one_logit(fit: SharedFit, so_far: Pretrained) -> np.ndarray:
    """By Fisher scoring."""
    sites = fit.sites
    basis = Basis(fit.model.terms[: len(fit.model.encoding.features)])
    kinds, freedom = basis.kinds, np.append(fit.freedom[: basis.size - 1], 1)
    variances = np.append(np.full(len(kinds), _LEAST_VARIANCE), 1)
    for _ in range(_SCORING_STEPS if len(sites.names) > 1 else 0):
        request = messages.AskDifferences(
            fit.described, fit.weights, variances, so_far.patterns, so_far.shifts, fit.rows, freedom
        )
        summed = sites.total(request, messages.Differences)
        information = summed.information + 1e-9
        estimates, precision = variances + summed.score / information, information / 2
        stepped = _pooled(estimates[:-1], precision[:-1], kinds)
        stepped = np.maximum(stepped, variances[:-1] / _STEEPEST_FALL)
        # A line and a rough curve are enough to describe a difference.
        stepped[kinds == Kind.SMOOTH] = 0
        # Sites differ most in their base rates, so the bias errs on the side of freedom.
        of_bias = max(estimates[-1], 0) + 1 / np.sqrt(precision[-1])
        variances = np.append(stepped, of_bias).clip(_LEAST_VARIANCE, _LARGEST_VARIANCE)
    return variances


def _pooled(estimates: np.ndarray, precision: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Each estimate, drawn toward the mean of its kind."""
    of_kind = np.bincount(kinds, precision)[kinds]
    mean = np.maximum(np.bincount(kinds, precision * estimates)[kinds] / of_kind, _LEAST_VARIANCE)
    of_mean = 1 / ((_TERMS_DIFFER * mean) ** 2 + 1 / of_kind)
    pooled: np.ndarray = (precision * estimates + of_mean * mean) / (precision + of_mean)
    return pooled
