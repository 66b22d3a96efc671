"""All that a verdict needs to know of a set of decisions: counts, and how independent they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.fairness.counts import confusion, divide, rows_in
from evenhand.fairness.definitions import RATES, Rate
from evenhand.fairness.effective_size import effective_sizes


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


def no_incomplete_rows(n_groups: int) -> np.ndarray:
    """Zeros in the shape of `Tally.incomplete`."""
    return np.zeros((n_groups + 1, 3, 3), np.int64)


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
        incomplete = no_incomplete_rows(len(groups))
        # As an index, -1 is an axis's last place.
        places = (values[~known].astype(np.intp) for values in (codes, favourable_label, selected))
        np.add.at(incomplete, tuple(places), 1)
    effective = None
    if unit is not None and counts.any():
        effective = effective_sizes(
            counts, codes[known], favourable_label[known], selected[known], unit[known]
        )
    return Tally(name, groups, counts, effective, incomplete)


def pool(tallies: Sequence[Tally], key: Callable[[str], str]) -> Tally:
    """Several sites' tallies as one, matching groups by `key`. No unit is at two sites."""
    names = [group for site in tallies for group in site.groups]
    _, first, codes = np.unique(list(map(key, names)), return_index=True, return_inverse=True)
    groups = tuple(names[index] for index in first)
    site_counts = np.concatenate([site.counts for site in tallies])
    counts = np.zeros((len(groups), 2, 2), dtype=np.int64)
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
        effective = {rate.name: pooled_size(rate) for rate in RATES}
    incomplete = _pooled_incomplete(tallies, len(groups))
    return Tally(tallies[0].name, groups, counts, effective, incomplete)


def _pooled_incomplete(tallies: Sequence[Tally], n_groups: int) -> np.ndarray | None:
    """A site's held-out row can lack only its group, so all of them go to the last place."""
    by_site = [site.incomplete.sum(axis=0) for site in tallies if site.incomplete is not None]
    if not by_site:
        return None
    incomplete = no_incomplete_rows(n_groups)
    incomplete[-1] = np.sum(by_site, axis=0)
    return incomplete
