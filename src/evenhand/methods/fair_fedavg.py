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
    state = averaging.with_reading(site, state, request)
    state, trained = averaging.train_mitigated(site, state, request)
    return state, WeightedSum.of(trained, site.learner.sites.sizes)


METHOD = Method(
    state=averaging.State,
    start=averaging.start,
    advance=averaging.advance,
    weights=averaging.weights,
    site_steps={Shared: site_round},
)
