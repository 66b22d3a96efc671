"""Reweighing (Kamiran and Calders, 2012): sample weights that make group and label independent.

    weight(group a, label y) = n(a) · n(y) / (n · n(a, y))

Those weights aim at equal selection, and can carry a gap in error rates past zero to the other
side. So a site that compares error rates raises them to a power, which falls from 1 toward 0 while
the groups that they lift are ahead.
"""

from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import divide
from evenhand.mitigations.base import Mitigation
from evenhand.mitigations.compared_rates import ComparedRates
from evenhand.mitigations.problem import Decisions, Samples, TrainingProblem


class State(NamedTuple):
    power: np.ndarray  # by site


class Reweighing(Mitigation[State]):
    acts_without_constraint = True
    needs_groups = True
    judges_shared_model = True

    def __init__(self, problem: TrainingProblem) -> None:
        super().__init__(problem)
        self._compared = ComparedRates.of(site.settings.fairness for site in problem.sites.sites)

    def start(self) -> State:
        return State(np.ones(len(self.problem.sites)))

    def samples(self, state: State) -> Samples:
        weights = stratum_weights(self.problem.sites.stratum_sizes)
        return self.problem.samples(weights ** state.power[:, None, None])

    def update(self, state: State, decisions: Decisions, rate: float) -> State:
        sites = self.problem.sites
        selected = sites.selected(decisions.positive)
        return State(step(state.power, selected, sites.stratum_sizes, self._compared, rate))


def stratum_weights(counts: np.ndarray) -> np.ndarray:
    """For counts shaped (..., group, label). An empty stratum gets 1."""
    rows = counts.sum(axis=(-2, -1), keepdims=True)
    of_group, of_label = counts.sum(axis=-1, keepdims=True), counts.sum(axis=-2, keepdims=True)
    weights: np.ndarray = np.divide(
        of_group * of_label, rows * counts, out=np.ones(counts.shape), where=counts > 0
    )
    return weights


def step(
    power: np.ndarray,
    selected: np.ndarray,
    counts: np.ndarray,
    compared: ComparedRates,
    rate: float,
) -> np.ndarray:
    """Each site's next power."""
    overshoot = (_lead_of_lifted_groups(selected, counts) * compared.errors).sum(axis=1)
    weakened: np.ndarray = np.clip(power - rate * overshoot, 0, 1)
    return weakened


def _lead_of_lifted_groups(selected: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(site, label): the share selected in the groups that the weights lift, less the others'."""
    weights = stratum_weights(counts)
    lift = np.log(weights[..., 1:] / weights[..., :1])  # of the group's odds
    rows = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    is_lifted = lift > (lift * counts).sum(axis=1, keepdims=True) / rows

    def share_selected(among: np.ndarray) -> np.ndarray:
        return divide((selected * among).sum(axis=1), (counts * among).sum(axis=1))

    lead: np.ndarray = np.nan_to_num(share_selected(is_lifted) - share_selected(~is_lifted))
    return lead


MITIGATION = Reweighing
