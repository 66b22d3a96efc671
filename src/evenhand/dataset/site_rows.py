"""From one site's rows in the stacked table to its training, held-out and reserved rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.config import Federation, Latest, SiteSettings
from evenhand.config.names import counted, quoted
from evenhand.dataset import splits
from evenhand.dataset.holdings import Rows, SiteData, TooFewRows
from evenhand.dataset.reserving import too_few_to_reserve
from evenhand.dataset.row_facts import RowFacts
from evenhand.dataset.sources import SiteSource
from evenhand.errors import EvenhandError


class _UsableRows:
    """A site's rows that can be used, and a count of the others by reason."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions  # in the stacked table
        self.set_aside: dict[str, int] = {}

    def remove(self, is_unusable: np.ndarray, reason: str) -> None:
        if is_unusable.any():
            self.set_aside[reason] = int(is_unusable.sum())
            self.positions = self.positions[~is_unusable]

    def reasons(self) -> str:
        counts = [f"{reason}: {count:,}" for reason, count in self.set_aside.items()]
        return "; ".join(counts) or "none in it"


class _Split(NamedTuple):
    train: Rows
    test: Rows
    reserved: Rows | None
    too_few_to_reserve: TooFewRows | None = None


class SitePreparer:
    def __init__(
        self, federation: Federation, facts: RowFacts, seed: int, *, by_tosses: bool = False
    ) -> None:
        self._by_tosses = by_tosses
        self._federation = federation
        self._facts = facts
        self._seed = seed
        self._sites_share_table = federation.site_column is not None

    def prepare(
        self, source: SiteSource, absent: tuple[str, ...], cautions: Sequence[str]
    ) -> SiteData | None:
        """None for a site of a shared table that has no row to train on."""
        settings = self._federation.site(source.name)
        where = f"{source.data.where}, site {quoted(source.name)}"
        usable = self._usable_rows(source, settings)
        if source.in_test_file(usable.positions).all():
            if self._sites_share_table:
                return None
            raise EvenhandError(
                f"{where}: no row is left to train on ({usable.reasons()}). Check the label "
                "column and the keys `exclude` and `missing`."
            )
        rows = self._rows_with_facts(settings, usable.positions, where)
        split = self._split(source, settings, rows)
        return SiteData(
            name=source.name,
            settings=settings,
            train=split.train,
            test=split.test,
            reserved=split.reserved,
            favours_positive=self._facts.favours_positive(settings.favourable),
            set_aside=usable.set_aside | _ungrouped(settings, rows),
            warnings=(*self._warnings(source, settings, usable, split), *cautions),
            hashes=_hashes(source),
            absent=absent,
            too_few_to_reserve=split.too_few_to_reserve,
        )

    def _usable_rows(self, source: SiteSource, settings: SiteSettings) -> _UsableRows:
        facts, usable = self._facts, _UsableRows(source.rows)
        usable.remove(facts.is_excluded[usable.positions], "left out by `exclude`")
        usable.remove(facts.labels.codes[usable.positions] < 0, "no label")
        if source.test is None and settings.time_column is not None:
            times = facts.times(settings.time_column, source.data, usable.positions)
            usable.remove(np.isnan(times), f"no value for {quoted(settings.time_column)}")
        if source.test is not None and settings.unit is not None:
            units = facts.codes(settings.unit, usable.positions)
            in_test = source.in_test_file(usable.positions)
            has_tested_unit = (units >= 0) & np.isin(units, units[in_test])
            usable.remove(has_tested_unit & ~in_test, "their `unit` is in the test file too")
        return usable

    def _rows_with_facts(self, settings: SiteSettings, positions: np.ndarray, where: str) -> Rows:
        joint, groupings = self._facts.groups.groupings(settings, positions, where)
        unit = None
        if settings.unit is not None:
            unit = splits.unit_codes(self._facts.codes(settings.unit, positions))
        return Rows(
            source=positions,
            label=self._facts.labels.codes[positions] == 1,
            joint=joint,
            groupings=groupings,
            unit=unit,
        )

    def _split(self, source: SiteSource, settings: SiteSettings, rows: Rows) -> _Split:
        generator = splits.site_generator(self._seed, source.name)
        if self._by_tosses:
            return _split_by_tosses(source, settings, rows, generator)
        if source.test is not None:
            is_held_out = source.in_test_file(rows.source)
        elif isinstance(settings.holdout, Latest):
            times = self._times(source, settings, rows.source)
            is_held_out = splits.latest_rows(settings.holdout.last, times, rows.unit)
        else:
            is_held_out = splits.random_rows(settings.holdout, rows.label, rows.unit, generator)
        train, test = rows.take(~is_held_out), rows.take(is_held_out)
        if settings.guarantee is None or not settings.fairness:
            return _Split(train, test, reserved=None)
        favours_positive = self._facts.favours_positive(settings.favourable)
        if too_few := too_few_to_reserve(settings, train, favours_positive):
            return _Split(train, test, reserved=None, too_few_to_reserve=too_few)
        is_reserved = splits.reserved_rows(len(train), train.unit, generator)
        return _Split(train.take(~is_reserved), test, train.take(is_reserved))

    def _times(
        self, source: SiteSource, settings: SiteSettings, positions: np.ndarray
    ) -> np.ndarray:
        """Numbers that rise with time. With no column for it, the file's order stands in."""
        if settings.time_column is None:
            return positions
        return self._facts.times(settings.time_column, source.data, positions)

    def _warnings(
        self, source: SiteSource, settings: SiteSettings, usable: _UsableRows, split: _Split
    ) -> tuple[str, ...]:
        warnings = []
        if usable.set_aside:
            warnings.append(f"Rows set aside: {usable.reasons()}.")
        if not self._sites_share_table:  # A shared table's warnings are the whole federation's.
            warnings += source.data.warnings
            warnings += source.test.warnings if source.test else ()
        if settings.unit is not None:
            units = self._facts.codes(settings.unit, usable.positions)
            if blank := int((units < 0).sum()):
                warnings.append(
                    f"Each row with no value for {quoted(settings.unit)} counts as a unit of its "
                    f"own ({counted(blank, 'row')})."
                )
        if source.test is not None and source.test.digest == source.data.digest:
            warnings.append(
                "`test` holds the same rows as `data`, so nothing here is judged on new rows, and "
                "no verdict can be trusted. Leave out `test` to hold rows out."
            )
        if not len(split.test):
            warnings.append("No row could be held out, so nothing here is judged on new rows.")
        return tuple(warnings)


def _split_by_tosses(
    source: SiteSource, settings: SiteSettings, rows: Rows, generator: np.random.Generator
) -> _Split:
    if source.test is not None:
        is_held_out = source.in_test_file(rows.source)
    elif isinstance(settings.holdout, Latest):
        raise EvenhandError(
            f"Site {quoted(source.name)}: `holdout.last` cannot go with `[privacy] epsilon` in a "
            "deployment, since one row can move the cut past many others. Put the latest rows in "
            "a `test` file."
        )
    else:
        is_held_out = splits.tossed_rows(settings.holdout, len(rows), rows.unit, generator)
    train, test, reserved = rows.take(~is_held_out), rows.take(is_held_out), None
    if settings.guarantee is not None and settings.fairness:
        is_reserved = splits.tossed_rows(splits.RESERVED_SHARE, len(train), train.unit, generator)
        train, reserved = train.take(~is_reserved), train.take(is_reserved)
    if not len(train):
        raise EvenhandError(f"Site {quoted(source.name)} has too few rows to hold any out.")
    return _Split(train, test, reserved)


def _ungrouped(settings: SiteSettings, rows: Rows) -> dict[str, int]:
    """Rows in no group are counted with those set aside, though they are trained on."""
    count = int((rows.joint.codes < 0).sum()) if settings.sensitive else 0
    return {"no sensitive value (in no group, but otherwise used)": count} if count else {}


def _hashes(source: SiteSource) -> dict[str, str]:
    data, test = source.data, source.test
    if test is None:
        return {data.name: data.digest}
    test_name = f"{test.name} (test)" if test.name == data.name else test.name
    return {data.name: data.digest, test_name: test.digest}
