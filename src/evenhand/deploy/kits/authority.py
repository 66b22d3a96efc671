"""The authority's kit: whom it has made kits for, and which of them make their own keys."""

from collections.abc import Iterable
from dataclasses import replace

from evenhand.config import load_federation
from evenhand.deploy.kits.kit import Kit, Role, address_of
from evenhand.deploy.state_files import read_json, write_json

_OWN_KEYS_FILE = "own_keys.json"


def kit_beside(authority: Kit, role: Role, site: str = "") -> Kit:
    """Where provisioning puts a participant's kit. It may have been handed out since."""
    folder = authority.folder.with_name(address_of(site) if role == "site" else role)
    return replace(authority, folder=folder, role=role, site=site)


def participants(authority: Kit) -> list[Kit]:
    sites = load_federation(authority.federation_file, needs_data=False).sites
    return [
        kit_beside(authority, "coordinator"),
        kit_beside(authority, "operator"),
        *(kit_beside(authority, "site", name) for name in sites),
    ]


def makes_own_key(authority: Kit, kit: Kit) -> bool:
    """The authority never makes a key for such a participant."""
    return kit.holder in _own_key_holders(authority)


def note_own_keys(authority: Kit, kits: Iterable[Kit]) -> None:
    holders = _own_key_holders(authority) | {kit.holder for kit in kits}
    write_json(authority.folder / _OWN_KEYS_FILE, {"holders": sorted(holders)})


def _own_key_holders(authority: Kit) -> set[str]:
    path = authority.folder / _OWN_KEYS_FILE
    return set(read_json(path)["holders"]) if path.exists() else set()
