"""The entries of results.json that need only decisions, so that `train` and `audit` share them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, SupportsFloat

import numpy as np

from evenhand.config import Value
from evenhand.dataset.holdings import Grouping, LabelValues
from evenhand.fairness.counts import part_and_whole
from evenhand.fairness.definitions import RATES, Rate
from evenhand.fairness.settling import MoreRows, rows_to_settle, way_to_settle
from evenhand.fairness.tally import Tally, tally
from evenhand.fairness.verdicts import Estimate

FORMAT = 1

Json = dict[str, Any]


def number(value: float | np.ndarray) -> float | None:
    """JSON has no NaN: what is undefined is null."""
    return None if math.isnan(value) else float(value)


def share(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None


def tally_groupings(
    groupings: Sequence[Grouping],
    label: np.ndarray,
    decided: np.ndarray,
    favours_positive: bool,
    unit: np.ndarray | None,
) -> list[Tally]:
    """`label` and `decided` are 1 for positive and -1 for unknown. Tallies count the favourable."""
    if not favours_positive:
        label, decided = (np.where(values < 0, -1, values == 0) for values in (label, decided))
    return [
        replace(
            tally(grouping.name, grouping.shown, grouping.codes, label, decided, unit),
            single_valued=grouping.single_valued,
        )
        for grouping in groupings
        if grouping.name
    ]


def tallies_of(site: Json) -> list[Tally]:
    """The held-out tallies, back from a site's entry in the results."""
    omitted = site.get("omitted", {})
    return [
        Tally.from_json(name, groups, omitted.get(name))
        for name, groups in site.get("groups", {}).items()
    ]


def omissions(tallies: Sequence[Tally]) -> Json:
    """The key beside `groups` that holds what its counts leave out, if anything."""
    omitted = {one.name: found for one in tallies if (found := one.omissions())}
    return {"omitted": omitted} if omitted else {}


def favourable_entry(labels: LabelValues, favourable: Value | None, is_positive: bool) -> Json:
    """The value that counts as selected, and all of its class if that has several."""
    values = labels.positives if is_positive else labels.negatives
    several = {"favourable_values": list(values)} if values else {}
    return {"favourable": labels.positive if favourable is None else favourable} | several


def performance(label: np.ndarray, decided: np.ndarray, score: np.ndarray | None) -> Json:
    """Of the positive class, whichever is favourable."""
    rows, positives, flagged = len(label), np.count_nonzero(label), np.count_nonzero(decided)
    hits = np.count_nonzero(label & decided)
    return {
        "accuracy": share(np.count_nonzero(label == decided), rows),
        "majority_accuracy": share(max(positives, rows - positives), rows),
        "recall": share(hits, positives),
        "precision": share(hits, flagged),
        "auc": None if score is None else _auc(label, score),
        "share_positive": share(flagged, rows),
    }


def _auc(label: np.ndarray, score: np.ndarray) -> float | None:
    """The chance that a positive row outscores a negative one, with a tie counting as half."""
    negatives, positives = np.sort(score[~label]), np.sort(score[label])
    below, not_above = (negatives.searchsorted(positives, side) for side in ("left", "right"))
    return share((below.sum() + not_above.sum()) / 2, len(negatives) * len(positives))


def interval(found: Estimate) -> Json:
    return {"test": number(found.gap), "low": number(found.low), "high": number(found.high)}


def judge(found: Estimate, tolerance: float) -> Json:
    """One constraint's entry. The keys after `verdict` appear only where they apply."""
    entry = {"tolerance": tolerance, **interval(found), "verdict": found.verdict(tolerance)}
    if entry["verdict"] == "inconclusive":
        rows, assumed = _way_to_settle(found, tolerance)
        entry |= {"more_rows": [more._asdict() for more in rows], "assumed_rates": assumed}
    entry |= unjudged(found)
    if entry["verdict"] == "undefined":
        entry.pop("unjudged_columns", None)  # The verdict says it of them all.
    if len(found.tallies) > 1:
        parts = {one.name: found.within(one.name) for one in found.tallies}
        entry["columns"] = {
            name: interval(part) | {"verdict": part.verdict(tolerance)}
            for name, part in parts.items()
        }
    return entry


def unjudged(found: Estimate) -> Json:
    """The groups, columns and rows that an estimate could not measure."""
    entry: Json = {}
    if found.left_out:
        entry["left_out"] = [
            {"grouping": one.grouping, "group": one.group, "rate": one.rate.name}
            for one in found.left_out
        ]
    if found.unjudged_columns:
        entry["unjudged_columns"] = list(found.unjudged_columns)
    if rows := found.unjudged_rows:
        entry |= {"unjudged_rows": rows, "worst_case": found.worst_case}
    return entry


def _way_to_settle(found: Estimate, tolerance: float) -> tuple[list[MoreRows], str]:
    """More rows bring as many more blanks, so the room that those take stays taken."""
    if not found.unjudged_rows:
        return way_to_settle(found, tolerance)
    if found.definition.excess(found.gap, tolerance) > 0:
        return rows_to_settle(found, tolerance), "measured"
    if found.definition.excess(found.worst_case, tolerance) >= 0:
        return [], "measured"
    return rows_to_settle(found, tolerance - (found.worst_case - found.gap)), "measured"


def group_entries(tallies: Sequence[Tally], shown: Sequence[Rate] = RATES) -> Json:
    """By grouping and group: its counts, and the rates that follow from them."""
    entries = {}
    for one in tallies:
        groups = entries[one.name] = one.to_json()
        for entry in groups.values():
            parts = {rate.name: part_and_whole(rate, entry["counts"]) for rate in shown}
            entry["rates"] = {name: share(*counts) for name, counts in parts.items()}
    return entries
