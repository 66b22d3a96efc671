"""Judges decisions that any model made."""

from dataclasses import dataclass

import numpy as np

from evenhand.config import Decision
from evenhand.config.names import counted
from evenhand.data.holdings import Grouping
from evenhand.evidence import cautions
from evenhand.evidence.judging import Json, group_entries, judge, performance, tally_groupings
from evenhand.fairness.definitions import DEFINITIONS, SHARE_SELECTED
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate


@dataclass(frozen=True)
class Decisions:
    """One site's rows that have a decision."""

    decided: np.ndarray  # bool: decided positive
    label: np.ndarray | None  # 1 positive, 0 negative, -1 not known
    groupings: tuple[Grouping, ...]
    unit: np.ndarray | None
    favours_positive: bool

    def tallies(self, rows: np.ndarray) -> list[Tally]:
        decided = self.decided[rows]
        return tally_groupings(
            [grouping.take(rows) for grouping in self.groupings],
            np.zeros_like(decided) if self.label is None else self.label[rows] == 1,
            decided,
            self.favours_positive,
            None if self.unit is None else self.unit[rows],
        )


def audit_site(site: Decisions, constraints: dict[str, float]) -> Json:
    """A site's entry. Selection rates use every row, and the rest those whose label is known."""
    labels = np.full(len(site.decided), -1) if site.label is None else site.label
    known = labels >= 0
    label = labels[known] == 1
    every = site.tallies(np.ones_like(known))
    labelled = every if known.all() else site.tallies(known)
    basis = {name: labelled if DEFINITIONS[name].needs_label else every for name in constraints}
    estimates = {name: estimate(DEFINITIONS[name], basis[name]) for name in constraints}
    entry = {
        "rows": {"test": len(site.decided), "labelled": len(label)},
        **performance(label, site.decided[known], None),
        "share_positive": float(site.decided.mean()) if len(site.decided) else None,
        "fairness": {
            name: judge(estimates[name], tolerance, basis[name])
            for name, tolerance in constraints.items()
        },
    }
    warnings = [
        cautions.constant(site.decided, label if len(label) else None, Decision(), "rows"),
        *cautions.about_accuracy(entry, Decision()),
        *cautions.about_groups(estimates, every, "rows"),
        *cautions.about_ungrouped([site.groupings]),
    ]
    if site.label is not None and not known.all():
        warnings.append(
            f"No label on {counted(len(known) - len(label), 'row')}. Such rows count in selection "
            "rates, and in nothing else."
        )
    return entry | {
        "warnings": list(dict.fromkeys(filter(None, warnings))),
        "groups": _groups(every, labelled, bool(known.all())),
    }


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
