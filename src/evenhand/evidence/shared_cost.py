"""What `federation_fairness` cost one site, against the model of its own constraints alone."""

from dataclasses import dataclass

import numpy as np

from evenhand.dataset.holdings import Rows
from evenhand.evidence.decisions import DecidedRows
from evenhand.evidence.groups import GroupCounts, as_tally, group_counts
from evenhand.evidence.paired import Counted, difference_interval
from evenhand.fairness.tally import Tally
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


def shared_cost(rows: Rows, released: DecidedRows, without: DecidedRows) -> SharedCost:
    def share_of(chosen: np.ndarray) -> float | None:
        return float(np.average(chosen, weights=rows.weight)) if len(rows) else None

    right, right_without = (one.decided == rows.label for one in (released, without))
    everyone = np.ones(len(rows), bool)
    low, high = difference_interval(
        rows, Counted(right_without, everyone), Counted(right, everyone), TAIL
    )
    return SharedCost(
        accuracy_without=share_of(right_without),
        accuracy_lost=share_of(right_without.astype(int) - right),
        low=None if low is None else max(low, -1.0),
        high=None if high is None else min(high, 1.0),
        share_changed=share_of(released.decided != without.decided),
        groups={tally.name: group_counts(tally) for tally in without.tallies},
    )
