"""All that a verdict needs to know of a set of decisions: counts, and how independent they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.fairness.counts import confusion, divide, rates, rows_in
from evenhand.fairness.definitions import RATES, Rate

_BORROWED_UNITS = 5


@dataclass(frozen=True)
class Tally:
    """Decisions counted by the groups of one sensitive column, or of one intersection."""

    name: str
    groups: tuple[str, ...]
    counts: np.ndarray  # [group, label is favourable, selected]
    # By rate, each group's effective sample size. None when every row is its own unit.
    effective: dict[str, np.ndarray] | None = None
    # The rows that `counts` lacks, if any, on the same axes. Each has a last place for "unknown".
    incomplete: np.ndarray | None = None
    # The columns of an intersection that hold one value, and so are compared with nothing.
    single_valued: tuple[str, ...] = ()

    def sizes(self, rate: Rate) -> np.ndarray:
        """How many independent observations each group's rate rests on."""
        if self.effective is None:
            return rows_in(rate.denominator, self.counts)
        return self.effective[rate.name]

    def to_json(self) -> dict[str, Any]:
        groups: dict[str, Any] = {
            group: {"rows": sum(map(sum, counts)), "counts": counts}
            for group, counts in zip(self.groups, self.counts.tolist(), strict=True)
        }
        for rate, sizes in (self.effective or {}).items():
            for group, size in zip(self.groups, sizes.tolist(), strict=True):
                groups[group].setdefault("effective", {})[rate] = size
        return groups

    def omissions(self) -> dict[str, Any]:
        """What `to_json` leaves out. It is empty where every row and column is counted."""
        rows = {} if self.incomplete is None else {"counts": self.incomplete.tolist()}
        return rows | ({"single_valued": list(self.single_valued)} if self.single_valued else {})

    @classmethod
    def from_json(
        cls, name: str, groups: dict[str, Any], omissions: dict[str, Any] | None = None
    ) -> "Tally":
        omissions = omissions or {}
        entries = list(groups.values())
        counts = np.array([entry["counts"] for entry in entries], dtype=np.int64).reshape(-1, 2, 2)
        effective = None
        if entries and "effective" in entries[0]:
            effective = {
                rate: np.array([entry["effective"][rate] for entry in entries])
                for rate in entries[0]["effective"]
            }
        incomplete = np.array(omissions["counts"]) if "counts" in omissions else None
        single_valued = tuple(omissions.get("single_valued", ()))
        return cls(name, tuple(groups), counts, effective, incomplete, single_valued)


def tally(
    name: str,
    groups: tuple[str, ...],
    codes: np.ndarray,
    favourable_label: np.ndarray,
    selected: np.ndarray,
    unit: np.ndarray | None = None,
) -> Tally:
    """`codes` indexes `groups`. There, and in the label and the decision, -1 is unknown.

    Rows that share a `unit` are one person.
    """
    known = (codes >= 0) & (favourable_label >= 0) & (selected >= 0)
    counts = confusion(codes[known], len(groups), favourable_label[known], selected[known])
    incomplete = None
    if not known.all():
        incomplete = np.zeros((len(groups) + 1, 3, 3), np.int64)
        places = (values[~known].astype(np.intp) for values in (codes, favourable_label, selected))
        np.add.at(incomplete, tuple(places), 1)
    if unit is None or not counts.any():
        return Tally(name, groups, counts, None, incomplete)
    keys, part = np.unique(
        unit[known].astype(np.int64) * len(groups) + codes[known], return_inverse=True
    )
    part_counts = confusion(part, len(keys), favourable_label[known], selected[known])
    part_unit = np.unique(keys // len(groups), return_inverse=True)[1]
    effective = {
        rate.name: _effective_sizes(rate, counts, part_counts, part_unit, keys % len(groups))
        for rate in RATES
    }
    return Tally(name, groups, counts, effective, incomplete)


def _effective_sizes(
    rate: Rate,
    counts: np.ndarray,
    part_counts: np.ndarray,
    part_unit: np.ndarray,
    part_group: np.ndarray,
) -> np.ndarray:
    """A part is the rows that one unit has in one group.

    Kish's size (Σm)² / Σm² takes a unit's rows to be copies of each other, so units of equal size
    count once each. It is too large when the units with many rows are also the unusual ones, so the
    cluster-robust size is used where that is smaller. A unit with rows in several groups is shared
    out between them, which bounds the covariance that it causes.

    Both go wrong in a small group that by luck holds few of the heavy units, so a third size leans
    on what all groups show of how many hits, and misses, come to a unit.
    """
    rows = rows_in(rate.denominator, part_counts)
    share_of_unit = divide(rows, np.bincount(part_unit, rows)[part_unit])

    def sum_of_squares(terms: np.ndarray) -> np.ndarray:
        return np.bincount(part_group, np.nan_to_num(divide(terms**2, share_of_unit)), len(counts))

    def per_unit(terms: np.ndarray) -> np.ndarray:
        """How many of these rows a typical one's unit holds."""
        squares, sums = sum_of_squares(terms), np.bincount(part_group, terms, len(counts))
        typical = divide(squares.sum(), sums.sum())
        return (squares + _BORROWED_UNITS * typical**2) / (sums + _BORROWED_UNITS * typical)

    total, value = rows_in(rate.denominator, counts), rates(rate, counts)
    hits = rows_in(rate.numerator, part_counts)
    kish = divide(total**2, sum_of_squares(rows))
    robust = divide(total**2 * value * (1 - value), sum_of_squares(hits - value[part_group] * rows))
    borrowed = total / ((1 - value) * per_unit(hits) + value * per_unit(rows - hits))
    return np.nan_to_num(np.fmin.reduce([kish, robust, borrowed]))


def pool(tallies: Sequence[Tally], key: Callable[[str], str]) -> Tally:
    """Several sites' tallies as one, matching groups by `key`. No unit is at two sites."""
    names = [group for one in tallies for group in one.groups]
    _, first, codes = np.unique(list(map(key, names)), return_index=True, return_inverse=True)
    groups = tuple(names[index] for index in first)
    stacked = np.concatenate([one.counts for one in tallies])
    counts = np.zeros((len(groups), 2, 2), dtype=np.int64)
    np.add.at(counts, codes, stacked)
    together = Tally(tallies[0].name, groups, counts, None, _pooled_incomplete(tallies, groups))
    if all(one.effective is None for one in tallies):
        return together
    effective = {}
    for rate in RATES:
        sizes = np.concatenate([one.sizes(rate) for one in tallies])
        variance = np.nan_to_num(divide(rows_in(rate.denominator, stacked) ** 2, sizes))
        pooled = divide(
            rows_in(rate.denominator, counts) ** 2, np.bincount(codes, variance, len(groups))
        )
        effective[rate.name] = np.nan_to_num(pooled)
    return replace(together, effective=effective)


def _pooled_incomplete(tallies: Sequence[Tally], groups: tuple[str, ...]) -> np.ndarray | None:
    """A site's held-out row can lack only its group, so all of them go to the last place."""
    found = [one.incomplete.sum(axis=0) for one in tallies if one.incomplete is not None]
    if not found:
        return None
    incomplete = np.zeros((len(groups) + 1, 3, 3), np.int64)
    incomplete[-1] = np.sum(found, axis=0)
    return incomplete
