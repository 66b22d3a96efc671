"""From the federation's weights to a site that lacks columns or has reversed labels, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from evenhand.encoding.lacking import lacked_features
from evenhand.encoding.stacked import StackedSites
from evenhand.learning import site_fit
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.site_rows import SiteRows
from evenhand.models.basis import moved
from evenhand.models.losses import LogLoss
from evenhand.models.model import Model
from evenhand.models.parameters import negated

# For each site in the federation: how many times likelier the reversed model must make the labels.
_ODDS_OF_REVERSAL = 100


@dataclass(frozen=True)
class Adaptation:
    shifts: np.ndarray | None  # [site, slot], with the bias last
    is_reversed: np.ndarray  # by site

    @classmethod
    def of(cls, rows: SiteRows, pretrained: Pretrained, site_count: int) -> Self:
        sites = rows.sites
        shifts = site_shifts(sites, rows.model, pretrained.patterns, pretrained.shifts)
        shared = np.broadcast_to(pretrained.weights, (len(sites), *pretrained.weights.shape))
        logits = rows.logits(shared if shifts is None else moved(shared, shifts))
        return cls(shifts, run_backward(sites, logits, site_count))

    def to_site(self, weights: np.ndarray) -> np.ndarray:
        return self._turned(weights if self.shifts is None else moved(weights, self.shifts))

    def to_federation(self, weights: np.ndarray) -> np.ndarray:
        turned = self._turned(weights)
        return turned if self.shifts is None else moved(turned, -self.shifts)

    def _turned(self, weights: np.ndarray) -> np.ndarray:
        if not self.is_reversed.any():
            return weights
        return np.where(self.is_reversed[:, None, None], negated(weights), weights)


def site_shifts(
    sites: StackedSites, model: Model, patterns: np.ndarray, shifts: np.ndarray
) -> np.ndarray | None:
    """Each site's own, from those of each pattern of lacked features. None if there are none."""
    if not len(patterns):
        return None
    place = {pattern.astype(bool).tobytes(): at for at, pattern in enumerate(patterns)}
    by_site: np.ndarray = shifts[
        [place[own.tobytes()] for own in lacked_features(sites.sites, model.encoding)]
    ]
    return by_site


def run_backward(sites: StackedSites, logits: np.ndarray, site_count: int) -> np.ndarray:
    """The sites whose labels the negated logits predict far better than their base rate does.

    That takes a slope below −1/2, so a site at which the model is merely poor does not count.
    """
    if sites.classes:  # They have no one way round.
        return np.zeros(len(sites), bool)
    label, total = sites.label.astype(float), sites.sum_by_site
    centred = logits - (total(logits) / sites.sizes)[sites.site]
    if not (total(centred * label) < 0).any():
        return np.zeros(len(sites), bool)
    base_rate = logit((total(label) + 1 / 2) / (sites.sizes + 1))[sites.site]
    backward, _ = site_fit.with_intercepts(sites, base_rate - centred)
    gain = total(LogLoss().value(base_rate, label) - LogLoss().value(backward, label))
    is_clear: np.ndarray = (gain > np.log(_ODDS_OF_REVERSAL * site_count)) & (site_count > 1)
    return is_clear
