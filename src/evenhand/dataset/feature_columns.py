"""Which of the stacked table's columns the sites offer as features. Columns go by their keys."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.config import Federation
from evenhand.config.names import counted, listed, name_key, quoted, suggestion
from evenhand.dataset.site_sets import SiteSet
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.tables import cells
from evenhand.tables.columns import find_columns, named_like_identifier
from evenhand.tables.layout.header import UNNAMED
from evenhand.tables.row_index import AUTOMATIC_INDEX


@dataclass(frozen=True)
class FeatureColumns:
    """`Holdings` explains the last three fields."""

    offered: tuple[str, ...]
    warnings: tuple[str, ...]
    withheld: tuple[str, ...]
    row_index: tuple[str, ...]
    categorical: tuple[str, ...]


def unfound_columns(federation: Federation, sources: Sources) -> list[tuple[str, str]]:
    """Each name in the settings that no file has, with the key that it stands under."""
    present = {key for file in sources.files for key in file.header}
    named = [(name, "drop") for name in federation.drop]
    agreed = set(map(name_key, federation.dictionary))
    for entry in federation.sites.values():
        # By dropping a column of the dictionary, a site may say that it lacks it.
        named += [(name, "drop") for name in entry.drop if name_key(name) not in agreed]
    named += [(name, "categorical") for name in federation.categorical]
    named += [(name, "features") for name in federation.features or ()]
    renames = federation.rename.items()
    named += [(own, "rename") for own, agreed in renames if name_key(agreed) not in present]
    named += [(name, "scale") for name in federation.scale]
    named += [(name, "recode") for name in federation.recode]
    for settings in federation.all_settings():
        if isinstance(settings.missing, dict):
            agreed_names = (settings.agreed_name(name) or name for name in settings.missing)
            named += [(name, "missing") for name in agreed_names]
    return [(name, key) for name, key in dict.fromkeys(named) if name_key(name) not in present]


def unfound_message(name: str, setting: str, sources: Sources) -> str:
    present = {key: name for file in sources.files for key, name in file.header.items()}
    return (
        f"`{setting}` names the column {quoted(name)}, which is not in {sources.where}. "
        f"{suggestion(name, present.values())}"
    )


def check_named_columns(federation: Federation, sources: Sources) -> None:
    """Refuses a name that no file of a whole federation has."""
    for name, setting in unfound_columns(federation, sources):
        # Beside `features`, the keys about other columns do no harm.
        if federation.features is None or setting not in ("drop", "categorical", "missing"):
            raise EvenhandError(f"{federation.origin}: {unfound_message(name, setting, sources)}")


def choose_feature_columns(
    federation: Federation, sources: Sources, site_sets: Sequence[SiteSet]
) -> FeatureColumns:
    withheld = _withheld(federation)
    candidates = _candidates(federation, site_sets) - withheld
    unnamed = set(filter(UNNAMED.fullmatch, candidates))
    row_index = _row_index(federation, sources) & (candidates - unnamed)
    offered = candidates - unnamed - row_index

    warnings = []
    if unnamed:
        warnings.append(f"Left out {counted(len(unnamed), 'column')} with no name.")
    # An index that a program named is no loss to anyone, so it goes in silence.
    named_index = [key for key in sorted(row_index) if not AUTOMATIC_INDEX.fullmatch(key)]
    if named_index:
        warnings.append(
            "Left out as the table's row index: "
            f"{listed(sources.spelling[key] for key in named_index)}. To use one, write it as an "
            "ordinary column, or list it under `features`."
        )
    return FeatureColumns(
        offered=tuple(sorted(offered)),
        warnings=tuple(warnings),
        withheld=tuple(sorted(withheld)),
        row_index=tuple(sorted(row_index)),
        categorical=tuple(sorted(_categorical(federation, sources, offered | row_index))),
    )


def absent_columns(site_set: SiteSet, offered: Sequence[str]) -> tuple[str, ...]:
    """The offered columns that `data` lacks or `drop` names. Its other files must have the rest."""
    data, *others = site_set.files
    kept = {key: data.columns[key] for key in offered if key in data.columns}
    kept = {key: name for key, name in kept.items() if key not in site_set.dropped}
    for other in others:
        if not kept.keys() <= other.columns.keys():
            present, wanted = (
                map(site_set.settings.own_name, n.values()) for n in (other.columns, kept)
            )
            find_columns(list(present), wanted, other.where, f"a model of {data.where}")
    return tuple(key for key in offered if key not in kept)


def feature_table(
    sources: Sources, columns: FeatureColumns, absent: Mapping[SiteSet, tuple[str, ...]]
) -> pl.DataFrame:
    """The columns that may become features, with no cell where a site goes without one."""
    rows_without: dict[str, list[np.ndarray]] = defaultdict(list)
    for site_set, keys in absent.items():
        for key in keys:
            rows_without[key].append(site_set.rows)
    features = []
    for key in sorted([*columns.offered, *columns.row_index]):
        column = sources.column(key)
        if key in rows_without:
            column = column.clone().scatter(np.sort(np.concatenate(rows_without[key])), None)
        features.append(column)
    return sources.table.select(features)


def _withheld(federation: Federation) -> set[str]:
    """The columns whose role here keeps them from being a feature at any site."""
    names = [federation.label, federation.site_column]
    for settings in federation.all_settings():
        names += [settings.unit, settings.weight, settings.time_column]
    keys = {name_key(name) for name in names if name is not None}
    if not federation.use_sensitive:
        # The default counts even where every site replaces it, since a site may join later.
        keys |= _sensitive(federation) | set(map(name_key, federation.sensitive))
    return keys


def _candidates(federation: Federation, site_sets: Sequence[SiteSet]) -> set[str]:
    """The columns that some site has in `data` and does not drop, and that `features` allows."""
    distinct = {(site_set.data, site_set.dropped) for site_set in site_sets}
    keys = {key for file, dropped in distinct for key in file.columns.keys() - dropped}
    if federation.features is None:
        return keys
    return keys & (set(map(name_key, federation.features)) | _sensitive(federation))


def _row_index(federation: Federation, sources: Sources) -> set[str]:
    """The columns that are a writer's row index, unless the settings ask for them as features."""
    asked_for = set(map(name_key, [*(federation.features or ()), *federation.categorical]))
    if federation.use_sensitive:
        asked_for |= _sensitive(federation)
    return {key for file in sources.files for key in file.row_names} - asked_for


def _categorical(federation: Federation, sources: Sources, in_use: set[str]) -> set[str]:
    """The columns whose numbers are codes, by the settings or by their type in a table."""
    keys = set(map(name_key, federation.categorical))
    keys |= {name_key(name) for name, entry in federation.dictionary.items() if entry.values}
    typed_as_category = {key for file in sources.files for key in file.categorical}
    for key in typed_as_category & in_use:
        column = sources.column(key)
        # Text is categories anyway, and must still be checked for dates and identifiers.
        is_mostly_numbers = (
            cells.unreadable(column).sum() < np.isfinite(cells.numbers(column)).sum()
        )
        if is_mostly_numbers and not named_like_identifier(column.name):
            keys.add(key)
    return keys


def _sensitive(federation: Federation) -> set[str]:
    return {name_key(name) for settings in federation.all_settings() for name in settings.sensitive}
