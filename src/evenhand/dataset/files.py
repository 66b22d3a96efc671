"""Reads one of a federation's files or frames, and checks that it has what the settings name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenhand.config import Federation, SiteSettings
from evenhand.config.federation import FRAME
from evenhand.config.names import name_key, quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.columns import find_column
from evenhand.tables.mappings import ColumnMapping, SiteReadings
from evenhand.tables.reader import Reader, fingerprint
from evenhand.tables.row_index import find_row_index


@dataclass(frozen=True, eq=False)
class File:
    """What is known of one file or frame, apart from its cells."""

    where: str  # what errors call it
    name: str  # what a run's record calls it
    digest: str
    rows: range  # in the stacked table
    columns: dict[str, str]  # key -> the file's spelling, after `rename`
    header: dict[str, str]  # the same, with the columns that `features` left unread
    categorical: frozenset[str]  # keys of the columns whose type is "category"
    row_names: frozenset[str]  # keys of the columns that are a row index
    warnings: tuple[str, ...]  # about what was left out as no row
    codes_found: Mapping[tuple[str, ColumnMapping], set[str]]  # `TableMapper` explains it


class LoadedFile(NamedTuple):
    file: File
    columns: dict[str, pl.Series]  # by key, without those under `drop`


def at_site(where: str, site: str) -> str:
    """How a message about one site's part of a table starts. A frame may be named by its site."""
    named = f"site {quoted(site)}"
    return where if where.endswith(f" of {named}") else f"{where}, {named}"


def needed_columns(
    federation: Federation,
    site_settings: Sequence[SiteSettings],
    *,
    has_test_file: bool,
    is_labelled: bool = True,
) -> dict[str, str]:
    """The columns that these sites' file must have, each with the setting that asks for it."""
    needs = [(federation.label if is_labelled else None, "`label`")]
    needs.append((federation.site_column, "`site_column`"))
    for settings in site_settings:
        needs += [(name, "`sensitive`") for name in settings.sensitive]
        needs.append((settings.unit, "`unit`"))
        if not is_labelled:
            continue
        needs += [(name, "`exclude`") for name in settings.exclude]
        needs.append((settings.weight, "`weight`"))
        if not has_test_file:  # A test file takes the place of `holdout`.
            needs.append((settings.time_column, "`holdout`"))
    return {name: setting for name, setting in needs if name is not None}


def load_file(
    source: object,
    federation: Federation,
    settings: SiteSettings,
    needed: dict[str, str],
    *,
    site: str | None,
    key: str,
    first_row: int,
    optional: Collection[str] = (),
) -> LoadedFile:
    """`site` is None for a table that all sites share. `key` is the setting that names it.

    `first_row` is where its rows will start in the stacked table. `optional` columns are read if
    they are there, whatever `features` and `drop` say.
    """
    owner = "" if site is None else f" of site {quoted(site)}"
    frame_name = f"The `{key}` frame{owner}"
    where = str(source) if isinstance(source, Path) else frame_name
    dropped = set(map(name_key, settings.drop)) - set(map(name_key, (*needed, *optional)))
    if key == "unlabelled":  # Whatever stands in for an outcome there is never read.
        dropped.add(name_key(federation.label))
    warnings: list[str] = []
    own_names: list[str] = []

    def on_header(names: list[str]) -> None:
        if not own_names and key == "data":
            whose = where if site is None else at_site(where, site)
            is_default = site is not None and not federation.sites[site].rename
            _check_renames(settings.rename, names, whose, is_default=is_default)
        own_names[:] = names

    reader = Reader(
        source,
        settings,
        expect=needed,
        only_for=None if federation.features is None else "the federation file",
        likely=(*(federation.features or ()), *optional),
        ignore=[name for name in (*settings.drop, federation.label) if name_key(name) in dropped],
        by_site=_site_readings(federation),
        where=where,
        on_warning=warnings.append,
        on_header=on_header,
    )
    table = reader.whole()
    frame = table.cells
    spelling = {name_key(name): name for name in frame.columns}
    for name, setting in needed.items():
        if name_key(name) not in spelling:
            _refuse_lacking(name, setting, own_names, settings, where, site)
    if frame.is_empty():
        raise EvenhandError(f"{where} has a header but no rows. Export it again.")
    check_size(where, first_row + frame.height, frame.width)

    by_key = zip(spelling, frame.get_columns(), strict=True)
    columns = {name: column for name, column in by_key if name not in dropped}
    short_name = source.name if isinstance(source, Path) else frame_name
    file = File(
        where=where,
        name=source.name if isinstance(source, Path) else FRAME,
        digest=fingerprint(source, pl.DataFrame(list(columns.values()))),
        rows=range(first_row, first_row + frame.height),
        columns=spelling,
        header={name_key(name): name for name in map(settings.agreed_name, own_names) if name},
        categorical=table.categorical,
        row_names=(table.row_index | find_row_index(frame)).intersection(spelling),
        warnings=tuple(f"{short_name}: {warning}" for warning in warnings),
        codes_found=reader.mapper.codes_found,
    )
    return LoadedFile(file, columns)


def _site_readings(federation: Federation) -> SiteReadings | None:
    """The settings of those sites of a shared table that map their own rows."""
    if federation.site_column is None:
        return None
    own = {
        name: federation.site(name)
        for name, entry in federation.sites.items()
        if not entry.model_fields_set.isdisjoint(("scale", "recode"))
    }
    return SiteReadings(federation.site_column, own) if own else None


def _check_renames(
    rename: Mapping[str, str], names: Sequence[str], where: str, *, is_default: bool
) -> None:
    """`is_default` says that `rename` was written for all sites, of which some lack a column."""
    present, renamed = set(map(name_key, names)), set(map(name_key, rename))
    for own, agreed in rename.items():
        gives = f"{where}: `rename` gives {quoted(own)} the name {quoted(agreed)}, but"
        is_taken = name_key(agreed) in present - renamed
        if name_key(own) in present and is_taken:
            raise EvenhandError(
                f"{gives} another column has that name. Rename that one too, or keep one of them."
            )
        if name_key(own) in present or (is_default and not is_taken):
            continue
        fix = suggestion(own, names)
        if is_taken:
            fix = f"It has {quoted(agreed)}. " + (
                "Give this site a `rename` of its own, which may be {}."
                if is_default
                else "The table's own name goes on the left, and the agreed one on the right."
            )
        raise EvenhandError(f"{gives} the table has no column {quoted(own)}. {fix}")


def _refuse_lacking(
    name: str, setting: str, own: list[str], settings: SiteSettings, where: str, site: str | None
) -> None:
    if name_key(agreed := settings.agreed_name(name) or name) != name_key(name):
        raise EvenhandError(
            f"{where}: {setting} names {quoted(name)}, which `rename` turns into {quoted(agreed)}. "
            "Other keys take the agreed name."
        )
    try:
        find_column(own, settings.own_name(name), where, setting)
    except EvenhandError as error:
        hint = "" if site is None else " If it has another name here, give the site a `rename`."
        raise EvenhandError(f"{error}{hint}") from None
