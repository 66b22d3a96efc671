"""A site's tallies, for callers that hold its entry in results.json."""

from evenhand.evidence.codec import Json, from_json
from evenhand.evidence.results import SiteResults
from evenhand.fairness.tally import Tally

__all__ = ["Json", "tallies_of"]


def tallies_of(site: Json) -> list[Tally]:
    return from_json(SiteResults, site).tallies()
