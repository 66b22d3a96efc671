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

Manifest = dict[str, Any]

_PACKAGES = ("evenhand", "jax", "numpy", "polars", "scipy")


def describe(federation: Federation, plan: Plan, holdings: Holdings) -> Manifest:
    file = Path(federation.origin).name if Path(federation.origin).is_file() else "FEDERATION"
    options = ["--out", "RUN", "--method", plan.method, "--seed", str(plan.seed)]
    manifest = {
        "format": FORMAT,
        "command": shlex.join(["evenhand", "train", file, *options]),
        "plan": plan.model_dump(mode="json"),
        "settings": federation.to_json(),
        "labels": holdings.labels.to_json(),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        "hashes": {site.name: site.hashes for site in holdings.sites},
        "joined": {},
    }
    return json.loads(json.dumps(manifest))


def only(manifest: Manifest, site: str) -> Manifest:
    """The manifest without the other sites."""

    def own(by_site: dict[str, Any]) -> dict[str, Any]:
        return {name: v for name, v in by_site.items() if name_key(name) == name_key(site)}

    settings = manifest["settings"] | {"sites": own(manifest["settings"].get("sites", {}))}
    return manifest | {"settings": settings} | {k: own(manifest[k]) for k in ("hashes", "joined")}


def changes(before: Manifest, now: Manifest) -> Iterator[str]:
    """Why a run that was started as `before` cannot go on as `now`."""
    was, is_now = before["versions"]["evenhand"], now["versions"]["evenhand"]
    if Version(was) > Version(is_now):
        yield f"it was started by Evenhand {was}, and this is the older {is_now}"
    yield from _differences(before["settings"] | before["plan"], now["settings"] | now["plan"])
    hashes = {name: h for name, h in before["hashes"].items() if name not in before["joined"]}
    if sites := sorted(hashes.keys() ^ now["hashes"].keys()):
        yield f"its sites differ in {listed(sites)}"
    for name, files in now["hashes"].items():
        for file, digest in files.items():
            if name in hashes and hashes[name].get(file) != digest:
                yield f"the data in {quoted(file)} has changed"


def _differences(before: dict[str, Any], now: dict[str, Any], table: str = "") -> Iterator[str]:
    for key in before | now:
        was, is_now = before.get(key), now.get(key)
        if isinstance(was, dict) and isinstance(is_now, dict):
            yield from _differences(was, is_now, f"{table}{key}.")
        elif was != is_now:
            yield f"`{table}{key}` was {_shown(was)} and is now {_shown(is_now)}"


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
