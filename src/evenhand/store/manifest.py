"""What is needed to repeat a run: its settings, seed, versions and the hashes of its data."""

import json
import platform
import shlex
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.version import Version

from evenhand.config import Federation
from evenhand.config.names import listed, name_key, quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.store.folder import FORMAT

# The content of manifest.json, which `Run.manifest` gives to users as it is.
Manifest = dict[str, Any]

# The packages whose versions can change a result.
_PACKAGES = ("evenhand", "jax", "numpy", "polars", "scipy")


def describe(federation: Federation, plan: Plan, holdings: Holdings) -> Manifest:
    """The manifest of a run that starts now."""
    origin = Path(federation.origin)
    file = origin.name if origin.is_file() else "FEDERATION"
    options = ["--out", "RUN", "--method", plan.method, "--seed", str(plan.seed)]
    package_versions = {package: version(package) for package in _PACKAGES}
    manifest: Manifest = {
        "format": FORMAT,
        "command": shlex.join(["evenhand", "train", file, *options]),
        "plan": plan.model_dump(mode="json"),
        "settings": federation.to_json(),
        "labels": holdings.labels.to_json(),
        "versions": {"python": platform.python_version()} | package_versions,
        "hashes": {site.name: site.hashes for site in holdings.sites},
        "joined": {},
    }
    # Through JSON and back, so that it compares equal to a manifest that was read from a file.
    as_stored: Manifest = json.loads(json.dumps(manifest))
    return as_stored


def only(manifest: Manifest, site: str) -> Manifest:
    """The manifest without the other sites."""

    def of_this_site(by_site: dict[str, Any]) -> dict[str, Any]:
        return {name: entry for name, entry in by_site.items() if name_key(name) == name_key(site)}

    settings = manifest["settings"]
    return manifest | {
        "settings": settings | {"sites": of_this_site(settings.get("sites", {}))},
        "hashes": of_this_site(manifest["hashes"]),
        "joined": of_this_site(manifest["joined"]),
    }


def changes(before: Manifest, now: Manifest) -> Iterator[str]:
    """Why a run that was started as `before` cannot go on as `now`."""
    old_version = before["versions"]["evenhand"]
    new_version = now["versions"]["evenhand"]
    if Version(old_version) > Version(new_version):
        yield f"it was started by Evenhand {old_version}, and this is the older {new_version}"
    yield from _changed_keys(before["settings"] | before["plan"], now["settings"] | now["plan"])
    if before.get("from") != now.get("from"):
        yield "its --from has changed" if "from" in before else "it had no --from"
    yield from _changed_data(before, now)


def _changed_keys(before: dict[str, Any], now: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changed_keys(old, new, f"{prefix}{key}.")
        elif old != new:
            yield f"`{prefix}{key}` was {_shown(old)} and is now {_shown(new)}"


def _changed_data(before: Manifest, now: Manifest) -> Iterator[str]:
    # A site that joined afterwards took no part in the training.
    old_hashes = {
        site: hashes for site, hashes in before["hashes"].items() if site not in before["joined"]
    }
    if added_or_removed := sorted(old_hashes.keys() ^ now["hashes"].keys()):
        yield f"its sites differ in {listed(added_or_removed)}"
    for site, hashes in now["hashes"].items():
        for file, digest in hashes.items():
            if site in old_hashes and old_hashes[site].get(file) != digest:
                yield f"the data in {quoted(file)} has changed"


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
