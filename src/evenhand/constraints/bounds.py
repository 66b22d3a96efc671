"""The bounds that a site trains under, from its settings."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evenhand.dataset.holdings import Grouping, Rows, SiteData
from evenhand.fairness.counts import confusion
from evenhand.fairness.definitions import DEFINITIONS, ConfusionEntry, Definition, Rate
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


def bounds_of(
    fairness: dict[str, float], definitions: dict[str, Definition] = DEFINITIONS
) -> list[Bound]:
    """`fairness` gives each definition's tolerance."""
    bounds = []
    for name, tolerance in fairness.items():
        definition = definitions[name]
        scale, slack = (tolerance, 0.0) if definition.is_ratio else (1.0, tolerance)
        bounds += [Bound(rate, scale, slack) for rate in definition.rates]
    return bounds


def as_entered(site: SiteData, values: np.ndarray) -> np.ndarray:
    """Labels or decisions as a confusion table has them: whether favourable, or else the class."""
    return (values if site.classes else values == site.favours_positive).astype(np.intp)


def counted_in(entries: frozenset[ConfusionEntry], site: SiteData, label: np.ndarray) -> np.ndarray:
    """(decisions, rows): 1 if the row is in these entries when decided negative and when decided
    positive, or else when given each class."""
    values = np.arange(len(site.classes) or 2)
    table = np.zeros((len(values), len(values)))
    table[tuple(zip(*[map(int, entry) for entry in entries], strict=True))] = 1
    counted: np.ndarray = table.T[as_entered(site, values)][:, as_entered(site, label)]
    return counted


def tolerances(site: SiteData, grouping_name: str) -> dict[str, float]:
    """What the site trains at: with `guarantee`, a margin inside its own tolerances."""
    wanted, confidence = site.settings.fairness, site.guarantee
    if not confidence:
        return wanted
    # The training rows stand for the reserved ones, which are as many and must stay unseen.
    rows = site.whole if isinstance(site, Rehearsal) else site.train
    grouping = next(each for each in (*rows.groupings, rows.joint) if each.name == grouping_name)
    return {
        name: training_tolerance(
            DEFINITIONS[name],
            tolerance,
            confidence,
            _effective_strata(site, rows, grouping, DEFINITIONS[name].needs_label),
        )
        for name, tolerance in wanted.items()
    }


def judging_ratio(site: SiteData, rows: Rows, rate: Rate) -> float:
    """A gap's standard error on the rows that will judge it, over that on `rows`.

    It is 0 unless unlabelled rows will judge. Only their number is read.
    """
    if site.unlabelled is None or rate.needs_label:
        return 0
    return float(np.sqrt(len(rows) / max(len(site.test) + len(site.unlabelled.judging), 1)))


def _effective_strata(
    site: SiteData, rows: Rows, grouping: Grouping, needs_label: bool
) -> np.ndarray:
    """[group, label is favourable]: each group's effective size, shared out as its labels are."""
    favourable = rows.label == site.favours_positive

    def total(by_row: np.ndarray | None) -> np.ndarray:
        counts = confusion(grouping.codes, len(grouping.groups), favourable, favourable, by_row)
        return np.asarray(counts.sum(axis=-1))

    labelled, counted = (rows.counted(needs_label=needs) for needs in (True, needs_label))
    if labelled is None:
        return total(None)
    squares = None if counted is None else counted**2
    effective = total(counted).sum(axis=1) ** 2 / (total(squares).sum(axis=1) + 1e-300)
    # A group with no labelled row is given both labels alike.
    shares = total(labelled) + 1e-9
    strata: np.ndarray = effective[:, None] * shares / shares.sum(axis=1, keepdims=True)
    return np.where(strata > 1e-6, strata, 0)
