"""Looks at the sites' tables and writes a first federation file."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Federation, Value, load_federation
from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.labels import likely_positive
from evenhand.dataset.prepare import prepare
from evenhand.dataset.sources import Sources
from evenhand.drafting.advice import Note, advise
from evenhand.drafting.template import federation_text
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.summaries import Summariser
from evenhand.errors import EvenhandError
from evenhand.store.files import write_file
from evenhand.tables import cells
from evenhand.tables.formats.detection import unpacked

_SPLIT = re.compile(r"(^|[-_. ])(train|test|data)$", re.I)
_MANY_VALUES = 20
_LISTED_WARNINGS = 10


@dataclass(frozen=True)
class Draft:
    settings: dict[str, Any]  # what `evenhand.train` takes
    notes: tuple[str, ...]  # what to check before training
    path: Path | None  # the federation file, if one was written


def init(
    tables: Any,
    *,
    label: str,
    sensitive: str | Sequence[str],
    positive: Value | Sequence[Value] | None = None,
    site_column: str | None = None,
    fairness: Mapping[str, float] | None = None,
    favourable: Value | None = None,
    drop: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    missing: Sequence[Value] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Draft:
    """Drafts a federation's settings, and says what to check in them.

    `tables` is one table, a list of files, or a mapping from each site's name to its file or
    frame. A file such as `north-test.csv` becomes the `test` of `north.csv`. With `out`, the
    draft is also written as a federation file.
    """
    path = None if out is None else Path(out)
    if path is not None and path.exists() and not force:
        raise EvenhandError(f"{path} exists. Choose another --out, or replace it with --force.")
    given = {
        "label": label,
        "positive": positive,
        "sensitive": _names(sensitive),
        "fairness": dict(fairness or {"demographic_parity": 0.05}),
        "favourable": favourable,
        "drop": _names(drop),
        "columns": _names(columns),
        "missing": _names(missing),
        "encoding": encoding,
        "sheet": sheet,
        "decimal": decimal,
    }
    settings = {key: value for key, value in given.items() if value is not None}
    settings |= _layout(tables, site_column)
    notes = _complete(settings, load_federation(settings))
    federation = load_federation(settings)
    holdings = prepare(federation, seed=0)
    found = agree_encoding(federation.plan(), Summariser(holdings))
    warnings = (*holdings.warnings, *_site_warnings(holdings), *found.warnings)
    notes += [*advise(holdings), *map(Note, warnings)]
    texts = tuple(note.text for note in notes)
    if path is not None:
        suggested = {note.key: note.value for note in notes if note.key}
        if favourable is None:
            suggested["favourable"] = holdings.labels.negative
        write_file(path, federation_text(_relative(settings, path), texts, suggested))
    return Draft(settings, texts, path)


def _names(given: Sequence[Any] | None) -> list[Any] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str) else list(given)


def _layout(tables: Any, site_column: str | None) -> dict[str, Any]:
    if isinstance(tables, Mapping):
        sites = {name: {"data": table} for name, table in tables.items()}
    elif hasattr(tables, "columns"):
        sites = {"site": {"data": tables}}
    else:
        sites = _sites([tables] if isinstance(tables, str | os.PathLike) else list(tables))
    if site_column is None:
        return {"sites": sites}
    if len(sites) != 1:
        raise EvenhandError("With a site column, give one table that holds every site's rows.")
    return {**next(iter(sites.values())), "site_column": site_column}


def _sites(files: list[Any]) -> dict[str, dict[str, Any]]:
    """Names each site after its file, or after its folder too where files share a name."""
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise EvenhandError("Give frames in a mapping from each site's name to its frame.")
    owners: dict[tuple[Path, str], dict[str, Any]] = {}
    for file in dict.fromkeys(map(Path, files)):
        plain = unpacked(file)
        ending = _SPLIT.search(plain.name) or _SPLIT.search(plain.stem)
        role = "test" if ending and ending[2].lower() == "test" else "data"
        stem = plain.name[: ending.start()] if ending else plain.stem
        if role in owners.setdefault((file.parent, stem), {}):
            stem, role = file.name, "data"
        owners.setdefault((file.parent, stem), {})[role] = file
    uses = Counter(name_key(stem) for _, stem in owners)
    sites: dict[str, dict[str, Any]] = {}
    taken = set()
    for (folder, stem), entry in owners.items():
        alone = stem and uses[name_key(stem)] == 1
        name = stem if alone else f"{folder.resolve().name}-{stem}".strip("-")
        while name_key(name) in taken:
            name += "+"
        taken.add(name_key(name))
        sites[name] = entry if "data" in entry else {"data": entry["test"]}
    return sites


def _complete(settings: dict[str, Any], federation: Federation) -> list[Note]:
    """Adds the keys without which the tables would not train, and says so."""
    sources = Sources(federation, None)
    notes = []
    guess = None if federation.positive else likely_positive(sources.column(federation.label))
    if guess:
        settings["positive"] = guess if len(guess) > 1 else guess[0]
        notes.append(Note(f"`positive` is a guess: {listed(guess)}, the rarer label. Check it."))
    for name in federation.sensitive:
        if cuts := _bands(sources.column(name)):
            settings.setdefault("groups", {})[name] = cuts
            notes.append(Note(f"{quoted(name)} has many values, so `groups` cuts it into bands."))
    everywhere = set.intersection(*(set(file.columns) for file in sources.files))
    everywhere |= {key for file in sources.files for key in file.row_names}
    if partial := [name for key, name in sources.spelling.items() if key not in everywhere]:
        settings["drop"] = [*federation.drop, *partial]
        notes.append(Note(f"Not in every file, and so listed under `drop`: {listed(partial)}."))
    return notes


def _site_warnings(holdings: Holdings) -> list[str]:
    """What training will say of each site's rows, such as those that it leaves out."""
    found = [f"Site {quoted(s.name)}: {warning}" for s in holdings.sites for warning in s.warnings]
    if len(found) <= _LISTED_WARNINGS:
        return found
    rest = counted(len(found) - _LISTED_WARNINGS, "more warning")
    return [*found[:_LISTED_WARNINGS], f"Training will give {rest} about the sites' rows."]


def _bands(column: pl.Series) -> list[float]:
    """Cuts into thirds a sensitive column that is a measurement, such as age."""
    values = cells.numbers(column)
    values = values[~np.isnan(values)]
    if len(np.unique(values)) <= _MANY_VALUES or cells.unreadable(column).any():
        return []
    cuts = np.unique(np.quantile(values, [1 / 3, 2 / 3], method="higher")).tolist()
    return [int(cut) if cut.is_integer() else cut for cut in cuts]


def _relative(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """The settings with each table's path as seen from the federation file, unless far off."""
    written = dict(settings)
    for key in written.keys() & {"data", "test"}:
        if not isinstance(written[key], str | os.PathLike):
            raise EvenhandError("A federation file cannot name a frame. Leave out `out`.")
        table = Path(written[key])
        table = table.parent.resolve() / table.name
        if table == path.resolve():
            raise EvenhandError(f"{path} is one of the tables. Choose another --out.")
        folder = path.parent.resolve()
        if table.is_relative_to(folder) or not Path(written[key]).is_absolute():
            table = Path(os.path.relpath(table, folder))
        written[key] = table.as_posix()
    if "sites" in written:
        written["sites"] = {name: _relative(own, path) for name, own in written["sites"].items()}
    return written
