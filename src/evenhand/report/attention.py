"""Which sites a reader should look at first."""

from collections.abc import Mapping

from evenhand.evidence.results import SiteResults
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import VERDICTS

# No gap can be further within its tolerance than this.
_LEAST_EXCESS = -1.0


def by_attention(sites: Mapping[str, SiteResults]) -> list[str]:
    """Site names: violations, then constant models, then by verdict and by excess."""
    return sorted(sites, key=lambda name: _urgency(sites[name]))


def _urgency(site: SiteResults) -> tuple[bool, bool, float]:
    """The lower, the more urgent."""
    verdict = site.worst_verdict or "met"
    excesses = [
        DEFINITIONS[name].excess(constraint.test, constraint.tolerance)
        for name, constraint in site.fairness.items()
        if constraint.test is not None
    ]
    rank_less_excess = VERDICTS.index(verdict) - max(excesses, default=_LEAST_EXCESS)
    return verdict != "violated", not site.is_constant, rank_less_excess
