"""What deployment costs: a coordinator and each site as processes on loopback, with mutual TLS."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import evenhand
from benchmarks.process import EVENHAND, measure
from benchmarks.tables import print_table
from evenhand.config import Federation, load_federation
from evenhand.config.privacy import Privacy
from evenhand.deploy.loopback.cluster import Cluster
from evenhand.deploy.operator import Operator
from evenhand.deploy.site.ledger import LEDGER
from evenhand.experiments import datasets, federations, partitions

METHODS = ("fhn", "fedavg-finish", "fairfed")
EPSILON = 1.0


def run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Sites", "Method", "Seconds a round", "Rounds", "Exchanges", "Seconds in all"]
        header += ["kB that a site sends a round", "MB in all"]
        header += ["Accuracy", "Decisions as in `train`"]
        rows = (row for sites in (4, 10) for row in _rounds(Path(scratch, str(sites)), sites))
        print_table("Adult, deployed on loopback", header, rows)
        header = ["Method", "`demo`, seconds", "`demo --deployed`, seconds", "Its CPU seconds"]
        print_table("The demo, as a whole process", header, _demos(Path(scratch, "demo")))


def adult(folder: Path, sites: int) -> Federation:
    """The FHN paper's split and mixed constraints, with each site's rows in its own files."""
    private = ~pl.col("workclass").str.ends_with("-gov")
    split = partitions.by_attribute(datasets.adult(), private, sites_per_value=sites // 2)
    settings = federations.paper_sites("adult", split)
    column = settings.pop("site_column")
    folder.mkdir(parents=True)
    for key in ("data", "test"):
        for (site,), rows in settings.pop(key).partition_by(column, as_dict=True).items():
            settings["sites"][site][key] = folder / f"{site}-{key}.csv"
            rows.drop(column).write_csv(settings["sites"][site][key])
    return load_federation(settings | {"track": "demographic_parity"})


def finished(operator: Operator, name: str, on_progress: Any = lambda _: None) -> dict[str, Any]:
    report = operator.follow(name, on_progress)
    if report["error"] or len(report["shared"]) < len(report["cohort"]):
        raise RuntimeError(f"Run {name} failed: {report['error'] or report['problems']}")
    return report


def quality(cluster: Cluster, name: str, federation: Federation, method: str) -> tuple[float, str]:
    """The sites' mean accuracy, and the share of test decisions that a local run makes too."""
    local, accuracies, same = evenhand.train(federation, method=method), [], []
    for site, kit in cluster.sites.items():
        own, rows = evenhand.load(kit.runs / name), pl.read_csv(federation.sites[site].test)
        accuracies.append(own.results["sites"][site]["accuracy"])
        same.append(own.model().predict(rows) == local.model(site).predict(rows))
    return float(np.mean(accuracies)), f"{np.concatenate(same).mean():.2%}"


def _rounds(folder: Path, sites: int) -> Iterator[list[object]]:
    federation = adult(folder / "data", sites)
    with Cluster(federation, folder / "kits") as cluster:
        cluster.start_all()
        for method in METHODS:
            yield [sites, f"`{method}`", *_costs(cluster, method, federation, method)]
        with cluster.operator.federation_file.open("a") as file:
            file.write(f"\n[privacy]\nepsilon = {EPSILON}\n")
        private = federation.model_copy(update={"privacy": Privacy(epsilon=EPSILON)})
        yield [sites, f"`fhn`, ε = {EPSILON:g}", *_costs(cluster, "private", private, "fhn")]


def _costs(cluster: Cluster, name: str, federation: Federation, method: str) -> list[object]:
    with Operator(cluster.operator) as operator:
        while not all(operator.status()["sites"].values()):
            cluster.check_alive()
            time.sleep(0.5)
        start = time.perf_counter()
        report = finished(operator, operator.train(name, method=method, quorum=len(cluster.sites)))
        seconds = time.perf_counter() - start
    ledger = next(iter(cluster.sites.values())).folder / LEDGER
    # The ledger has a line for each request that the site answered.
    own = [e for e in map(json.loads, ledger.read_text().splitlines()) if e.get("run") == name]
    sent = sum(entry["bytes"] for entry in own if entry["rounds_done"] == 2)
    return [
        *(report["seconds_per_round"], report["rounds"], len(own), f"{seconds:.0f}"),
        *(f"{sent / 1000:.1f}", f"{sum(entry['bytes'] for entry in own) / 1e6:.1f}"),
        *quality(cluster, name, federation, method),
    ]


def _demos(out: Path) -> Iterator[list[object]]:
    for method in ("fhn", "fairfed"):
        command = [*EVENHAND, "demo", "--method", method, "--out", out, "--force"]
        local, deployed = measure(command), measure([*command, "--deployed"])
        figures = local.seconds, deployed.seconds, deployed.cpu_seconds
        yield [f"`{method}`", *(f"{figure:.0f}" for figure in figures)]
