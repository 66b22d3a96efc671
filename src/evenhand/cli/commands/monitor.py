"""evenhand monitor"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.console import note, say, visible, warn, wrote
from evenhand.cli.options import (
    ColumnNames,
    DecimalMark,
    FailOnViolation,
    FailUnlessMet,
    ForceFiles,
    RunArgument,
    Sheet,
    TableArgument,
    TextEncoding,
    keys_as_options,
    parse_columns,
)

if TYPE_CHECKING:
    from evenhand.monitoring.results import Monitoring


def register(app: typer.Typer) -> None:
    app.command()(monitor)


def monitor(
    run: RunArgument,
    file: TableArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For monitor.json and monitor.html.")],
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model. One site needs no name.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Dates, taken by month, or periods such as 2026-Q1."),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="OTHER_RUN", help="Show whose decisions this run would change."),
    ] = None,
    min_psi: Annotated[
        float, typer.Option(metavar="PSI", help="The least shift that counts as drift.")
    ] = 0.025,
    columns: ColumnNames = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    decimal: DecimalMark = None,
    force: ForceFiles = False,
    fail_on_alarm: Annotated[
        bool,
        typer.Option("--fail-on-alarm", help="Exit with 1 if anything has drifted or worsened."),
    ] = False,
    fail_on_violation: FailOnViolation = False,
    fail_unless_met: FailUnlessMet = False,
) -> None:
    """Watch a site's model on new rows: drift, performance and fairness."""
    from evenhand.api.monitor import monitored
    from evenhand.config.names import counted
    from evenhand.store.files import unwinding_on_termination
    from evenhand.store.outputs import MONITOR_JSON, MONITOR_PAGE

    reading = {
        "columns": parse_columns(columns),
        "encoding": encoding,
        "sheet": sheet,
        "decimal": decimal,
    }
    with keys_as_options("columns"), unwinding_on_termination():
        results = monitored(run, file, out, site, by, against, min_psi, force, reading)
    warn(results.warnings)
    _show(results)
    wrote("Page", out / MONITOR_PAGE)
    wrote("Results", out / MONITOR_JSON)

    verdicts = [constraint.verdict for constraint in results.fairness.values()]
    failures = []
    if fail_on_alarm and results.alarms:
        failures.append(counted(len(results.alarms), "alarm"))
    if fail_on_violation and (violated := verdicts.count("violated")):
        failures.append(f"{counted(violated, 'constraint')} violated")
    elif fail_unless_met and (unmet := len(verdicts) - verdicts.count("met")):
        failures.append(f"{counted(unmet, 'constraint')} not shown to be met")
    if failures:
        note(f"Failed: {' and '.join(failures)}.")
        raise typer.Exit(1)


def _show(results: "Monitoring") -> None:
    from evenhand.report import monitor_wording as wording

    lines = [f"{results.site}: {wording.extent(results)}. {wording.headline(results)}"]
    if results.weight:
        lines.append(f"Rows are weighted by {results.weight}.")
    for alarm in results.alarms:
        when = wording.when(results, alarm)
        lines.append(f"Alarm: {wording.alarm_title(alarm)}{when and f' ({when})'}. {alarm.message}")
    for name, constraint in results.fairness.items():
        lines.append(f"{name}: {constraint.verdict}. {wording.constraint(results, name)}")
    if results.against:
        lines.append(wording.changes(results.against))
        for groups in results.against.groups.values():
            lines += [f"  {name}: {wording.directions(one)}" for name, one in groups.items()]
    lines += [f"Not judged: {text}" for text in results.unjudged]
    for line in lines:
        say(visible(line))
