"""The coordinator's side of `federation_fairness` under an ε: two noisy sums after the last round.

A site's own model is fitted to its exact rows, so one person could change all of its decisions, and
no count of them may leave. The shared model is public, so its decisions can be counted.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.config.plan import Plan
from evenhand.privacy.accountant import NoisySum
from evenhand.privacy.noise import PERSON
from evenhand.private_fit.columns import TAGGED_GROUPINGS, SharedColumns
from evenhand.private_fit.messages import AskNoisyGroups, AskNoisyLevels, budget_of
from evenhand.private_fit.sums import levels_reach, steps_in_a_person
from evenhand.protocol.sites import Sites

# In deviations of the noise. A grouping needs one sure group. The next sum weeds out the rest.
_SURE_GROUP, _CANDIDATE = 5.5, 3.5
_MOST_GROUPS = 12  # in a grouping. A site's work grows with the square of their pairs.


@dataclass(frozen=True)
class GroupCounts:
    """Over all sites' training rows, as plain JSON values. It is empty if noise hid the groups."""

    groupings: list[list[int]] = field(default_factory=list)  # as in `AskNoisyLevels`
    spread: float = 0.0  # these two likewise
    definitions: list[str] = field(default_factory=list)
    # By grouping: [rate, group, (hits, misses)]
    tables: list[list[list[list[float]]]] = field(default_factory=list)
    noise: float = 0.0  # the deviation of each count, in people
    sites: int = 0

    def request(self, columns: dict[str, Any], weights: np.ndarray) -> AskNoisyLevels:
        return AskNoisyLevels(
            columns, weights, np.array([self.spread]), self.groupings, self.definitions
        )


def count_groups(
    plan: Plan, sites: Sites, columns: SharedColumns, weights: np.ndarray, spread: float
) -> GroupCounts:
    """`weights` are the shared model's, and `spread` the deviation of its logits."""
    budget, site_count = budget_of(plan), len(sites.names)
    by_tag = sites.total(AskNoisyGroups(), NoisySum).in_people
    groupings = _standing_out(by_tag / budget.noise_in_sum("groups", site_count))
    asked = GroupCounts(
        groupings, float(spread), sorted(plan.federation_fairness), sites=site_count
    )
    if not groupings:
        return asked
    request = asked.request(columns.to_json(), weights)
    steps, rates = sites.total(request, NoisySum).steps, request.rates
    per_step = np.sqrt(len(groupings)) * levels_reach(rates) / steps_in_a_person(len(steps))
    ends = np.cumsum([2 * len(rates) * len(tags) for tags in groupings])
    tables = [t.reshape(len(rates), -1, 2).tolist() for t in np.split(steps * per_step, ends[:-1])]
    noise = budget.noise_in_sum("levels", site_count) * PERSON * per_step
    return replace(asked, tables=tables, noise=float(noise))


def _standing_out(by_tag: np.ndarray) -> list[list[int]]:
    """The largest groups of each grouping that has two to compare."""
    groupings = []
    for run, sizes in enumerate(by_tag.reshape(TAGGED_GROUPINGS, -1)):
        largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
        found = np.sort(largest[sizes[largest] > _CANDIDATE])
        if len(found) > 1 and sizes.max() > _SURE_GROUP:
            groupings.append((found + run * len(sizes)).tolist())
    return groupings
