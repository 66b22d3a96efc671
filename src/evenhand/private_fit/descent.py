"""The coordinator's side of fitting the shared models, from one noisy sum of gradients a round.

Each round chooses the axes along which sites clip and sum. They are those in which both the prior
and each column's curvature are diagonal, stretched so that the noise falls where it does least harm
(water-filling). The step is Nesterov's, scaled by that curvature, under a prior that is tightened
by the noise and relearned as in pretraining. The result is the mean of the later steps.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from evenhand.config.plan import Plan
from evenhand.encoding.features import LinearFeature
from evenhand.learning import risk
from evenhand.models.basis import Basis
from evenhand.models.model import Model
from evenhand.privacy.accountant import NoisySum
from evenhand.private_fit import messages
from evenhand.private_fit.agreement import Agreed
from evenhand.private_fit.sums import unit_length
from evenhand.protocol.sites import Sites

_SHARE_OF_GROUPS = 0.3  # of each round's budget, where there are groups
_CLIPPED_FROM = 0.85  # the error from which a row of typical length is clipped
_MOMENTUM = 0.6
# Divided by the number of columns, this step is stable even if they are all copies of one.
_STEP = 1.4
_LONGEST_STEP = 0.7
_LEAST_SHARE = 0.1  # of an axis that water-filling would leave dry, so that its variance can grow
_LEARNING = (0.2, 0.7)  # the part of the rounds in which variances are relearned, every other round


class State(NamedTuple):
    """Each field is by model: that of the label, and then each group's."""

    coordinates: np.ndarray
    velocity: np.ndarray
    average: np.ndarray
    variances: np.ndarray


class _Axes(NamedTuple):
    """One model's, in one round. Along each, the prior's variance is 1."""

    turn: sparse.csr_array  # (coordinates, axes), orthogonal
    deviation: np.ndarray  # of the prior, by coordinate
    curvature: np.ndarray
    noise: np.ndarray  # the variance that it adds to the mean of the later gradients
    stretch: np.ndarray
    as_sent: np.ndarray


class Descent:
    def __init__(self, plan: Plan, agreed: Agreed, site_count: int) -> None:
        """`agreed` has at least one feature."""
        self._agreed, self._rounds = agreed, messages.rounds_of(plan)
        self._basis = basis = Basis(Model(agreed.columns.encoding).terms)
        budget, self._warm_up = messages.budget_of(plan), int(messages.WARM_UP * self._rounds)
        releases = (f"gradient {done + 1}" for done in range(self._rounds))
        self._precision = np.array([budget.noise_in_sum(r, site_count) ** -2 for r in releases])
        groups = len(agreed.groups)
        share = _SHARE_OF_GROUPS
        self._emphasis = unit_length(np.sqrt([1 - share, *[share / max(groups, 1)] * groups]))

        # By term, and then for the bias: centred slots by coordinate, and their second moments.
        self._spans = [*basis.term_coordinates, slice(basis.size - 1, basis.size)]
        self._people, self._blocks, self._moments = agreed.people_by_slot[-1], [], []
        for term, span in zip(basis.terms, basis.term_slots, strict=True):
            people, block = agreed.people_by_slot[span] + 1, basis.matrix[span, span].toarray()
            if not isinstance(term.features[0], LinearFeature):
                block -= people @ block / people.sum()
            self._blocks.append(block)
            self._moments.append(block.T * people @ block)
        self._blocks.append(np.ones((1, 1)))
        self._moments.append(np.full((1, 1), self._people))
        self._to_slots = sparse.block_diag(self._blocks, format="csr")

    def start(self) -> State:
        zeros = np.zeros((len(self._emphasis), self._basis.size))
        variances = np.full((len(zeros), len(self._basis.kinds)), risk.FIRST_VARIANCE)
        return State(zeros, zeros, zeros, variances)

    def weights(self, state: State) -> np.ndarray:
        """(models, slots)"""
        return self._weights_at(state.average)

    def deviations(self, state: State) -> np.ndarray:
        """Roughly how far each model's predictions spread, were the columns independent."""
        moments = sparse.block_diag([*self._moments[:-1], np.zeros((1, 1))])
        squares = (state.average @ moments * state.average).sum(axis=1) / self._people
        return np.asarray(np.sqrt(np.maximum(squares, 1e-6)) * self._scales)

    def doubts(self, state: State) -> np.ndarray:
        """By model: the spread that noise hid, as a part of what exact sums would have found."""
        closeness, doubts = _closeness(state.average[0, -1]), []
        for variances, emphasis in zip(state.variances, self._emphasis, strict=True):
            axes = self._axes(variances, emphasis, closeness)
            curvature, noise = axes.curvature[:-1], axes.noise[:-1]
            found, if_exact = (curvature**2 / (curvature + 1 + v / curvature) for v in (noise, 0))
            doubts.append(np.sqrt(1 - found.sum() / if_exact.sum()))
        return np.array(doubts)

    def advance(self, state: State, sites: Sites, round_: int) -> State:
        ahead = state.coordinates + _MOMENTUM * state.velocity
        closeness = _closeness(ahead[0, -1]) if round_ else 0.25
        axes = [
            self._axes(*each, closeness)
            for each in zip(state.variances, self._emphasis, strict=True)
        ]
        request = messages.AskNoisyGradient(
            round_,
            self._agreed.columns.to_json(),
            self._agreed.groups,
            self._weights_at(ahead),
            np.array([each.as_sent for each in axes]),
            self._emphasis,
        )
        sums = sites.total(request, NoisySum).in_people.reshape(len(axes), -1)
        steps = map(self._step, axes, sums / self._emphasis[:, None], ahead)
        velocity = _MOMENTUM * state.velocity + np.array([*steps])
        coordinates = state.coordinates + velocity
        average = state.average + (coordinates - state.average) / max(round_ - self._warm_up + 1, 1)
        variances = state.variances
        if _LEARNING[0] <= round_ / self._rounds < _LEARNING[1] and round_ % 2 == 0:
            variances = np.array(
                [
                    self._relearned(*each, round_)
                    for each in zip(axes, variances, average, strict=True)
                ]
            )
        return State(coordinates, velocity, average, variances)

    @property
    def _scales(self) -> np.ndarray:
        """A group's regression, in units of a quarter, has the curvature of the log loss."""
        return np.array([1, *[1 / 4] * len(self._agreed.groups)])

    def _weights_at(self, coordinates: np.ndarray) -> np.ndarray:
        weights: np.ndarray = (self._to_slots @ coordinates.T).T * self._scales[:, None]
        weights[1:, -1] += self._agreed.group_shares
        return weights

    def _axes(self, variances: np.ndarray, emphasis: float, closeness: float) -> _Axes:
        from scipy.optimize import brentq  # Only now, so that a run with no ε starts sooner.

        deviation = np.sqrt(self._basis.prior(variances))
        by_term = [
            np.linalg.eigh(closeness * moments * deviation[span] * deviation[span, None])
            for moments, span in zip(self._moments, self._spans, strict=True)
        ]
        curvature = np.maximum(np.concatenate([values for values, _ in by_term]), 1e-9)
        noise = 1 / (self._precision[self._warm_up :].sum() * emphasis**2)

        def shares(log_level: float) -> np.ndarray:
            filled = np.exp(log_level) * curvature
            return np.asarray(np.maximum(filled - noise, _LEAST_SHARE * filled) / (1 + curvature))

        in_all = closeness * self._people / _CLIPPED_FROM**2
        share = shares(brentq(lambda level: shares(level).sum() - in_all, -60, 60))
        stretch = np.sqrt(share / curvature)
        as_sent = [
            (block * deviation[span] @ turn * stretch[span]).ravel()
            for block, span, (_, turn) in zip(self._blocks, self._spans, by_term, strict=True)
        ]
        turn = sparse.block_diag([turn for _, turn in by_term], format="csr")
        return _Axes(
            turn, deviation, curvature, noise / stretch**2, stretch, np.concatenate(as_sent)
        )

    def _step(self, axes: _Axes, summed: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        # Under noise the rows say less, which is as if the prior said more.
        penalty = 1 + axes.noise / axes.curvature
        gradient = summed / axes.stretch + penalty * (ahead / axes.deviation @ axes.turn)
        gain = axes.curvature / (axes.curvature + penalty)
        rate = min(_STEP / sum(gain[span].max() for span in self._spans), _LONGEST_STEP)
        step: np.ndarray = -rate * axes.deviation * (axes.turn @ (gradient * gain / axes.curvature))
        return step

    def _relearned(
        self, axes: _Axes, variances: np.ndarray, coordinates: np.ndarray, round_: int
    ) -> np.ndarray:
        """So far fewer gradients have been averaged than will be, and more is down to chance."""
        lately = self._precision[max(min(self._warm_up, round_ - 3), 0) : round_ + 1].sum()
        noise = axes.noise * max(self._precision[self._warm_up :].sum() / lately, 1)
        gain = axes.curvature / (axes.curvature + 1 + axes.noise / axes.curvature)
        by_chance = gain**2 * (1 + (1 + noise / axes.curvature) / axes.curvature)
        return self._basis.relearned(variances, coordinates, axes.turn.power(2) @ by_chance)


def _closeness(bias: float) -> float:
    """A model that tells rows apart has less curvature than its base rate alone would give."""
    chance = float(expit(bias))
    return 0.7 * max(chance * (1 - chance), 0.03)
