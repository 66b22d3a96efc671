"""How the federation's bounds stand after a private run, as far as one host's sites can tell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.outcome import SharedBound
from evenhand.config.names import listed, name_key
from evenhand.dataset.holdings import SiteData
from evenhand.fairness import counts
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.fairness.verdicts import worst_of
from evenhand.private_fit.columns import group_tag
from evenhand.private_fit.host_rows import hashes, shares_of_people
from evenhand.private_fit.keeping import Kept
from evenhand.private_fit.quotas import AFTER_A_JOIN, NO_PROMISE, NOT_COUNTED, Quota, unmeasured

_ROUNDING = 1e-9
# A confusion table for each grouping and group, by their names.
_Tables = dict[str, dict[str, np.ndarray]]


class SiteStanding(NamedTuple):
    site: SiteData
    decided: np.ndarray  # on its training rows
    kept: Kept

    @property
    def tables(self) -> _Tables:
        """Each person counts once."""
        rows, favoured = self.site.train, self.site.favours_positive
        weight = None if rows.unit is None else shares_of_people(rows.unit)
        entries = rows.label == favoured, self.decided == favoured, weight
        return {
            name_key(each.name): dict(
                zip(
                    each.groups,
                    counts.confusion(each.codes, len(each.groups), *entries),
                    strict=True,
                )
            )
            for each in rows.groupings
        }

    def hidden(self, definition: str, quotas: Sequence[Quota]) -> list[str]:
        """Its groups that have one of the definition's rates, and no quota of their own for it."""
        found, by_grouping = [], self.tables
        for grouping in self.site.train.groupings:
            tags, tables = (
                hashes(grouping, group_tag),
                by_grouping[name_key(grouping.name)].values(),
            )
            for tag, shown, table in zip(tags, grouping.shown, tables, strict=True):
                needed = {
                    r for r in DEFINITIONS[definition].rates if counts.rows_in(r.denominator, table)
                }
                bounded = {quota.bound.rate for quota in quotas if tag in quota.tags}
                if needed - bounded or (needed and tags.count(tag) > 1):
                    found.append(shown)
        return found

    def warnings(self, tolerances: dict[str, float], quotas: Sequence[Quota]) -> Iterator[str]:
        if missed := " and ".join(sorted(self.kept.missed)):
            why = (
                "Its own constraints stand in the way, and they win."
                if self.kept.is_blocked
                else "No useful model was found that does."
            )
            yield (
                f"This site does not keep to its quota of the federation's {missed}, so that gap "
                f"may be past its tolerance and allowance. {why}"
            )
        for name in tolerances:
            if hidden := self.hidden(name, quotas):
                yield (
                    f"The privacy noise hid {listed(hidden)} from the federation, so its bound on "
                    f"{name} does not cover them. Merge small groups with `groups`, or raise "
                    "`epsilon`."
                )
        if self.site.settings.weight or self.site.train.unit is not None:
            yield (
                "Under `epsilon`, `federation_fairness` bounds the gap in which each person counts "
                "once, whatever their weight or number of rows. The held-out gap counts both."
            )


def bounds_at_host(
    tolerances: dict[str, float],
    quotas: Sequence[Quota],
    sites: Sequence[SiteStanding],
    *,
    has_every_site: bool,
    is_join: bool,
) -> tuple[SharedBound, ...]:
    """A simulation holds every site's rows, so it can measure what a deployment cannot."""
    bounds = []
    for bound in unmeasured(tolerances, quotas):
        name = bound.definition
        is_blocked = any(name in each.kept.missed and each.kept.is_blocked for each in sites)
        bound = replace(bound, is_blocked=is_blocked)
        if is_join or any(each.hidden(name, quotas) for each in sites):
            bound = replace(bound, allowance=NO_PROMISE)
        if is_join:
            bound = replace(bound, is_after_join=True, why_unmeasured=AFTER_A_JOIN)
        elif has_every_site:
            gap = _gap(DEFINITIONS[name], [each.tables for each in sites])
            holds = gap is not None and DEFINITIONS[name].excess(gap, bound.tolerance) <= _ROUNDING
            is_blocked &= not holds
            bound = replace(bound, gap=gap, holds=holds, is_blocked=is_blocked, why_unmeasured="")
        elif bound.allowance < NO_PROMISE and not any(name in s.kept.missed for s in sites):
            bound = replace(bound, why_unmeasured=f"{NOT_COUNTED} This site kept to its quota.")
        else:
            bound = replace(bound, why_unmeasured=NOT_COUNTED)
        bounds.append(bound)
    return tuple(bounds)


def _gap(definition: Definition, by_site: Sequence[_Tables]) -> float | None:
    pooled: _Tables = {}
    for tables in by_site:
        for grouping, groups in tables.items():
            for group, table in groups.items():
                of_grouping = pooled.setdefault(grouping, {})
                of_grouping[group] = of_grouping.get(group, 0) + table
    gaps = [counts.gap(definition, np.array([*groups.values()])) for groups in pooled.values()]
    gap = worst_of(definition, gaps) if gaps else np.nan
    return None if np.isnan(gap) else float(gap)
