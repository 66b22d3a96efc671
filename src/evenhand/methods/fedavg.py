"""Federated averaging (McMahan et al., 2017): weights = Σ n_k · weights_k / n, with no fairness."""

import numpy as np

from evenhand.methods import averaging
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Method, SiteContext, SiteState


def site_round(
    site: SiteContext, state: SiteState, request: Shared, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    state = averaging.with_reading(site, state, request)
    trained = averaging.train_copies(site, request, site.learner.problem.samples())
    return state, WeightedSum.of(trained, site.learner.sites.sizes)


METHOD = Method(
    state=averaging.State,
    start=averaging.start,
    advance=averaging.advance,
    weights=averaging.weights,
    site_steps={Shared: site_round},
)
