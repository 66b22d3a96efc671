"""One model for all the sites, with an intercept for each, and a prior learned along with it."""

import numpy as np
from scipy.special import logit

from evenhand.encoding.features import Encoding
from evenhand.learning.risk import FIRST_VARIANCE
from evenhand.models.basis import NO_VARIANCE, Basis, Kind
from evenhand.models.model import Model
from evenhand.pretraining import messages
from evenhand.pretraining.posterior import Core, Posterior, Quadratic, learn_variances
from evenhand.protocol.sites import Sites
from evenhand.solvers import lbfgs

_FIRST_PAIR_VARIANCE = FIRST_VARIANCE / 4
_VARIANCE_STEPS = 3  # for each curvature
_MOST_GRADIENTS = 6  # likewise, which bounds the exchanges of a run
_TOLERANCE = 0.5  # in log likelihood: one standard error along one direction
_TOLERANCE_PAST_THE_CORE = 0.02  # A diagonal curvature understates what a step would gain.


class SharedFit:
    def __init__(
        self, sites: Sites, encoding: Encoding, earlier: "SharedFit | None" = None
    ) -> None:
        """The terms that `earlier` has too start where it left them."""
        self.sites, self.model, self.described = sites, Model(encoding), encoding.to_json()
        self.basis = basis = Basis(self.model.terms)
        counts = sites.total(messages.AskSlotCounts(self.described), messages.SlotCounts)
        self.rows_by_slot, self.rows = counts.by_slot, round(counts.by_slot[-1])
        self.positives = counts.positives[0]
        self._core = Core.of(basis, counts.by_slot)

        self.coordinates = np.zeros(basis.size)
        self.coordinates[-1] = logit((self.positives + 1) / (self.rows + 2))
        self.variances = np.where(basis.kinds == Kind.PAIR, _FIRST_PAIR_VARIANCE, FIRST_VARIANCE)
        self._held = np.zeros(basis.slots)  # the weights of terms that are no longer fitted
        self._is_held = np.zeros(basis.size, bool)
        self._last: tuple[np.ndarray, messages.Gradient] | None = None
        if earlier:
            self._start_from(earlier)

    @property
    def weights(self) -> np.ndarray:
        """By slot, with the bias last."""
        return self._weights_at(self.coordinates)

    @property
    def freedom(self) -> np.ndarray:
        """By coordinate, from 0 to 1: how far it follows the rows, and not its prior."""
        freedom: np.ndarray = self._posterior.freedom
        return freedom

    def improve(self, *, relearn: bool = True) -> None:
        """Sums the curvature once, relearns the variances from it, and solves under them."""
        basis, core = self.basis, self._core
        request = messages.AskCurvature(self.described, self.weights, core.slots, core.stride)
        summed = self.sites.total(request, messages.Curvature)
        self.with_bias = summed.with_bias  # by slot
        with_bias = summed.with_bias @ basis.matrix
        diagonal = summed.mass @ basis.squared - with_bias**2 / max(with_bias[-1], NO_VARIANCE)
        self.curvature = Quadratic.of(basis, core, summed.core, diagonal)
        if relearn:
            gradient = self._gradient(self.weights).by_slot @ basis.matrix
            pull = self.curvature.times(self.coordinates) - gradient
            self.variances = learn_variances(
                basis, self.curvature, pull, self.variances, _VARIANCE_STEPS
            )
        self._solve()

    def forget_gradient(self) -> None:
        """For when the loss has changed, as it does with the other classes' weights."""
        self._last = None

    def hold_monotone(self) -> None:
        """Puts the monotone terms in order and holds them, while the others make up for it."""
        self._is_held = self.basis.is_monotone
        others = np.where(self._is_held, 0, self.coordinates)
        self._held = self.basis.by_slot(self.coordinates - others)
        self._held[:-1] = self.model.project_direct(self._held[:-1], self.rows_by_slot[:-1] + 1)
        self.coordinates = others
        self._solve()

    def evidence(self) -> np.ndarray:
        """For each term, about the log of the Bayes factor in its favour (Savage and Dickey)."""
        posterior, prior = self._posterior.variances, self.basis.prior(self.variances)
        by_coordinate = (self.coordinates**2 / posterior + np.log(posterior / prior)) / 2
        return np.array([by_coordinate[own].sum() for own in self.basis.term_coordinates])

    def _solve(self) -> None:
        prior = np.where(self._is_held, NO_VARIANCE, self.basis.prior(self.variances))
        self._posterior = Posterior(self.curvature, prior)

        def objective(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
            summed, of_prior = self._gradient(self._weights_at(coordinates)), coordinates / prior
            value = summed.loss[0] + coordinates @ of_prior / 2
            return value, summed.by_slot @ self.basis.matrix + of_prior

        tolerance = _TOLERANCE_PAST_THE_CORE if self.curvature.diagonal.any() else _TOLERANCE
        self.coordinates = lbfgs.minimise(
            objective, self.coordinates, self._posterior.solve, _MOST_GRADIENTS, tolerance
        )

    def _weights_at(self, coordinates: np.ndarray) -> np.ndarray:
        weights: np.ndarray = self._held + self.basis.by_slot(
            np.where(self._is_held, 0, coordinates)
        )
        return weights

    def _gradient(self, weights: np.ndarray) -> messages.Gradient:
        if self._last is None or not np.array_equal(self._last[0], weights):
            request = messages.AskGradient(self.described, weights)
            self._last = weights, self.sites.total(request, messages.Gradient)
        return self._last[1]

    def _start_from(self, earlier: "SharedFit") -> None:
        before, basis = earlier.basis, self.basis
        places = {term.features: place for place, term in enumerate(before.terms)}
        self.coordinates[-1] = earlier.coordinates[-1]
        for place, term in enumerate(basis.terms):
            if (was := places.get(term.features)) is not None:
                coordinates, components = before.term_coordinates[was], before.term_components[was]
                self.coordinates[basis.term_coordinates[place]] = earlier.coordinates[coordinates]
                self.variances[basis.term_components[place]] = earlier.variances[components]
