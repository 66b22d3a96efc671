"""The site's side of the personalised methods: train near an anchor, then finish alone."""

import numpy as np

from evenhand.learning.finish import near, personalise
from evenhand.methods.base import SiteContext, SiteState, noted

_MOMENTUM = 0.6  # of the shared base, which rare categories would otherwise reach slowly


def train_near(
    site: SiteContext, state: SiteState, anchor: np.ndarray, round_: int
) -> tuple[SiteState, np.ndarray]:
    prior = near(anchor, 1 / site.sites)
    weights, logits, steering = site.learner.train_and_steer(anchor, state.steering, prior, round_)
    return noted(site, state._replace(steering=steering), round_, logits), weights


def finish(site: SiteContext, state: SiteState, anchor: np.ndarray) -> np.ndarray:
    return personalise(site.learner, anchor, state.steering)


def momentum(round_: int, rounds: int) -> float:
    """It fades over the last third of the run, so that the base comes to rest."""
    return _MOMENTUM * min(1, 3 * (1 - (round_ + 1) / rounds))
