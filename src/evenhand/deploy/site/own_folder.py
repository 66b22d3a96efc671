"""The run folder that a site writes for itself at the end of a run."""

import logging

from evenhand.deploy import wire
from evenhand.deploy.run_summary import own_absence
from evenhand.deploy.site.acceptance import AcceptedRun
from evenhand.federation.trained import TrainedFederation
from evenhand.runs.record import Record
from evenhand.runs.retraining import StartingPoint

log = logging.getLogger(__name__)


def write_own_folder(
    run: AcceptedRun,
    start: StartingPoint,
    trained: TrainedFederation,
    asked: wire.CloseRun,
    **facts: object,
) -> None:
    """`facts` go into the manifest, under `deployment`."""
    site, plan = run.kit.site, run.plan
    record = Record.of(start.manifest, plan, start.holdings, trained)
    absence = [own_absence(asked.missed, asked.rounds_done)] if asked.missed else []
    for warning in (*run.warnings, *absence):
        record = record.with_site_warning(site, warning)
    for warning in record.results.sites[site].warnings:
        log.warning("%s", warning)
    options = f"--run {run.name} --method {plan.method} --seed {plan.seed}"
    if run.from_run is not None:
        options += f" --from {run.from_run}"
    deployment = {"identity": run.identity, "cohort": run.asked.cohort, "floor": run.floor}
    record = record.noting(
        command=f"evenhand deploy train OPERATOR_KIT {options}", deployment=deployment | facts
    )
    with run.folder.writing():
        record.write(run.folder)
