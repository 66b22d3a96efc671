"""A site's model with no constraint, from its exact rows and a shared model that may be all noise.

    logit = trust · shared logit + the site's own terms

The site learns both how far to trust the shared model, and how much room its own terms need. With
no trust and full room, that is the model that it has alone. Few rows cannot tell how noisy the
shared model is, so the two are also blended, by the coordinator's figure for the noise.
"""

import numpy as np

from evenhand.learning import risk, site_fit
from evenhand.learning.site_rows import SiteRows
from evenhand.models.basis import moved
from evenhand.models.parameters import DIRECT_UNIT
from evenhand.private_fit.borrowing import Borrowed

# Where a site starts, and what a small one stays near. The results hardly depend on either.
_FIRST_ROOM = 0.05  # of the variances that it has alone
_PRECISION_OF_TRUST = 10.0  # around 1
_STEPS = 6


def blended(near: np.ndarray, alone: np.ndarray, doubt: float) -> np.ndarray:
    """Both have the same hidden layer, so a blend of their weights is a blend of their logits."""
    mixed: np.ndarray = near + np.float32(doubt) * (alone - near)
    return mixed


def near_shared(
    rows: SiteRows, shared: Borrowed, variances: np.ndarray, alone: np.ndarray
) -> np.ndarray:
    """`rows` are one site's, and `variances` and `alone` are what it has learned by itself.

    What the shared model knows nothing of keeps its full room, and a hidden layer stays as it is.
    """
    basis, label = rows.basis, rows.sites.label
    layer = alone.copy()
    layer[..., DIRECT_UNIT] = 0
    of_layer = rows.logits(layer)
    logits = rows.logits(moved(np.zeros_like(alone), shared.weights[0]))
    slopes, full = site_fit.logistic(rows.sites), basis.prior(variances)
    is_known = np.zeros(basis.slots)
    is_known[: len(shared.is_known) - 1] = shared.is_known[:-1]
    is_borrowed = is_known @ basis.squared > 0

    trust, room, coordinates = 1.0, _FIRST_ROOM, np.zeros_like(full)
    for _ in range(_STEPS):
        prior = full * np.where(is_borrowed, room, 1)
        found = site_fit.fit(rows, slopes, of_layer + trust * logits, prior, coordinates)
        size = (found.coordinates**2 / prior)[0, is_borrowed].sum()
        by_chance = found.freedom(prior)[0, is_borrowed].sum()
        room = min((room * size + _FIRST_ROOM) / (by_chance + 1), 1)

        # A Newton step, along the part of the shared logit that the own terms cannot stand in for.
        closeness = rows.sites.weighed(site_fit.closeness(found.predictions))
        standing_in = site_fit.fit(
            rows, site_fit.least_squares(logits, closeness), np.zeros(len(label)), prior
        )
        information = max(closeness * (logits - standing_in.predictions) @ logits, 0)
        errors = rows.sites.weighed(label - site_fit.sigmoid(found.predictions))
        pull = errors @ (logits - logits.mean())
        step = (pull - _PRECISION_OF_TRUST * (trust - 1)) / (information + _PRECISION_OF_TRUST)
        step = max(step, -trust)
        trust, coordinates = trust + step, found.coordinates - step * standing_in.coordinates
    prior = full * np.where(is_borrowed, room, 1)
    return risk.final(rows, moved(layer, trust * shared.weights[0]), prior, coordinates)
