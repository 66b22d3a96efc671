"""The training curves: each site's loss, accuracy and excess on its training rows, by round."""

from typing import NamedTuple

import numpy as np

from evenhand.learning.learner import Learner

_POINTS = 50  # as many as a small chart can show; a longer run is thinned
_FIGURES = 3


class History(NamedTuple):
    rounds: np.ndarray  # finished at each point
    readings: np.ndarray  # (points, loss | accuracy | excess, sites)

    @classmethod
    def empty(cls, sites: int) -> "History":
        return cls(np.zeros(0, np.int64), np.zeros((0, _FIGURES, sites), np.float32))

    def with_every_site(
        self, learner: Learner, round_: int, logits: np.ndarray, is_constrained: bool
    ) -> "History":
        if not self._is_due(round_, learner.schedule.rounds):
            return self
        return self._with_point(round_, _read_every_site(learner, logits, is_constrained))

    def with_one_site(
        self, learner: Learner, round_: int, position: int, weights: np.ndarray
    ) -> "History":
        """Where sites take turns, each is read on its first turn after a point is due."""
        history = self
        if self._is_due(round_, learner.schedule.rounds):
            history = self._with_point(round_, np.full(self.readings.shape[1:], np.nan))
        if not np.isnan(history.readings[-1, 0, position]):
            return history
        readings = history.readings.copy()
        readings[-1, :, position] = _read_one_site(learner, position, weights)
        return history._replace(readings=readings)

    def _is_due(self, round_: int, rounds: int) -> bool:
        return not len(self.rounds) or round_ + 1 - int(self.rounds[-1]) >= rounds / _POINTS

    def _with_point(self, round_: int, reading: np.ndarray) -> "History":
        point = reading[None].astype(np.float32)
        return History(np.append(self.rounds, round_ + 1), np.concatenate([self.readings, point]))


def _read_every_site(learner: Learner, logits: np.ndarray, is_constrained: bool) -> np.ndarray:
    """The excess is that of the worst linear constraint, or NaN where the rounds pursue none."""
    sites = learner.sites
    positive = learner.problem.decide(logits).positive
    loss = sites.mean_by_site(learner.loss.value(logits, sites.target))
    accuracy = sites.mean_by_site(positive == sites.label)
    excess = np.full(len(sites), np.nan)
    if is_constrained and not sites.classes:
        pairwise = learner.problem.pairwise
        violations = pairwise.violations(pairwise.rates_of(positive))
        np.fmax.at(excess, pairwise.pairs.site, np.maximum(violations, 0))
    return np.array([loss, accuracy, excess])


def _read_one_site(learner: Learner, position: int, weights: np.ndarray) -> list[float]:
    fitted, rows = learner.as_trained(position, weights), learner.sites.rows[position]
    logits = fitted.logits(learner.sites.site_design(position))
    positive, constraints = logits > fitted.threshold, learner.problem.constraints[position]
    excess = constraints.excess(constraints.positives(positive)).max() if constraints else np.nan
    by_row = learner.loss.value(logits, rows.label), positive == rows.label
    return [*(np.average(each, weights=rows.weight) for each in by_row), excess]
