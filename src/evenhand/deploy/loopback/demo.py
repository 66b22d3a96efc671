"""Trains a federation as a deployment on loopback, and gathers the sites' folders into one run."""

import tempfile
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from evenhand.api.run import Run, load
from evenhand.config import Federation, load_federation
from evenhand.config.names import listed
from evenhand.deploy.loopback.cluster import Cluster
from evenhand.deploy.operator import Operator
from evenhand.deploy.site.ledger import LEDGER
from evenhand.errors import EvenhandError
from evenhand.runs.record import Record
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, RunFolder


def run_deployed(
    federation_file: Path,
    out: Path,
    *,
    method: str | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    federation = load_federation(federation_file)
    plan = federation.plan(method, seed)
    folder = RunFolder(out)

    def on_progress(now: dict[str, Any]) -> None:
        cluster.check_alive()
        if progress is not None and now["run"]["rounds"]:
            progress(now["run"]["rounds_done"], now["run"]["rounds"])

    with (
        tempfile.TemporaryDirectory(prefix="evenhand-") as scratch,
        Cluster(
            federation.model_copy(update={"method": plan.method}), Path(scratch, "kits")
        ) as cluster,
        Operator(cluster.operator, wait=120.0) as operator,
    ):
        cluster.start_all()
        name = operator.train(seed=seed, quorum=len(cluster.sites))
        report = operator.follow(name, on_progress)
        if report["error"]:
            raise EvenhandError(report["error"])
        if missing := cluster.sites.keys() - report["shared"].keys():
            raise EvenhandError(f"No model was written at {listed(sorted(missing))}.")
        _gather(cluster, name, federation, folder)
    return load(out)


def _gather(cluster: Cluster, name: str, federation: Federation, folder: RunFolder) -> None:
    """Copies from each site's disk, which a real coordinator cannot do."""
    kits = [kit for _, kit in sorted(cluster.sites.items())]
    record = reduce(Record.merged, (load(kit.runs / name)._record for kit in kits))
    plan = record.manifest["plan"]
    options = f"--out RUN --method {plan['method']} --seed {plan['seed']}"
    record = record.noting(
        settings=federation.to_json(),
        command=f"evenhand demo --deployed {options}",
    )
    checkpoint, _ = read_checkpoint(RunFolder(cluster.coordinator.runs / name), CHECKPOINT)
    ledgers = {
        f"ledgers/{kit.address.removeprefix('site-')}/{LEDGER}": (kit.folder / LEDGER).read_bytes()
        for kit in kits
    }
    with folder.writing():
        record.write(folder, checkpoint, ledgers)
