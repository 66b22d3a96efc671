"""Whose decisions another run would change."""

from dataclasses import dataclass

import numpy as np

from evenhand.config.names import quoted
from evenhand.dataset.groups import GroupFinder
from evenhand.errors import EvenhandError
from evenhand.evidence.performance import share
from evenhand.monitoring.constraints import gaps_over_all_rows
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.groups import GroupReader
from evenhand.monitoring.results import Against, Changes
from evenhand.monitoring.rows import Source
from evenhand.monitoring.subject import ServedModel, Subject
from evenhand.tables import cells

_NO_GROUP = "(blank)"


@dataclass(frozen=True)
class OtherRun:
    path: str | None
    model: ServedModel


def compare(watch: Watch, reader: GroupReader, other: OtherRun, source: Source) -> Against:
    rows, favours_positive = watch.rows, watch.subject.favours_positive
    decided = _decisions(watch, other, source)
    selected, by_other = rows.decided == favours_positive, decided == favours_positive
    changed, is_known = decided != rows.decided, rows.label >= 0
    marks = np.column_stack(
        [
            np.ones(len(decided), bool),
            by_other & ~selected,
            selected & ~by_other,
            changed & is_known & (decided == rows.label),
            changed & is_known & (decided != rows.label),
            selected,
        ]
    )

    def by_name(codes: np.ndarray, names: tuple[str, ...]) -> dict[str, Changes]:
        sums = np.array([np.bincount(codes % len(names), mark, len(names)) for mark in marks.T]).T
        return {name: _changes(one) for name, one in zip(names, sums, strict=True) if one[0]}

    return Against(
        **vars(_changes(marks.sum(axis=0))),
        run=other.path,
        site=other.model.name,
        groups={
            groups.rows.name: by_name(groups.rows.codes, (*groups.rows.groups, _NO_GROUP))
            for groups in reader.constrained()
        },
        periods=by_name(rows.period, tuple(rows.periods)),
        gaps=gaps_over_all_rows(watch, reader, rows.decided),
        gaps_by_other=gaps_over_all_rows(watch, reader, decided),
    )


def _changes(sums: np.ndarray) -> Changes:
    rows, gained, lost, put_right, put_wrong, selected = map(int, sums)
    return Changes(
        rows=rows,
        changed=gained + lost,
        share_changed=share(gained + lost, rows),
        to_favourable=gained,
        to_unfavourable=lost,
        put_right=put_right,
        put_wrong=put_wrong,
        selected=share(selected, rows),
        selected_by_other=share(selected + gained - lost, rows),
    )


def _decisions(watch: Watch, other: OtherRun, source: Source) -> np.ndarray:
    """Whether the other run gives each row this run's positive class."""
    model, where = other.model, source.where
    is_reversed = _is_reversed(watch.subject, other)
    try:
        # Read again, since the other run may have other columns, marks and mappings.
        table = source.read(model, [], [], warn=lambda _: None)
    except EvenhandError as error:
        raise EvenhandError(f"--against: {error}") from None
    if table.height != watch.rows.rows_in_table:
        raise EvenhandError(
            f"--against: the two runs' settings find {watch.rows.rows_in_table:,} and "
            f"{table.height:,} rows in {where}. Save it as a plain table, with one header line."
        )
    frame = table[watch.rows.position]
    groups = model.groups(GroupFinder(frame, where))
    logits = model.fitted.logits(model.encoding.transform(frame, where), groups)
    return np.asarray((logits > model.fitted.threshold) != is_reversed)


def _is_reversed(subject: Subject, other: OtherRun) -> bool:
    """Whether the other run calls positive what this one calls negative."""
    labels, ours = other.model.labels, subject.model.labels
    synonyms = cells.synonyms(subject.positive_keys | subject.negative_keys)
    keys = cells.value_keys([labels.positive, labels.negative])
    positive, negative = (synonyms.get(key, key) for key in keys)
    if positive in subject.positive_keys:
        return False
    if positive in subject.negative_keys and negative in subject.positive_keys:
        return True
    raise EvenhandError(
        f"--against: the other run decides between {quoted(labels.positive)} and "
        f"{quoted(labels.negative)}, and this one between {quoted(ours.positive)} and "
        f"{quoted(ours.negative)}, so their decisions cannot be compared."
    )
