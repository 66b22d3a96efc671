"""What each site's rows could show of its constraints, in words, before anything is trained."""

import math
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from evenhand.config.names import counted, listed, quoted
from evenhand.dataset.holdings import SiteData
from evenhand.dataset.reserving import expected_selected
from evenhand.evidence.groups import tally_groupings
from evenhand.fairness.definitions import Definition
from evenhand.fairness.reach import tightest_tolerance, tightest_with_classes

# With more sites than this, each constraint gets one line for them all.
_LISTED_SITES = 8
_DIGITS = 3
_OPENING = (
    "The tightest tolerance that the rows could show as met, if all groups' rates came out equal "
    "and about as expected. A real model needs more room."
)


class Reach(NamedTuple):
    """Of one constraint at one site."""

    site: SiteData
    definition: Definition
    tightest: float | None  # None if some group or column cannot be judged at all

    @property
    def tolerance(self) -> float:
        return self.site.settings.fairness[self.definition.name]

    @property
    def is_out_of_reach(self) -> bool:
        return self.tightest is None or self.definition.excess(self.tightest, self.tolerance) > 0


class Outlook(NamedTuple):
    lines: tuple[str, ...]
    warnings: tuple[str, ...]  # of the tolerances that are out of reach


def reaches(site: SiteData) -> list[Reach]:
    definitions = [site.definitions[name] for name in site.settings.fairness]
    return [Reach(site, definition, _tightest(site, definition)) for definition in definitions]


def _tightest(site: SiteData, definition: Definition) -> float | None:
    train, rows = site.train, site.judging(needs_label=definition.needs_label)
    label = rows.label if site.classes else rows.label == site.favours_positive
    everyone = np.ones(len(rows), bool)
    tallies = tally_groupings(
        rows.groupings, label, everyone, True, rows.unit, rows.weight, site.classes
    )
    if site.classes:
        by_class = np.bincount(train.label, train.weight, len(site.classes))
        return tightest_with_classes(definition, tallies, by_class / by_class.sum())
    favourable = float(np.average(train.label == site.favours_positive, weights=train.weight))
    selected = expected_selected(site.settings, train, site.favours_positive)
    return tightest_tolerance(definition, tallies, favourable, selected)


def outlook(sites: Sequence[SiteData]) -> Outlook:
    by_site = [found for found in map(reaches, sites) if found]
    by_name: dict[str, list[Reach]] = {}
    for reach in (reach for found in by_site for reach in found):
        by_name.setdefault(reach.definition.name, []).append(reach)
    if len(by_site) <= _LISTED_SITES:
        lines = list(map(_site_line, by_site))
    else:
        lines = list(map(_summary_line, by_name.values()))
    beyond = ([one for one in found if one.is_out_of_reach] for found in by_name.values())
    return Outlook(
        (_OPENING, *(f"  {line}" for line in lines)) if lines else (),
        tuple(_warning(found) for found in beyond if found),
    )


def _figure(definition: Definition, tightest: float | None) -> str:
    """Rounded to the looser side, so that the figure shown could itself be met."""
    if tightest is None:
        return "none"
    rounded = (math.floor if definition.is_ratio else math.ceil)(tightest * 10**_DIGITS)
    return f"{rounded / 10**_DIGITS:.{_DIGITS}f}"


def _site_line(found: Sequence[Reach]) -> str:
    figures = [
        f"{one.definition.name} {_figure(one.definition, one.tightest)} "
        f"({one.tolerance:g} is {'out of' if one.is_out_of_reach else 'within'} reach)"
        for one in found
    ]
    return f"{quoted(found[0].site.name)}: {', '.join(figures)}"


def _summary_line(found: Sequence[Reach]) -> str:
    definition = found[0].definition
    known = [one.tightest for one in found if one.tightest is not None]
    known.sort(reverse=definition.is_ratio)
    parts = []
    if known:
        figures = (_figure(definition, one) for one in (known[0], known[-1], median_low(known)))
        parts.append("from {} to {}, with a median of {}".format(*figures))
    if len(known) < len(found):
        parts.append(f"none at {counted(len(found) - len(known), 'site')}")
    return f"{definition.name}, over {counted(len(found), 'site')}: {'; '.join(parts)}"


def _warning(beyond: Sequence[Reach]) -> str:
    definition, names = beyond[0].definition, [one.site.name for one in beyond]
    where = listed(names)
    if len(names) > 1:
        where = f"{counted(len(names), 'site')} ({where})"
    remedies = ["holding out more rows (`holdout` or `test`)"]
    if not (definition.needs_label or beyond[0].site.classes):
        remedies.insert(0, "adding rows with no outcome (`unlabelled`)")
    groupings = [grouping for one in beyond for grouping in one.site.test.groupings]
    if any(len(grouping.groups) > 2 for grouping in groupings):
        remedies.append("merging small groups (`groups`)")
    cause = "too few rows would judge it"
    if any((grouping.codes < 0).any() for grouping in groupings):
        remedies.append("filling in blank groups")
        cause += ", or too many of them have no group"
    if all(one.tightest is None for one in beyond):
        cause = "some group has no row to judge it on, or none to be compared with"
    return (
        f"Expect no `met` for {definition.name} at {where}, however fair the model: {cause}. "
        f"Try {', '.join(remedies)} or a looser tolerance."
    )
