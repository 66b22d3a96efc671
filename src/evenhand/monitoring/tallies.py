"""Each window's decisions and outcomes, counted by group."""

from dataclasses import replace
from functools import cache

import numpy as np

from evenhand.evidence.groups import tally_groupings
from evenhand.fairness.definitions import Definition
from evenhand.fairness.tally import Tally
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.groups import GroupReader


class Tallies:
    """Periods with no outcome yet are left out where labels count."""

    def __init__(self, watch: Watch, reader: GroupReader, decided: np.ndarray) -> None:
        self.groupings, self._absent = reader.constrained(), reader.absent
        self._watch = watch
        rows = watch.rows
        self.has_outcomes = np.bincount(rows.period, rows.label >= 0) > 0
        self._decided = decided.astype(np.int8)
        self._counted = cache(self._count)

    def of(self, window: int, definition: Definition, *, by_unit: bool = False) -> list[Tally]:
        """Only an interval needs `by_unit`, which takes far longer."""
        has_units = self._watch.rows.unit is not None
        return self._counted(window, definition.needs_label, by_unit and has_units)

    def _count(self, window: int, needs_label: bool, by_unit: bool) -> list[Tally]:
        rows = self._watch.rows
        chosen = np.arange(len(rows.period))[self._watch.windows.rows(window)]
        if needs_label:
            chosen = chosen[self.has_outcomes[rows.period[chosen]]]
        label = rows.label[chosen] if needs_label else np.zeros(len(chosen), np.int8)
        tallies = []
        for groups in self.groupings:
            # A group that first appears later must not change what is said of these rows.
            codes = groups.rows.codes[chosen]
            is_kept = groups.in_held_out >= 0
            is_kept[codes[codes >= 0]] = True
            kept = np.flatnonzero(is_kept)
            grouping = replace(
                groups.rows,
                groups=tuple(groups.rows.groups[position] for position in kept),
                codes=np.append(np.cumsum(is_kept) - 1, -1)[codes],
            )
            (tally,) = tally_groupings(
                [grouping],
                label,
                self._decided[chosen],
                self._watch.subject.favours_positive,
                rows.unit[chosen] if by_unit and rows.unit is not None else None,
                None if rows.weight is None else rows.weight[chosen],
                self._watch.subject.classes,
            )
            uncompared = [
                name
                for place, name in enumerate(groups.columns)
                if len({groups.keys[position][place] for position in kept}) == 1
            ]
            tallies.append(replace(tally, single_valued=(*uncompared, *self._absent)))
        return tallies
