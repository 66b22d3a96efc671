"""The coordinator's side of pretraining. It sees only sums over sites.

labels' direction → single terms → pairs → stand-ins → monotone → how sites differ → groups

`mlp` has a hidden layer in place of pairs.
"""

from dataclasses import replace

from evenhand.config.plan import Plan
from evenhand.encoding.features import Encoding
from evenhand.learning import hidden_layer
from evenhand.learning.pretrained import Pretrained
from evenhand.models.basis import moved
from evenhand.models.model import Model
from evenhand.pretraining import differences, pairs
from evenhand.pretraining.direction import line_up_labels
from evenhand.pretraining.groups import with_groups
from evenhand.pretraining.head import find_head
from evenhand.pretraining.hidden import SitesWithLayer, shared_layer
from evenhand.pretraining.lacked import lacked_patterns
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.pretraining.stand_ins import StandIns
from evenhand.protocol.sites import Sites

_CURVATURES = 3  # with the variances relearned from each
_CURVATURES_WITH_PAIRS = 2


def pretrain(plan: Plan, sites: Sites, encoding: Encoding) -> tuple[Encoding, Pretrained]:
    """The encoding comes back with the pairs that were found."""
    fit = SharedFit(sites, encoding)
    warnings = line_up_labels(sites, fit)
    fit.improve(relearn=False)  # Far from the solution, the curvature says little of the prior.
    for _ in range(_CURVATURES):
        fit.improve()
    if plan.model == "additive" and not encoding.extra_terms:
        fit = _with_pairs(sites, fit, _most_pairs(plan))
    patterns = lacked_patterns(sites, encoding)
    stand_ins = StandIns.learn(sites, fit, any_lacked=bool(patterns.any()))
    pretrained = stand_ins.added_to(Pretrained(), patterns)
    layer = shared_layer(sites, fit, plan.hidden) if plan.hidden else None
    if layer is not None:
        # Sites differ in their direct weights, and only before the layer are those a whole model.
        pretrained = _with_differences(plan, sites, fit, pretrained)
        sites = SitesWithLayer(sites, layer)
        fit = SharedFit(sites, encoding, fit)
        fit.improve()
    if fit.model.has_monotone:
        fit.hold_monotone()
    if layer is None:
        pretrained = _with_differences(plan, sites, fit, pretrained)

    model = Model(fit.model.encoding, plan.hidden)
    weights = model.project(moved(hidden_layer.as_weights(model, layer), fit.weights))
    pretrained = replace(pretrained, weights=weights)
    encoding = replace(model.encoding, warnings=(*encoding.warnings, *warnings))
    return encoding, with_groups(pretrained, sites, fit)


def _with_differences(plan: Plan, sites: Sites, fit: SharedFit, so_far: Pretrained) -> Pretrained:
    """How much sites differ, and under `fhn` in which patterns."""
    so_far = replace(so_far, site_variances=differences.site_variances(sites, fit, so_far))
    return replace(so_far, head=find_head(sites, fit, so_far)) if plan.method == "fhn" else so_far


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
