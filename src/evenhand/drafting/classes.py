"""Drafts `classes` for a label with three or more values."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Federation, Value
from evenhand.config.classes import MOST_CLASSES, site_refusal
from evenhand.config.names import counted, listed, quoted
from evenhand.dataset.label_spelling import numbers_or_words
from evenhand.dataset.labels import unknown_marks, without_missing
from evenhand.dataset.sources import Sources
from evenhand.drafting.advice import Note
from evenhand.errors import EvenhandError
from evenhand.report.formatting import in_order
from evenhand.tables import cells

# Words that have an order, lowest first. It sets only the order of columns and of tables' rows.
_SCALES = (
    ("none", "very low", "low", "mid", "medium", "moderate", "high", "very high", "critical"),
    ("none", "normal", "minimal", "minor", "mild", "moderate", "major", "severe", "critical"),
    ("withdrawn", "fail", "pass", "merit", "distinction"),
    ("very poor", "poor", "bad", "fair", "average", "standard", "good", "very good", "excellent"),
    ("negative", "neutral", "positive"),
    ("small", "medium", "large"),
)
# Beside codes that count from 1, a lower one with less than this share likely means unknown.
_STRAY_SHARE = 0.02
# A site that lacks a class, where the others' shares would give it this many rows, is odd.
_TELLING_ROWS = 5
_LISTED_SITES = 5


def class_keys(federation: Federation, sources: Sources) -> tuple[dict[str, Any], list[Note]]:
    """The keys that the label needs, and their notes. A label of two values gets none."""
    column = sources.column(federation.label)
    found = without_missing(cells.categories(column), cells.value_keys(federation.classes))
    if federation.classes:
        return _beside_given(federation, found)
    if _distinct(found.keys) < 3:
        return {}, []
    _check_few(found, f"{sources.where}, column {quoted(column.name)}")
    marks = _marks(found.counts())
    known = [key for key in found.keys if key not in marks]
    if _distinct(known) < 3:
        return {}, []  # Reading it as a binary label says what to do about the marks.
    for reason in filter(None, map(site_refusal, federation.all_settings())):
        raise EvenhandError(
            f"{quoted(column.name)} holds {listed(found.spellings)}, and {reason}. Or say which "
            "values are positive in the key `positive`."
        )
    values = _in_natural_order(found)
    text = (
        f"{quoted(column.name)} has {len(values)} values, so each is one of the `classes`. To "
        "predict yes or no, give the values that count as yes in `positive` instead."
    )
    notes = [
        Note(text),
        *_mark_notes(federation.label, found, values, marks),
        *_lookalike_notes(found),
        *_own_word_notes(found, sources),
    ]
    return {"classes": list(values.values())}, notes


def _beside_given(
    federation: Federation, found: cells.Categories
) -> tuple[dict[str, Any], list[Note]]:
    """--missing would blank a mark such as 0 in every column, so here it is the label's alone."""
    given = cells.value_keys(federation.classes)
    marks = [key for key in _marks(found.counts()) if key not in given]
    if not marks or federation.missing:
        return {}, []
    shown = _written(found, marks)
    text = (
        f"{listed(shown)} in {quoted(federation.label)} is none of the `classes`, and seems to "
        f"mean unknown, so it is under `missing` ({_rows(found, marks)}). Check that."
    )
    return {"missing": {federation.label: shown}}, [Note(text)]


def _distinct(keys: Collection[str] | pl.Series) -> int:
    return len({key.strip(cells.PUNCTUATION) for key in keys})


def _check_few(found: cells.Categories, where: str) -> None:
    values, rows = len(found.keys), int(np.count_nonzero(found.codes >= 0))
    if values <= min(MOST_CLASSES, rows / 2):
        return
    raise EvenhandError(
        f"{where} holds {values:,} different values in {counted(rows, 'row')}, such as "
        f"{listed(found.spellings[:3])}. That is a measurement or an identifier, and a label has "
        f"at most {MOST_CLASSES} classes, each with several rows. Check --label, or cut the column "
        "into bands, or say which values are positive in the key `positive`."
    )


def _marks(counts: Mapping[str, int]) -> list[str]:
    """The values that seem to say "unknown"."""
    keys, rows = list(counts), sum(counts.values())
    numbers = dict(zip(keys, cells.numbers(pl.Series(keys, dtype=pl.String)).tolist(), strict=True))
    are_codes = sum(number >= 1 for number in numbers.values()) >= 3
    strays = [
        key
        for key, number in numbers.items()
        if are_codes and (np.isnan(number) or number <= 0) and counts[key] < _STRAY_SHARE * rows
    ]
    marks = {*unknown_marks(keys, ()), *strays}
    return [key for key in keys if key in marks]


def _in_natural_order(found: cells.Categories) -> dict[str, Value]:
    """By key, each value as a federation file writes it."""
    keys = found.keys.to_list()
    numbers = cells.numbers(found.keys)
    if np.isfinite(numbers).all():
        keys = [keys[at] for at in np.argsort(numbers)]
    else:
        scale = max(_SCALES, key=lambda words: len(set(words) & set(keys)))
        ranked = [word for word in scale if word in keys]
        ranked = ranked if len(ranked) > len(keys) / 2 else []
        keys = ranked + [key for key, _ in in_order(dict.fromkeys(keys)) if key not in ranked]
    return dict(zip(keys, _written(found, keys), strict=True))


def _written(found: cells.Categories, keys: list[str]) -> list[Value]:
    spelling = dict(zip(found.keys, found.spellings, strict=True))
    return [numbers_or_words([key], spelling)[0] for key in keys]


def _rows(found: cells.Categories, keys: list[str]) -> str:
    return counted(int(found.holds(keys).sum()), "row")


def _mark_notes(
    label: str, found: cells.Categories, values: Mapping[str, Value], marks: list[str]
) -> Iterator[Note]:
    if not marks:
        return
    shown = _written(found, marks)
    text = (
        f"{listed(shown)} in {quoted(label)} counts as a class ({_rows(found, marks)}). If it "
        "means that the value is unknown, list it under `missing` and take it out of `classes`."
    )
    rest = [value for key, value in values.items() if key not in marks]
    yield Note(text, "missing", {label: shown}, also={"classes": rest})


def _lookalike_notes(found: cells.Categories) -> Iterator[Note]:
    is_repeated = found.keys.str.strip_chars(cells.PUNCTUATION).is_duplicated()
    if is_repeated.any():
        yield Note(
            f"The classes {listed(found.spellings.filter(is_repeated))} differ only in "
            "punctuation. If they are one, merge them with `recode`."
        )


def _own_word_notes(found: cells.Categories, sources: Sources) -> list[Note]:
    """For sites that have a class which no other has, in place of one that the others have."""
    codes = (found.codes[site.rows] for site in sources.sites)
    by_site = np.array([np.bincount(one[one >= 0], minlength=len(found.keys)) for one in codes])
    notes, every_site = [], by_site.sum(axis=0)
    for site, own in zip(sources.sites, by_site, strict=True):
        others = every_site - own
        expected = own.sum() * others / max(others.sum(), 1)
        alone, lacked = (own > 0) & (others == 0), (own == 0) & (expected >= _TELLING_ROWS)
        if alone.any() and lacked.any():
            text = (
                f"Site {quoted(site.name)} alone has {listed(found.spellings.filter(alone))}, and "
                f"it lacks {listed(found.spellings.filter(lacked))}. If it has its own names for "
                "classes, translate them with `recode`, and take them out of `classes`."
            )
            notes.append(Note(text))
    return notes[:_LISTED_SITES]
