"""What the personalised methods share: each site trains near an anchor, and then finishes alone.

A run stored by Evenhand 0.2 or earlier was not pretrained. It goes on, and takes newcomers, as it
began: by gradient steps under fixed priors, with each site's mitigation in every round.
"""

import numpy as np

from evenhand.learning import risk
from evenhand.learning.finish import fine_tune, near
from evenhand.learning.learner import Learner
from evenhand.learning.site_rows import SiteRows
from evenhand.methods.base import SiteContext, SiteState

ROUNDS = 12
_MOMENTUM = 0.6  # of the shared base, whose rare categories would otherwise move slowly


def site_rows(learner: Learner) -> SiteRows:
    """Sites differ in the features' own terms, and share the pairs."""
    return SiteRows(learner.sites, learner.model)


def train_near(
    site: SiteContext, state: SiteState, anchor: np.ndarray, round_: int
) -> tuple[SiteState, np.ndarray]:
    if site.pretrained:
        fitted = risk.near(site.learner.built(site_rows), anchor, site.pretrained.site_variances)
        return state.with_reading(site, round_, fitted.logits), fitted.weights
    regularisation = near(anchor, share=1 / site.site_count)
    trained = site.learner.train_mitigated(anchor, state.mitigations, regularisation, round_)
    state = state._replace(mitigations=trained.states)
    return state.with_reading(site, round_, trained.logits), trained.weights


def finish(site: SiteContext, state: SiteState, anchor: np.ndarray) -> np.ndarray:
    """Fits each site's rows while staying near what the federation learned."""
    if site.pretrained:
        rows = site.learner.built(site_rows)
        return risk.final(rows, anchor, risk.prior(rows, site.pretrained.site_variances))
    return fine_tune(site.learner, anchor, near(anchor), state.mitigations)


def server_momentum(round_: int, rounds: int) -> float:
    """As in FedAvgM. It fades over the last third of the run, so that the base comes to rest."""
    return _MOMENTUM * min(1, 3 * (1 - (round_ + 1) / rounds))
