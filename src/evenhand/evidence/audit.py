"""Judges decisions that any model made."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from evenhand.config import Decision
from evenhand.config.names import counted
from evenhand.dataset.holdings import Grouping
from evenhand.evidence import cautions
from evenhand.evidence.judging import Json, group_entries, judge, performance, tally_groupings
from evenhand.fairness.definitions import DEFINITIONS, SHARE_SELECTED
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate


@dataclass(frozen=True)
class Decisions:
    """One site's rows."""

    decided: np.ndarray  # 1 positive, 0 negative, -1 not known
    label: np.ndarray | None  # likewise
    groupings: tuple[Grouping, ...]
    unit: np.ndarray | None
    favours_positive: bool

    def tallies(self, *, by_label: bool) -> list[Tally]:
        """Without `by_label`, every row counts as one with a negative label."""
        label = np.zeros_like(self.decided)
        if by_label:
            label = label - 1 if self.label is None else self.label
        return tally_groupings(
            self.groupings, label, self.decided, self.favours_positive, self.unit
        )

    def as_strays(self) -> dict[bool, np.ndarray]:
        """By `needs_label`, what these rows add to `Tally.incomplete` if they may be anyone's."""
        nowhere = Grouping("site", (), np.full(len(self.decided), -1))
        strays = replace(self, groupings=(nowhere,), unit=None)
        found = {by_label: strays.tallies(by_label=by_label)[0] for by_label in (False, True)}
        return {key: one.incomplete[-1] for key, one in found.items() if one.incomplete is not None}


def audit_site(
    site: Decisions, constraints: dict[str, float], strays: Mapping[bool, np.ndarray]
) -> Json:
    """A site's entry. Selection rates need no label. `strays` are the rows that name no site."""
    has_decision = site.decided >= 0
    decided = site.decided[has_decision] == 1
    labels = np.full(len(decided), -1) if site.label is None else site.label[has_decision]
    known = labels >= 0
    label = labels[known] == 1
    every, labelled = (
        [_with_strays(one, strays.get(by_label)) for one in site.tallies(by_label=by_label)]
        for by_label in (False, True)
    )
    estimates = {
        name: estimate(DEFINITIONS[name], labelled if DEFINITIONS[name].needs_label else every)
        for name in constraints
    }
    entry = {
        "rows": {"test": len(decided), "labelled": len(label)},
        **performance(label, decided[known], None),
        "share_positive": float(decided.mean()) if len(decided) else None,
        "fairness": {name: judge(estimates[name], limit) for name, limit in constraints.items()},
    }
    warnings = [
        cautions.constant(decided, label if len(label) else None, Decision(), "rows"),
        *cautions.about_accuracy(entry, Decision()),
        *cautions.about_groups(estimates, every, "rows"),
        *cautions.about_ungrouped([site.groupings]),
    ]
    if undecided := len(site.decided) - len(decided):
        warnings.append(
            f"Left out {counted(undecided, 'row')} with no decision. If a blank stands for one of "
            "the decisions, write that decision in."
        )
    if site.label is not None and not known.all():
        warnings.append(
            f"No label on {counted(len(known) - len(label), 'row')}. Such rows count in selection "
            "rates, and in nothing else."
        )
    return entry | {
        "warnings": list(dict.fromkeys(filter(None, warnings))),
        "groups": _groups(every, labelled, bool(known.all())),
    }


def _with_strays(tally: Tally, strays: np.ndarray | None) -> Tally:
    if strays is None:
        return tally
    incomplete = np.zeros((len(tally.groups) + 1, *strays.shape), np.int64)
    incomplete[-1] = strays
    own = 0 if tally.incomplete is None else tally.incomplete
    return replace(tally, incomplete=incomplete + own)


def as_federation(whole: Json) -> Json:
    """The entry for all sites' rows together. Tolerances are the sites', so it has no verdict."""
    fairness = {
        name: {key: entry[key] for key in ("test", "low", "high")}
        for name, entry in whole["fairness"].items()
    }
    return {key: whole[key] for key in ("rows", "accuracy", "groups")} | {"fairness": fairness}


def _groups(every: list[Tally], labelled: list[Tally], complete: bool) -> Json:
    """`counts` are of the labelled rows; `rows` and the share selected are of them all."""
    groups = group_entries(labelled)
    if not complete:
        for name, selections in group_entries(every, (SHARE_SELECTED,)).items():
            for group, entry in groups[name].items():
                entry["rows"] = selections[group]["rows"]
                entry["rates"] |= selections[group]["rates"]
    return groups
