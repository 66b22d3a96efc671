"""Which of the stacked table's columns the sites offer as features. Columns go by their keys."""

from dataclasses import dataclass

import numpy as np

from evenhand.config import Federation
from evenhand.config.names import counted, listed, name_key, quoted, suggestion
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.tables import cells
from evenhand.tables.columns import named_like_identifier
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


def check_named_columns(federation: Federation, sources: Sources) -> None:
    """Refuses a name under `drop`, `categorical` or `missing` that no file has."""
    if federation.features is not None:
        return  # Other columns were not read, so nothing is known of them.
    present = {key: name for file in sources.files for key, name in file.columns.items()}
    named = [(name, "drop") for name in federation.drop]
    named += [(name, "categorical") for name in federation.categorical]
    for settings in federation.all_settings():
        if isinstance(settings.missing, dict):
            named += [(name, "missing") for name in settings.missing]
    for name, setting in named:
        if name_key(name) not in present:
            raise EvenhandError(
                f"{federation.origin}: `{setting}` names the column {quoted(name)}, which is not "
                f"in {sources.where}. {suggestion(name, present.values())}"
            )


def choose_feature_columns(federation: Federation, sources: Sources) -> FeatureColumns:
    withheld = _withheld(federation)
    candidates = _candidates(federation, sources) - withheld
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


def _withheld(federation: Federation) -> set[str]:
    """The columns that these settings keep from being a feature at any site."""
    names = [federation.label, federation.site_column, *federation.drop]
    for settings in federation.all_settings():
        names += [settings.unit, settings.time_column]
    keys = {name_key(name) for name in names if name is not None}
    if not federation.use_sensitive:
        # The default counts even where every site replaces it, since a site may join later.
        keys |= _sensitive(federation) | set(map(name_key, federation.sensitive))
    return keys


def _candidates(federation: Federation, sources: Sources) -> set[str]:
    """The columns of any site's `data` that the key `features` allows."""
    data_files = {site.data for site in sources.sites}
    keys = {key for file in data_files for key in file.columns}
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
