"""Averaging by size over sites that each apply their own mitigation (Zeng, Chen and Lee, 2021).

The FHN paper calls it FFLvFA, and FairFed's table "Local". The coordinator ignores fairness.
"""

import numpy as np

from evenhand.methods import averaging
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Method, SiteContext, SiteState


def site_round(
    site: SiteContext, state: SiteState, request: Shared, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    state, _logits = averaging.assess(site, state, request)
    state, trained = averaging.train_mitigated(site, state, request)
    return state, WeightedSum.of(trained, site.learner.cohort.sizes)


METHOD = Method(
    averaging.State, averaging.start, averaging.advance, averaging.weights, {Shared: site_round}
)
