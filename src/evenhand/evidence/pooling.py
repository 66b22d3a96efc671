"""Federation-wide figures: every site's held-out rows, each decided by its own site's model."""

from collections.abc import Collection
from typing import NamedTuple

from evenhand.config.names import name_key
from evenhand.evidence.gaps import gap_of
from evenhand.evidence.groups import group_results
from evenhand.evidence.performance import share
from evenhand.evidence.results import FederationResults, RowCounts, SiteResults
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally, pool
from evenhand.fairness.verdicts import estimate


class _Meaning(NamedTuple):
    """What a site means by "selected" and by a group. Counts add up only where all sites agree."""

    favourable: str
    grouping: str
    group_rules: str


def federation_results(sites: Collection[SiteResults]) -> FederationResults:
    rows = sum(site.rows.test for site in sites)
    right = sum(site.accuracy * site.rows.test for site in sites if site.accuracy is not None)
    tallies = _pooled_tallies(sites)
    return FederationResults(
        rows=RowCounts(test=rows),
        accuracy=share(right, rows),
        fairness={name: gap_of(estimate(DEFINITIONS[name], tallies)) for name in DEFINITIONS},
        groups={tally.name: group_results(tally) for tally in tallies},
    )


def _pooled_tallies(sites: Collection[SiteResults]) -> list[Tally]:
    by_meaning: dict[_Meaning, list[Tally]] = {}
    for site in sites:
        for tally in site.tallies():
            by_meaning.setdefault(_meaning(site, tally.name), []).append(tally)
    return [pool(alike, name_key) for alike in by_meaning.values() if len(alike) == len(sites)]


def _meaning(site: SiteResults, grouping: str) -> _Meaning:
    columns = name_key(grouping).split(" & ")
    rules = [rule for column, rule in sorted((site.group_rules or {}).items()) if column in columns]
    return _Meaning(name_key(str(site.favourable)), name_key(grouping), name_key(repr(rules)))
