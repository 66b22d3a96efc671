"""What the personalised methods share: each site trains near an anchor, and then finishes alone."""

import numpy as np

from evenhand.learning.finish import fine_tune, near
from evenhand.methods.base import SiteContext, SiteState

_MOMENTUM = 0.6  # of the shared base, whose rare categories would otherwise move slowly


def train_near(
    site: SiteContext, state: SiteState, anchor: np.ndarray, round_: int
) -> tuple[SiteState, np.ndarray]:
    regularisation = near(anchor, share=1 / site.site_count)
    trained = site.learner.train_mitigated(anchor, state.mitigations, regularisation, round_)
    state = state._replace(mitigations=trained.states)
    return state.with_reading(site, round_, trained.logits), trained.weights


def finish(site: SiteContext, state: SiteState, anchor: np.ndarray) -> np.ndarray:
    """Fits each site's rows and constraints while staying near what the federation learned."""
    return fine_tune(site.learner, anchor, near(anchor), state.mitigations)


def server_momentum(round_: int, rounds: int) -> float:
    """As in FedAvgM. It fades over the last third of the run, so that the base comes to rest."""
    return _MOMENTUM * min(1, 3 * (1 - (round_ + 1) / rounds))
