"""Which features `--drop-each` goes without: those that most stand in for the sites' groups."""

from collections.abc import Collection, Mapping

from evenhand.config.names import name_key
from evenhand.evidence.proxies import STRONG_PROXY, ProxyFinder
from evenhand.federation.trained import TrainedFederation, TrainedSite

_FROM_EACH_SITE = 3
# Each costs a whole training on every split, and many sites seldom agree on their weaker ones.
_MOST_DROPPED = 6

# By site, and then by feature from the strongest down: Cramér's V with the site's groups.
Strengths = Mapping[str, Mapping[str, float]]


def stand_in_strengths(trained: TrainedFederation, sites: Collection[str]) -> Strengths:
    """On training rows alone."""
    return {
        site.data.name: _strengths(site, trained)
        for site in trained.sites
        if site.data.name in sites
    }


def _strengths(site: TrainedSite, trained: TrainedFederation) -> dict[str, float]:
    """A sensitive column that is itself a feature stands in for nothing."""
    encoding, rows = site.model.model.encoding, site.data.train
    if not encoding.features:
        return {}
    encoded = trained.design_of(site).take(rows.source)
    strengths = ProxyFinder(encoding).strengths(encoded, rows.groupings)
    unread = {*map(name_key, site.data.settings.sensitive), *site.data.absent}
    return {name: value for name, value in strengths.items() if name_key(name) not in unread}


def leading(strengths: Mapping[str, float]) -> list[str]:
    """One site's strongest."""
    return [name for name, value in strengths.items() if value > 0][:_FROM_EACH_SITE]


def columns_to_drop(strengths: Strengths) -> list[str]:
    """The sites' leading stand-ins. Of too many, first any that is some site's clear strongest.

    The rest go by their strength over all sites, since a small site's weaker ones are mostly noise.
    """
    candidates = dict.fromkeys(name for of_site in strengths.values() for name in leading(of_site))
    clear = {
        name
        for site in strengths.values()
        for name in leading(site)[:1]
        if site[name] >= STRONG_PROXY
    }

    def priority(name: str) -> tuple[bool, float]:
        return name in clear, sum(site.get(name, 0) ** 2 for site in strengths.values())

    return sorted(candidates, key=priority, reverse=True)[:_MOST_DROPPED]
