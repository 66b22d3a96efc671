"""FairBatch (Roh et al., 2021), for any number of groups.

Each group has a share of each label's rows in a batch. Every round, a little of one label's share
moves from the group with the lowest loss to the group with the highest. Rows are weighted to those
shares, which gives the gradient that sampling them would give on average.

Arrays are shaped (site, group, label), with the unfavourable label first.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import divide
from evenhand.mitigations.base import Mitigation
from evenhand.mitigations.compared_rates import ComparedRates, is_selection_or_errors
from evenhand.mitigations.problem import Decisions, Samples, TrainingProblem

_STEP = 0.02  # of a label's rows, so that 30 rounds can move more than half of them
_FULL_STEP_GAP = 0.1  # Steps shorten below this gap in loss, so that the shares come to rest.
_UNFAVOURABLE = 0


class State(NamedTuple):
    shares: np.ndarray


class FairBatch(Mitigation[State]):
    needs_groups = True
    judges_shared_model = True

    def __init__(self, problem: TrainingProblem) -> None:
        super().__init__(problem)
        self._compared = ComparedRates.of(site.settings.fairness for site in problem.sites.sites)

    @classmethod
    def has_rule_for(cls, definitions: Collection[str]) -> bool:
        return is_selection_or_errors(definitions)

    def start(self) -> State:
        return State(true_shares(self.problem.sites.stratum_sizes))

    def samples(self, state: State) -> Samples:
        return self.problem.samples(stratum_weights(state.shares, self.problem.sites.stratum_sizes))

    def update(self, state: State, decisions: Decisions, rate: float) -> State:
        sites = self.problem.sites
        wrong = losses(sites.selected(decisions.positive), sites.stratum_sizes, self._compared)
        return State(step(state.shares, wrong, sites.stratum_sizes, self._compared, rate))


def true_shares(counts: np.ndarray) -> np.ndarray:
    shares: np.ndarray = counts / np.maximum(counts.sum(axis=-2, keepdims=True), 1)
    return shares


def stratum_weights(shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    weights: np.ndarray = np.divide(
        shares, true_shares(counts), out=np.ones(counts.shape), where=counts > 0
    )
    return weights


def losses(selected: np.ndarray, counts: np.ndarray, compared: ComparedRates) -> np.ndarray:
    """Wrong decisions. Where selection is compared, every row counts as one to select.

    The paper takes the log loss, but groups with equal log loss can differ widely in decisions.
    """
    should_be_selected = np.array([False, True]) | compared.selection[:, None, None]
    return np.where(should_be_selected, counts - selected, selected)


def step(
    shares: np.ndarray, losses: np.ndarray, counts: np.ndarray, compared: ComparedRates, rate: float
) -> np.ndarray:
    """The next shares. At each site, only the label whose mean losses differ most moves."""
    if not counts.size:
        return shares
    group_rows = counts.sum(axis=-1, keepdims=True)
    rows = np.where(compared.selection[:, None, None], group_rows, counts)
    mean_loss = divide(losses, np.where(counts > 0, rows, 0))
    # An empty stratum is never the highest, nor the lowest.
    for_highest = np.nan_to_num(mean_loss, nan=-np.inf)
    for_lowest = np.nan_to_num(mean_loss, nan=np.inf)

    may_move = compared.errors | compared.selection[:, None]
    gap = np.where(may_move, np.maximum(for_highest.max(axis=1) - for_lowest.min(axis=1), 0), 0)
    site, label = np.arange(len(shares)), gap.argmax(axis=1)
    highest = for_highest.argmax(axis=1)[site, label]
    lowest = for_lowest.argmin(axis=1)[site, label]

    # It takes fewer unfavourable rows, not more, to raise a group's selection.
    is_reversed = compared.selection & (label == _UNFAVOURABLE)
    taker, giver = np.where(is_reversed, lowest, highest), np.where(is_reversed, highest, lowest)
    size = _STEP * rate * np.minimum(gap[site, label] / _FULL_STEP_GAP, 1)
    moved = np.minimum(size, shares[site, giver, label])
    shares = shares.copy()
    shares[site, giver, label] -= moved
    shares[site, taker, label] += moved
    return shares


MITIGATION = FairBatch
