"""What the personalised methods share: each site trains near an anchor, and then finishes alone.

A run stored by Evenhand 0.2 or earlier was not pretrained. It goes on, and takes newcomers, as it
began: by gradient steps under fixed priors, with each site's mitigation in every round.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.learning import risk, site_fit
from evenhand.learning.finish import fine_tune, near
from evenhand.learning.site_rows import SiteRows
from evenhand.methods.base import SiteContext, SiteState, site_rows
from evenhand.protocol.messages import Message

ROUNDS = 12
_RESCALING_STEPS = 3
_LIKE_THE_OTHERS = 2.0  # degrees of freedom that speak for a multiple of 1
_MOMENTUM = 0.6  # of the shared base, whose rare categories would otherwise move slowly


@dataclass(frozen=True)
class Personal(Message):
    """Asks a site to train from the weights that the hypernetwork made for it."""

    round: int
    weights: np.ndarray


@dataclass(frozen=True)
class Trained(Message):
    """The site's model weights after its local steps."""

    weights: np.ndarray


def train_near(
    site: SiteContext, state: SiteState, anchor: np.ndarray, round_: int
) -> tuple[SiteState, np.ndarray]:
    if site.pretrained:
        rows, adaptation = site.learner.built(site_rows), site.adaptation
        fitted = risk.near(rows, adaptation.to_site(anchor), site.pretrained.site_variances)
        state = state.with_reading(site, round_, fitted.logits)
        return state, adaptation.to_federation(fitted.weights)
    regularisation = near(anchor, share=1 / site.site_count)
    trained = site.learner.train_mitigated(anchor, state.mitigations, regularisation, round_)
    state = state._replace(mitigations=trained.states)
    return state.with_reading(site, round_, trained.logits), trained.weights


def finish(site: SiteContext, state: SiteState, anchor: np.ndarray) -> np.ndarray:
    """Fits each site's rows while staying near what the federation learned."""
    if site.pretrained:
        rows, anchor = site.learner.built(site_rows), site.adaptation.to_site(anchor)
        prior = risk.prior(rows, site.pretrained.site_variances)
        return risk.final(rows, anchor, *_rescaled(rows, anchor, prior))
    return fine_tune(site.learner, anchor, near(anchor), state.mitigations)


def _rescaled(
    rows: SiteRows, anchor: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each site's own multiple of the prior, and its coordinates on the way there.

    The hypernetwork may have left a site little to differ by, and an unusual site needs more room.
    """
    slopes, logits = site_fit.logistic(rows.sites), rows.logits(anchor)
    own = np.repeat(prior[None], len(anchor), axis=0)
    coordinates = np.zeros_like(own)
    scale = np.ones(own.shape[:-1])
    for _ in range(_RESCALING_STEPS):
        found = site_fit.fit(rows, slopes, logits, own, coordinates)
        coordinates = found.coordinates
        size = (coordinates**2 / own)[..., :-1].sum(axis=-1)
        by_chance = found.freedom(own)[..., :-1].sum(axis=-1)
        scale *= (size + _LIKE_THE_OTHERS / scale) / (by_chance + _LIKE_THE_OTHERS)
        own[..., :-1] = scale[..., None] * prior[..., :-1]
    return own, coordinates


def server_momentum(round_: int, rounds: int) -> float:
    """As in FedAvgM. It fades over the last third of the run, so that the base comes to rest."""
    return _MOMENTUM * min(1, 3 * (1 - (round_ + 1) / rounds))
