"""Which site each of the tables given to `init` belongs to, and what that site is called."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.config.names import name_key
from evenhand.errors import EvenhandError
from evenhand.tables.formats.detection import unpacked

# By the last word of names such as north-test.csv and adult.data, the file's key.
_ROLES = {
    "train": "data",
    "data": "data",
    "test": "test",
    "unlabelled": "unlabelled",
    "unlabeled": "unlabelled",
}
_ROLE_IN_NAME = re.compile(rf"(^|[-_. ])(?P<role>{'|'.join(_ROLES)})$", re.IGNORECASE)


class _Owner(NamedTuple):
    """What the files of one site have in common."""

    folder: Path
    stem: str


def table_keys(tables: Any, site_column: str | None) -> dict[str, Any]:
    """The keys of a federation file that name its tables. `tables` is as in `init`."""
    sites: Mapping[str, Mapping[str, object]]
    if isinstance(tables, Mapping):
        sites = {name: {"data": table} for name, table in tables.items()}
    elif hasattr(tables, "columns"):
        sites = {"site": {"data": tables}}
    else:
        sites = _sites_of_files([tables] if isinstance(tables, str | os.PathLike) else list(tables))
    if site_column is None:
        return {"sites": sites}
    if len(sites) != 1:
        raise EvenhandError("With a site column, give one table that holds every site's rows.")
    (shared_table,) = sites.values()
    return {**shared_table, "site_column": site_column}


def _sites_of_files(files: list[Any]) -> dict[str, dict[str, Path]]:
    """Names each site after its file, or after its folder too where files share a name."""
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise EvenhandError("Give frames in a mapping from each site's name to its frame.")
    files_by_owner = _paired(dict.fromkeys(Path(file) for file in files))
    owners_of_stem = Counter(name_key(owner.stem) for owner in files_by_owner)
    sites = {}
    taken = set()
    for owner, by_role in files_by_owner.items():
        name = owner.stem
        if not name or owners_of_stem[name_key(name)] > 1:
            name = f"{owner.folder.resolve().name}-{owner.stem}".strip("-")
        while name_key(name) in taken:
            name += "+"
        taken.add(name_key(name))
        # A file with no training rows beside it is all that its site has.
        if "data" not in by_role:
            by_role["data"] = by_role.pop("test" if "test" in by_role else "unlabelled")
        sites[name] = by_role
    return sites


def _paired(files: Iterable[Path]) -> dict[_Owner, dict[str, Path]]:
    """Each owner's `data`, `test` and `unlabelled` files, as far as it has them."""
    files_by_owner: dict[_Owner, dict[str, Path]] = {}
    for file in files:
        owner, role = _owner_and_role(file)
        if role in files_by_owner.get(owner, {}):
            # As with north.csv and north.xlsx: the second is a site of its own.
            owner, role = _Owner(file.parent, file.name), "data"
        files_by_owner.setdefault(owner, {})[role] = file
    return files_by_owner


def _owner_and_role(file: Path) -> tuple[_Owner, str]:
    plain = unpacked(file)
    ending = _ROLE_IN_NAME.search(plain.name) or _ROLE_IN_NAME.search(plain.stem)
    if ending is None:
        return _Owner(file.parent, plain.stem), "data"
    role = _ROLES[ending["role"].lower()]
    return _Owner(file.parent, plain.name[: ending.start()]), role
