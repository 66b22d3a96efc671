"""Federation-wide figures: every site's held-out rows, each decided by its own site's model."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from evenhand.across_sites.outcome import SharedBound
from evenhand.config.names import name_key
from evenhand.evidence.bounds import BoundResults, judge_bound
from evenhand.evidence.gaps import Gap, gap_of, worst_gap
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


def federation_results(
    sites: Collection[SiteResults], bounds: Iterable[SharedBound] = ()
) -> FederationResults:
    rows = sum(site.rows.test for site in sites)
    right = sum(site.accuracy * site.rows.test for site in sites if site.accuracy is not None)
    tallies = _pooled_tallies(sites, SiteResults.tallies)
    definitions = next((site.definitions for site in sites), DEFINITIONS)
    fairness: dict[str, BoundResults | Gap] = {
        name: gap_of(estimate(definition, tallies)) for name, definition in definitions.items()
    }
    for bound in bounds:
        fairness[bound.definition] = _judged(bound, sites, tallies)
    return FederationResults(
        rows=RowCounts(test=rows),
        accuracy=share(right, rows),
        fairness=fairness,
        groups={tally.name: group_results(tally) for tally in tallies},
    )


def _judged(
    bound: SharedBound, sites: Collection[SiteResults], labelled: list[Tally]
) -> BoundResults:
    """Unlabelled rows count where they counted in training."""
    definition = DEFINITIONS[bound.definition]
    unlabelled = sum(site.rows.unlabelled or 0 for site in sites)
    if unlabelled and not definition.needs_label:
        together = _pooled_tallies(sites, lambda site: site.tallies(definition))
        return replace(judge_bound(bound, together, labelled), unlabelled_rows=unlabelled)
    without = worst_gap(definition, _pooled_tallies(sites, _without_the_bounds))
    return replace(judge_bound(bound, labelled), test_without=without)


def _without_the_bounds(site: SiteResults) -> list[Tally]:
    return [] if site.shared_cost is None else site.shared_cost.tallies()


def _pooled_tallies(
    sites: Collection[SiteResults], tallies_of: Callable[[SiteResults], list[Tally]]
) -> list[Tally]:
    by_meaning: dict[_Meaning, list[Tally]] = {}
    for site in sites:
        for tally in tallies_of(site):
            by_meaning.setdefault(_meaning(site, tally.name), []).append(tally)
    return [pool(alike, name_key) for alike in by_meaning.values() if len(alike) == len(sites)]


def _meaning(site: SiteResults, grouping: str) -> _Meaning:
    columns = name_key(grouping).split(" & ")
    rules = [rule for column, rule in sorted((site.group_rules or {}).items()) if column in columns]
    return _Meaning(name_key(str(site.favourable)), name_key(grouping), name_key(repr(rules)))
