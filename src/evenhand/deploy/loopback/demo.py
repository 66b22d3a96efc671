"""Trains a federation as a deployment on loopback, and gathers the sites' folders into one run."""

import tempfile
from functools import reduce
from pathlib import Path

from evenhand.api.run import Run, load
from evenhand.config import Federation, load_federation
from evenhand.config.names import listed
from evenhand.deploy.loopback.cluster import Cluster
from evenhand.deploy.operator import Operator
from evenhand.deploy.orders import RunProgress
from evenhand.deploy.run_report import sites_without_model
from evenhand.deploy.site.ledger import LEDGER
from evenhand.errors import EvenhandError
from evenhand.runs.record import Record
from evenhand.runs.stored import StoredRun
from evenhand.runtime.progress import Progress
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, LEDGERS, RunFolder

# For the sites to start. Shorter than a real deployment's, since they are on this machine.
_WAIT_SECONDS = 120.0


def run_deployed(
    federation_file: Path,
    out: Path,
    *,
    method: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Run:
    """Like `evenhand.train`, with a process for each participant."""
    federation = load_federation(federation_file)
    with_method = federation.model_copy(update={"method": federation.plan(method, seed).method})
    with (
        tempfile.TemporaryDirectory(prefix="evenhand-") as scratch,
        Cluster(with_method, Path(scratch, "kits")) as cluster,
    ):
        cluster.start_all()
        run_name = _train(cluster, seed, progress)
        _gather(cluster, run_name, federation, RunFolder(out))
    return load(out)


def _train(cluster: Cluster, seed: int, on_round: Progress | None) -> str:
    """Returns the run's name once every site has its model."""

    def on_progress(progress: RunProgress) -> None:
        cluster.check_alive()
        if on_round is not None and progress["run"]["rounds"]:
            on_round(progress["run"]["rounds_done"], progress["run"]["rounds"])

    with Operator(cluster.operator, wait=_WAIT_SECONDS) as operator:
        run_name = operator.train(seed=seed, quorum=len(cluster.sites))
        report = operator.follow(run_name, on_progress)
    if report["error"]:
        raise EvenhandError(report["error"])
    if missing := sites_without_model(report):
        raise EvenhandError(f"No model was written at {listed(missing)}.")
    return run_name


def _gather(cluster: Cluster, run_name: str, federation: Federation, folder: RunFolder) -> None:
    """Copies from each site's disk, which a real coordinator cannot do."""
    kits = [cluster.sites[site] for site in sorted(cluster.sites)]
    site_runs = [StoredRun(kit.runs / run_name) for kit in kits]
    plan = site_runs[0].plan
    record = reduce(Record.merged, (site_run.record for site_run in site_runs)).noting(
        settings=federation.to_json(),
        command=f"evenhand demo --deployed --out RUN --method {plan.method} --seed {plan.seed}",
    )
    checkpoint, _ = read_checkpoint(RunFolder(cluster.coordinator.runs / run_name), CHECKPOINT)
    ledgers = {}
    for kit in kits:
        site_folder = kit.address.removeprefix("site-")
        ledgers[f"{LEDGERS}/{site_folder}/{LEDGER}"] = (kit.folder / LEDGER).read_bytes()
    with folder.writing():
        record.write(folder, checkpoint, ledgers)
