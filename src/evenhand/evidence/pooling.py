"""Federation-wide figures: every site's held-out rows, each decided by its own site's model."""

from evenhand.config.names import name_key
from evenhand.evidence.judging import Json, group_entries, interval, share, tallies_of
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally, pool
from evenhand.fairness.verdicts import estimate


def federation_entry(sites: dict[str, Json]) -> Json:
    scored = [site for site in sites.values() if site.get("accuracy") is not None]
    rows = sum(site["rows"]["test"] for site in scored)
    pooled = _pooled(sites)
    return {
        "rows": {"test": rows},
        "accuracy": share(sum(site["accuracy"] * site["rows"]["test"] for site in scored), rows),
        "fairness": {
            name: interval(estimate(definition, pooled)) for name, definition in DEFINITIONS.items()
        },
        "groups": group_entries(pooled),
    }


def _pooled(sites: dict[str, Json]) -> list[Tally]:
    """Counts add up only where every site means the same by "selected" and by a group."""
    alike: dict[tuple[str, str, str], list[Tally]] = {}
    for site in sites.values():
        favourable = name_key(str(site["favourable"]))
        for one in tallies_of(site):
            grouping = name_key(one.name)
            rules = [
                rule
                for column, rule in sorted(site.get("group_rules", {}).items())
                if column in grouping.split(" & ")
            ]
            alike.setdefault((favourable, grouping, name_key(repr(rules))), []).append(one)
    return [pool(same, name_key) for same in alike.values() if len(same) == len(sites)]
