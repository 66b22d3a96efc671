"""`evenhand.audit`: the same verdicts as a run's, for any model's decisions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Reading, SiteSettings, Value, validated
from evenhand.config.names import counted, listed, name_key, quoted, suggestion
from evenhand.config.settings import Table, Values
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.holdings import Grouping
from evenhand.dataset.labels import Labels, read_labels
from evenhand.dataset.splits import unit_codes
from evenhand.errors import EvenhandError
from evenhand.evidence.audit import Decisions, as_federation, audit_site
from evenhand.evidence.judging import FORMAT, Json, favourable_entry
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.limits import MAX_SITES, check_limit
from evenhand.runtime.float_errors import default_float_errors
from evenhand.tables import cells
from evenhand.tables.columns import find_columns
from evenhand.tables.reader import describe, read_table

_ONLY_SITE = "all"
_YES = {"1", "true", "yes"}
# Where one of these is the positive label, a decision of 1 may mean "positive" or "yes".
_NO = {"0", "-1", "false", "no"}


class _Columns(Table):
    prediction: str
    label: str | None
    site_column: str | None
    positive: Values | None


@default_float_errors()
def audit(
    data: Any,
    *,
    prediction: str,
    sensitive: str | Sequence[str],
    fairness: Mapping[str, float],
    label: str | None = None,
    positive: Value | Sequence[Value] | None = None,
    favourable: Value | None = None,
    site_column: str | None = None,
    unit: str | None = None,
    groups: Mapping[str, Any] | None = None,
    intersect: bool = True,
    **reading: Any,
) -> dict[str, Any]:
    """Judges the decisions in a file, or in a pandas or Polars frame.

    The keywords mean what they do in a federation file, as do those for reading: `columns`,
    `missing`, `encoding`, `sheet` and `decimal`. The result has the shape of results.json, less
    the training fields. With no `site_column` there is one site, named "all".
    """
    names = {"prediction": prediction, "label": label, "site_column": site_column}
    positives = validated(_Columns, names | {"positive": positive}, "audit").positive
    keys = {"sensitive": sensitive, "fairness": fairness, "favourable": favourable, "unit": unit}
    keys |= {"groups": groups or {}, "intersect": intersect}
    settings = validated(SiteSettings, keys | reading, "audit")
    _check(settings, label, reading)

    where = describe(data)
    wanted = [name for name in (*names.values(), unit, *settings.sensitive) if name is not None]
    warnings: list[str] = []
    frame = read_table(
        data, settings, expect=wanted, only_for="the audit", on_warning=warnings.append
    )
    column = dict(zip(wanted, find_columns(frame.columns, wanted, where, "the audit"), strict=True))
    given, labels = frame[column[prediction]], None
    if label is not None:
        labels = _labels(frame[column[label]], given, positives, settings, where)
    decisions = _decisions(given, labels, positives, settings, where, warnings)
    favours_positive = (labels or decisions).favours_positive(settings.favourable)
    values = (labels or decisions).values
    selected = favourable_entry(values, settings.favourable, favours_positive)
    warnings += [*(labels.warnings() if labels else ()), *decisions.warnings()]
    finder = GroupFinder(frame, where)
    units = None if unit is None else cells.categories(frame[column[unit]]).codes

    def taken(rows: np.ndarray, groupings: tuple[Grouping, ...]) -> Decisions:
        return Decisions(
            decisions.codes[rows],
            None if labels is None else labels.codes[rows],
            groupings,
            None if units is None else unit_codes(units[rows]),
            favours_positive,
        )

    site_names = None if site_column is None else frame[column[site_column]]
    members, nameless = _sites(site_names, frame.height, where, warnings)
    strays = taken(nameless, ()).as_strays()

    def judged(rows: np.ndarray) -> Json:
        site = taken(rows, finder.groupings(settings, rows)[1])
        return audit_site(site, settings.fairness, strays) | selected

    sites = {name: judged(rows) for name, rows in members.items()}
    whole = judged(np.concatenate([*members.values()])) if len(sites) > 1 else sites[min(sites)]
    return {
        "format": FORMAT,
        "sites": sites,
        "federation": as_federation(whole),
        "warnings": [*warnings, *finder.warnings],
    }


def _check(settings: SiteSettings, label: str | None, reading: Mapping[str, Any]) -> None:
    for key in reading.keys() - Reading.model_fields.keys():
        raise EvenhandError(f"audit: `{key}` is a setting of training, and has no meaning here.")
    if not settings.fairness:
        raise EvenhandError(
            "audit: there is nothing to judge. Give a constraint, such as "
            "--fairness demographic_parity=0.05."
        )
    for name in settings.fairness:
        if label is None and DEFINITIONS[name].needs_label:
            raise EvenhandError(
                f"audit: {name} compares decisions with true labels. Name their column in --label."
            )
    for name in settings.groups:
        if name_key(name) not in map(name_key, settings.sensitive):
            raise EvenhandError(
                f"audit: `groups` names {quoted(name)}, which is not a sensitive column. "
                f"{suggestion(name, settings.sensitive)}"
            )


def _classes(
    column: pl.Series, positives: Sequence[Value] | None, settings: SiteSettings, where: str
) -> Labels:
    """Where neither custom nor `positive` says which class is positive, `favourable` does."""
    try:
        return read_labels(column, positives, where)
    except EvenhandError:
        if positives is not None or settings.favourable is None:
            raise
        return read_labels(column, [settings.favourable], where)


def _labels(
    column: pl.Series,
    decisions: pl.Series,
    positives: Sequence[Value] | None,
    settings: SiteSettings,
    where: str,
) -> Labels:
    """Beside a label such as 0/1, `positive` may name the decisions' values alone."""
    try:
        return _classes(column, positives, settings, where)
    except EvenhandError:
        if positives and _holds_any(decisions, positives) and not _holds_any(column, positives):
            with suppress(EvenhandError):
                return read_labels(column, None, where)
        raise


def _holds_any(column: pl.Series, values: Sequence[Value]) -> bool:
    return bool(cells.categories(column).keys.is_in(cells.value_keys(values)).any())


def _decisions(
    column: pl.Series,
    labels: Labels | None,
    positives: Sequence[Value] | None,
    settings: SiteSettings,
    where: str,
    warnings: list[str],
) -> Labels:
    """Decisions come in the label's own values, or as 0/1, true/false or yes/no."""
    place = f"{where}, column {quoted(column.name)}"
    found = cells.categories(column)
    keys = set(found.keys) - set(cells.MISSING_NUMBER)
    if not keys:
        raise EvenhandError(f"{place} holds no decisions. Check --prediction.")
    unknown = keys - (set(labels.found.keys) if labels else set())
    if len(unknown) > 2 and (cells.numbers(found.keys) % 1 > 0).any():
        raise EvenhandError(
            f"{place} holds scores, such as {listed(found.spellings[:3])}. Fairness is judged on "
            "decisions: cut the scores at your threshold, and name that column in --prediction."
        )
    if labels is None:
        return _classes(column, positives, settings, where)
    if not unknown:
        return read_labels(column, sorted(labels.positives), where)
    named = {*labels.positives, *cells.value_keys(positives or ())}
    if keys & named or _is_opposite(keys, named - set(labels.found.keys)):
        decisions = _classes(column, positives, settings, where)
    elif labels.positives & _NO or (positives is None and not labels.positives & _YES):
        raise EvenhandError(
            f"{place} holds {listed(found.spellings)}, and the label "
            f"{listed(labels.found.spellings)}. Give --positive twice: the positive label, and "
            "the decision that stands for it."
        )
    else:
        decisions = read_labels(column, None, where)
    if len(labels.found.keys) > 1:
        chosen = decisions.found.keys.is_in(list(decisions.positives))
        warnings.append(
            f"{quoted(column.name)} has values that the label lacks. Taken as a decision of "
            f"{quoted(labels.values.positive)}: "
            f"{listed(decisions.found.spellings.filter(chosen)) or 'none of them'}."
        )
    return decisions


def _is_opposite(keys: set[str], named: set[str]) -> bool:
    """Whether everyone got one decision, and `positive` names the other, which nobody got."""
    return len(keys) == 1 and bool(named & _NO if keys & _YES else named)


def _sites(
    column: pl.Series | None, rows: int, where: str, warnings: list[str]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each site's rows, and the rows that name none."""
    if column is None:
        return {_ONLY_SITE: np.arange(rows)}, np.arange(0)
    found = cells.categories(column)
    check_limit(where, len(found.keys), "sites", MAX_SITES, "Check --site-column.")
    order = np.argsort(found.codes, kind="stable")
    nameless, *named = np.split(order, found.codes[order].searchsorted(np.arange(len(found.keys))))
    if not named:
        raise EvenhandError(f"{where}, column {quoted(column.name)} is empty. Check --site-column.")
    if len(nameless):
        warnings.append(f"Left out {counted(len(nameless), 'row')} with no {quoted(column.name)}.")
    return dict(zip(found.spellings, named, strict=True)), nameless
