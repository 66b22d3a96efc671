"""All that a verdict needs to know of a set of decisions: counts, and how independent they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.fairness.counts import confusion, divide, rows_in
from evenhand.fairness.definitions import Rate, rates_for
from evenhand.fairness.effective_size import effective_sizes


@dataclass(frozen=True)
class Tally:
    """Decisions counted by the groups of one sensitive column, or of one intersection."""

    name: str
    groups: tuple[str, ...]
    counts: np.ndarray  # [group, label is favourable, selected]: rows, or the sum of their weights
    # By rate, each group's effective sample size. None when rows are independent and count alike.
    effective: dict[str, np.ndarray] | None = None
    # The rows that `counts` lacks, if any, on the same axes. Each has a last place for "unknown".
    incomplete: np.ndarray | None = None
    # The columns of an intersection that hold one value, and so are compared with nothing.
    single_valued: tuple[str, ...] = ()
    # With weights, the real numbers of rows behind `counts` and `incomplete`. Read `unweighted`.
    rows: "Tally | None" = None
    # With more than two, their names. `counts` is then [group, label's class, decided class].
    classes: tuple[str, ...] = ()

    @property
    def rates(self) -> tuple[Rate, ...]:
        return rates_for(self.classes)

    def has_sizes(self, rate: Rate) -> bool:
        """A stored tally of rows with no label has them only for the share selected."""
        return self.effective is None or rate.name in self.effective

    @property
    def is_weighted(self) -> bool:
        return self.rows is not None

    @property
    def unweighted(self) -> "Tally":
        """The same rows, each counted once."""
        return self.rows or self

    def weighted(self, counts: np.ndarray, incomplete: np.ndarray | None) -> "Tally":
        """These rows, with the sums of their weights in the place of their numbers."""
        return replace(self, counts=counts, incomplete=incomplete, rows=self.unweighted)

    def sizes(self, rate: Rate) -> np.ndarray:
        """How many independent observations each group's rate rests on."""
        assert self.counts.shape[-1] == rate.classes, rate.name
        if self.effective is None:
            return rows_in(rate.denominator, self.counts)
        return self.effective[rate.name]


def no_incomplete_rows(n_groups: int, classes: int = 2) -> np.ndarray:
    """Zeros in the shape of `Tally.incomplete`."""
    return np.zeros((n_groups + 1, classes + 1, classes + 1), np.int64)


def tally(
    name: str,
    groups: tuple[str, ...],
    codes: np.ndarray,
    favourable_label: np.ndarray,
    selected: np.ndarray,
    unit: np.ndarray | None = None,
    weight: np.ndarray | None = None,
    single_valued: tuple[str, ...] = (),
    classes: tuple[str, ...] = (),
    wanted: Sequence[Rate] = (),
) -> Tally:
    """`codes` indexes `groups`. There, and in the label and the decision, -1 is unknown.

    Rows that share a `unit` are one person. Each row counts by its `weight`, which is above 0.
    With `classes`, a label or a decision is a place among them. If only some rates' sizes will be
    read, `wanted` saves working out the others.
    """
    width = len(classes) or 2
    known = (codes >= 0) & (favourable_label >= 0) & (selected >= 0)
    complete = codes[known], len(groups), favourable_label[known], selected[known]

    def incomplete(amounts: np.ndarray | None) -> np.ndarray | None:
        if known.all():
            return None
        table = no_incomplete_rows(len(groups), width)
        table = table.astype(np.int64 if amounts is None else np.float64)
        # As an index, -1 is an axis's last place.
        places = (values[~known].astype(np.intp) for values in (codes, favourable_label, selected))
        np.add.at(table, tuple(places), 1 if amounts is None else amounts[~known])
        return table

    effective = None
    if (unit is not None or weight is not None) and known.any():
        units, weights = (None if values is None else values[known] for values in (unit, weight))
        effective = effective_sizes(*complete, units, weights, wanted or rates_for(classes))
    counts = confusion(*complete, classes=width)
    counted = Tally(name, groups, counts, effective, incomplete(None), single_valued, None, classes)
    if weight is None:
        return counted
    weighted = confusion(*complete, weight[known], width).astype(np.float64)
    return counted.weighted(weighted, incomplete(weight))


def pool(tallies: Sequence[Tally], key: Callable[[str], str]) -> Tally:
    """Several sites' tallies as one, matching groups by `key`. No unit is at two sites."""
    names = [group for site in tallies for group in site.groups]
    _, first, codes = np.unique(list(map(key, names)), return_index=True, return_inverse=True)
    groups = tuple(names[index] for index in first)
    site_counts = np.concatenate([site.counts for site in tallies])
    counts = np.zeros((len(groups), *site_counts.shape[1:]), dtype=site_counts.dtype)
    np.add.at(counts, codes, site_counts)

    def pooled_size(rate: Rate) -> np.ndarray:
        """(Σn)² / Σ(n² / e), over sites that have n rows and the effective size e."""
        site_sizes = np.concatenate([site.sizes(rate) for site in tallies])
        variances = np.nan_to_num(divide(rows_in(rate.denominator, site_counts) ** 2, site_sizes))
        variance = np.bincount(codes, variances, len(groups))
        sizes: np.ndarray = np.nan_to_num(divide(rows_in(rate.denominator, counts) ** 2, variance))
        return sizes

    effective = None
    if any(site.effective is not None for site in tallies):
        known = (r for r in tallies[0].rates if all(site.has_sizes(r) for site in tallies))
        effective = {rate.name: pooled_size(rate) for rate in known}
    incomplete = _pooled_incomplete(tallies, len(groups))
    rows = None
    if any(site.is_weighted for site in tallies):
        rows = pool([site.unweighted for site in tallies], key)
    name, classes = tallies[0].name, tallies[0].classes
    return Tally(name, groups, counts, effective, incomplete, rows=rows, classes=classes)


def _pooled_incomplete(tallies: Sequence[Tally], n_groups: int) -> np.ndarray | None:
    """A site's held-out row can lack only its group, so all of them go to the last place."""
    by_site = [site.incomplete.sum(axis=0) for site in tallies if site.incomplete is not None]
    if not by_site:
        return None
    ungrouped = np.sum(by_site, axis=0)
    incomplete = no_incomplete_rows(n_groups, len(ungrouped) - 1).astype(ungrouped.dtype)
    incomplete[-1] = ungrouped
    return incomplete
