"""The run folder that a site writes for itself at the end of a run."""

import logging
from dataclasses import replace

from evenhand.deploy import wire
from evenhand.deploy.held_out_sum import cautions, read_bounds
from evenhand.deploy.run_summary import own_absence
from evenhand.deploy.site.acceptance import AcceptedRun
from evenhand.evidence.bounds import BoundResults, judge_bound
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
    # One site's rows cannot judge the federation's bounds.
    record = Record.of(start.manifest, plan, start.holdings, replace(trained, shared_bounds=()))
    record = _with_bounds(record, _bounds(run, trained, asked), is_private=plan.is_private)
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


def _bounds(
    run: AcceptedRun, trained: TrainedFederation, asked: wire.CloseRun
) -> dict[str, BoundResults]:
    """Under `epsilon` and after a join, the site knows more than the coordinator."""
    judged = read_bounds(asked.bounds)
    bounds = {}
    for own in trained.shared_bounds:
        name = own.definition
        if run.plan.is_private:
            bounds[name] = judge_bound(own, [])
        elif run.asked.joining:
            bounds[name] = replace(judge_bound(own, []), test_before_join=judged[name].test)
        else:
            bounds[name] = judged[name]
    return bounds


def _with_bounds(record: Record, bounds: dict[str, BoundResults], *, is_private: bool) -> Record:
    results = record.results
    federation = replace(results.federation, fairness=results.federation.fairness | bounds)
    warnings = (*results.warnings, *cautions(bounds, is_private=is_private))
    return replace(record, results=replace(results, federation=federation, warnings=warnings))
