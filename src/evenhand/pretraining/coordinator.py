"""The coordinator's side of pretraining. It sees only sums over sites.

labels' direction → single terms → pairs → stand-ins → monotone → how sites differ → groups

`mlp` has a hidden layer in place of pairs. Classes have no direction, and take each step in turn.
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
from evenhand.pretraining.shared_fits import SharedFits
from evenhand.pretraining.stand_ins import StandIns
from evenhand.protocol.sites import Sites

_CURVATURES = 3  # with the variances relearned from each
_CURVATURES_WITH_PAIRS = 2


def pretrain(plan: Plan, sites: Sites, encoding: Encoding) -> tuple[Encoding, Pretrained]:
    """The encoding comes back with the pairs that were found."""
    fits = SharedFits(sites, encoding, len(plan.classes))
    warnings = () if plan.classes else line_up_labels(sites, *fits)
    fits.improve(relearn=False)  # Far from the solution, the curvature says little of the prior.
    for _ in range(_CURVATURES):
        fits.improve()
    if plan.model == "additive" and not encoding.extra_terms:
        fits = _with_pairs(fits, _most_pairs(plan))
    patterns = lacked_patterns(sites, encoding)
    stand_ins = StandIns.learn(fits, any_lacked=bool(patterns.any()))
    pretrained = stand_ins.added_to(Pretrained(), patterns)
    layer = shared_layer(sites, fits.commonest, plan.hidden) if plan.hidden else None
    if layer is not None:
        # Sites differ in their direct weights, and only before the layer are those a whole model.
        pretrained = _with_differences(plan, fits, pretrained)
        fits = SharedFits(SitesWithLayer(sites, layer), encoding, fits.classes, fits)
        fits.improve()
    for fit in fits:
        if fit.model.has_monotone:
            fit.hold_monotone()
    if layer is None:
        pretrained = _with_differences(plan, fits, pretrained)

    model = Model.of(plan, fits.encoding)
    weights = model.project(moved(hidden_layer.as_weights(model, layer), fits.weights))
    pretrained = replace(pretrained, weights=weights)
    encoding = replace(model.encoding, warnings=(*encoding.warnings, *warnings))
    return encoding, with_groups(pretrained, fits)


def _with_differences(plan: Plan, fits: SharedFits, so_far: Pretrained) -> Pretrained:
    """How much sites differ, and under `fhn` in which patterns."""
    so_far = replace(so_far, site_variances=differences.site_variances(fits, so_far))
    return replace(so_far, head=find_head(fits, so_far)) if plan.method == "fhn" else so_far


def _most_pairs(plan: Plan) -> int:
    if plan.interactions == "auto":
        return pairs.MOST_PAIRS
    return plan.interactions if isinstance(plan.interactions, int) else 0


def _with_pairs(singles: SharedFits, most: int) -> SharedFits:
    """Each pair was found as if it were the only one. It stays if it is needed beside the rest."""
    encoding = singles.encoding
    if not (found := pairs.find(singles, most)):
        return singles
    fits = singles.with_encoding(replace(encoding, extra_terms=found))
    for _ in range(_CURVATURES_WITH_PAIRS):
        fits.improve()
    evidence = fits.evidence([fit.evidence() for fit in fits])[len(encoding.features) :]
    kept = tuple(pair for pair, in_favour in zip(found, evidence, strict=True) if in_favour > 0)
    if not kept:
        return singles
    if kept != found:
        fits = fits.with_encoding(replace(encoding, extra_terms=kept))
        fits.improve()
    return fits
