"""From a federation's files to each site's training, held-out and reserved rows."""

from collections.abc import Collection
from functools import cache, lru_cache

import numpy as np

from evenhand.config import Federation, Latest, SiteSettings
from evenhand.config.names import counted, listed, name_key, quoted, suggestion
from evenhand.dataset import splits
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.holdings import Holdings, Rows, SiteData
from evenhand.dataset.labels import check_same_words, read_labels
from evenhand.dataset.sources import SiteSource, Sources
from evenhand.errors import EvenhandError
from evenhand.tables import cells
from evenhand.tables.columns import find_columns, named_like_identifier
from evenhand.tables.layout.header import UNNAMED
from evenhand.tables.row_index import AUTOMATIC_INDEX
from evenhand.tables.times import read_times


def prepare(federation: Federation, seed: int, sites: Collection[str] | None = None) -> Holdings:
    """Reads, checks and splits the rows of every site, or of those named.

    A site's split depends on nothing but the seed, its name and its own rows.
    """
    sources = Sources(federation, sites)
    if sites is None:
        _check_named_columns(federation, sources)
    withheld = _withheld(federation)
    offered = _offered(federation, sources, withheld)
    # Row names stay among the features' columns, for a stored model that was trained on them.
    row_names = _row_names(federation, sources, offered)
    needed = [key for key in offered if key not in row_names]
    splitter = _Splitter(federation, sources, needed, seed, complete=sites is None)
    prepared = [site for source in sources.sites if (site := splitter.site(source))]
    if not prepared:
        raise EvenhandError(
            f"{sources.where}: no site has a row left to train on. Check `exclude`, `missing`, "
            "and that the label and the site column have values."
        )
    warnings = [*sources.warnings, *splitter.warnings, *splitter.groups.warnings]
    warnings += splitter.labels.warnings()
    if empty := sorted({site.name for site in sources.sites} - {site.name for site in prepared}):
        warnings.append(f"These sites have no row to train on, and get no model: {listed(empty)}.")
    return Holdings(
        sites=tuple(prepared),
        features=sources.table.select(sources.column(key) for key in offered),
        labels=splitter.labels.values,
        warnings=tuple(dict.fromkeys(warnings)),
        withheld=tuple(sorted(withheld | row_names)),
        categorical=tuple(sorted(_categorical(federation, sources, offered))),
    )


def _withheld(federation: Federation) -> set[str]:
    """The columns that these settings keep from being a feature at any site."""
    names = [federation.label, federation.site_column, *federation.drop]
    # The default counts even where every site replaces it, since a site may join later.
    names += [] if federation.use_sensitive else federation.sensitive
    for settings in federation.all_settings():
        names += [settings.unit, settings.time_column]
        names += [] if federation.use_sensitive else settings.sensitive
    return {name_key(name) for name in names if name is not None}


def _offered(federation: Federation, sources: Sources, withheld: set[str]) -> list[str]:
    keys = {
        key for site in {id(s.data): s for s in sources.sites}.values() for key in site.data.columns
    }
    if federation.features is not None:
        allowed = [*federation.features]
        for settings in federation.all_settings():
            allowed += settings.sensitive
        keys &= set(map(name_key, allowed))
    if unnamed := sorted(filter(UNNAMED.fullmatch, keys - withheld)):
        sources.warnings.append(f"Left out {counted(len(unnamed), 'column')} with no name.")
    return sorted(keys - withheld - set(unnamed))


def _row_names(federation: Federation, sources: Sources, offered: list[str]) -> set[str]:
    """The columns that are a writer's row index, unless the settings ask for them as features."""
    wanted = {name_key(name) for name in (*(federation.features or ()), *federation.categorical)}
    if federation.use_sensitive:
        wanted |= {name_key(name) for s in federation.all_settings() for name in s.sensitive}
    keys = {key for file in sources.files for key in file.row_names}.intersection(offered) - wanted
    if named := [
        sources.spelling[key] for key in sorted(keys) if not AUTOMATIC_INDEX.fullmatch(key)
    ]:
        sources.warnings.append(
            f"Left out as the table's row index: {listed(named)}. To use one, write it as an "
            "ordinary column, or list it under `features`."
        )
    return keys


def _categorical(federation: Federation, sources: Sources, offered: list[str]) -> set[str]:
    """The columns whose numbers are codes, by the settings or by their type in a table."""
    keys = set(map(name_key, federation.categorical))
    for key in {key for file in sources.files for key in file.categorical}.intersection(offered):
        column = sources.column(key)
        # Text is categories anyway, and must still be checked for dates and identifiers.
        has_codes = cells.unreadable(column).sum() < np.isfinite(cells.numbers(column)).sum()
        if has_codes and not named_like_identifier(column.name):
            keys.add(key)
    return keys


def _check_named_columns(federation: Federation, sources: Sources) -> None:
    present = {key: name for file in sources.files for key, name in file.columns.items()}
    named = [(name, "drop") for name in federation.drop]
    named += [(name, "categorical") for name in federation.categorical]
    for settings in federation.all_settings():
        if isinstance(settings.missing, dict):
            named += [(name, "missing") for name in settings.missing]
    for name, key in named:
        if name_key(name) not in present and federation.features is None:
            raise EvenhandError(
                f"{federation.origin}: `{key}` names the column {quoted(name)}, which is not in "
                f"{sources.where}. {suggestion(name, present.values())}"
            )


class _Splitter:
    """Reads whole columns once, and then does only NumPy work for each site."""

    def __init__(
        self,
        federation: Federation,
        sources: Sources,
        offered: list[str],
        seed: int,
        *,
        complete: bool,
    ) -> None:
        self._federation, self._sources = federation, sources
        self._offered, self._seed = offered, seed
        self.warnings: list[str] = []
        self.groups = GroupFinder(sources.table, sources.where)
        self._categories = cache(lambda name: cells.categories(sources.column(name)))
        self._excluded = cache(self._find_excluded)
        self._times = cache(self._find_times)
        self._absent: dict[int, tuple[str, ...]] = {}
        self._outside = self._outside_cohort()
        # Rows outside the cohort often have labels of their own, such as "pending".
        label = (
            sources.column(federation.label).clone().scatter(np.flatnonzero(self._outside), None)
        )
        self.labels = read_labels(label, federation.positive, sources.where, both_classes=complete)
        check_same_words(
            self.labels, [(f.where, slice(f.rows.start, f.rows.stop)) for f in sources.files]
        )
        self._favours_positive = lru_cache(typed=True)(self.labels.favours_positive)

    def site(self, source: SiteSource) -> SiteData | None:
        """None for a site of a shared table that has no row to train on."""
        settings = self._federation.site(source.name)
        where = f"{source.data.where}, site {quoted(source.name)}"
        at, set_aside = self._usable(source, settings)
        if not (at < source.data.rows.stop).any():
            if self._federation.site_column is not None:
                return None
            raise EvenhandError(
                f"{where}: no row is left to train on ({_reasons(set_aside)}). Check the label "
                "column and the keys `exclude` and `missing`."
            )
        warnings = [f"Rows set aside: {_reasons(set_aside)}."] if set_aside else []
        if self._federation.site_column is None:
            warnings += [*source.data.warnings, *(source.test.warnings if source.test else ())]
        joint, groupings = self.groups.groupings(settings, at, where)
        if settings.sensitive and (ungrouped := int((joint.codes < 0).sum())):
            set_aside["no sensitive value (in no group, but otherwise used)"] = ungrouped
        unit = None
        if settings.unit is not None:
            codes = self._categories(settings.unit).codes[at]
            unit = splits.unit_codes(codes)
            if blank := int((codes < 0).sum()):
                warnings.append(
                    f"Each row with no value for {quoted(settings.unit)} counts as a unit of its "
                    f"own ({counted(blank, 'row')})."
                )
        rows = Rows(at, self.labels.codes[at] == 1, joint, groupings, unit)
        generator = splits.site_generator(self._seed, source.name)
        held = self._held_out(source, settings, rows, generator)
        train, test, reserved = rows.take(~held), rows.take(held), None
        if settings.guarantee is not None and settings.fairness:
            chosen = splits.reserved_rows(len(train), train.unit, generator)
            train, reserved = train.take(~chosen), train.take(chosen)
        if source.test is not None and source.test.digest == source.data.digest:
            warnings.append(
                "`test` holds the same rows as `data`, so nothing here is judged on new rows, and "
                "no verdict can be trusted. Leave out `test` to hold rows out."
            )
        if not len(test):
            warnings.append("No row could be held out, so nothing here is judged on new rows.")
        return SiteData(
            name=source.name,
            settings=settings,
            train=train,
            test=test,
            reserved=reserved,
            favours_positive=self._favours_positive(settings.favourable),
            set_aside=set_aside,
            warnings=tuple(warnings),
            hashes=_hashes(source),
            absent=self._absent_columns(source),
        )

    def _outside_cohort(self) -> np.ndarray:
        outside = np.zeros(self._sources.table.height, bool)
        for source in self._sources.sites:
            for name, values in self._federation.site(source.name).exclude.items():
                outside[source.rows] |= self._excluded(name, values)[source.rows]
        return outside

    def _find_excluded(self, name: str, values: tuple) -> np.ndarray:
        found, keys = self._categories(name), cells.value_keys(values)
        for value, key in zip(values, keys, strict=True):
            if key and key not in found.keys:
                self.warnings.append(
                    f"`exclude` names {quoted(value)}, but no row of {quoted(name)} holds it."
                )
        return found.matches(values)

    def _find_times(self, name: str, rows: range, where: str) -> np.ndarray:
        """By file, since each may write dates in its own way."""
        return read_times(self._sources.column(name).slice(rows.start, len(rows)), where)

    def _time(self, source: SiteSource, name: str, at: np.ndarray) -> np.ndarray:
        return self._times(name, source.data.rows, source.data.where)[at - source.data.rows.start]

    def _usable(
        self, source: SiteSource, settings: SiteSettings
    ) -> tuple[np.ndarray, dict[str, int]]:
        """The site's rows that can be used, and a count of the others by reason."""
        at, set_aside = source.rows, {}

        def without(reason: str, unusable: np.ndarray) -> np.ndarray:
            if unusable.any():
                set_aside[reason] = int(unusable.sum())
            return at[~unusable]

        at = without("left out by `exclude`", self._outside[at])
        at = without("no label", self.labels.codes[at] < 0)
        if source.test is None and (by := settings.time_column) is not None:
            at = without(f"no value for {quoted(by)}", np.isnan(self._time(source, by, at)))
        if source.test is not None and settings.unit is not None:
            unit, tested = self._categories(settings.unit).codes[at], at >= source.data.rows.stop
            shared = np.isin(unit, unit[tested]) & ~tested & (unit >= 0)
            at = without("their `unit` is in the test file too", shared)
        return at, set_aside

    def _held_out(
        self, source: SiteSource, settings: SiteSettings, rows: Rows, generator: np.random.Generator
    ) -> np.ndarray:
        if source.test is not None:
            return rows.source >= source.data.rows.stop
        holdout = settings.holdout
        if not isinstance(holdout, Latest):
            return splits.random_rows(holdout, rows.label, rows.unit, generator)
        time = rows.source if holdout.by is None else self._time(source, holdout.by, rows.source)
        return splits.latest_rows(holdout.last, time, rows.unit)

    def _absent_columns(self, source: SiteSource) -> tuple[str, ...]:
        if id(source.data) not in self._absent:
            own = source.data.columns
            if source.test is not None:
                shared = [own[key] for key in self._offered if key in own]
                present = list(source.test.columns.values())
                find_columns(present, shared, source.test.where, f"a model of {source.data.where}")
            self._absent[id(source.data)] = tuple(key for key in self._offered if key not in own)
        return self._absent[id(source.data)]


def _reasons(set_aside: dict[str, int]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in set_aside.items()) or "none in it"


def _hashes(source: SiteSource) -> dict[str, str]:
    hashes = {source.data.name: source.data.digest}
    if (test := source.test) is not None:
        hashes[f"{test.name} (test)" if test.name in hashes else test.name] = test.digest
    return hashes
