"""Reads an audit's table, divides it into sites, and judges each and the whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.config import Value
from evenhand.config.names import counted, quoted
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.labels import Labels
from evenhand.dataset.splits import unit_codes
from evenhand.dataset.weights import read_weights, relative
from evenhand.errors import EvenhandError
from evenhand.evidence.audit.classes import ClassReader
from evenhand.evidence.audit.settings import AuditSettings
from evenhand.evidence.audit.site import AuditRows, Favourable, audit_site, count_siteless
from evenhand.evidence.codec import FORMAT
from evenhand.evidence.results import FederationResults, Results, SiteResults
from evenhand.limits import MAX_SITES, check_limit
from evenhand.runtime.float_errors import default_float_errors
from evenhand.tables import cells
from evenhand.tables.columns import find_columns
from evenhand.tables.reader import describe, read_table

_ONLY_SITE = "all"


@dataclass(frozen=True)
class _Sites:
    """Positions in the table."""

    rows: dict[str, np.ndarray]  # by site
    siteless: np.ndarray


@default_float_errors()
def audit_table(data: object, settings: AuditSettings) -> Results:
    """`data` is a path, or a pandas or Polars frame."""
    keys, where = settings.keys, describe(data)
    warnings: list[str] = []
    frame = read_table(
        data,
        settings.site,
        expect=settings.columns,
        only_for="the audit",
        on_warning=warnings.append,
    )
    headings = find_columns(frame.columns, settings.columns, where, "the audit")
    weight = None
    if settings.site.weight is not None:
        heading = headings[settings.columns.index(settings.site.weight)]
        frame, weight = _weighed(frame, heading, where, warnings.append)
    columns = dict(zip(settings.columns, map(frame.get_column, headings), strict=True))

    reader = ClassReader(settings, where, warnings.append)
    prediction = columns[keys.prediction]
    labels = None if keys.label is None else reader.labels(columns[keys.label], prediction)
    decisions = reader.decisions(prediction, labels)
    favourable = _favourable(labels or decisions, settings.site.favourable)
    warnings += labels.warnings() if labels else []
    warnings += decisions.warnings()

    finder = GroupFinder(frame, where)
    unit = settings.site.unit
    units = None if unit is None else cells.categories(columns[unit]).codes
    sites = _Sites({_ONLY_SITE: np.arange(frame.height)}, siteless=np.arange(0))
    if keys.site_column is not None:
        sites = _divide(columns[keys.site_column], where, warnings.append)

    def take(positions: np.ndarray) -> AuditRows:
        return AuditRows(
            decided=decisions.codes[positions],
            label=None if labels is None else labels.codes[positions],
            unit=None if units is None else unit_codes(units[positions]),
            weight=None if weight is None else weight[positions],
            groupings=(),
            favourable=favourable,
        )

    siteless = count_siteless(take(sites.siteless))

    def judge(positions: np.ndarray) -> SiteResults:
        _, groupings = finder.groupings(settings.site, positions)
        rows = replace(take(positions), groupings=groupings, siteless=siteless)
        return replace(audit_site(rows, settings.site.fairness), weight=settings.site.weight)

    judged = {name: judge(positions) for name, positions in sites.rows.items()}
    if len(judged) == 1:
        (whole,) = judged.values()
    else:
        whole = judge(np.concatenate(list(sites.rows.values())))
    return Results(
        format=FORMAT,
        sites=judged,
        federation=_as_federation(whole),
        warnings=(*warnings, *finder.warnings),
    )


def _weighed(
    frame: pl.DataFrame, heading: str, where: str, warn: Callable[[str], None]
) -> tuple[pl.DataFrame, np.ndarray]:
    """The rows that count at all, and their weights. All sites' weights stay on one scale."""
    weight = read_weights(frame[heading], where)
    if not (counts := weight > 0).any():
        raise EvenhandError(f"{where}, column {quoted(heading)} is 0 in every row. Check --weight.")
    if not counts.all():
        warn(f"Left out {counted(int((~counts).sum()), 'row')} with a weight of 0.")
    return frame.filter(counts), relative(weight[counts])


def _favourable(classes: Labels, named: Value | None) -> Favourable:
    is_positive, values = classes.favours_positive(named), classes.values
    if values.classes:
        place = classes.favourable_class(named)
        value = None if place is None else values.classes[place]
        return Favourable(is_positive, value, (), values.class_names, place)
    return Favourable(
        is_positive,
        value=values.positive if named is None else named,
        values=values.positives if is_positive else values.negatives,
    )


def _divide(column: pl.Series, where: str, warn: Callable[[str], None]) -> _Sites:
    names = cells.categories(column)
    check_limit(where, len(names.keys), "sites", MAX_SITES, "Check --site-column.")
    if not len(names.keys):
        raise EvenhandError(f"{where}, column {quoted(column.name)} is empty. Check --site-column.")
    # A blank has the code -1, so the rows that name no site sort first.
    order = np.argsort(names.codes, kind="stable")
    starts = names.codes[order].searchsorted(np.arange(len(names.keys)))
    siteless, *by_site = np.split(order, starts)
    if len(siteless):
        warn(f"Left out {counted(len(siteless), 'row')} with no {quoted(column.name)}.")
    return _Sites(dict(zip(names.spellings, by_site, strict=True)), siteless)


def _as_federation(whole: SiteResults) -> FederationResults:
    return FederationResults(
        rows=whole.rows,
        accuracy=whole.accuracy,
        fairness={name: constraint.gap for name, constraint in whole.fairness.items()},
        groups=whole.groups,
    )
