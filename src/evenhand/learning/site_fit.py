"""Regression under a Gaussian prior at every stacked site, by nonlinear conjugate gradients.

Each site minimises, over its own coordinates z in a `Basis`,

    Σ weight · loss(offset + row · z) + ½ Σ z² / prior

It draws no random numbers, and takes a fixed number of steps. With classes, a table by row or by
site has an axis of the classes after its first, and a site's classes take each step together.
"""

from typing import NamedTuple

import numpy as np

from evenhand.encoding.stacked import StackedSites
from evenhand.learning.site_rows import SiteBlock, SiteRows, sites_first, sites_last
from evenhand.learning.slopes import Slopes, least_squares, logistic, sigmoid
from evenhand.models.basis import Basis
from evenhand.models.losses import SoftmaxLoss
from evenhand.runtime.threads import side_by_side

__all__ = ["SiteFit", "closeness", "fit", "least_squares", "logistic", "sigmoid", "with_intercepts"]

_STEPS = 6
_MOST_NEWTON_STEPS = 30
_SETTLED = 1e-5  # After a Newton step this short, the error is about its square.
_TINY = 1e-300


class SiteFit(NamedTuple):
    coordinates: np.ndarray  # (sites, coordinates), like the next
    # What the rows know of each coordinate, as a precision, once the bias is allowed for.
    information: np.ndarray
    predictions: np.ndarray  # by row

    def freedom(self, prior: np.ndarray) -> np.ndarray:
        """Each coordinate's effective degrees of freedom, from 0 to 1."""
        known: np.ndarray = self.information * prior
        freedom: np.ndarray = known / (1 + known)
        return freedom


def fit(
    rows: SiteRows,
    slopes: Slopes,
    offset: np.ndarray,
    prior: np.ndarray,
    start: np.ndarray | None = None,
    steps: int = _STEPS,
) -> SiteFit:
    """`prior` is each coordinate's variance, for all the sites or for each."""
    shape = len(rows.sites), *offset.shape[1:], rows.basis.size
    prior = np.broadcast_to(prior, shape)
    found = SiteFit(np.empty(shape), np.empty(shape), np.empty(offset.shape))

    def fill(block: SiteBlock) -> None:
        sites = block.sites
        first = None if start is None else sites_last(start[sites]).copy()
        own_prior = sites_last(prior[sites]).copy()
        coordinates, information, found.predictions[block.rows] = _fit_block(
            block, rows.basis, slopes, offset[block.rows], own_prior, first, steps
        )
        found.coordinates[sites] = sites_first(coordinates)
        found.information[sites] = sites_first(information)

    side_by_side(fill, rows.blocks)
    return found


def _fit_block(
    block: SiteBlock,
    basis: Basis,
    slopes: Slopes,
    offset: np.ndarray,
    prior: np.ndarray,
    start: np.ndarray | None,
    steps: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `SiteFit`. Here and below, tables are (coordinates, sites)."""
    coordinates = np.zeros(prior.shape) if start is None else start
    predictions = offset if start is None else offset + block.times(basis.to_slots @ start)
    slope = slopes(block.rows, predictions)
    preconditioner = _Preconditioner(block, basis, slope.curvature, prior)
    by_site = len(block.sizes), *(1 for _ in offset.shape[1:])

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Over all of each site's coordinates, whatever their class."""
        total: np.ndarray = _dot(first, second).reshape(by_site[0], -1).sum(axis=1)
        return total.reshape(by_site)

    direction = last_gradient = np.zeros(prior.shape)
    last_size = np.full(by_site, np.inf)
    for step in range(steps):
        if step:
            slope = slopes(block.rows, predictions)
        gradient = basis.to_coordinates @ block.totals(slope.gradient) + coordinates / prior
        descent = preconditioner.solve(gradient)
        # Polak and Ribière's rule, which starts afresh when the last direction no longer helps.
        kept = np.maximum(dot(descent, gradient - last_gradient) / last_size, 0)
        direction = kept * direction - descent
        last_gradient, last_size = gradient, dot(descent, gradient) + _TINY

        change = block.times(basis.to_slots @ direction)
        of_loss = block.sum_by_site(slope.along(change, change)).reshape(by_site)
        along = of_loss + dot(direction, direction / prior)
        length = -dot(direction, gradient) / (along + _TINY)
        coordinates = coordinates + length * direction
        predictions = predictions + np.repeat(length, block.sizes, axis=0) * change
    return coordinates, preconditioner.information, predictions


def with_intercepts(sites: StackedSites, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logits with each site's own intercept added, and those. Their prior is N(0, 1)."""
    if sites.classes:
        return _with_intercepts_of_classes(sites, logits)

    def total(by_row: np.ndarray) -> np.ndarray:
        return sites.sum_by_site(sites.weighed(by_row))

    intercepts, positives = np.zeros(len(sites)), total(sites.label)
    longest = np.ones(len(sites))
    step = np.zeros(len(sites))
    for _ in range(_MOST_NEWTON_STEPS):
        score = sigmoid(logits + np.repeat(intercepts, sites.sizes))
        gradient = total(score) - positives + intercepts
        newton = -gradient / (total(score * (1 - score)) + 1)
        longest = np.where(newton * step < 0, longest / 2, longest)  # so that it cannot cycle
        step = newton.clip(-longest, longest)
        intercepts += step
        if np.abs(step).max() < _SETTLED:
            break
    return logits + np.repeat(intercepts, sites.sizes), intercepts


def _with_intercepts_of_classes(
    sites: StackedSites, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found = sites.sum_by_site(sites.weighed(sites.target))
    intercepts = np.zeros(found.shape)
    for _ in range(_MOST_NEWTON_STEPS):
        score = SoftmaxLoss().score(logits + intercepts[sites.site])
        weighed = sites.weighed(score)
        expected = sites.sum_by_site(weighed)
        together = np.array([weighed[span].T @ score[span] for span in sites.spans])
        curvature = (expected[:, :, None] + 1) * np.eye(sites.classes) - together
        gradient = expected - found + intercepts
        step = -np.linalg.solve(curvature, gradient[..., None])[..., 0]
        # Within a logit the curvature changes too little for a step to overshoot.
        intercepts += step / np.maximum(np.ptp(step, axis=1, keepdims=True), 1)
        if np.abs(step).max() < _SETTLED:
            break
    return logits + intercepts[sites.site], intercepts


def closeness(margins: np.ndarray) -> np.ndarray:
    """The log loss's curvature, p · (1 − p), which is greatest at the threshold."""
    score = sigmoid(margins)
    curvature: np.ndarray = score * (1 - score)
    return curvature


class _Preconditioner:
    """The curvature's diagonal, with its row and column for the bias."""

    def __init__(
        self, block: SiteBlock, basis: Basis, curvature: np.ndarray, prior: np.ndarray
    ) -> None:
        with_bias = basis.to_coordinates @ block.totals(curvature)
        self._means = with_bias / (with_bias[-1] + 1 / prior[-1])
        self._means[-1] = 0
        diagonal = basis.squared_to_coordinates @ block.masses(curvature)
        self.information = np.maximum(diagonal - with_bias * self._means, 0)
        self._step = 1 / (self.information + 1 / prior)
        # Other coordinates can stand in for the bias, which leaves less known of the bias itself.
        standing_in = _dot(self._means, self._means * prior)
        self.information[-1] /= 1 + self.information[-1] * standing_in

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        solution: np.ndarray = self._step * (gradient - self._means * gradient[-1])
        solution[-1] -= _dot(self._means, solution)
        return solution


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    by_site: np.ndarray = np.einsum("i...,i...->...", first, second)
    return by_site
