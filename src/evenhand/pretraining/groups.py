"""What the federation can lend a site for its constraint, without knowing that constraint.

For each group that several sites have, that is a linear model of who is in it, and the gaps of the
reference rules that put a price on that model.
"""

from dataclasses import replace

import numpy as np

from evenhand.learning import group_scores, reference_rules
from evenhand.learning.pretrained import Pretrained
from evenhand.models.basis import Basis
from evenhand.pretraining import messages
from evenhand.pretraining.posterior import Core, Posterior, Quadratic
from evenhand.pretraining.shared_fits import SharedFits

_MOST_GROUPS = 12  # the most widespread; a site learns any others from its own rows
_VARIANCE_STEPS = 4
_LEAST_DEVIATION = 1e-6


def with_groups(pretrained: Pretrained, fits: SharedFits) -> Pretrained:
    fit = fits.commonest  # Most rows that are near a change of class are near its border.
    sites = fit.sites
    if len(sites.names) < reference_rules.FEWEST_SITES:
        return pretrained
    having = sites.total(messages.AskGroups(fit.described), messages.GroupHashes).sites
    groups = np.argsort(-having, kind="stable")[:_MOST_GROUPS]
    groups = groups[having[groups] >= reference_rules.FEWEST_SITES]
    if not len(groups):
        return pretrained

    basis = Basis(fit.model.terms[: len(fit.model.encoding.features)])
    own_slots = np.append(np.arange(basis.slots - 1), fit.basis.slots - 1)
    core = Core.of(basis, fit.rows_by_slot[own_slots])
    moments = sites.total(
        messages.AskGroupMoments(
            fit.described, fit.weights, own_slots[core.slots], core.stride, groups
        ),
        messages.GroupMoments,
    )
    rows, logits, squared_logits, weight, squared_weight = moments.overall
    curvature = Quadratic.of(basis, core, moments.core, np.zeros(basis.size))
    mean = logits / rows
    deviation = np.sqrt(max(squared_logits / rows - mean**2, _LEAST_DEVIATION**2))

    weights, leverage, scales = [], [], []
    for with_group, (own_weight, variation) in zip(
        moments.with_group, moments.by_group, strict=True
    ):
        pull = np.zeros(basis.size)
        pull[core.coordinates] = (with_group[own_slots] @ basis.matrix)[core.coordinates]
        own_weight = max(own_weight, _LEAST_DEVIATION)
        of_sites = curvature.scaled(own_weight / weight)  # as if those that have it were typical
        noise = squared_weight / weight / own_weight
        coordinates, freedom = _regression(basis, of_sites, pull, variation, noise)
        weights.append(basis.by_slot(coordinates))
        leverage.append(freedom / own_weight)
        explained = max(coordinates @ of_sites.times(coordinates) / own_weight, _LEAST_DEVIATION**2)
        scales.append([mean, deviation, np.sqrt(explained)])

    pretrained = replace(
        pretrained,
        groups=groups,
        group_weights=np.array(weights),
        group_leverage=np.array(leverage),
        scales=np.array(scales),
    )
    if fits.classes:  # The reference rules make one yes or no decision.
        return pretrained
    request = messages.AskReferenceGaps(
        fit.described, fit.weights, groups, pretrained.group_weights, pretrained.scales
    )
    sums = sites.total(request, messages.ReferenceGaps).sums
    gaps = [reference_rules.pooled(np.moveaxis(of_group, 1, 0)) for of_group in sums]
    return replace(pretrained, gaps=np.array(gaps))


def _regression(
    basis: Basis, curvature: Quadratic, pull: np.ndarray, variation: float, noise: float
) -> tuple[np.ndarray, float]:
    """Weighted least squares with learned variances, and its degrees of freedom.

    `noise` turns the weighted sum of squared residuals into the likelihood's dispersion.
    """
    variances = np.full(len(basis.kinds), group_scores.FIRST_VARIANCE)
    variation = left = max(variation, _LEAST_DEVIATION)
    for _ in range(_VARIANCE_STEPS + 1):
        dispersion = noise * max(left, group_scores.LEAST_UNEXPLAINED * variation)
        posterior = Posterior(curvature.scaled(1 / dispersion), basis.prior(variances))
        coordinates = posterior.solve(pull / dispersion)
        left = variation - coordinates @ (2 * pull - curvature.times(coordinates))
        variances = basis.relearned(variances, coordinates, posterior.freedom)
    return coordinates, float(posterior.freedom.sum())
