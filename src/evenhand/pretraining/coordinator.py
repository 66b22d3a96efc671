"""The coordinator's side of pretraining. It sees only sums over all the sites.

single terms → pairs → monotone → how much sites differ → groups
"""

from dataclasses import replace

import numpy as np

from evenhand.config.plan import Plan
from evenhand.encoding.features import Encoding
from evenhand.learning.pretrained import Pretrained
from evenhand.models.basis import moved
from evenhand.models.model import Model
from evenhand.pretraining import messages, pairs
from evenhand.pretraining.groups import with_groups
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.protocol.sites import Sites

_CURVATURES = 3  # with the variances relearned from each
_CURVATURES_WITH_PAIRS = 2
_SCORING_STEPS = 4
_LEAST_SITE_VARIANCE = 1e-5
_LARGEST_SITE_VARIANCE = 10.0
# Before its own evidence, a term's variance between sites is within about this factor of the mean.
_TERMS_DIFFER = 2.0


def pretrain(plan: Plan, sites: Sites, encoding: Encoding) -> tuple[Encoding, Pretrained]:
    """The encoding comes back with the pairs that were found."""
    fit = SharedFit(sites, encoding)
    fit.improve(relearn=False)  # Far from the solution, the curvature says little of the prior.
    for _ in range(_CURVATURES):
        fit.improve()
    if plan.model == "additive" and not encoding.extra_terms:
        fit = _with_pairs(sites, fit, _most_pairs(plan))
    if fit.model.has_monotone:
        fit.hold_monotone()

    model = Model(fit.model.encoding, plan.hidden)
    weights = model.project(moved(np.zeros(model.weights_shape), fit.weights))
    pretrained = Pretrained(weights, _site_variances(sites, fit))
    return model.encoding, with_groups(pretrained, sites, fit)


def _most_pairs(plan: Plan) -> int:
    if plan.interactions == "auto":
        return pairs.MOST_PAIRS
    return plan.interactions if isinstance(plan.interactions, int) else 0


def _with_pairs(sites: Sites, singles: SharedFit, most: int) -> SharedFit:
    """Each pair was found as if it were the only one. It stays if it is needed beside the rest."""
    encoding = singles.model.encoding
    if not (found := pairs.find(sites, singles, most)):
        return singles
    fit = SharedFit(sites, replace(encoding, extra_terms=found), singles)
    for _ in range(_CURVATURES_WITH_PAIRS):
        fit.improve()
    evidence = fit.evidence()[len(encoding.features) :]
    kept = tuple(pair for pair, in_favour in zip(found, evidence, strict=True) if in_favour > 0)
    if not kept:
        return singles
    if kept != found:
        fit = SharedFit(sites, replace(encoding, extra_terms=kept), fit)
        fit.improve()
    return fit


def _site_variances(sites: Sites, fit: SharedFit) -> np.ndarray:
    """By Fisher scoring, with each term's estimate drawn toward the mean of all the terms'."""
    variances = np.full(len(fit.model.encoding.features) + 1, _LEAST_SITE_VARIANCE)
    variances[-1] = 1
    for _ in range(_SCORING_STEPS if len(sites.names) > 1 else 0):
        request = messages.AskDifferences(fit.described, fit.weights, variances, fit.rows)
        summed = sites.total(request, messages.Differences)
        information = summed.information + 1e-9
        estimates, precision = variances + summed.score / information, information / 2
        mean = max(np.average(estimates[:-1], weights=precision[:-1]), _LEAST_SITE_VARIANCE)
        of_mean = 1 / ((_TERMS_DIFFER * mean) ** 2 + 1 / precision[:-1].sum())
        variances = (precision * estimates + of_mean * mean) / (precision + of_mean)
        # Sites differ most in their base rates, so the bias errs on the side of freedom.
        variances[-1] = max(estimates[-1], 0) + 1 / np.sqrt(precision[-1])
        variances = variances.clip(_LEAST_SITE_VARIANCE, _LARGEST_SITE_VARIANCE)
    return variances
