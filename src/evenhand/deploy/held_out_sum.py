"""The one sum by which a deployed run judges `federation_fairness`, and what it cannot judge."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from evenhand.across_sites.groups import grouping_of
from evenhand.across_sites.messages import AcrossSites
from evenhand.evidence.bound_cautions import about_bounds
from evenhand.evidence.bounds import BoundResults
from evenhand.evidence.codec import from_json
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.protocol.messages import Message, SumRequest


@dataclass(frozen=True)
class AskHeldOut(AcrossSites, SumRequest):
    """Names every site's groups, and asks for `HeldOutCounts`. It follows `Conclude`."""

    groups: list[str]

    @property
    def by_grouping(self) -> dict[str, list[str]]:
        return {name: list(groups) for name, groups in groupby(self.groups, grouping_of)}


@dataclass(frozen=True)
class HeldOutCounts(Message):
    """Counts of held-out decisions by group, and by label only if a bound needs that."""

    # Each grouping's `to_sums`, end to end.
    final: np.ndarray
    own_only: np.ndarray  # under the site's own constraints alone
    with_unlabelled: np.ndarray  # of no label. Zeros, if every bound needs one.
    # For each column of an intersection: the groups, and the sums of a hash of their value there
    # and of its square. They show whether the column has one value at all sites.
    values: np.ndarray


def read_bounds(stored: Mapping[str, Any]) -> dict[str, BoundResults]:
    """From the coordinator's report, or its last message to a site."""
    return {name: from_json(BoundResults, json.dumps(one).encode()) for name, one in stored.items()}


def cautions(bounds: Mapping[str, BoundResults], *, is_private: bool) -> Iterator[str]:
    yield from about_bounds(bounds)
    for name, bound in bounds.items():
        subject = f"The federation's {name}"
        if is_private:
            yield f"{subject} was not judged on held-out rows, since `epsilon` does not cover them."
        elif bound.is_after_join:
            yield (
                f"{subject} was not judged on held-out rows with this site, since a join takes no "
                "sum. Its training gap is of this site and those that trained the run."
            )
        elif bound.ruled_out(DEFINITIONS[name]) is None:
            yield (
                f"{subject} cannot be shown to be met: a group has too few held-out rows, or a "
                "sensitive column has one value. Merge small groups with `groups`."
            )
