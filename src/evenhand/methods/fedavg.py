"""Federated averaging (McMahan et al., 2017): weights = Σ n_k · weights_k / n, with no fairness."""

import numpy as np

from evenhand.methods import averaging
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Method, SiteContext, SiteState


def site_round(
    site: SiteContext, state: SiteState, request: Shared, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    state, _logits = averaging.assess(site, state, request)
    trained = averaging.train_copies(site, request, site.learner.plain_lesson())
    return state, WeightedSum.of(trained, site.learner.cohort.sizes)


METHOD = Method(
    averaging.State, averaging.start, averaging.advance, averaging.weights, {Shared: site_round}
)
