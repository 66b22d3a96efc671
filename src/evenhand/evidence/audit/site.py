"""Judges one site's rows of an audit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from evenhand.config import Decision, Value
from evenhand.config.names import counted
from evenhand.dataset.holdings import Grouping
from evenhand.evidence import cautions, class_cautions
from evenhand.evidence.gaps import judge
from evenhand.evidence.groups import GroupResults, group_results, tally_groupings
from evenhand.evidence.performance import Performance, performance, share
from evenhand.evidence.results import RowCounts, SiteResults
from evenhand.fairness.definitions import definitions_for
from evenhand.fairness.tally import Tally, no_incomplete_rows
from evenhand.fairness.verdicts import estimate


@dataclass(frozen=True)
class Favourable:
    """The class that counts as selected."""

    is_positive: bool
    value: Value | None
    values: tuple[Value, ...]  # all of the class, if it has several
    # With `classes`: their names, and the place of the one that is compared, unless they all are.
    classes: tuple[str, ...] = ()
    place: int | None = None


@dataclass(frozen=True)
class AuditRows:
    decided: np.ndarray  # 1 positive, 0 negative, or else its class; -1 not known
    label: np.ndarray | None  # likewise
    unit: np.ndarray | None
    weight: np.ndarray | None
    groupings: tuple[Grouping, ...]
    favourable: Favourable
    # The table's rows that name no site, and so may be any site's, as a tally with no groups.
    siteless: Tally | None = None

    @property
    def label_or_unknown(self) -> np.ndarray:
        return np.full_like(self.decided, -1) if self.label is None else self.label

    def tallies(self, label: np.ndarray) -> list[Tally]:
        tallies = tally_groupings(
            self.groupings,
            label,
            self.decided,
            self.favourable.is_positive,
            self.unit,
            self.weight,
            self.favourable.classes,
        )
        return [self._with_siteless(tally) for tally in tallies]

    def _with_siteless(self, tally: Tally) -> Tally:
        if self.siteless is None or self.siteless.incomplete is None:
            return tally
        real = tally.unweighted
        rows = replace(real, incomplete=_more_incomplete(real, self.siteless.unweighted))
        if not tally.is_weighted:
            return rows
        return rows.weighted(tally.counts, _more_incomplete(tally, self.siteless))


def _more_incomplete(tally: Tally, siteless: Tally) -> np.ndarray:
    assert siteless.incomplete is not None
    incomplete = no_incomplete_rows(len(tally.groups), tally.counts.shape[-1])
    incomplete = incomplete.astype(siteless.incomplete.dtype)
    incomplete[-1] = siteless.incomplete[-1]
    return incomplete if tally.incomplete is None else np.asarray(incomplete + tally.incomplete)


def count_siteless(rows: AuditRows) -> Tally:
    """These rows as `AuditRows.siteless`: they are counted as rows of no known group."""
    no_group = Grouping("site", (), np.full(len(rows.decided), -1))
    (tally,) = replace(rows, groupings=(no_group,)).tallies(rows.label_or_unknown)
    return tally


def audit_site(rows: AuditRows, constraints: Mapping[str, float]) -> SiteResults:
    classes, place = rows.favourable.classes, rows.favourable.place
    definitions = definitions_for(classes, place)
    has_decision, kind = rows.decided >= 0, np.int8 if classes else bool
    decided = rows.decided[has_decision].astype(kind)
    label_codes = rows.label_or_unknown[has_decision]
    has_label = label_codes >= 0
    label = label_codes[has_label].astype(kind)

    # A selection rate needs no label, so it also counts the rows that lack one.
    labelled = every_row = rows.tallies(rows.label_or_unknown)
    if not has_label.all():
        every_row = rows.tallies(label=np.zeros_like(rows.decided))
    estimates = {
        name: estimate(definitions[name], labelled if definitions[name].needs_label else every_row)
        for name in constraints
    }
    weight = np.ones(len(decided)) if rows.weight is None else rows.weight[has_decision]
    is_judged = np.flatnonzero(has_decision)[has_label]
    measured = performance(
        label,
        decided[has_label],
        weight=None if rows.weight is None else rows.weight[is_judged],
        unit=None if rows.unit is None else rows.unit[is_judged],
        classes=classes,
    )
    measured, known = _with_shares_of(measured, decided, weight), label if len(label) else None
    if classes:
        constant = class_cautions.constant(decided, known, classes, place, "rows")
    else:
        constant = cautions.constant(decided, known, Decision(), "rows")
    warnings = [
        *([constant] if constant else []),
        *class_cautions.about_classes_never_given(measured, "rows"),
        *cautions.about_accuracy(measured, Decision()),
        *cautions.about_groups(estimates, every_row, "rows"),
        *cautions.about_ungrouped([rows.groupings]),
        *_about_blanks(rows),
    ]
    return SiteResults(
        rows=RowCounts(test=len(decided), labelled=len(label)),
        **vars(measured),
        favourable=rows.favourable.value,
        favourable_values=rows.favourable.values,
        fairness={name: judge(estimates[name], constraints[name]) for name in constraints},
        warnings=cautions.distinct(warnings),
        groups={
            tally.name: _groups(tally, with_unlabelled)
            for tally, with_unlabelled in zip(labelled, every_row, strict=True)
        },
    )


def _with_shares_of(measured: Performance, decided: np.ndarray, weight: np.ndarray) -> Performance:
    """The shares decided each way are of these rows, some of which may have no label."""
    if not measured.by_class:
        return replace(measured, share_positive=share(weight[decided].sum(), weight.sum()))
    by_class = {
        name: replace(one, share_given=share(weight[decided == place].sum(), weight.sum()))
        for place, (name, one) in enumerate(measured.by_class.items())
    }
    return replace(measured, by_class=by_class)


def _about_blanks(rows: AuditRows) -> Iterator[str]:
    has_decision = rows.decided >= 0
    if undecided := int(np.count_nonzero(~has_decision)):
        yield (
            f"Left out {counted(undecided, 'row')} with no decision. If a blank stands for one of "
            "the decisions, write that decision in."
        )
    if rows.label is not None and (unlabelled := int((rows.label[has_decision] < 0).sum())):
        yield (
            f"No label on {counted(unlabelled, 'row')}. Such rows count in selection "
            "rates, and in nothing else."
        )


def _groups(labelled: Tally, every_row: Tally) -> dict[str, GroupResults]:
    """`counts` are of the labelled rows; `rows` and the share selected are of them all."""
    groups = group_results(labelled)
    if every_row is not labelled:
        shares = [rate.name for rate in every_row.rates if not rate.needs_label]
        for name, whole in group_results(every_row).items():
            rates = groups[name].rates | {rate: whole.rates[rate] for rate in shares}
            groups[name] = replace(groups[name], rows=whole.rows, rates=rates)
    return groups
