"""Whether `scale` and `recode` fit the tables that they were applied to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from evenhand.config import Federation, Reading, Value
from evenhand.config.names import counted, entry_for, listed, name_key, quoted, suggestion
from evenhand.dataset.site_sets import Caution, SiteSet
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.tables import cells
from evenhand.tables.mappings import ColumnMapping


def check_mappings(
    federation: Federation, sources: Sources, site_sets: Sequence[SiteSet], is_excluded: np.ndarray
) -> list[Caution]:
    """Refuses a mapping that cannot be meant, and warns of codes that no row holds."""
    mapped = [each for each in site_sets if each.settings.scale or each.settings.recode]

    @cache
    def holds_text(key: str) -> np.ndarray:
        counted_rows: np.ndarray = cells.unreadable(sources.column(key)) & ~is_excluded
        return counted_rows

    for site_set in mapped:
        site, where = site_set.sites[0].name, site_set.where
        if site in federation.sites:  # A default may name a column that only other sites have.
            _check_columns_exist(federation.sites[site], site_set, where)
        for name, codes in site_set.settings.recode.items():
            _check_distinct_codes(name, codes, where)
        for name, factor in site_set.settings.scale.items():
            if not site_set.reads(name_key(name)):
                continue
            for culprit in site_set.culprits(holds_text(name_key(name))):
                texts = cells.categories(sources.column(name).gather(culprit.rows)).spellings
                raise EvenhandError(
                    f"{culprit.where}: `scale` multiplies {quoted(name)} by {factor:g}, but it "
                    f"holds the text {listed(texts)} ({counted(len(culprit.rows), 'row')}). Give "
                    "such text a number with `recode`, or list it under `missing`."
                )
    return list(_unheld_codes(federation, mapped))


def _check_columns_exist(own_keys: Reading, site_set: SiteSet, where: str) -> None:
    present = site_set.data.header
    for setting, names in (("scale", own_keys.scale), ("recode", own_keys.recode)):
        for name in names:
            if name_key(name) in present:
                continue
            fix = suggestion(name, present.values())
            if agreed := entry_for(name, site_set.settings.rename):
                fix = f"`rename` comes first, so call it {quoted(agreed)}."
            raise EvenhandError(
                f"{where}: `{setting}` names the column {quoted(name)}, which is not there. {fix}"
            )


def _check_distinct_codes(column: str, codes: Mapping[str, Value], where: str) -> None:
    first_with_key: dict[str, str] = {}
    for code, key in zip(codes, cells.value_keys(codes), strict=True):
        first = first_with_key.setdefault(key, code)
        if codes[first] != codes[code]:
            raise EvenhandError(
                f"{where}: `recode` gives {quoted(first)} and {quoted(code)} of {quoted(column)} "
                "different values, but they are one value. Keep one."
            )


def _unheld_codes(federation: Federation, site_sets: Sequence[SiteSet]) -> Iterator[Caution]:
    # By the site whose own `recode` it is, or None for the default, and by the column.
    found: dict[tuple[str | None, str], set[str]] = defaultdict(set)
    for site_set in site_sets:
        site = site_set.sites[0].name
        is_own = site in federation.sites and "recode" in federation.sites[site].model_fields_set
        for name in filter(lambda name: site_set.reads(name_key(name)), site_set.settings.recode):
            mapping = ColumnMapping.of(site_set.settings, name)
            for file in site_set.files:
                in_file = file.codes_found.get((name_key(name), mapping), ())
                found[site if is_own else None, name].update(in_file)
    for (owner, name), keys in found.items():
        codes = (federation if owner is None else federation.sites[owner]).recode[name]
        pairs = zip(codes, cells.value_keys(codes), strict=True)
        if unheld := [code for code, key in pairs if key and key not in keys]:
            them = "it" if len(unheld) == 1 else "them"
            text = f"`recode` names {listed(unheld)}, but no row of {quoted(name)} holds {them}."
            yield Caution(owner, text)
