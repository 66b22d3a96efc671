"""Fair Hypernetworks (Carey, Du and Wu, 2022), from sums over sites alone.

    weights of site s = base + embedding of s @ head

Pretraining finds the head, whose rows are the patterns in which sites differ. The rounds then move
the base, just as under `fedavg-finish`. Last, each site fits its own embedding, and never sends it.
So a site that joins needs nothing but the base and the head.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from evenhand.learning import site_fit
from evenhand.learning.site_rows import SiteRows
from evenhand.methods import fedavg_finish, fhn_earlier
from evenhand.methods.base import SiteContext, SiteState, site_rows
from evenhand.models.basis import moved

_NEWTON_STEPS = 6


def own_weights(site: SiteContext, state: SiteState, base: np.ndarray) -> np.ndarray:
    assert site.pretrained is not None
    head = site.pretrained.head
    if not head.size:
        return base
    rows, anchor = site.learner.built(site_rows), site.adaptation.to_site(base)
    of_intercept = site.pretrained.site_variances[..., -1]
    found = embeddings(rows, rows.logits(anchor), head, of_intercept)
    offsets = (found @ head.reshape(len(head), -1)).reshape(-1, *head.shape[1:])
    return site.adaptation.to_federation(moved(anchor, offsets))


def embeddings(
    rows: SiteRows, logits: np.ndarray, head: np.ndarray, intercept_variance: np.ndarray
) -> np.ndarray:
    """[site, pattern]: the likeliest, under a standard normal prior and beside intercepts."""
    sites, slopes = rows.sites, site_fit.logistic(rows.sites)
    features = [rows.times(np.repeat(pattern[None], len(sites), axis=0)) for pattern in head]
    deviations = np.diag(np.sqrt(intercept_variance).ravel())  # one row for each logit
    features += [np.broadcast_to(own, logits.shape) for own in deviations]
    found = np.zeros((len(sites), len(features)))
    for _ in range(_NEWTON_STEPS):
        change = sum((found[sites.site, at] * feature.T).T for at, feature in enumerate(features))
        slope = slopes(slice(None), logits + change)
        by_logit = np.array([sites.sum_by_site(slope.gradient * each) for each in features])
        gradient = found + by_logit.reshape(len(features), len(sites), -1).sum(axis=2).T
        curvature = np.tile(np.eye(len(features)), (len(sites), 1, 1))
        for first, second in combinations_with_replacement(range(len(features)), 2):
            curvature[:, first, second] += sites.sum_by_site(
                slope.along(features[first], features[second])
            )
            curvature[:, second, first] = curvature[:, first, second]
        found -= np.linalg.solve(curvature, gradient[..., None])[..., 0]
    return found[:, : len(head)]


METHOD = replace(
    fedavg_finish.METHOD,
    own_weights=own_weights,
    earlier_form=fhn_earlier.METHOD,
    without_pretraining=fhn_earlier.METHOD.without_pretraining,
)
