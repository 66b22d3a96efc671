"""Makes a federation's kits, adds a site's, and renews their certificates."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.config import Federation, load_federation
from evenhand.config.federation import read_toml
from evenhand.config.names import name_key, quoted
from evenhand.deploy.flare import startup
from evenhand.deploy.kits.consent import CONSENT_FILE, CONSENT_TEMPLATE
from evenhand.deploy.kits.hosts import check_host
from evenhand.deploy.kits.kit import MAX_DEPLOYED_SITES, Kit, Role, address_of, open_kit
from evenhand.errors import EvenhandError
from evenhand.limits import check_limit
from evenhand.methods import METHODS
from evenhand.store.files import write_file
from evenhand.store.toml import settings_text, site_text

_OPERATOR_KEYS = ("label", "method", "model", "use_sensitive", "track", "training")
_OPERATOR_HEADING = "# What the coordinator is told, and the sites that a run includes.\n"
_SITE_HEADING = (
    "# This file never leaves the site. Name its data below, and add its own `fairness`,\n"
    "# `sensitive` and other keys there. Then run `evenhand deploy check` on this folder.\n"
)


def provision(federation: Federation, out: Path, host: str, port: int) -> list[Kit]:
    """Each site's kit gets the keys at the top of the file and its own table, and no other's."""
    if federation.site_column is not None or federation.data is not None or not federation.sites:
        raise EvenhandError(
            f"{federation.origin}: deployed sites each hold their own file. Give every site a "
            "[sites.NAME] table, which may be empty, and no `data` or `site_column` at the top."
        )
    _check_count(federation.origin, len(federation.sites))
    check_host(host)
    if out.exists():
        raise EvenhandError(f"{out} already exists, and may hold keys. Choose a new --out.")
    shared = federation.to_json()
    tables = shared.pop("sites")
    for name, entry in federation.sites.items():
        files = {key: getattr(entry, key) for key in ("data", "test") if key in tables[name]}
        tables[name] |= {key: str(path.absolute()) for key, path in files.items()}
    listing: dict[str, dict[str, Any]] = {name: {} for name in tables}
    with _made_or_removed(out):
        out.mkdir(mode=0o700, parents=True)
        authority = Kit(out.resolve() / "authority", "authority", host, port)
        authority.save()
        write_file(authority.federation_file, _federation_text(shared, listing))
        coordinator, operator = _kit(authority, "coordinator"), _kit(authority, "operator")
        coordinator.save()
        operator.save()
        public = {key: shared[key] for key in _OPERATOR_KEYS if key in shared}
        # Only a method that steers by `track` needs the coordinator to know it.
        if METHODS[federation.method].tracks:
            public["track"] = federation.plan().track
        write_file(operator.federation_file, _OPERATOR_HEADING + _federation_text(public, listing))
        kits = [coordinator, operator]
        kits += [_site_kit(authority, shared, name, table) for name, table in tables.items()]
        startup.issue(authority, kits, with_settings=True)
    return kits


def add_site(kits: Path, name: str) -> Kit:
    """Nothing changes for the coordinator or the other sites, which can stay running."""
    authority = open_kit(kits / "authority", "authority")
    shared = read_toml(authority.federation_file)
    sites = shared.pop("sites")
    if not name_key(name):
        raise EvenhandError("--site is blank. Give the new site a name.")
    if name.encode(errors="replace").decode() != name:
        raise EvenhandError(f"--site {quoted(name)} is not UTF-8 text. Type the name again.")
    if name_key(name) in map(name_key, sites):
        raise EvenhandError(f"{kits} already has a site like {quoted(name)}. Choose another name.")
    _check_count(str(kits), len(sites) + 1)
    kit = _site_kit(authority, shared, name, {})
    with _made_or_removed(kit.folder):
        startup.issue(authority, [kit], with_settings=True)
        for holder in (authority, _kit(authority, "operator")):
            if holder.federation_file.exists():
                text = holder.federation_file.read_text(encoding="utf-8")
                write_file(holder.federation_file, text + _federation_text({}, {name: {}}))
    return kit


def renew(kits: Path) -> list[Kit]:
    """Writes a new `startup` folder for every participant, under the same root."""
    authority = open_kit(kits / "authority", "authority")
    sites = load_federation(authority.federation_file, needs_data=False).sites
    renewed = [_kit(authority, "coordinator"), _kit(authority, "operator")]
    renewed += [_kit(authority, "site", name) for name in sites]
    startup.issue(authority, renewed, with_settings=False)
    return renewed


def _kit(authority: Kit, role: Role, site: str = "") -> Kit:
    folder = authority.folder.with_name(address_of(site) if role == "site" else role)
    return replace(authority, folder=folder, role=role, site=site)


def _site_kit(authority: Kit, shared: dict[str, Any], name: str, table: dict[str, Any]) -> Kit:
    kit = _kit(authority, "site", name)
    if kit.address == kit.host:
        raise EvenhandError(
            f"Site {quoted(name)} and the host {quoted(kit.host)} would have the same name in "
            "their certificates. Name the site otherwise, or give the host with its domain."
        )
    kit.save()
    own = {name: {"data": "data.csv"} | table}
    write_file(kit.federation_file, _SITE_HEADING + _federation_text(shared, own))
    write_file(kit.folder / CONSENT_FILE, CONSENT_TEMPLATE)
    return kit


def _federation_text(settings: dict[str, Any], sites: dict[str, dict[str, Any]]) -> str:
    tables = [site_text(site, site_settings) for site, site_settings in sites.items()]
    return "\n".join([settings_text(settings), *tables])


def _check_count(where: str, sites: int) -> None:
    check_limit(where, sites, "deployed sites", MAX_DEPLOYED_SITES, "Split the federation.")


@contextmanager
def _made_or_removed(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
