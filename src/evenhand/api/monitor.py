"""`evenhand.monitor`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FilePath, ReadingKeys, TableSource
from evenhand.errors import EvenhandError
from evenhand.evidence.codec import to_json
from evenhand.monitoring.against import OtherRun
from evenhand.monitoring.build_results import monitor_table
from evenhand.monitoring.results import Monitoring
from evenhand.monitoring.rows import Source
from evenhand.monitoring.subject import Subject
from evenhand.runs.finished import FinishedRun
from evenhand.runtime.float_errors import default_float_errors
from evenhand.store.files import write_file
from evenhand.store.outputs import MONITOR_JSON, MONITOR_PAGE, check_monitor_folder


def monitor(
    run: FilePath | Run,
    data: TableSource,
    out: FilePath | None = None,
    *,
    site: str | None = None,
    by: str | None = None,
    against: FilePath | Run | None = None,
    min_psi: float = 0.025,
    force: bool = False,
    **reading: Unpack[ReadingKeys],
) -> dict[str, Any]:
    """Judges a site's model on new rows, period by period: drift, performance and fairness.

    Args:
        run: A run, or its folder.
        data: All the rows since the model came into use. The label may be blank or absent.
        out: A folder to write monitor.json and monitor.html in.
        site: Whose model. A run of one site needs no name.
        by: The column of dates or periods. Without it, the table is one period.
        against: Another run, to count the decisions that it would change.
        min_psi: The least population stability index that counts as drift.
        force: Replace the two files in `out` even if they are no earlier output.
        **reading: Replace the site's `columns`, `missing`, `encoding`, `sheet`, `decimal`,
            `rename`, `scale` or `recode`.

    Returns:
        The content of monitor.json.
    """
    return to_json(monitored(run, data, out, site, by, against, min_psi, force, reading))


@default_float_errors()
def monitored(
    run: FilePath | Run,
    data: TableSource,
    out: FilePath | None,
    site: str | None,
    by: str | None,
    against: FilePath | Run | None,
    min_psi: float,
    force: bool,
    reading: Mapping[str, object],
) -> Monitoring:
    """`monitor` with its typed results, for the command."""
    if not (isinstance(min_psi, int | float) and 0 <= min_psi < math.inf):
        raise EvenhandError(f"--min-psi is {min_psi!r}. Give a number from 0 up, such as 0.1.")
    subject = _subject(finished_run(run), site)
    other = None if against is None else _other_run(finished_run(against), subject.model.name)
    if out is not None:
        check_monitor_folder(Path(out), force)
    results = monitor_table(subject, Source(data, reading), by, float(min_psi), other)
    if out is not None:
        # Imported only now, so that a caller who wants no page does not wait for its libraries.
        from evenhand.report.html import render_monitoring

        write_file(Path(out, MONITOR_PAGE), render_monitoring(results))
        write_file(Path(out, MONITOR_JSON), json.dumps(to_json(results), indent=2) + "\n")
    return results


def _subject(run: FinishedRun, site: str | None) -> Subject:
    model = run.site_model(site)
    return Subject(
        model,
        results=run.results.sites[model.name],
        details=run.details.sites[model.name],
        reference=run.models.references.get(model.name),
        label=run.federation.label,
        positive=run.federation.positive or (),
        site_column=run.federation.site_column,
        joined=model.name in run.manifest["joined"],
        # A deployed site may have had a higher floor than the run's.
        floor=max(run.plan.privacy.floor, run.manifest.get("deployment", {}).get("floor", 1)),
    )


def _other_run(run: FinishedRun, site: str) -> OtherRun:
    model = run.site_model(None if len(run.sites) == 1 else site)
    return OtherRun(None if run.path is None else str(run.path), model)
