"""Recognising a run's rows in a later table, whatever its order and format."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from evenhand.dataset.holdings import SiteData
from evenhand.encoding.design import Design


class Role(IntEnum):
    TRAINED = 0
    RESERVED = 1
    HELD_OUT = 2
    NEW = 3
    # These two are of unlabelled rows.
    STEERED = 4
    JUDGED = 5


_NO_LABEL = 2  # in a fingerprint, where a label adds 0 or 1


class SeenRows(NamedTuple):
    """One site's rows in a run, in the order of its tables."""

    fingerprints: np.ndarray  # uint32
    roles: np.ndarray  # uint8

    @classmethod
    def of(cls, site: SiteData, of_designs: np.ndarray) -> Self:
        """`of_designs` is from `design_hashes`."""
        parts = {Role.TRAINED: site.train, Role.RESERVED: site.reserved, Role.HELD_OUT: site.test}
        if site.unlabelled:
            parts |= {Role.STEERED: site.unlabelled.steering, Role.JUDGED: site.unlabelled.judging}
        present = {role: rows for role, rows in parts.items() if rows is not None}
        source = np.concatenate([rows.source for rows in present.values()])
        label = np.concatenate([rows.label for rows in present.values()])
        roles = np.repeat(np.array([*present], np.uint8), [len(rows) for rows in present.values()])
        label = np.where(roles >= Role.STEERED, _NO_LABEL, label).astype(np.uint64)
        order = np.argsort(source)
        return cls(_fingerprints(of_designs[source] + label)[order], roles[order])

    def once_steered(self, now: "SeenRows", of_designs: np.ndarray) -> np.ndarray:
        """Which of these new labelled rows steered here, and have since left the unlabelled."""
        still_unlabelled = now.fingerprints[now.roles >= Role.STEERED]
        as_they_were = _fingerprints(of_designs + np.uint64(_NO_LABEL))
        roles = self.roles_of(np.concatenate([still_unlabelled, as_they_were]))
        steered: np.ndarray = roles[len(still_unlabelled) :] == Role.STEERED
        return steered

    def roles_of(self, fingerprints: np.ndarray) -> np.ndarray:
        """What later rows were here. Of rows that are alike, the first is taken for the first."""
        order = np.argsort(self.fingerprints, kind="stable")
        known = self.fingerprints[order]
        place = np.searchsorted(known, fingerprints) + _occurrence(fingerprints)
        is_known = place < np.searchsorted(known, fingerprints, side="right")
        roles = np.full(len(fingerprints), Role.NEW, np.uint8)
        roles[is_known] = self.roles[order][place[is_known]]
        return roles


def design_hashes(design: Design) -> np.ndarray:
    """For each encoded row. The entries of a feature that its site lacks have no part in it."""
    hashes = np.zeros(len(design.index), np.uint64)
    for index, value in zip(design.index.T, design.value.T, strict=True):
        entry = (index.astype(np.uint64) << 32) | value.view(np.uint32)
        hashes += _mixed(entry) * (value != 0)
    return hashes


def _fingerprints(with_labels: np.ndarray) -> np.ndarray:
    highest: np.ndarray = _mixed(with_labels) >> 32
    return highest.astype(np.uint32)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. Runs store its results, so it must not change."""
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: np.ndarray = numbers ^ (numbers >> 31)
    return mixed


def _occurrence(values: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), np.intp)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
