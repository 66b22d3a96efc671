"""The roster: one order for all the sites' groups, agreed with one sum in which no name appears.

Each site marks the buckets that its groups' names hash to. The coordinator takes the hash under
which the fewest names collide, and a group's place is the rank of its bucket. Someone who can guess
a name can test the guess, so this hides names no better than they are hard to guess.

A roster is an array: the chosen hash, then every group's bucket under it.
"""

import json
from dataclasses import dataclass

import numpy as np

from evenhand.dataset.holdings import SiteData
from evenhand.encoding.stacked import StackedSites
from evenhand.errors import EvenhandError
from evenhand.methods.base import Context, SiteContext, SiteState
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites
from evenhand.runtime.randomness import key

# Among 20 groups, two share a bucket under one hash in 40, and under all four next to never.
_HASHES = 4
_BUCKETS = 8192
_KIND_BUCKETS = 1024  # Two ways of defining groups are mistaken for one only by this chance.


@dataclass(frozen=True)
class FindGroups(SumRequest):
    """Asks for `GroupMarks`."""


@dataclass(frozen=True)
class GroupMarks(Message):
    """Hashes of the names of the site's groups, and of how it defines them."""

    groups: np.ndarray
    kinds: np.ndarray


def agree(context: Context, sites: Sites) -> np.ndarray:
    marks = sites.total(FindGroups(), GroupMarks)
    if np.count_nonzero(marks.kinds) > 1:
        raise EvenhandError(
            f"{context.plan.method} pools the sites' groups, so `sensitive`, `groups` and "
            "`favourable` must be the same at every site. Make them so, or use fhn."
        )
    chosen_hash = np.count_nonzero(marks.groups, axis=1).argmax()
    return np.append(chosen_hash, np.flatnonzero(marks.groups[chosen_hash]))


def site_marks(
    site: SiteContext, state: SiteState, request: FindGroups, _: np.ndarray
) -> tuple[SiteState, GroupMarks]:
    marks = GroupMarks(np.zeros((_HASHES, _BUCKETS), np.int64), np.zeros(_KIND_BUCKETS, np.int64))
    for data in site.learner.sites.sites:
        marks.kinds[_kind_bucket(data)] += 1
        for hash_number in range(_HASHES):
            marks.groups[hash_number, _buckets(hash_number, data.train.joint.groups)] += 1
    return state, marks


def to_roster(sites: StackedSites, roster: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Reorders a table by (site, own group, ...) into one by (site, roster's group, ...)."""
    groups = len(roster) - 1
    reordered = np.zeros((len(sites), groups + 1, *table.shape[2:]))
    np.add.at(reordered, (np.arange(len(sites))[:, None], _places(sites, roster)), table)
    return reordered[:, :groups]


def from_roster(sites: StackedSites, roster: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights by (roster's group, label) as weights by (site, own group, label)."""
    by_site: np.ndarray = np.vstack([weights, np.ones(2)])[_places(sites, roster)]
    return by_site


def _places(sites: StackedSites, roster: np.ndarray) -> np.ndarray:
    """(site, own group): the group's place in the roster, or one past the last for none."""
    chosen_hash, *buckets = roster.tolist()
    place_of = {bucket: place for place, bucket in enumerate(buckets)}
    places = np.full((len(sites), sites.groups), len(buckets))
    for position, rows in enumerate(sites.rows):
        for group, bucket in enumerate(_buckets(chosen_hash, rows.joint.groups)):
            places[position, group] = place_of.get(bucket, len(buckets))
    return places


def _kind_bucket(site: SiteData) -> int:
    rules = json.dumps(site.settings.model_dump(mode="json")["groups"], sort_keys=True)
    columns = site.train.joint.name.casefold()
    return key(0, columns, rules, int(site.favours_positive)) % _KIND_BUCKETS


def _buckets(hash_number: int, names: tuple[str, ...]) -> list[int]:
    return [key(hash_number, name) % _BUCKETS for name in names]
