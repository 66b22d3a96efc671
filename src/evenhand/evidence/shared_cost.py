"""What `federation_fairness` cost one site, against the model of its own constraints alone."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.dataset.holdings import Rows
from evenhand.evidence.decisions import DecidedRows
from evenhand.evidence.groups import GroupCounts, as_tally, group_counts
from evenhand.fairness.counts import rates
from evenhand.fairness.definitions import SHARE_SELECTED
from evenhand.fairness.intervals import rate_bounds
from evenhand.fairness.tally import Tally, tally
from evenhand.fairness.verdicts import TAIL


@dataclass(frozen=True, kw_only=True)
class SharedCost:
    """Both models decide the same held-out rows. A figure is None if there are none."""

    accuracy_without: float | None
    accuracy_lost: float | None  # below 0, it was gained
    low: float | None  # the 95% interval for `accuracy_lost`
    high: float | None
    share_changed: float | None  # of the decisions
    groups: dict[str, dict[str, GroupCounts]]  # without the bound, by grouping and group

    def tallies(self) -> list[Tally]:
        return [as_tally(name, groups) for name, groups in self.groups.items()]


class _Share(NamedTuple):
    value: float
    low: float
    high: float


def shared_cost(rows: Rows, released: DecidedRows, without: DecidedRows) -> SharedCost:
    def share_of(chosen: np.ndarray) -> float | None:
        return float(np.average(chosen, weights=rows.weight)) if len(rows) else None

    right, right_without = (one.decided == rows.label for one in (released, without))
    low = high = None
    if len(rows):
        lost, gained = (
            _bounded(rows, right_without & ~right),
            _bounded(rows, right & ~right_without),
        )
        low, high = _least_lead(lost, gained), -_least_lead(gained, lost)
    return SharedCost(
        accuracy_without=share_of(right_without),
        accuracy_lost=share_of(right_without.astype(int) - right),
        low=low,
        high=high,
        share_changed=share_of(released.decided != without.decided),
        groups={one.name: group_counts(one) for one in without.tallies},
    )


def _bounded(rows: Rows, chosen: np.ndarray) -> _Share:
    everyone = np.zeros(len(rows), np.intp)
    counted = tally(
        "", ("",), everyone, chosen, chosen, rows.unit, rows.weight, wanted=[SHARE_SELECTED]
    )
    value = rates(SHARE_SELECTED, counted.counts)
    low, high = rate_bounds(value, counted.sizes(SHARE_SELECTED), TAIL)
    return _Share(value.item(), low.item(), high.item())


def _least_lead(first: _Share, second: _Share) -> float:
    """A lower bound on one share less another that has no row in common with it (MOVER).

    A bound often changes few decisions, and a normal interval then misses too often.
    """
    down, up = first.value - first.low, second.high - second.value
    both, neither = first.value * second.value, (1 - first.value) * (1 - second.value)
    against = math.sqrt(both / neither) if neither > 0 else 0.0  # minus their correlation
    margin = math.sqrt(down**2 + up**2 + 2 * against * down * up)
    return max(first.value - second.value - margin, -1.0)
