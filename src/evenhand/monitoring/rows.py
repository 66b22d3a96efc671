"""Reads the table to monitor: the site's rows in the order of their periods, decided."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.config.names import counted, distinct_names, listed, quoted
from evenhand.dataset.exclusions import excluded_rows
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.splits import unit_codes
from evenhand.dataset.weights import read_weights
from evenhand.encoding.design import Design
from evenhand.errors import EvenhandError
from evenhand.evidence.performance import log_odds_of_class
from evenhand.limits import check_limit, check_size
from evenhand.monitoring.subject import ServedModel, Subject
from evenhand.tables import cells
from evenhand.tables.columns import column_named
from evenhand.tables.reader import describe, read_batches
from evenhand.tables.times import read_periods

_ONLY_PERIOD = "all"
_MOST_PERIODS = 400

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Source:
    table: object  # a path or a frame
    reading: Mapping[str, object]  # keys that replace the site's, except where they are None

    @property
    def where(self) -> str:
        return describe(self.table)

    def agreed_name(self, model: ServedModel, typed: str) -> str:
        """A user may call a column as the site's tables do, or as the federation does."""
        return model.settings.with_options(self.reading).agreed_name(typed) or typed

    def read(
        self, model: ServedModel, needed: Sequence[str], optional: Sequence[str], warn: Warn
    ) -> pl.DataFrame:
        """The model's columns and these others, as its site reads them."""
        batches = read_batches(
            self.table,
            model.settings.with_options(self.reading),
            expect=distinct_names([*model.columns, *needed]),
            optional=optional,
            only_for="`monitor`",
            on_warning=warn,
            any_sheet=self.reading.get("sheet") is None,
        )
        frames, rows = [], 0
        for batch in batches:
            frames.append(batch.cells)
            rows += batch.cells.height
            check_size(self.where, rows, batch.cells.width)
        return pl.concat(frames, how="vertical_relaxed")


@dataclass(frozen=True)
class NewRows:
    """Each array has an entry for each row of `frame`."""

    frame: pl.DataFrame
    rows_in_table: int
    position: np.ndarray  # in the table
    periods: list[str]
    period: np.ndarray
    unit: np.ndarray | None
    weight: np.ndarray | None
    label: np.ndarray  # 1 positive and 0 negative, or the class; -1 if not known yet
    design: Design
    logits: np.ndarray
    decided: np.ndarray  # bool: decided positive; or else the class
    risk_logits: np.ndarray | None

    def of_class(self, place: int) -> "NewRows":
        """As if the label were whether a row is of this class."""
        risk = self.risk_logits
        return replace(
            self,
            label=np.where(self.label < 0, -1, self.label == place).astype(np.int8),
            logits=log_odds_of_class(self.logits, place),
            decided=self.decided == place,
            risk_logits=None if risk is None else log_odds_of_class(risk, place),
        )


def read_rows(subject: Subject, source: Source, by: str | None, warn: Warn) -> NewRows:
    model, settings, where = subject.model, subject.model.settings, source.where
    named = [subject.label, subject.site_column, settings.unit, settings.weight]
    optional = [*filter(None, named), *settings.sensitive, *settings.exclude]
    table = source.read(model, [] if by is None else [by], optional, warn)
    if not table.height:
        raise EvenhandError(f"{where} has no rows to monitor.")
    position = _without_excluded(subject, table, _of_the_site(subject, table, where, warn), warn)
    if not len(position):
        raise EvenhandError(f"{where}: `exclude` leaves no row to monitor.")
    position, weight = _weighed(settings.weight, table, position, where, warn)
    periods, period = [_ONLY_PERIOD], np.zeros(len(position), np.int32)
    if by is not None:
        periods, period = _periods(table[position], by, where, warn)
        order = np.argsort(period, kind="stable")[np.count_nonzero(period < 0) :]
        position, period = position[order], period[order]
        weight = None if weight is None else weight[order]

    frame = table[position]
    design = model.encoding.transform(frame, where)
    logits = model.fitted.logits(design, model.groups(GroupFinder(frame, where)))
    return NewRows(
        frame,
        table.height,
        position,
        periods,
        period,
        unit=_units(settings.unit, frame, warn),
        # The first row sets the scale, so that later periods cannot change the earlier ones'.
        weight=None if weight is None else weight / weight[0],
        label=_labels(subject, frame, where, warn),
        design=design,
        logits=logits,
        decided=model.fitted.decide(logits),
        risk_logits=None if model.risk is None else model.risk.logits(design),
    )


def _of_the_site(subject: Subject, table: pl.DataFrame, where: str, warn: Warn) -> np.ndarray:
    column = column_named(table, subject.site_column)
    if column is None:
        return np.arange(table.height)
    sites, name = cells.categories(column), subject.model.name
    if subject.joined and len(sites.keys) <= 1 and not sites.matches([name]).any():
        return np.arange(table.height)  # As in `join`, whose site may call itself anything.
    position = np.flatnonzero(sites.matches([name]))
    if not len(position):
        raise EvenhandError(
            f"{where} has no row of site {quoted(name)}: its column {quoted(column.name)} holds "
            f"{listed(sites.spellings) or 'nothing'}. Check --site."
        )
    if blank := int(np.count_nonzero(sites.codes < 0)):
        warn(f"Left out {counted(blank, 'row')} with no {quoted(column.name)}.")
    return position


def _without_excluded(
    subject: Subject, table: pl.DataFrame, position: np.ndarray, warn: Warn
) -> np.ndarray:
    for name, values in subject.model.settings.exclude.items():
        if (column := column_named(table, name)) is None:
            continue
        is_excluded = excluded_rows(column.gather(position), values)
        if is_excluded.any():
            rows = counted(int(is_excluded.sum()), "row")
            warn(f"Left out {rows} by {quoted(name)}, as `exclude` did in training.")
        position = position[~is_excluded]
    return position


def _weighed(
    name: str | None, table: pl.DataFrame, position: np.ndarray, where: str, warn: Warn
) -> tuple[np.ndarray, np.ndarray | None]:
    """The positions whose weight is above 0, and their weights."""
    column = column_named(table, name)
    if column is None:
        if name is not None:
            warn(
                f"There is no column {quoted(name)}, the site's `weight`, so all rows count alike. "
                "They are compared with the run's weighted rows, which is right only if they are "
                "a plain sample of the people whom those stand for."
            )
        return position, None
    weight = read_weights(column.gather(position), where)
    if not (counts := weight > 0).any():
        raise EvenhandError(f"{where}, column {quoted(column.name)} is 0 in every row to monitor.")
    if not counts.all():
        warn(f"Left out {counted(int((~counts).sum()), 'row')} with a weight of 0.")
    return position[counts], weight[counts]


def _periods(frame: pl.DataFrame, by: str, where: str, warn: Warn) -> tuple[list[str], np.ndarray]:
    column = column_named(frame, by)
    assert column is not None
    periods, period = read_periods(column, where)
    if not periods:
        raise EvenhandError(f"{where}, column {quoted(by)} is empty. Check --by.")
    fix = "Give --by a column of dates, or of periods such as 2026-Q1."
    check_limit(f"{where}, column {quoted(by)}", len(periods), "periods", _MOST_PERIODS, fix)
    if blank := int(np.count_nonzero(period < 0)):
        warn(f"Left out {counted(blank, 'row')} with no {quoted(by)}.")
    return periods, period


def _units(name: str | None, frame: pl.DataFrame, warn: Warn) -> np.ndarray | None:
    column = column_named(frame, name)
    if column is not None:
        return unit_codes(cells.categories(column).codes)
    if name is not None:
        warn(
            f"There is no column {quoted(name)}, the site's `unit`, so each row counts as a "
            "person. If people have several rows, alarms come too easily."
        )
    return None


def _labels(subject: Subject, frame: pl.DataFrame, where: str, warn: Warn) -> np.ndarray:
    """A value that training never saw, such as "pending", is no outcome."""
    column = column_named(frame, subject.label)
    if column is None:
        return np.full(frame.height, -1, np.int8)
    classes = subject.codes
    if not subject.classes:
        classes = {way: classes[key] for way, key in cells.synonyms(classes).items()} | classes
    classes = {key.strip(cells.PUNCTUATION): code for key, code in classes.items()} | classes
    found = cells.categories(column).without_keys(set(cells.MISSING_NUMBER) - set(classes))
    codes = np.array(
        [classes.get(key, classes.get(key.strip(cells.PUNCTUATION), -1)) for key in found.keys],
        np.int8,
    )
    if (is_strange := codes < 0).any():
        strange, labels = listed(found.spellings.filter(is_strange)), subject.model.labels
        if is_strange.all() and len(codes) > 1:
            raise EvenhandError(
                f"{where}, column {quoted(column.name)} holds {strange}, but the run's outcomes "
                f"are {labels.in_words}. Write them that way."
            )
        rows = counted(int(found.for_rows(is_strange, missing=False).sum()), "row")
        warn(
            f"{quoted(column.name)} holds {strange}, which training never saw. That counts as no "
            f"outcome yet ({rows})."
        )
    return found.for_rows(codes, missing=-1)
