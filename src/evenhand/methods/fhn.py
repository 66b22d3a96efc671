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
    of_intercept = site.pretrained.site_variances[-1]
    offsets = embeddings(rows, rows.logits(anchor), head, of_intercept) @ head
    return site.adaptation.to_federation(moved(anchor, offsets))


def embeddings(
    rows: SiteRows, logits: np.ndarray, head: np.ndarray, intercept_variance: float
) -> np.ndarray:
    """[site, pattern]: the likeliest, under a standard normal prior and beside an intercept."""
    sites, slopes = rows.sites, site_fit.logistic(rows.sites)
    features = [rows.times(np.tile(pattern, (len(sites), 1))) for pattern in head]
    features.append(np.full(len(logits), np.sqrt(intercept_variance)))
    found = np.zeros((len(sites), len(features)))
    for _ in range(_NEWTON_STEPS):
        change = sum(found[sites.site, at] * feature for at, feature in enumerate(features))
        errors, weight = slopes(slice(None), logits + change)
        gradient = found + np.column_stack([sites.sum_by_site(errors * each) for each in features])
        curvature = np.tile(np.eye(len(features)), (len(sites), 1, 1))
        for first, second in combinations_with_replacement(range(len(features)), 2):
            curvature[:, first, second] += sites.sum_by_site(
                weight * features[first] * features[second]
            )
            curvature[:, second, first] = curvature[:, first, second]
        found -= np.linalg.solve(curvature, gradient[..., None])[..., 0]
    return found[:, :-1]


METHOD = replace(
    fedavg_finish.METHOD,
    own_weights=own_weights,
    earlier_form=fhn_earlier.METHOD,
    without_pretraining=fhn_earlier.METHOD.without_pretraining,
)
