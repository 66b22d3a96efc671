"""Runs every check on a table, and gathers what they find."""

from collections.abc import Iterator

import numpy as np

from evenhand.config.names import listed, quoted
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.monitoring.against import OtherRun, compare
from evenhand.monitoring.columns import judge_columns
from evenhand.monitoring.constraints import judge_constraints
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.groups import GroupReader
from evenhand.monitoring.outcomes import judge_outcomes
from evenhand.monitoring.results import FORMAT, Monitoring, Period
from evenhand.monitoring.rows import NewRows, Source, read_rows
from evenhand.monitoring.subject import Subject
from evenhand.monitoring.windows import Windows
from evenhand.tables.columns import column_named

# Outcomes that arrive this much more often after one decision than the other get a warning.
_UNEVEN_ARRIVAL = 0.25
_FEWEST_TO_TELL = 50


def monitor_table(
    subject: Subject, source: Source, by: str | None, min_psi: float, other: OtherRun | None
) -> Monitoring:
    warnings: list[str] = []
    period_column = None if by is None else source.agreed_name(subject.model, by)
    rows = read_rows(subject, source, period_column, warnings.append)
    watch = Watch(subject, rows, Windows(rows.period, rows.unit, rows.weight), min_psi)
    groups = GroupReader(subject, rows.frame, source.where)
    labelled = np.bincount(rows.period, rows.label >= 0).astype(int).tolist()
    watch.unjudged += _lacking_rows(watch, labelled)

    constraints = judge_constraints(watch, groups)
    outcome, by_class = judge_outcomes(watch)
    columns = judge_columns(watch, groups, period_column)
    periods = [
        Period(
            period=rows.periods[at],
            rows=size,
            labelled=labelled[at],
            drifted=[name for name, column in columns.items() if column.periods[at].alarm],
            columns={name: column.periods[at] for name, column in columns.items()},
            **vars(outcome.periods[at]),
            fairness={name: constraint.periods[at] for name, constraint in constraints.items()},
        )
        for at, size in enumerate(np.bincount(rows.period).tolist())
    ]
    results = subject.results
    return Monitoring(
        format=FORMAT,
        site=subject.model.name,
        by=by,
        rows=len(rows.period),
        labelled=sum(labelled),
        drifted=[name for name, column in columns.items() if column.overall.alarm],
        alarms=watch.alarms,
        fairness={name: constraint.overall for name, constraint in constraints.items()},
        unjudged=watch.unjudged,
        warnings=[*warnings, *groups.warnings, *_about_arrival(watch)],
        label=subject.label,
        positive=None if subject.classes else subject.model.labels.positive,
        favourable=results.favourable,
        weight=None if rows.weight is None else subject.model.settings.weight,
        min_psi=min_psi,
        held_out=outcome.held_out,
        columns={name: column.overall for name, column in columns.items()},
        score=outcome.score,
        risk_bands=outcome.risk_bands,
        periods=periods,
        against=None if other is None else compare(watch, groups, other, source),
        by_class=by_class,
    )


def _lacking_rows(watch: Watch, labelled: list[int]) -> Iterator[str]:
    subject, rows = watch.subject, watch.rows
    names = [name for name in subject.model.settings.fairness if DEFINITIONS[name].needs_label]
    *others, last = ["Performance", "calibration", *names]
    what = f"{', '.join(others)} and {last}"
    waiting = [period for period, count in zip(rows.periods, labelled, strict=True) if not count]
    if column_named(rows.frame, subject.label) is None:
        yield f"{what}, since the table has no column {quoted(subject.label)}."
    elif not any(labelled):
        yield f"{what}, since no row has an outcome yet."
    elif waiting:
        yield f"{what} in {listed(waiting)}, where no row has an outcome yet."
    if not subject.results.rows.test:
        yield "Changes in the score, performance and gaps, since the run held out no rows."


def _about_arrival(watch: Watch) -> list[str]:
    """A lender learns the outcome only of those it accepted. One class is enough to say so."""
    scored = [watch.of_class(place) for place in range(len(watch.subject.classes))] or [watch]
    return [text for one in scored for text in _uneven_arrival(one.rows, one.outcome)][:1]


def _uneven_arrival(rows: NewRows, outcome: str) -> Iterator[str]:
    known = rows.label >= 0
    in_question = (np.bincount(rows.period, known) > 0)[rows.period]
    positive, negative = known[in_question & rows.decided], known[in_question & ~rows.decided]
    if min(len(positive), len(negative)) < _FEWEST_TO_TELL:
        return
    if abs(positive.mean() - negative.mean()) > _UNEVEN_ARRIVAL:
        yield (
            f"Outcomes are known for {positive.mean():.0%} of the rows decided {outcome}, and "
            f"{negative.mean():.0%} of the others. Accuracy and AUC on such a selection differ "
            "from the held-out ones even if the model is as good as it was."
        )
