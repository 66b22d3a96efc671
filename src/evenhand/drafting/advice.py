"""What a first look at the training rows suggests: the notes of `evenhand init`."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.drafting import column_signs
from evenhand.tables import cells

# Under this share of the rows, few scores reach 0.5, so a cut there selects almost nobody.
_RARE_SHARE = 0.15
# At this many rows, a rate's 95% interval still reaches up to 14 points either way.
_TINY_GROUP = 50
# These keep the notes short.
_LISTED_SITES = 5
_LISTED_GROUPS = 6
_CODE_NAME = re.compile(r"(^|[\W_])(zip|zipcode|postcode|code|type)$", re.IGNORECASE)


class Note(NamedTuple):
    text: str
    key: str | None = None  # the key of the federation file that would act on it
    value: object = None  # what to set that key to
    also: Mapping[str, object] | None = None  # other keys that must change with it

    @property
    def columns(self) -> list[str]:
        """Those that the value names."""
        return self.value if isinstance(self.value, list) else [str(self.value)]


def advise(holdings: Holdings, measurements: Collection[str] = ()) -> list[Note]:
    """A column is named by the first of these that fits it: a unit, a leak, or odd numbers.

    The `measurements` are known not to be codes.
    """
    by_site = [site.train for site in holdings.sites]
    table = holdings.features[np.concatenate([rows.source for rows in by_site])]
    label = np.concatenate([rows.label for rows in by_site])
    site = np.repeat(np.arange(len(by_site)), [len(rows) for rows in by_site])
    group = np.concatenate([rows.joint.codes for rows in by_site])

    units = [column.name for column in table if column_signs.names_people(column, site, group)]
    features = [
        column
        for column in table
        if column.name not in units and name_key(column.name) not in holdings.row_index
    ]
    classes = holdings.labels.class_names
    # A class is looked at against all the others, as the positive label is.
    outcomes = {name: label == place for place, name in enumerate(classes)} or {"": label}
    leaks = {
        column.name: given_away
        for column in features
        if (given_away := _given_away(column, outcomes))
    }
    numeric = [
        column
        for column in features
        if column.name not in leaks
        and name_key(column.name) not in holdings.categorical
        and not cells.unreadable(column).any()
    ]
    lacked = {key for each in holdings.sites for key in each.absent}  # Every site needs its `unit`.
    return [
        *(_rare_class_notes(outcomes) if classes else _rare_label_notes(label)),
        *_group_size_notes(holdings),
        *_unit_notes([name for name in units if name_key(name) not in lacked]),
        *_leak_notes(leaks, classes),
        *_code_notes([column for column in numeric if column.name not in measurements], outcomes),
        *_sentinel_notes(numeric),
    ]


def _rare_label_notes(label: np.ndarray) -> list[Note]:
    share = float(label.mean())
    if min(share, 1 - share) >= _RARE_SHARE:
        return []
    rare = "positive" if share < 0.5 else "negative"
    text = (
        f"The {rare} label is rare: {share:.1%} of rows are positive. A cut at 0.5 may give "
        "almost everyone the same decision, which looks fair. Set `decision` to the share of "
        "rows that you would act on."
    )
    suggested_share = min(max(round(share, 2), 0.01), 0.99)  # It may be neither 0 nor 1.
    return [Note(text, "decision", {"share": suggested_share})]


def _rare_class_notes(outcomes: Mapping[str, np.ndarray]) -> list[Note]:
    """Rare is measured against an even share, which is a half for a binary label."""
    least = _RARE_SHARE * 2 / len(outcomes)
    shares = {name: float(is_of_class.mean()) for name, is_of_class in outcomes.items()}
    rare = [f"{quoted(name)} ({share:.1%})" for name, share in shares.items() if 0 < share < least]
    if not rare:
        return []
    text = (
        f"Few rows are {' or '.join(rare)}. The highest score decides, so a rare class may be "
        "given to almost nobody, which looks fair. `recode` can merge it with another."
    )
    return [Note(text)]


def _group_size_notes(holdings: Holdings) -> list[Note]:
    notes = [Note(text) for text in map(_group_size_warning, holdings.sites) if text]
    if len(notes) <= _LISTED_SITES:
        return notes
    others = counted(len(notes) - _LISTED_SITES, "more site")
    return [*notes[:_LISTED_SITES], Note(f"{others} with too few in a group.")]


def _group_size_warning(site: SiteData) -> str | None:
    joint = site.train.joint
    if len(joint.groups) < 2:
        return f"Site {quoted(site.name)} has fewer than two groups, so it has no gap."
    codes = np.concatenate([joint.codes, site.test.joint.codes])
    sizes = np.bincount(codes[codes >= 0], minlength=len(joint.groups))
    tiny = [
        f"{quoted(joint.shown[group])} ({counted(sizes[group], 'row')})"
        for group in np.argsort(sizes, kind="stable")
        if sizes[group] < _TINY_GROUP
    ]
    if not tiny:
        return None
    more = f" and {len(tiny) - _LISTED_GROUPS} more" if len(tiny) > _LISTED_GROUPS else ""
    return (
        f"Site {quoted(site.name)} has tiny groups: {', '.join(tiny[:_LISTED_GROUPS])}{more}. "
        "Expect wide intervals, or merge groups with `groups`."
    )


def _unit_notes(units: list[str]) -> list[Note]:
    if not units:
        return []
    text = (
        f"{quoted(units[0])} looks like a person with several rows. As the `unit`, it keeps "
        "those rows on one side of the split; otherwise the results look better than they are."
    )
    return [Note(text, "unit", units[0])]


def _given_away(column: pl.Series, outcomes: Mapping[str, np.ndarray]) -> list[str]:
    return [name for name, one in outcomes.items() if column_signs.gives_away_label(column, one)]


def _leak_notes(leaks: Mapping[str, list[str]], classes: tuple[str, ...]) -> list[Note]:
    if not leaks:
        return []
    shown = [name for name in classes if any(name in names for names in leaks.values())]
    subject = "The label" if len(shown) == len(classes) else f"Who is of class {listed(shown)}"
    text = (
        f"{subject} is all but given away by {listed(leaks)}. A column that is known only "
        "after the outcome leaks it, and belongs under `drop`."
    )
    return [Note(text, "drop", list(leaks))]


def _code_notes(numeric: list[pl.Series], outcomes: Mapping[str, np.ndarray]) -> list[Note]:
    names = [
        column.name
        for column in numeric
        if _CODE_NAME.search(column.name)
        or any(column_signs.acts_as_codes(column, one) for one in outcomes.values())
    ]
    if not names:
        return []
    text = f"The numbers in {listed(names)} may be codes. If so, list them as `categorical`."
    return [Note(text, "categorical", names)]


def _sentinel_notes(numeric: list[pl.Series]) -> list[Note]:
    by_column = {column.name: column_signs.sentinels(column) for column in numeric}
    by_column = {name: marks for name, marks in by_column.items() if marks}
    if not by_column:
        return []
    shown = ", ".join(f"{marks[0]} in {quoted(name)}" for name, marks in by_column.items())
    text = f"Far from the other values: {shown}. If it means unknown, list it under `missing`."
    return [Note(text, "missing", by_column)]
