"""Adult's four sites, each in its own network namespace, over a slow link that is cut and heals.

It needs Linux, root and iproute2. The namespaces reach only each other.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.deployed import adult, finished, quality
from benchmarks.deployed_links import Links
from benchmarks.process import ROOT
from benchmarks.tables import print_table
from evenhand.deploy.loopback.cluster import Cluster
from evenhand.deploy.operator import Operator

DELAY_SECONDS = 0.05  # each way
CUT_AFTER_ROUND, CUT_SECONDS, TIMEOUT_SECONDS = 5, 18.0, 15.0
HUB = "192.0.2.1"  # from a range that is reserved for examples
# The method, the quorum, and whether a link is cut.
CASES = [
    (method, quorum, cut)
    for method in ("fhn", "fairfed")
    for quorum, cut in [(4, False), (4, True), (3, True)]
]


def run() -> None:
    if sys.platform != "linux" or os.geteuid() or not shutil.which("ip"):
        print("\nSkipped deployed_network, which needs Linux, root and iproute2.")
        return
    with _namespace("hub") as hub:
        inside = ["ip", "netns", "exec", hub, sys.executable, "-m", __name__]
        subprocess.run(inside, check=True, cwd=ROOT)


def _run_in_hub() -> None:
    header = ["Method", "Quorum", "Link cut", "Seconds a round", "Seconds in all"]
    header += ["Rounds missed", "Accuracy", "Decisions as in `train`"]
    title = f"Adult's four sites, {DELAY_SECONDS * 1000:.0f} ms each way"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        federation = adult(Path(scratch, "data"), 4)
        links = Links(HUB, DELAY_SECONDS)
        spaces = {site: stack.enter_context(_namespace(site)) for site in federation.sites}
        addresses = {site: links.attach(space) for site, space in spaces.items()}
        stack.enter_context(links.carrying())
        cluster = stack.enter_context(Cluster(federation, Path(scratch, "kits"), HUB))
        for site, kit in cluster.sites.items():
            cluster.start(kit, under=["ip", "netns", "exec", spaces[site]])
        cluster.start_coordinator()
        unlucky = max(spaces)

        def row(method: str, quorum: int, cut: bool) -> list[object]:
            pending = [addresses[unlucky]] if cut else []

            def on_progress(now: dict[str, Any]) -> None:
                cluster.check_alive()
                if pending and now["run"]["rounds_done"] >= CUT_AFTER_ROUND:
                    links.cut(pending.pop(), CUT_SECONDS)

            patience = {"timeout": TIMEOUT_SECONDS} if cut else {}
            with Operator(cluster.operator, **patience) as operator:
                start = time.perf_counter()
                name = operator.train(method=method, quorum=quorum)
                report = finished(operator, name, on_progress)
                seconds = time.perf_counter() - start
            missed = [f"{len(rounds)} by {site}" for site, rounds in report["missed"].items()]
            return [
                *(f"`{method}`", quorum, f"{CUT_SECONDS:.0f} s" if cut else "no"),
                *(report["seconds_per_round"], f"{seconds:.0f}", ", ".join(missed) or "none"),
                *quality(cluster, name, federation, method),
            ]

        print_table(title, header, (row(*case) for case in CASES))


@contextmanager
def _namespace(role: str) -> Iterator[str]:
    name = f"evenhand-{os.getpid()}-{role}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield name
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


if __name__ == "__main__":
    _run_in_hub()
