"""One site's model in a private run: from the shared model, and its own exact rows and constraint.

Nothing here is sent, so nothing here needs noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.encoding.stacked import StackedSites
from evenhand.encoding.widening import widened
from evenhand.federation.baselines import as_models
from evenhand.federation.trained import Curve, OwnRows, TrainedSite
from evenhand.federation.unconstrained import is_constrained, unconstrained_site
from evenhand.learning import risk, site_fit
from evenhand.learning.adaptation import run_backward
from evenhand.learning.constraining import constrained
from evenhand.learning.learner import Learner
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.staying import Staying
from evenhand.methods import METHODS, local, mitigation_of
from evenhand.methods.base import site_rows
from evenhand.methods.traits import cautions
from evenhand.mitigations.base import Repaired
from evenhand.mitigations.problem import TrainingProblem
from evenhand.models.basis import moved
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.private_fit.borrowing import Borrowed, borrowed
from evenhand.private_fit.columns import SharedColumns
from evenhand.private_fit.group_counts import GroupCounts
from evenhand.private_fit.keeping import Keeping, Kept
from evenhand.private_fit.own_encoding import alone_in, own_encoding
from evenhand.private_fit.own_model import blended, near_shared
from evenhand.private_fit.own_quota import OwnQuotas
from evenhand.private_fit.quotas import Quota, quotas_of
from evenhand.private_fit.shared_model import Learned
from evenhand.private_fit.standing import SiteStanding

_NO_ROUNDS = Curve(*np.zeros((4, 0)))
# As many as the odds in `run_backward` allow for. A site cannot tell how many there are at a join.
_SITES = 100
_ALL_HIDDEN = (
    "The privacy noise hid every column from the federation, so this model comes from the site's "
    "rows alone. More rows or a larger `epsilon` would let the sites learn from each other."
)


@dataclass(frozen=True)
class Finish:
    plan: Plan
    learned: Learned
    counts: GroupCounts
    baselines: bool

    @cached_property
    def columns(self) -> SharedColumns:
        return SharedColumns.from_json(self.learned.columns)

    @cached_property
    def quotas(self) -> list[Quota]:
        return quotas_of(self.counts, self.plan.federation_fairness)

    def at(
        self, holdings: Holdings, site: SiteData, earlier: FittedModel | None
    ) -> tuple[TrainedSite, SiteStanding | None]:
        """`earlier` is the model that the site is to stay near, in a retraining."""
        plan, own = self.plan, alone_in(holdings, site)
        encoding = own_encoding(plan, own, self.columns)
        if earlier:
            encoding = widened(earlier.model.encoding, encoding, plan)
        model, design = Model(encoding, plan.hidden), encoding.transform(own.features)

        def learner_of(site: SiteData) -> Learner:
            problem = TrainingProblem(StackedSites((site,), design, seed=0), model)
            return Learner(problem, [mitigation_of(plan, site.settings)], local.METHOD.defaults)

        (site,) = own.sites
        learner = learner_of(site)
        shared = None
        if self.columns.encoding.features:
            shared = borrowed(encoding, self.columns, self.learned.weights)
        free, alone, is_reversed = self._unconstrained(learner, shared)
        lent = self._lent(learner, shared)
        mitigated = _Mitigated(learner, free, lent, earlier)
        repaired, standing = mitigated.own_only, None
        if plan.federation_fairness:
            kept = self._kept(own, mitigated)
            decided = kept.model.decide(kept.model.logits(design.take(site.train.source)))
            standing = SiteStanding(site, decided, kept)
            more = standing.warnings(plan.federation_fairness, self.quotas)
            repaired = Repaired(kept.model, (*repaired.warnings, *more))
        risk_weights = free if is_constrained(plan, site) else mitigated.weights
        finishes = METHODS[plan.method].exact
        is_all_hidden = METHODS[plan.method].federates and shared is None
        trained = TrainedSite(
            data=site,
            model=repaired.fitted,
            mitigation=learner.mitigation_names[0],
            alone=None,
            unconstrained=None,
            curve=_NO_ROUNDS,
            sent=(),
            warnings=(
                *repaired.warnings,
                *cautions(plan, site),
                *encoding.warnings,
                *[_ALL_HIDDEN] * is_all_hidden,
            ),
            risk=as_models(learner, risk_weights if finishes else alone)[0],
            is_reversed=is_reversed,
            own=OwnRows(own.features, design),
            own_only=mitigated.own_only.fitted if standing else None,
        )
        if not self.baselines:
            return trained, standing
        unconstrained = as_models(learner, risk_weights)
        if site.reserved:
            plain = learner_of(unconstrained_site(site))
            unconstrained = as_models(plain, self._unconstrained(plain, shared)[0])
        by_itself = mitigated if free is alone else _Mitigated(learner, alone, Pretrained(), None)
        compared = replace(trained, alone=by_itself.own_only.fitted, unconstrained=unconstrained[0])
        return compared, standing

    def _kept(self, own: Holdings, mitigated: "_Mitigated") -> Kept:
        own_only = mitigated.own_only.fitted
        if not self.quotas:
            return Kept(own_only)
        request = self.counts.request(self.learned.columns, self.learned.weights[0])
        quotas = OwnQuotas(own, request, self.quotas, self.plan.aim)
        keeping = Keeping(mitigated.learner, own_only, quotas, mitigated.lent)
        return keeping.kept(mitigated.free, mitigated.staying_near)

    def _unconstrained(
        self, learner: Learner, shared: Borrowed | None
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """The method's weights, those that the site has alone, and if its labels are reversed."""
        rows, model = learner.built(local.site_rows), learner.model
        learned = risk.Alone.start(rows)
        for _ in range(learner.schedule.rounds):
            learned, _logits = learned.improved(rows)
        alone = learned.weights(rows)
        if shared is None:
            return alone, alone, False
        as_it_is = moved(np.zeros_like(alone), shared.weights[0])
        is_reversed = bool(run_backward(learner.sites, rows.logits(as_it_is), _SITES)[0])
        if not METHODS[self.plan.method].exact:
            return model.project(as_it_is), alone, is_reversed
        if is_reversed:
            shared = shared._replace(weights=-shared.weights)
        near = near_shared(rows, shared, learned.variances, alone)
        return blended(near, alone, self.learned.doubts[0]), alone, is_reversed

    def _lent(self, learner: Learner, shared: Borrowed | None) -> Pretrained:
        (site,), model = learner.sites.sites, learner.model
        if shared is None or not (site.settings.fairness or self.quotas):
            return Pretrained()
        weights = moved(np.zeros(model.weights_shape), shared.weights[0])
        logits = learner.built(local.site_rows).shared_logits(weights)
        _, (intercept,) = site_fit.with_intercepts(learner.sites, logits)
        return self.learned.lent_to(site, shared, weights, intercept)


class _Mitigated:
    """One site under its own mitigation, from its weights with no constraint."""

    def __init__(
        self, learner: Learner, free: np.ndarray, lent: Pretrained, earlier: FittedModel | None
    ) -> None:
        (site,) = learner.sites.sites
        self.learner, self.free, self.lent = learner, free, lent
        weights, warnings = constrained(learner, learner.built(site_rows), free, lent)
        self._staying = Staying(learner, {site.name: earlier}, free) if earlier else None
        self.weights = self.staying_near(weights)
        fitted, shortfalls = learner.repaired(0, self.weights[0], may_move_weights=True)
        if self._staying:
            fitted = self._staying.after_repair(0, fitted)
        self.own_only = Repaired(fitted, shortfalls + warnings.get(0, ()))

    def staying_near(self, weights: np.ndarray) -> np.ndarray:
        return self._staying.before_repair(weights) if self._staying else weights
