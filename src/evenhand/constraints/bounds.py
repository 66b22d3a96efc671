"""The bounds that a site trains under, from its settings."""

from dataclasses import dataclass, field
from typing import NamedTuple

from evenhand.dataset.holdings import Rows, SiteData
from evenhand.fairness.counts import confusion
from evenhand.fairness.definitions import DEFINITIONS, Rate
from evenhand.fairness.guarantee import training_tolerance


class Bound(NamedTuple):
    """Across groups, scale · largest rate − smallest rate ≤ slack.

    A ceiling on the gap is (1, tolerance), and a floor on the ratio is (tolerance, 0).
    """

    rate: Rate
    scale: float
    slack: float


@dataclass(frozen=True)
class Rehearsal(SiteData):
    """A site that trains on a part of its rows, with the margin that it would take on them all."""

    whole: Rows = field(kw_only=True)


def bounds_of(fairness: dict[str, float]) -> list[Bound]:
    """`fairness` gives each definition's tolerance."""
    bounds = []
    for name, tolerance in fairness.items():
        definition = DEFINITIONS[name]
        scale, slack = (tolerance, 0.0) if definition.is_ratio else (1.0, tolerance)
        bounds += [Bound(rate, scale, slack) for rate in definition.rates]
    return bounds


def tolerances(site: SiteData, grouping_name: str) -> dict[str, float]:
    """What the site trains at: with `guarantee`, a margin inside its own tolerances."""
    wanted, confidence = site.settings.fairness, site.guarantee
    if not confidence:
        return wanted
    # The training rows stand for the reserved ones, which are as many and must stay unseen.
    rows = site.whole if isinstance(site, Rehearsal) else site.train
    grouping = next(each for each in (*rows.groupings, rows.joint) if each.name == grouping_name)
    favourable = rows.label == site.favours_positive
    counts = confusion(grouping.codes, len(grouping.groups), favourable, favourable)
    by_group_and_label = counts.sum(axis=-1)
    return {
        name: training_tolerance(DEFINITIONS[name], tolerance, confidence, by_group_and_label)
        for name, tolerance in wanted.items()
    }
