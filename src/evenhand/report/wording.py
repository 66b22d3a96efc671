"""The verdict that a deployed site may share, from its entry in results.json."""

from evenhand.evidence.codec import Json, from_json
from evenhand.evidence.results import SiteResults
from evenhand.fairness.verdicts import VERDICTS

__all__ = ["VERDICTS", "worst_verdict"]


def worst_verdict(site: Json) -> str | None:
    return from_json(SiteResults, site).worst_verdict
