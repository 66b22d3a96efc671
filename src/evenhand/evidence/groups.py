"""Each group's counts and rates. The counts are enough to judge any definition again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.dataset.holdings import Grouping
from evenhand.evidence.performance import share
from evenhand.fairness.counts import part_and_whole
from evenhand.fairness.definitions import Rate
from evenhand.fairness.tally import Tally, tally


@dataclass(frozen=True, kw_only=True)
class GroupCounts:
    rows: int
    counts: list[list[int]]  # [label is favourable][selected], or [label][decided] by class
    weighted: list[list[float]] | None = None  # with `weight`: the sums of those rows' weights
    # By rate's name, the effective sample size. Only with `unit` or `weight`.
    effective: dict[str, float] | None = None


@dataclass(frozen=True, kw_only=True)
class GroupResults(GroupCounts):
    rates: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class Omissions:
    """What one grouping's counts leave out: `Tally.incomplete` and `Tally.single_valued`."""

    counts: list[list[list[int]]] | None = None
    weighted: list[list[list[float]]] | None = None
    single_valued: tuple[str, ...] = ()


def tally_groupings(
    groupings: Sequence[Grouping],
    label: np.ndarray,
    decided: np.ndarray,
    favours_positive: bool,
    unit: np.ndarray | None,
    weight: np.ndarray | None = None,
    classes: tuple[str, ...] = (),
) -> list[Tally]:
    """`label` and `decided` are 1 for positive and -1 for unknown. Tallies count the favourable.

    With `classes` they are places among them, and `favours_positive` is true.
    """
    if not favours_positive:
        label, decided = _flipped(label), _flipped(decided)
    return [
        tally(
            one.name, one.shown, one.codes, label, decided, unit, weight, one.single_valued, classes
        )
        for one in groupings
        if one.name
    ]


def _flipped(values: np.ndarray) -> np.ndarray:
    return np.where(values < 0, -1, values == 0)


def group_counts(tally: Tally) -> dict[str, GroupCounts]:
    groups = {}
    for position, counts in enumerate(tally.unweighted.counts.tolist()):
        effective = None
        if tally.effective is not None:
            effective = {rate: float(sizes[position]) for rate, sizes in tally.effective.items()}
        groups[tally.groups[position]] = GroupCounts(
            rows=sum(map(sum, counts)),
            counts=counts,
            weighted=tally.counts[position].tolist() if tally.is_weighted else None,
            effective=effective,
        )
    return groups


def group_results(tally: Tally) -> dict[str, GroupResults]:
    return {
        name: GroupResults(**vars(group), rates=_rates(group, tally.rates))
        for name, group in group_counts(tally).items()
    }


def _rates(group: GroupCounts, rates: Sequence[Rate]) -> dict[str, float | None]:
    counts = group.weighted or group.counts
    return {rate.name: share(*part_and_whole(rate, counts)) for rate in rates}


def omissions(tallies: Sequence[Tally]) -> dict[str, Omissions]:
    """By grouping, for those whose counts leave something out."""
    return {
        tally.name: Omissions(
            counts=_as_lists(tally.unweighted.incomplete),
            weighted=_as_lists(tally.incomplete) if tally.is_weighted else None,
            single_valued=tally.single_valued,
        )
        for tally in tallies
        if tally.incomplete is not None or tally.single_valued
    }


def _as_lists(table: np.ndarray | None) -> Any:
    return None if table is None else table.tolist()


def _as_array(table: Sequence[object] | None) -> np.ndarray | None:
    return None if table is None else np.array(table)


def as_tally(
    grouping: str,
    groups: Mapping[str, GroupCounts],
    omitted: Omissions | None = None,
    classes: tuple[str, ...] = (),
) -> Tally:
    """The inverse of `group_counts` and `omissions`."""
    width = len(classes) or 2
    counts = np.array([group.counts for group in groups.values()], np.int64)
    counts = counts.reshape(-1, width, width)
    sizes = [group.effective for group in groups.values() if group.effective is not None]
    effective = None
    if sizes:
        effective = {rate: np.array([by_rate[rate] for by_rate in sizes]) for rate in sizes[0]}
    omitted = omitted or Omissions()
    incomplete = _as_array(omitted.counts)
    counted = Tally(
        grouping,
        tuple(groups),
        counts,
        effective,
        incomplete,
        omitted.single_valued,
        classes=classes,
    )
    weighted = [group.weighted for group in groups.values() if group.weighted is not None]
    if not weighted:
        return counted
    return counted.weighted(np.array(weighted), _as_array(omitted.weighted))
