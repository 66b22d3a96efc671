"""Lines up the sites' groups with one sum, in which no name appears.

Each site marks the buckets that its groups' names hash to. The coordinator takes the hash under
which the fewest names collide, and a group's place is the rank of its bucket. Someone who can guess
a name can test the guess, so this hides names no better than they are hard to guess.
"""

import json
from dataclasses import dataclass

import numpy as np

from evenhand.errors import EvenhandError
from evenhand.learning.cohort import Cohort
from evenhand.methods.base import Context, SiteContext, SiteState
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites
from evenhand.runtime.randomness import key

_HASHES = 4
_BUCKETS = 8192
_KIND_BUCKETS = 1024


@dataclass(frozen=True)
class FindGroups(SumRequest):
    pass


@dataclass(frozen=True)
class GroupMarks(Message):
    """Hashes of the names of the site's groups, and of how it defines them."""

    groups: np.ndarray
    kinds: np.ndarray


def find(context: Context, sites: Sites) -> np.ndarray:
    """The roster: the chosen hash, then every group's bucket under it."""
    marks = sites.total(FindGroups(), GroupMarks)
    if np.count_nonzero(marks.kinds) > 1:
        raise EvenhandError(
            f"{context.plan.method} pools the sites' groups, so `sensitive`, `groups` and "
            "`favourable` must be the same at every site. Make them so, or use fhn."
        )
    chosen = np.count_nonzero(marks.groups, axis=1).argmax()
    return np.append(chosen, np.flatnonzero(marks.groups[chosen]))


def site_marks(
    site: SiteContext, state: SiteState, request: FindGroups, _: np.ndarray
) -> tuple[SiteState, GroupMarks]:
    marks = GroupMarks(np.zeros((_HASHES, _BUCKETS), np.int64), np.zeros(_KIND_BUCKETS, np.int64))
    for data in site.learner.cohort.sites:
        groups = json.dumps(data.settings.model_dump(mode="json")["groups"], sort_keys=True)
        kind = key(0, data.train.joint.name.casefold(), groups, int(data.favours_positive))
        marks.kinds[kind % _KIND_BUCKETS] += 1
        for chosen in range(_HASHES):
            marks.groups[chosen, _buckets(chosen, data.train.joint.groups)] += 1
    return state, marks


def places(cohort: Cohort, roster: np.ndarray) -> np.ndarray:
    """(site, own group): the group's place in the roster, or one past the last for none."""
    chosen, buckets = int(roster[0]), roster[1:]
    rank = {int(bucket): place for place, bucket in enumerate(buckets)}
    table = np.full((len(cohort), cohort.groups), len(buckets))
    for position, rows in enumerate(cohort.rows):
        own = _buckets(chosen, rows.joint.groups)
        table[position, : len(own)] = [rank.get(bucket, len(buckets)) for bucket in own]
    return table


def to_roster(cohort: Cohort, roster: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Reorders a table by (site, own group, ...) into one by (site, roster group, ...)."""
    pooled = np.zeros((len(cohort), len(roster), *own.shape[2:]))
    np.add.at(pooled, (np.arange(len(cohort))[:, None], places(cohort, roster)), own)
    return pooled[:, :-1]


def from_roster(cohort: Cohort, roster: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each site's view of weights by (roster group, label)."""
    return np.vstack([weights, np.ones(2)])[places(cohort, roster)]


def _buckets(chosen: int, names: tuple[str, ...]) -> list[int]:
    return [key(chosen, name) % _BUCKETS for name in names]
