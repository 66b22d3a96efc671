"""A site's model within its quotas and its own constraints. Where they conflict, its own win."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.constraints.excess import Constraints
from evenhand.constraints.repair import RepairProblem, repair
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.learning import prices
from evenhand.learning.learner import Learner
from evenhand.learning.linear_rates import Family, own_families
from evenhand.learning.pretrained import Pretrained
from evenhand.methods.base import site_rows
from evenhand.mitigations.base import Repaired
from evenhand.models.fitted import FittedModel
from evenhand.private_fit.own_quota import OwnQuotas, with_quotas

_REPAIR_STREAM = 2**32 + 1  # keeps these random numbers apart from the site's others
_ROUNDING = 1e-9


class Kept(NamedTuple):
    model: Repaired
    missed: frozenset[str] = frozenset()  # the definitions whose quotas it does not meet
    is_blocked: bool = False  # It could have met them without its own constraints.


class Keeping:
    def __init__(self, learner: Learner, quotas: OwnQuotas, lent: Pretrained) -> None:
        """`learner` has one site."""
        self._learner, self._quotas, self._lent = learner, quotas, lent
        steered = learner.problem.steered
        (site,), (rows,) = steered.sites.sites, steered.sites.rows
        self._rows, self._own = rows, steered.constraints[0]
        self._pairs = list(quotas.pairs(rows))
        self._design, self._share = steered.sites.site_design(0), site.settings.decision.share
        self._random = np.random.default_rng([steered.sites.random_keys[0], _REPAIR_STREAM])

    def kept(
        self,
        free: np.ndarray,
        mitigated: np.ndarray,
        own_only: Repaired,
        finished: Callable[[np.ndarray], Repaired],
    ) -> Kept:
        """`free` are the weights with no constraint. `mitigated` are those under the site's own,
        from which `finished` made `own_only`."""
        decided = self._decided(own_only.fitted)
        if all(pair.past(pair.aim, decided) <= 0 for pair in self._pairs):
            return Kept(own_only)

        if self._learner.mitigation_at(0).sets_prices:
            priced = finished(self._priced(free, with_own=True))
        else:
            priced = finished(self._priced(mitigated, with_own=False))
        own = self._own and _eased_to(self._own, decided)
        both, tried = self._problem(own), [own_only]
        for start in (priced, own_only):
            tried += [start, start._replace(fitted=repair(start.fitted, both, self._random))]
            if both.holds(tried[-1].fitted):
                return Kept(tried[-1])

        allowed = (each for each in tried if not own or both.under(own).holds(each.fitted))
        closest = min(allowed, key=lambda each: self._past(each.fitted).sum(), default=own_only)
        past = self._past(closest.fitted)
        missed = {pair.quota.definition for pair, by in zip(self._pairs, past, strict=True) if by}
        return Kept(closest, frozenset(missed), own is not None and self._can_without_own(free))

    def _can_without_own(self, free: np.ndarray) -> bool:
        problem, (weights,) = self._problem(None), self._priced(free, with_own=False)
        start = self._learner.as_trained(0, weights, shifted=False)
        return problem.holds(repair(start, problem, self._random))

    def _priced(self, weights: np.ndarray, *, with_own: bool) -> np.ndarray:
        def families(site: SiteData, rows: Rows) -> list[Family]:
            return (own_families(site, rows) if with_own else []) + self._quotas.families(rows)

        learner = self._learner
        rows = learner.built(site_rows).over(learner.problem.steered.sites)
        return prices.priced(rows, weights, self._lent, [0], families).weights

    def _problem(self, own: Constraints | None) -> RepairProblem:
        rows, constraints = self._rows, with_quotas(own, self._pairs, self._rows)
        weight = rows.counted(needs_label=True)
        return RepairProblem(
            self._design, rows.label, rows.joint.codes, constraints, self._share, weight
        )

    def _decided(self, fitted: FittedModel) -> np.ndarray:
        return fitted.decide(fitted.logits(self._design, self._rows.joint.codes))

    def _past(self, fitted: FittedModel) -> np.ndarray:
        decided = self._decided(fitted)
        return np.maximum([pair.past(pair.limit + pair.leeway, decided) for pair in self._pairs], 0)


def _eased_to(own: Constraints, decided: np.ndarray) -> Constraints:
    """What the site's own model does not meet must only get no worse."""
    excess = own.excess(own.positives(decided))
    return replace(own, slack=own.slack + np.where(excess > 0, excess + _ROUNDING, 0))
