"""Made each `kits-VERSION.tar.xz`. Run it from the project's root, with that release installed:

    python -m tests.deploy.released.make

The archive has the kits as the release left them after the runs below, less their keys and
certificates, and `decisions.json`: what the finished runs' models decide on their sites' rows.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import polars as pl

import evenhand
from evenhand.config import load_federation
from evenhand.deploy import wire
from evenhand.deploy.kits.provisioning import provision
from tests.deploy.harness import Crash, Wired
from tests.support import people

CREDENTIALS = (".key", ".crt", ".pem")
SITES = ("east", "north", "south")
PORT = 8002
FEDERATION = """\
label = "y"
sensitive = ["sex"]
fairness = { demographic_parity = 0.05 }
training = { rounds = 5 }
""" + "".join(f"[sites.{site}]\n" for site in SITES)


def archive_of(version):
    return Path(__file__).with_name(f"kits-{version}.tar.xz")


def make(folder):
    (folder / "federation.toml").write_text(FEDERATION)
    federation = load_federation(folder / "federation.toml", needs_data=False)
    _, _, *sites = provision(federation, folder / "kits", "127.0.0.1", PORT)
    for seed, kit in enumerate(sites):
        people(400, seed).write_csv(kit.folder / "data.csv")
    wired, decisions = Wired.of_kits(folder / "kits"), {}

    for method in ("fhn", "fedavg-finish"):
        wired.fault = lambda call: call.deliver()
        wired.train(method, run=f"finished-{method}")
        decisions[method] = {kit.site: decided(kit, f"finished-{method}") for kit in sites}
        wired.fault = crash_in_round_3
        assert wired.train(method, run=f"unfinished-{method}")["rounds_done"] == 2
    (folder / "kits" / "decisions.json").write_text(json.dumps(decisions))

    with tarfile.open(archive_of(wire.own_version()), "w:xz") as archive:
        archive.add(folder / "kits", "kits", filter=without_credentials)


def decided(kit, run):
    return (
        evenhand.load(kit.runs / run).model().predict(pl.read_csv(kit.folder / "data.csv")).tolist()
    )


def crash_in_round_3(call):
    reply = call.deliver()
    if call.site == "south" and getattr(call.request, "rounds_done", 0) == 2:
        raise Crash
    return reply


def without_credentials(entry):
    return None if entry.name.endswith(CREDENTIALS) else entry


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
