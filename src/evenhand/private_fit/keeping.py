"""A site's model within its quotas and its own constraints. Where they conflict, its own win."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.own_bounds import OwnBounds
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.learning import prices
from evenhand.learning.learner import Learner
from evenhand.learning.linear_rates import Family, own_families
from evenhand.learning.pretrained import Pretrained
from evenhand.methods.base import site_rows
from evenhand.models.fitted import FittedModel
from evenhand.private_fit.own_quota import OwnQuotas, with_quotas


class Kept(NamedTuple):
    model: FittedModel
    missed: frozenset[str] = frozenset()  # the definitions whose quotas it does not meet
    is_blocked: bool = False  # It could have met them without its own constraints.


class Keeping:
    def __init__(
        self, learner: Learner, own_only: FittedModel, quotas: OwnQuotas, lent: Pretrained
    ) -> None:
        """`learner` has one site, and `own_only` is its model under its own constraints."""
        self._learner, self._quotas, self._lent = learner, quotas, lent
        self._own = OwnBounds(learner, 0, own_only)
        self._pairs = list(quotas.pairs(self._own.rows))

    def kept(self, free: np.ndarray, staying_near: Callable[[np.ndarray], np.ndarray]) -> Kept:
        """`free` are the weights with no constraint. In a retraining, `staying_near` draws others
        toward the site's earlier model."""
        own = self._own
        decided = own.decisions(own.own_only)
        if all(pair.past(pair.aim, decided) <= 0 for pair in self._pairs):
            return Kept(own.own_only)

        priced = self._priced(free, with_own=own.kept is not None)
        both = with_quotas(own.kept, self._pairs, own.rows)
        starts = own.settled(staying_near(priced)[0]), own.own_only
        for start in starts:
            if repaired := own.repaired(start, both):
                return Kept(repaired)

        closest = min(starts, key=lambda start: self._past(start).sum())
        past = self._past(closest)
        missed = {pair.quota.definition for pair, by in zip(self._pairs, past, strict=True) if by}
        return Kept(closest, frozenset(missed), own.kept is not None and self._can_if_free(free))

    def _can_if_free(self, free: np.ndarray) -> bool:
        start = self._learner.as_trained(0, self._priced(free, with_own=False)[0])
        return bool(self._own.repaired(start, with_quotas(None, self._pairs, self._own.rows)))

    def _priced(self, free: np.ndarray, *, with_own: bool) -> np.ndarray:
        def families(site: SiteData, rows: Rows) -> list[Family]:
            return (own_families(site, rows) if with_own else []) + self._quotas.families(rows)

        learner = self._learner
        rows = learner.built(site_rows).over(learner.problem.steered.sites)
        return prices.priced(rows, free, self._lent, [0], families).weights

    def _past(self, fitted: FittedModel) -> np.ndarray:
        decided = self._own.decisions(fitted)
        return np.maximum([pair.past(pair.limit + pair.leeway, decided) for pair in self._pairs], 0)
