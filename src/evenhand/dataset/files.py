"""Reads one of a federation's files or frames, and checks that it has what the settings name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenhand.config import Federation, Reading, SiteSettings
from evenhand.config.federation import FRAME
from evenhand.config.names import name_key
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.columns import find_column
from evenhand.tables.reader import Reader, fingerprint
from evenhand.tables.row_index import find_row_index


@dataclass(frozen=True, eq=False)
class File:
    """What is known of one file or frame, apart from its cells."""

    where: str  # what errors call it
    name: str  # what a run's record calls it
    digest: str
    rows: range  # in the stacked table
    columns: dict[str, str]  # key -> the file's spelling
    categorical: frozenset[str]  # keys of the columns whose type is "category"
    row_names: frozenset[str]  # keys of the columns that are a row index
    warnings: tuple[str, ...]  # about what was left out as no row


class LoadedFile(NamedTuple):
    file: File
    columns: dict[str, pl.Series]  # by key, without those under `drop`


def needed_columns(
    federation: Federation, site_settings: Sequence[SiteSettings], *, has_test_file: bool
) -> dict[str, str]:
    """The columns that these sites' file must have, each with the setting that asks for it."""
    needs = [(federation.label, "`label`"), (federation.site_column, "`site_column`")]
    for settings in site_settings:
        needs += [(name, "`sensitive`") for name in settings.sensitive]
        needs += [(name, "`exclude`") for name in settings.exclude]
        needs.append((settings.unit, "`unit`"))
        if not has_test_file:  # A test file takes the place of `holdout`.
            needs.append((settings.time_column, "`holdout`"))
    needs += [(name, "`features`") for name in federation.features or ()]
    return {name: setting for name, setting in needs if name is not None}


def load_file(
    source: object,
    federation: Federation,
    reading: Reading,
    needed: dict[str, str],
    *,
    frame_name: str,
    first_row: int,
) -> LoadedFile:
    """`frame_name` is what messages call a source that is no path.

    `first_row` is where its rows will start in the stacked table.
    """
    where = str(source) if isinstance(source, Path) else frame_name
    dropped = set(map(name_key, federation.drop)) - set(map(name_key, needed))
    warnings: list[str] = []
    table = Reader(
        source,
        reading,
        expect=needed,
        only_for=None if federation.features is None else "the federation file",
        ignore=[name for name in federation.drop if name_key(name) in dropped],
        where=where,
        on_warning=warnings.append,
    ).whole()
    frame = table.cells
    spelling = {name_key(name): name for name in frame.columns}
    for name, setting in needed.items():
        if name_key(name) not in spelling:
            find_column(frame.columns, name, where, setting)  # It raises, and offers a fix.
    if frame.is_empty():
        raise EvenhandError(f"{where} has a header but no rows. Export it again.")
    check_size(where, first_row + frame.height, frame.width)

    by_key = zip(spelling, frame.get_columns(), strict=True)
    columns = {key: column for key, column in by_key if key not in dropped}
    short_name = source.name if isinstance(source, Path) else frame_name
    file = File(
        where=where,
        name=source.name if isinstance(source, Path) else FRAME,
        digest=fingerprint(source, pl.DataFrame(list(columns.values()))),
        rows=range(first_row, first_row + frame.height),
        columns=spelling,
        categorical=table.categorical,
        row_names=(table.row_index | find_row_index(frame)).intersection(spelling),
        warnings=tuple(f"{short_name}: {warning}" for warning in warnings),
    )
    return LoadedFile(file, columns)
