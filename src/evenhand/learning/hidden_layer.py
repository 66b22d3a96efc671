"""Fitting `mlp`'s hidden layer to what the direct weights leave unexplained, from sums alone.

The layer starts near 0 and grows by gradient steps on four fifths of the rows. The other fifth
says at which step to stop, and whether the layer is worth having at all. The same steps serve a
federation and a site alone.

Tables are by slot with the bias last, and a layer has a column for each hidden unit.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from evenhand.dataset.holdings import Rows
from evenhand.encoding.stacked import StackedSites
from evenhand.learning.site_fit import closeness, with_intercepts
from evenhand.learning.site_rows import as_matrix
from evenhand.models.basis import NO_VARIANCE, Basis, Kind
from evenhand.models.losses import LogLoss
from evenhand.models.model import Model
from evenhand.models.parameters import HIDDEN_UNITS, pack
from evenhand.runtime.randomness import generator
from evenhand.solvers import lbfgs

_VALIDATING_ONE_IN = 5
# Each step or stretch is one sum, so these bound the exchanges of a run.
_MOST_DIRECT_STEPS = 6
_MOST_STEPS = 44
_MOST_STRETCHES = 4
_STRETCH = 1.3
_DIRECT_TOLERANCE = 0.1  # in log likelihood
_PATIENCE = 12  # steps with no gain

_FIRST_DEVIATION = 0.05  # of a unit
# Steps lengthen, so that a faint pattern is approached with care and a sharp one is still reached.
_FIRST_LENGTH, _LAST_LENGTH = 0.1, 0.4
_MOMENTUM = 0.6
_SIZE_MEMORY = 0.9
# Output weights are fixed, since a ReLU unit's own weights can take any scale.
_OUTPUT_IN_ALL = 3.2
# How readily a unit takes up each part of a term. Lines come before wiggles.
_READINESS = {
    Kind.CATEGORIES: 1.0,
    Kind.LINE: 0.5,
    Kind.MISSING: 1.0,
    Kind.SMOOTH: 0.5,
    Kind.ROUGH: 0.25,
}
_FLOOR = 0.1  # of a term's deviation, so that an almost constant column is not magnified


class Sums(NamedTuple):
    losses: np.ndarray  # on the fitting rows, and on the validating rows
    of_direct: np.ndarray  # the first loss's gradient, like the next
    of_layer: np.ndarray
    curvature: np.ndarray  # by slot


# From the direct weights and a layer to their sums over all the rows.
Ask = Callable[[np.ndarray, np.ndarray], Sums]


class SplitRows:
    """Each site's training rows, as those that fit a layer and those that validate it."""

    def __init__(self, sites: StackedSites, model: Model) -> None:
        validates = [_validates(rows) for rows in sites.rows]
        self._fitting = _part(sites, [~marks for marks in validates])
        self._validating = _part(sites, validates)
        self._fitting_matrix, self._validating_matrix = (
            as_matrix(model.design(part.stacked_design()), model.slots + 1)
            for part in (self._fitting, self._validating)
        )
        self._transposed = self._fitting_matrix.T

    def sums(self, direct: np.ndarray, layer: np.ndarray) -> Sums:
        """Each site adds an intercept of its own."""
        fitting, validating, matrix = self._fitting, self._validating, self._fitting_matrix
        units = matrix @ layer
        logits, intercepts = with_intercepts(fitting, matrix @ direct + added_by(units))
        unseen = self._validating_matrix @ direct + added_by(self._validating_matrix @ layer)
        losses = [
            _loss(fitting, logits) + intercepts @ intercepts / 2,
            _loss(validating, unseen + intercepts[validating.site]),
        ]
        errors = fitting.weighed(expit(logits) - fitting.label)
        of_layer = self._transposed @ ((units > 0) * errors[:, None]) * _output(layer.shape[1])
        curvature = self._transposed @ fitting.weighed(closeness(logits))
        return Sums(np.array(losses), self._transposed @ errors, of_layer, curvature)


def _loss(sites: StackedSites, logits: np.ndarray) -> float:
    return float(sites.weighed(LogLoss().value(logits, sites.label)).sum())


def added_by(units: np.ndarray) -> np.ndarray:
    """What hidden units, (rows, units) before their ReLU, add to each row's logit."""
    added: np.ndarray = np.maximum(units, 0) @ _output(units.shape[1])
    return added


def as_weights(model: Model, layer: np.ndarray | None) -> np.ndarray:
    """Packed weights that are 0 but for the layer."""
    parameters = model.unpack(np.zeros(model.weights_shape, np.float32))
    if layer is not None:
        parameters.table[:, HIDDEN_UNITS], parameters.bias[HIDDEN_UNITS] = layer[:-1], layer[-1]
        parameters.output[:] = _output(model.hidden)
    return pack(parameters)


def learn(
    ask: Ask,
    basis: Basis,
    coordinates: np.ndarray,
    variances: np.ndarray,
    units: int,
    least_gain: float,
) -> np.ndarray | None:
    """A layer to go beside the direct fit that is given, or None if it does not earn its place.

    It must add `least_gain` to the log likelihood of the validating rows.
    """
    direct, without = _refitted(ask, basis, coordinates, basis.prior(variances))
    layer, loss = _grown(ask, direct, _Inputs(basis, without.curvature), units)
    if not loss < without.losses[1] - least_gain:
        return None
    # A pattern that was found late has had no time to reach its full strength.
    for _ in range(_MOST_STRETCHES):
        stretched_loss = ask(direct, _STRETCH * layer).losses[1]
        if not stretched_loss < loss:
            break
        layer, loss = _STRETCH * layer, stretched_loss
    return layer


def _grown(ask: Ask, direct: np.ndarray, inputs: "_Inputs", units: int) -> tuple[np.ndarray, float]:
    """The layer at the step where its validating loss was least, and that loss."""
    point = inputs.start(units)
    best, least_loss, best_step = inputs.layer(point), np.inf, 0
    velocity, size = np.zeros_like(point), np.zeros(units)
    for step, length in enumerate(np.geomspace(_FIRST_LENGTH, _LAST_LENGTH, _MOST_STEPS), 1):
        layer = inputs.layer(point)
        sums = ask(direct, layer)
        if sums.losses[1] < least_loss:
            best, least_loss, best_step = layer, sums.losses[1], step
        elif step - best_step >= _PATIENCE:
            break
        # As in Adam, but with one size for a whole unit: weak evidence then moves a weight little.
        gradient, focus = inputs.gradient(sums.of_layer), inputs.focus(point)
        velocity += (1 - _MOMENTUM) * (gradient - velocity)
        size += (1 - _SIZE_MEMORY) * (focus @ gradient**2 - size)
        unbiased = np.sqrt(1 - _SIZE_MEMORY**step) / (1 - _MOMENTUM**step)
        point -= length * unbiased * focus[:, None] * velocity / np.sqrt(size + NO_VARIANCE)
    return best, least_loss


def _refitted(
    ask: Ask, basis: Basis, coordinates: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, Sums]:
    """The direct weights of the fitting rows alone, with their sums.

    Weights that had seen the validating rows would leave errors there that are the opposite of the
    other rows', and any layer would seem to do harm.
    """
    no_layer = np.zeros((basis.slots, 0))
    tried: list[tuple[float, np.ndarray, Sums]] = []

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        direct = basis.by_slot(point)
        sums = ask(direct, no_layer)
        value = sums.losses[0] + point @ (point / prior) / 2
        tried.append((value, direct, sums))
        return value, sums.of_direct @ basis.matrix + point / prior

    def precondition(gradient: np.ndarray) -> np.ndarray:
        curvature = tried[0][2].curvature
        means, variances = _moments(basis, curvature)
        solution: np.ndarray = gradient - means * gradient[-1]
        solution /= variances * curvature[-1] + 1 / prior
        solution[-1] -= means @ solution
        return solution

    lbfgs.minimise(objective, coordinates, precondition, _MOST_DIRECT_STEPS, _DIRECT_TOLERANCE)
    _, direct, sums = min(tried, key=lambda trial: trial[0])
    return direct, sums


class _Inputs:
    """The basis, with each term centred and scaled for the hidden units to read."""

    def __init__(self, basis: Basis, curvature: np.ndarray) -> None:
        self._basis, self._transposed = basis, basis.matrix.T
        self._means, variances = _moments(basis, curvature)
        widths = [own.stop - own.start for own in basis.term_coordinates]
        self._term = np.repeat(np.arange(len(widths)), widths)
        readiness = basis.prior(np.array([_READINESS[kind] for kind in basis.kinds]))[:-1]
        deviations = np.sqrt(np.bincount(self._term, readiness * variances[:-1]))
        self._scales = np.append(np.sqrt(readiness) / (deviations + _FLOOR)[self._term], 1)[:, None]
        self._scales[basis.is_monotone] = 0  # A hidden unit could turn such a column round.

    def start(self, units: int) -> np.ndarray:
        deviation = _FIRST_DEVIATION / np.sqrt(len(self._basis.terms))
        return generator(0, "hidden layer").normal(0, deviation, (self._basis.size, units))

    def layer(self, point: np.ndarray) -> np.ndarray:
        coordinates = self._scales * point
        coordinates[-1] -= self._means @ coordinates
        layer: np.ndarray = self._basis.matrix @ coordinates
        return layer

    def gradient(self, of_layer: np.ndarray) -> np.ndarray:
        """The transpose of `layer`."""
        by_coordinate = self._transposed @ of_layer
        centred = by_coordinate - np.outer(self._means, by_coordinate[-1])
        gradient: np.ndarray = self._scales * centred
        return gradient

    def focus(self, point: np.ndarray) -> np.ndarray:
        """By coordinate, a factor of its steps. Terms that the layer has found a use for gain."""
        sizes = np.sqrt(np.bincount(self._term, (point[:-1] ** 2).sum(axis=1)))
        return np.append(sizes[self._term] / sizes.mean(), 1)


def _moments(basis: Basis, curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each coordinate's mean and variance over the rows. The bias is left uncentred."""
    shares = curvature / (curvature[-1] + NO_VARIANCE)
    means = shares @ basis.matrix
    means[-1] = 0
    return means, np.maximum(shares @ basis.squared - means**2, 0)


def _output(units: int) -> np.ndarray:
    return (-1.0) ** np.arange(units) * _OUTPUT_IN_ALL / max(units, 1)


def _validates(rows: Rows) -> np.ndarray:
    """A unit's rows stay together, or a layer could gain by recognising people."""
    turn = np.arange(len(rows))  # The rows are already shuffled.
    if rows.unit is not None:
        _, firsts, unit = np.unique(rows.unit, return_index=True, return_inverse=True)
        turn = firsts.argsort().argsort()[unit]
    marks: np.ndarray = turn % _VALIDATING_ONE_IN == _VALIDATING_ONE_IN - 1
    return marks


def _part(sites: StackedSites, marks: list[np.ndarray]) -> StackedSites:
    by_site = zip(sites.sites, sites.rows, marks, strict=True)
    parts = tuple(replace(site, train=rows.take(own)) for site, rows, own in by_site)
    return replace(sites, sites=parts)
