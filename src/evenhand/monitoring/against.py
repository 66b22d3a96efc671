"""Whose decisions another run would change."""

from dataclasses import dataclass, replace

import numpy as np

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
    rows, favourable = watch.rows, watch.subject.favourable_code
    decided = _decisions(watch, other, source)
    selected, by_other = rows.decided == favourable, decided == favourable
    changed, is_known = decided != rows.decided, rows.label >= 0
    marks = np.column_stack(
        [
            np.ones(len(decided), bool),
            changed,
            by_other & ~selected,
            selected & ~by_other,
            changed & is_known & (decided == rows.label),
            changed & is_known & (decided != rows.label),
            selected,
        ]
    )

    def by_name(codes: np.ndarray, names: tuple[str, ...]) -> dict[str, Changes]:
        sums = np.array([np.bincount(codes % len(names), mark, len(names)) for mark in marks.T]).T
        return {
            name: _changes(one, favourable) for name, one in zip(names, sums, strict=True) if one[0]
        }

    return Against(
        **vars(_changes(marks.sum(axis=0), favourable)),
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


def _changes(sums: np.ndarray, favourable: int | None) -> Changes:
    rows, changed, gained, lost, put_right, put_wrong, selected = map(int, sums)
    changes = Changes(
        rows=rows,
        changed=changed,
        share_changed=share(changed, rows),
        to_favourable=gained,
        to_unfavourable=lost,
        put_right=put_right,
        put_wrong=put_wrong,
        selected=share(selected, rows),
        selected_by_other=share(selected + gained - lost, rows),
    )
    if favourable is not None:
        return changes
    return replace(
        changes, to_favourable=None, to_unfavourable=None, selected=None, selected_by_other=None
    )


def _decisions(watch: Watch, other: OtherRun, source: Source) -> np.ndarray:
    """The other run's, in this run's codes."""
    model, where = other.model, source.where
    codes = _own_codes(watch.subject, other)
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
    return np.asarray(codes[model.fitted.decide(logits).astype(np.intp)])


def _own_codes(subject: Subject, other: OtherRun) -> np.ndarray:
    """For each decision of the other run. It may list the classes, or its two values, otherwise."""
    labels, ours = other.model.labels, subject.model.labels
    synonyms = {} if subject.classes else cells.synonyms(subject.codes)
    keys = cells.value_keys(labels.by_decision)
    codes = [subject.codes.get(synonyms.get(key, key), -1) for key in keys]
    if not (labels.classes or ours.classes) and codes[1] == 1:
        codes[0] = 0  # Whatever is not positive is negative.
    if sorted(codes) != list(range(len(ours.by_decision))):
        raise EvenhandError(
            f"--against: the other run decides between {labels.in_words}, and this one between "
            f"{ours.in_words}, so their decisions cannot be compared."
        )
    return np.array(codes, np.int8)
