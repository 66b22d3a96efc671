"""Which way most sites' labels run, so that a site with reversed labels cannot mislead the others.

The sites sum how each weight goes with the label, which gives an axis along which to score rows.
Each site then votes for the way that its labels run along it: one vote, whatever its size. A site
that is clearly against the majority turns its labels round for the rest of pretraining. Two axes
are made, each from half of the rows and tried on the other half, so no site vouches for itself.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from evenhand.encoding.stacked import StackedSites
from evenhand.learning.risk import FIRST_VARIANCE
from evenhand.pretraining.messages import AboutModel
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.protocol.messages import Done, Message
from evenhand.protocol.sites import Sites

# Opposite sites may cancel in the first sum. The second lines them up, and the third is the vote.
_SUMS = 3
_FALSE_ALARMS = 1e-3  # for a whole federation whose labels have nothing to do with the features
_FULL_VOTE = 2.0  # standard errors; a site that is less sure has a part of a vote
_LEAST_STRENGTH = 0.5  # of the majority's. A site that is only a little against it merely differs.
_EVEN_SPLIT = (
    "The label runs one way at half of the sites and the opposite way at the others, so Evenhand "
    "cannot tell which half has it reversed. Check `positive` and the label's codes at every site."
)


@dataclass(frozen=True)
class AskDirection(AboutModel):
    """Asks which way the site's labels run along these axes, and for better axes."""

    axes: np.ndarray  # (slots, 2)
    clear: float  # the standard errors from which a site's direction is beyond doubt


@dataclass(frozen=True)
class Direction(Message):
    """How each feature goes with the label, and a vote on the way that the label runs."""

    by_slot: np.ndarray  # (slots, 2)
    # Each of the rest is for the sites that run with the axes, and then for those against.
    votes: np.ndarray
    strength: np.ndarray  # the votes, times each site's correlation with the axes
    clear_sites: np.ndarray


@dataclass(frozen=True)
class Majority(Message):
    """Tells each site which way most sites' labels run, and how strongly."""

    encoding: dict[str, Any]
    axes: np.ndarray
    clear: float
    strength: float


def line_up_labels(sites: Sites, fit: SharedFit) -> tuple[str, ...]:
    """Returns warnings for the whole federation."""
    if len(sites.names) < 2:
        return ()
    basis, clear = fit.basis, float(-ndtri(_FALSE_ALARMS / len(sites.names)))
    spread = fit.rows_by_slot @ basis.squared - (fit.rows_by_slot @ basis.matrix) ** 2 / fit.rows
    # One Newton step from no model, each coordinate by itself, on half of the rows.
    prior = basis.prior(np.full(len(basis.kinds), FIRST_VARIANCE))
    step = 1 / (np.maximum(spread, 0) / 8 + 1 / prior)
    axes = np.zeros((basis.slots, 2))
    summed = sites.total(AskDirection(fit.described, axes, clear), Direction)
    for _ in range(_SUMS - 1):
        axes = basis.by_slot(summed.by_slot.T @ basis.matrix * step).T
        summed = sites.total(AskDirection(fit.described, axes, clear), Direction)

    strength = summed.strength / np.maximum(summed.votes, 1e-9)
    more, fewer = (0, 1) if summed.votes[0] >= summed.votes[1] else (1, 0)
    if not summed.clear_sites[fewer]:
        return ()
    sites.broadcast(Majority(fit.described, -axes if more else axes, clear, strength[more]), Done)
    is_even = summed.votes[more] - summed.votes[fewer] < 1 / 2
    return (_EVEN_SPLIT,) if is_even and strength.min() > _LEAST_STRENGTH * strength.max() else ()


class Voter:
    """The sites' side. `matrix` has the stacked rows, by slot."""

    def __init__(self, sites: StackedSites, matrix: sparse.csr_array) -> None:
        self._sites, self._matrix = sites, matrix
        self._half = (np.arange(len(sites.site)) - sites.starts[sites.site]) % 2
        self._label = self._centred(sites.label.astype(float))

    def direction(self, request: AskDirection) -> Direction:
        correlation, errors = self._along(request.axes)
        vote = (errors / _FULL_VOTE).clip(-1, 1)
        way = vote if request.axes.any() else np.ones(len(vote))
        in_half = self._half[:, None] == np.arange(2)
        by_slot = self._matrix.T @ (in_half * (self._label * way[self._sites.site])[:, None])
        votes = np.maximum([vote, -vote], 0)
        clear_sites = (np.array([errors, -errors]) > request.clear).sum(axis=1)
        return Direction(by_slot, votes.sum(axis=1), votes @ np.abs(correlation), clear_sites)

    def against(self, majority: Majority) -> np.ndarray:
        """By site."""
        correlation, errors = self._along(majority.axes)
        return (errors < -majority.clear) & (correlation < -_LEAST_STRENGTH * majority.strength)

    def _along(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each site's correlation of its labels with the axes, and that in standard errors."""
        total, both = self._sites.sum_by_site, self._matrix @ axes
        score = self._centred(np.where(self._half, both[:, 0], both[:, 1]))
        scale = np.sqrt(total(score**2) * total(self._label**2))
        correlation = total(score * self._label) / np.maximum(scale, 1e-12)
        return correlation, correlation * np.sqrt(self._sites.sizes - 1)

    def _centred(self, values: np.ndarray) -> np.ndarray:
        """Within each half of each site."""
        part = self._sites.site * 2 + self._half
        centred: np.ndarray = (
            values - (np.bincount(part, values) / np.maximum(np.bincount(part), 1))[part]
        )
        return centred


def turned_round(sites: StackedSites, is_reversed: np.ndarray) -> StackedSites:
    """With the opposite training labels at the marked sites."""
    if not is_reversed.any():
        return sites
    turned = (
        replace(site, train=replace(site.train, label=~site.train.label)) if turn else site
        for site, turn in zip(sites.sites, is_reversed, strict=True)
    )
    return replace(sites, sites=tuple(turned))
