"""Which of a site's rows can be used, and why the others are set aside."""

from collections.abc import Sequence

import numpy as np

from evenhand.config import SiteSettings
from evenhand.config.names import name_key, quoted
from evenhand.dataset.files import File, at_site
from evenhand.dataset.row_facts import RowFacts
from evenhand.dataset.sources import SiteSource
from evenhand.dataset.unlabelled import REPEATED, can_use_unlabelled, repeated_rows
from evenhand.dataset.weights import WEIGHT_OF_ZERO, relative


class UsableRows:
    """A site's rows that can be used, and a count of the others by reason."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions  # in the stacked table
        self.weight: np.ndarray | None = None  # as written
        self.set_aside: dict[str, int] = {}

    def remove(self, is_unusable: np.ndarray, reason: str) -> None:
        if is_unusable.any():
            self.set_aside[reason] = int(is_unusable.sum())
            self.positions = self.positions[~is_unusable]
            self.weight = None if self.weight is None else self.weight[~is_unusable]

    def reasons(self) -> str:
        counts = [f"{reason}: {count:,}" for reason, count in self.set_aside.items()]
        return "; ".join(counts) or "none in it"


def labelled_rows(facts: RowFacts, source: SiteSource, settings: SiteSettings) -> UsableRows:
    usable = UsableRows(source.labelled_rows)
    usable.remove(facts.is_excluded[usable.positions], "left out by `exclude`")
    usable.remove(facts.labels.codes[usable.positions] < 0, "no label")
    if source.test is None and settings.time_column is not None:
        times = facts.times(settings.time_column, source.data, usable.positions)
        usable.remove(np.isnan(times), f"no value for {quoted(settings.time_column)}")
    if settings.weight:
        usable.weight = _weights(facts, source, settings.weight, usable.positions)
        usable.remove(usable.weight == 0, WEIGHT_OF_ZERO)
    if source.test is not None and settings.unit is not None:
        units = facts.codes(settings.unit, usable.positions)
        in_test = source.in_test_file(usable.positions)
        has_tested_unit = (units >= 0) & np.isin(units, units[in_test])
        usable.remove(has_tested_unit & ~in_test, "their `unit` is in the test file too")
    return usable


def unlabelled_rows(
    facts: RowFacts, source: SiteSource, settings: SiteSettings, features: Sequence[str]
) -> UsableRows:
    """There are none at a site that has no use for them."""
    if (file := source.unlabelled) is None or not can_use_unlabelled(settings):
        return UsableRows(source.rows[:0])
    usable = UsableRows(source.unlabelled_rows)
    usable.remove(facts.is_excluded[usable.positions], "unlabelled, and left out by `exclude`")
    if len(usable.positions):
        labelled = source.labelled_rows[facts.labels.codes[source.labelled_rows] >= 0]
        columns = dict.fromkeys(map(name_key, (*features, *settings.sensitive)))
        tables = (facts.cells_of(columns, rows) for rows in (labelled, usable.positions))
        usable.remove(repeated_rows(*tables, is_sure=file.digest == source.data.digest), REPEATED)
    if settings.weight and name_key(settings.weight) in file.columns:
        usable.weight = _weights(facts, source, settings.weight, usable.positions)
        usable.remove(usable.weight == 0, f"unlabelled, with {WEIGHT_OF_ZERO}")
    return usable


def relative_weights(*parts: UsableRows) -> np.ndarray | None:
    """The parts' end to end, each with a mean of 1. None if every row counts alike."""
    if all(part.weight is None for part in parts):
        return None
    weight = np.concatenate(
        [np.ones(len(p.positions)) if p.weight is None else relative(p.weight) for p in parts]
    )
    return None if (weight == 1).all() else weight


def _weights(facts: RowFacts, source: SiteSource, column: str, rows: np.ndarray) -> np.ndarray:
    """A file at a time, so that an error names the right one."""

    def of_file(file: File) -> np.ndarray:
        in_file = rows[(rows >= file.rows.start) & (rows < file.rows.stop)]
        return facts.weights(column, in_file, at_site(file.where, source.name))

    return np.concatenate([of_file(file) for file in source.files.values()])
