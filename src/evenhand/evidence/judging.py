"""The entries of results.json that need only decisions, so that `train` and `audit` share them."""

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np

from evenhand.data.holdings import Grouping
from evenhand.fairness.counts import part_and_whole
from evenhand.fairness.definitions import RATES, Rate
from evenhand.fairness.settling import way_to_settle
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
    """`label` and `decided` say which rows are positive; tallies count the favourable ones."""
    favourable, selected = (label, decided) if favours_positive else (~label, ~decided)
    return [
        tally(grouping.name, grouping.shown, grouping.codes, favourable, selected, unit)
        for grouping in groupings
        if grouping.groups
    ]


def tallies_of(site: Json) -> list[Tally]:
    """The held-out tallies, back from a site's entry in the results."""
    return [Tally.from_json(name, groups) for name, groups in site.get("groups", {}).items()]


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


def judge(found: Estimate, tolerance: float, tallies: Sequence[Tally]) -> Json:
    """One constraint's entry. The keys after `verdict` appear only where they apply."""
    entry = {"tolerance": tolerance, **interval(found), "verdict": found.verdict(tolerance)}
    if entry["verdict"] == "inconclusive":
        rows, assumed = way_to_settle(found, tolerance)
        entry |= {"more_rows": [more._asdict() for more in rows], "assumed_rates": assumed}
    if found.left_out:
        entry["left_out"] = [
            {"grouping": one.grouping, "group": one.group, "rate": one.rate.name}
            for one in found.left_out
        ]
    if len(tallies) > 1:
        parts = {one.name: found.within(one.name) for one in tallies}
        entry["columns"] = {
            name: interval(part) | {"verdict": part.verdict(tolerance)}
            for name, part in parts.items()
        }
    return entry


def group_entries(tallies: Sequence[Tally], shown: Sequence[Rate] = RATES) -> Json:
    """By grouping and group: its counts, and the rates that follow from them."""
    entries = {}
    for one in tallies:
        groups = entries[one.name] = one.to_json()
        for entry in groups.values():
            parts = {rate.name: part_and_whole(rate, entry["counts"]) for rate in shown}
            entry["rates"] = {name: share(*counts) for name, counts in parts.items()}
    return entries
