"""From a federation's files to each site's training, held-out and reserved rows.

`prepare` lists the steps that are taken once, and `_SitePreparer.prepare` those for each site.
"""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from evenhand.config import Federation, Latest, SiteSettings
from evenhand.config.names import counted, listed, quoted
from evenhand.dataset import splits
from evenhand.dataset.feature_columns import check_named_columns, choose_feature_columns
from evenhand.dataset.files import File
from evenhand.dataset.holdings import Holdings, Rows, SiteData, TooFewRows
from evenhand.dataset.reserving import too_few_to_reserve
from evenhand.dataset.row_facts import RowFacts
from evenhand.dataset.sources import SiteSource, Sources
from evenhand.errors import EvenhandError
from evenhand.tables.columns import find_columns


def prepare(federation: Federation, seed: int, sites: Collection[str] | None = None) -> Holdings:
    """Reads, checks and splits the rows of every site, or of those named.

    A site's split depends on nothing but the seed, its name and its own rows.
    """
    # A few sites may lack a column, or a class, that the whole federation must have.
    is_whole_federation = sites is None
    sources = Sources(federation, sites)
    if is_whole_federation:
        check_named_columns(federation, sources)
    columns = choose_feature_columns(federation, sources)
    facts = RowFacts(federation, sources, both_classes=is_whole_federation)

    preparer = _SitePreparer(federation, facts, columns.offered, seed)
    prepared = [site for site in map(preparer.prepare, sources.sites) if site is not None]
    if not prepared:
        raise EvenhandError(
            f"{sources.where}: no site has a row left to train on. Check `exclude`, `missing`, "
            "and that the label and the site column have values."
        )

    warnings = [*sources.warnings, *columns.warnings, *facts.warnings()]
    if empty := sorted({site.name for site in sources.sites} - {site.name for site in prepared}):
        warnings.append(f"These sites have no row to train on, and get no model: {listed(empty)}.")
    feature_keys = sorted([*columns.offered, *columns.row_index])
    return Holdings(
        sites=tuple(prepared),
        features=sources.table.select(sources.column(key) for key in feature_keys),
        labels=facts.labels.values,
        warnings=tuple(dict.fromkeys(warnings)),
        withheld=columns.withheld,
        categorical=columns.categorical,
        row_index=columns.row_index,
    )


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


class _SitePreparer:
    def __init__(
        self, federation: Federation, facts: RowFacts, offered: tuple[str, ...], seed: int
    ) -> None:
        self._federation = federation
        self._facts = facts
        self._offered = offered
        self._seed = seed
        self._sites_share_table = federation.site_column is not None
        self._absent_columns = cache(self._find_absent_columns)

    def prepare(self, source: SiteSource) -> SiteData | None:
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
            warnings=self._warnings(source, settings, usable, split),
            hashes=_hashes(source),
            absent=self._absent_columns(source.data, source.test),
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

    def _find_absent_columns(self, data: File, test: File | None) -> tuple[str, ...]:
        """The offered columns that `data` lacks. Refuses a `test` that lacks any others."""
        if test is not None:
            in_data = [data.columns[key] for key in self._offered if key in data.columns]
            in_test = list(test.columns.values())
            find_columns(in_test, in_data, test.where, f"a model of {data.where}")
        return tuple(key for key in self._offered if key not in data.columns)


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
