"""What a first look at the training rows suggests: the notes of `evenhand init`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.tables import cells
from evenhand.tables.columns import named_like_identifier

_RARE = 0.15
_TINY_GROUP = 50
_GIVEAWAY = 0.95
_LISTED_SITES = 5
_KNOTS = 32
_SENTINELS = (0, -1, -9, -99, -999, -9999, 99, 999, 9999)
_PERSON = re.compile(r"patient|person|customer|client|member|subject|user|student|account", re.I)
_CODE = re.compile(r"(^|[\W_])(zip|zipcode|postcode|code|type)$", re.I)


class Note(NamedTuple):
    text: str
    key: str | None = None  # the key of the federation file that would act on it
    value: Any = None


def advise(holdings: Holdings) -> list[Note]:
    trains = [site.train for site in holdings.sites]
    features = holdings.features[np.concatenate([train.source for train in trains])]
    label = np.concatenate([train.label for train in trains])
    site = np.repeat(np.arange(len(trains)), [len(train) for train in trains])
    group = np.concatenate([train.joint.codes for train in trains])
    notes = [*_rare_label(label), *_tiny_groups(holdings)]
    units = [column.name for column in features if _repeats_people(column, site, group)]
    if units:
        text = (
            f"{quoted(units[0])} looks like a person with several rows. As the `unit`, it keeps "
            "those rows on one side of the split; otherwise the results look better than they are."
        )
        notes.append(Note(text, "unit", units[0]))
    others = [
        column
        for column in features
        if column.name not in units and name_key(column.name) not in holdings.withheld
    ]
    if leaks := [column.name for column in others if _gives_away(column, label)]:
        text = (
            f"The label is all but given away by {listed(leaks)}. A column that is known only "
            "after the outcome leaks it, and belongs under `drop`."
        )
        notes.append(Note(text, "drop", leaks))
    numeric = [c for c in others if c.name not in leaks and not cells.unreadable(c).any()]
    numeric = [column for column in numeric if name_key(column.name) not in holdings.categorical]
    if codes := [c.name for c in numeric if _CODE.search(c.name) or _acts_as_codes(c, label)]:
        text = f"The numbers in {listed(codes)} may be codes. If so, list them as `categorical`."
        notes.append(Note(text, "categorical", codes))
    if marks := {c.name: found for c in numeric if (found := _sentinels(c))}:
        shown = ", ".join(f"{found[0]} in {quoted(name)}" for name, found in marks.items())
        text = f"Far from the other values: {shown}. If it means unknown, list it under `missing`."
        notes.append(Note(text, "missing", marks))
    return notes


def _rare_label(label: np.ndarray) -> Iterator[Note]:
    share = float(label.mean())
    if min(share, 1 - share) < _RARE:
        rare = "positive" if share < 0.5 else "negative"
        text = (
            f"The {rare} label is rare: {share:.1%} of rows are positive. A cut at 0.5 may give "
            "almost everyone the same decision, which looks fair. Set `decision` to the share of "
            "rows that you would act on."
        )
        yield Note(text, "decision", {"share": min(max(round(share, 2), 0.01), 0.99)})


def _tiny_groups(holdings: Holdings) -> Iterator[Note]:
    found = []
    for site in holdings.sites:
        joint = site.train.joint
        codes = np.concatenate([joint.codes, site.test.joint.codes])
        sizes = np.bincount(codes[codes >= 0], minlength=len(joint.groups))
        tiny = [
            f"{quoted(joint.shown[i])} ({counted(sizes[i], 'row')})"
            for i in np.argsort(sizes, kind="stable")
            if sizes[i] < _TINY_GROUP
        ]
        if len(joint.groups) < 2:
            found.append(f"Site {quoted(site.name)} has fewer than two groups, so it has no gap.")
        elif tiny:
            more = f" and {len(tiny) - 6} more" if len(tiny) > 6 else ""
            found.append(
                f"Site {quoted(site.name)} has tiny groups: {', '.join(tiny[:6])}{more}. Expect "
                "wide intervals, or merge groups with `groups`."
            )
    yield from map(Note, found[:_LISTED_SITES])
    if len(found) > _LISTED_SITES:
        yield Note(f"{counted(len(found) - _LISTED_SITES, 'more site')} with too few in a group.")


def _repeats_people(column: pl.Series, site: np.ndarray, group: np.ndarray) -> bool:
    """Many values that each repeat a little, with a person's name or a person's one group."""
    if column.dtype.is_float() and (column != column.round()).any():
        return False
    found = cells.categories(column)
    known = (found.codes >= 0) & (group >= 0)
    _, person = np.unique((site * len(found.keys) + found.codes)[known], return_inverse=True)
    people, rows = person.max(initial=-1) + 1, len(person)
    if len(found.keys) < 20 or not 1.05 * people <= rows <= 200 * people:
        return False
    groups = group.max() + 1
    changes = len(np.unique(person * groups + group[known])) - people
    by_chance = len(np.unique(person * groups + np.sort(group[known])[_shuffle(rows)])) - people
    named = named_like_identifier(column.name) or bool(_PERSON.fullmatch(column.name))
    return bool(named or (by_chance >= 20 and changes <= 0.05 * by_chance))


def _gives_away(column: pl.Series, label: np.ndarray) -> bool:
    """Whether a lookup on this column, made from half of the rows, sorts out the other half."""
    values = cells.numbers(column)
    known = ~np.isnan(values)
    if known.any() and not cells.unreadable(column).any():
        bins = int(np.clip(len(values) // 20, 2, 100))
        cuts = np.unique(np.quantile(values[known], np.linspace(0, 1, bins + 1)))
        codes = np.where(known, np.searchsorted(cuts, values) + 1, 0)
    else:
        codes = cells.categories(column).codes + 1
    first, second = np.array_split(_shuffle(len(label)), 2)
    if min(label[second].sum(), (~label[second]).sum()) < 5:
        return False
    excess = np.bincount(codes[first], label[first] - label.mean(), minlength=codes.max() + 1)
    guess, truth = excess[codes[second]] > 0, label[second]
    return bool((guess[truth].mean() + (~guess[~truth]).mean()) / 2 >= _GIVEAWAY)


def _acts_as_codes(column: pl.Series, label: np.ndarray) -> bool:
    """Whether each whole number says much more about the label than its neighbourhood does."""
    values = cells.numbers(column)
    known = ~np.isnan(values)
    values, label = values[known], label[known]
    distinct, own, counts = np.unique(values, return_inverse=True, return_counts=True)
    repeated = _KNOTS < len(distinct) < len(values) / 10
    if not repeated or (distinct % 1).any() or counts.max() > len(values) / 2:
        return False
    near = np.searchsorted(np.quantile(values, np.linspace(0, 1, _KNOTS)), values)
    return _explained(own, label) > 1.2 * max(_explained(near, label), 0) + 0.02


def _explained(codes: np.ndarray, label: np.ndarray) -> float:
    """The share of the label's variance, in one half of the rows, that the other half predicts."""
    first, second = np.array_split(_shuffle(len(label)), 2)
    excess, size = label - label.mean(), codes.max() + 1
    sums, rows = (np.bincount(codes[first], w, size) for w in (excess[first], None))
    errors = excess[second] - (sums / (rows + 10))[codes[second]]
    return float(1 - np.mean(errors**2) / max(np.mean(excess[second] ** 2), 1e-12))


def _sentinels(column: pl.Series) -> list[int]:
    """Customary marks for an unknown value that lie well outside a measurement's range."""
    values = cells.numbers(column)
    values = values[~np.isnan(values)]
    others = values[~np.isin(values, _SENTINELS)]
    if len(np.unique(others)) < 20:
        return []
    low, first, third, high = np.quantile(others, [0, 0.25, 0.75, 1])
    inside = (low - (third - first), high + (third - first))
    return [m for m in _SENTINELS if not inside[0] <= m <= inside[1] and (values == m).sum() >= 3]


def _shuffle(size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(size)
