"""Makes a federation's kits, adds a site's, and renews their certificates."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenhand.config import Federation
from evenhand.config.federation import SOURCE_KEYS, read_toml
from evenhand.config.names import is_utf8, name_key, quoted
from evenhand.deploy.flare import certificates, startup
from evenhand.deploy.kits import credentials
from evenhand.deploy.kits.authority import kit_beside, makes_own_key, note_own_keys, participants
from evenhand.deploy.kits.consent import CONSENT_FILE, CONSENT_TEMPLATE
from evenhand.deploy.kits.hosts import check_host
from evenhand.deploy.kits.kit import MAX_DEPLOYED_SITES, Kit, open_kit
from evenhand.deploy.study_terms import StudyTerms
from evenhand.errors import EvenhandError
from evenhand.limits import check_limit
from evenhand.methods import METHODS
from evenhand.store.files import write_file
from evenhand.store.toml import settings_text, site_text

# The only keys of the federation file that the operator, and so the coordinator, may know.
_OPERATOR_KEYS = (
    "label",
    "classes",
    "federation_fairness",
    *StudyTerms.model_fields,
    "method",
    "model",
    "monotone",
    "interactions",
    "use_sensitive",
    "track",
    "training",
    "privacy",
)
_OPERATOR_HEADING = "# What the coordinator is told, and the sites that a run includes.\n"
_SITE_HEADING = (
    "# This file never leaves the site. Name its data below, and add its own `fairness`,\n"
    "# `sensitive` and other keys there. Then run `evenhand deploy check` on this folder.\n"
)


def provision(
    federation: Federation, out: Path, host: str, port: int, *, own_keys: bool = False
) -> list[Kit]:
    """Makes the kits, and returns the coordinator's, the operator's and then the sites'.

    Each site's kit gets the keys at the top of the file and its own table, and no other's. With
    `own_keys` no kit gets a private key.
    """
    at_top = (getattr(federation, key) for key in ("site_column", *SOURCE_KEYS))
    if any(given is not None for given in at_top) or not federation.sites:
        raise EvenhandError(
            f"{federation.origin}: deployed sites each hold their own file. Give every site a "
            "[sites.NAME] table, which may be empty, and name no file or `site_column` at the top."
        )
    _check_count(federation.origin, len(federation.sites))
    check_host(host)
    if out.exists():
        raise EvenhandError(f"{out} already exists, and may hold keys. Choose a new --out.")
    defaults = federation.to_json()
    del defaults["sites"]
    with _removed_on_failure(out):
        out.mkdir(mode=0o700, parents=True)
        authority = Kit(out.resolve() / "authority", "authority", host, port)
        authority.save()
        certificates.make_root(authority)
        write_file(authority.federation_file, settings_text(defaults) + _listing(federation.sites))
        coordinator = kit_beside(authority, "coordinator")
        coordinator.save()
        kits = [coordinator, _make_operator_kit(authority, federation, defaults)]
        for site, table in _site_tables(federation).items():
            kits.append(_make_site_kit(authority, defaults, site, table))
        _equip(authority, kits, own_keys=own_keys)
    return kits


def add_site(kits: Path, name: str, *, own_keys: bool = False) -> Kit:
    """Nothing changes for the coordinator or the other sites, which can stay running."""
    authority = open_kit(kits / "authority", "authority")
    # Where every site makes its own key, a forgotten flag must not make one travel.
    own_keys = own_keys or all(
        makes_own_key(authority, kit) for kit in participants(authority) if kit.role == "site"
    )
    defaults = read_toml(authority.federation_file)
    sites = defaults.pop("sites")
    _check_new_name(name, sites, kits)
    _check_count(str(kits), len(sites) + 1)
    kit = _make_site_kit(authority, defaults, name, {})
    with _removed_on_failure(kit.folder):
        _equip(authority, [kit], own_keys=own_keys)
        for file in (authority.federation_file, kit_beside(authority, "operator").federation_file):
            if file.exists():  # The operator's kit may have been handed out.
                write_file(file, file.read_text(encoding="utf-8") + _listing([name]))
    return kit


def renew(kits: Path) -> list[Kit]:
    """Writes a new `startup` folder for each participant that does not make its own key."""
    authority = open_kit(kits / "authority", "authority")
    renewed = [kit for kit in participants(authority) if not makes_own_key(authority, kit)]
    startup.lay_out(authority, renewed, with_settings=False)
    _make_keys(authority, renewed)
    return renewed


def _equip(authority: Kit, kits: list[Kit], *, own_keys: bool) -> None:
    startup.lay_out(authority, kits, with_settings=True)
    if own_keys:
        note_own_keys(authority, kits)
    else:
        _make_keys(authority, kits)


def _make_keys(authority: Kit, kits: list[Kit]) -> None:
    for kit in kits:
        key, name = certificates.new_key(), certificates.usual_name(kit)
        certificate = certificates.issue(authority, kit, name, key.public_key())
        credentials.write_key(kit.key_file, key)
        credentials.write_certificate(kit.certificate_file, certificate)


def _make_operator_kit(authority: Kit, federation: Federation, defaults: dict[str, Any]) -> Kit:
    kit = kit_beside(authority, "operator")
    kit.save()
    public = {key: defaults[key] for key in _OPERATOR_KEYS if key in defaults}
    if federation.federation_fairness and "aim" in defaults:
        public["aim"] = defaults["aim"]
    # Only a method that steers by `track` needs the coordinator to know it.
    if METHODS[federation.method].tracks:
        public["track"] = federation.plan().track
    text = _OPERATOR_HEADING + settings_text(public) + _listing(federation.sites)
    write_file(kit.federation_file, text)
    return kit


def _make_site_kit(
    authority: Kit, defaults: dict[str, Any], name: str, table: dict[str, Any]
) -> Kit:
    kit = kit_beside(authority, "site", name)
    if kit.address == kit.host:
        raise EvenhandError(
            f"Site {quoted(name)} and the host {quoted(kit.host)} would have the same name in "
            "their certificates. Name the site otherwise, or give the host with its domain."
        )
    kit.save()
    own_table = site_text(name, {"data": "data.csv"} | table)
    write_file(kit.federation_file, f"{_SITE_HEADING}{settings_text(defaults)}\n{own_table}")
    write_file(kit.folder / CONSENT_FILE, CONSENT_TEMPLATE)
    return kit


def _site_tables(federation: Federation) -> dict[str, dict[str, Any]]:
    """Each site's keys, with its files as absolute paths, since its kit is in another folder."""
    tables: dict[str, dict[str, Any]] = federation.to_json()["sites"]
    for name, entry in federation.sites.items():
        for key in SOURCE_KEYS:
            if key in tables[name]:
                tables[name][key] = str(getattr(entry, key).absolute())
    return tables


def _listing(sites: Iterable[str]) -> str:
    """An empty `[sites.NAME]` table for each site."""
    return "".join(f"\n{site_text(site, {})}" for site in sites)


def _check_new_name(name: str, taken: Iterable[str], kits: Path) -> None:
    if not name_key(name):
        raise EvenhandError("--site is blank. Give the new site a name.")
    if not is_utf8(name):
        raise EvenhandError(f"--site {quoted(name)} is not UTF-8 text. Type the name again.")
    if name_key(name) in map(name_key, taken):
        raise EvenhandError(f"{kits} already has a site like {quoted(name)}. Choose another name.")


def _check_count(where: str, sites: int) -> None:
    check_limit(where, sites, "deployed sites", MAX_DEPLOYED_SITES, "Split the federation.")


@contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
