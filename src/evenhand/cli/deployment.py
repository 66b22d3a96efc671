"""A deployment on the terminal."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich import box
from rich.table import Table

from evenhand.cli.console import note, out, say, visible, warn
from evenhand.cli.progress import progress_bar
from evenhand.config.names import listed
from evenhand.deploy.kits.kit import open_kit
from evenhand.deploy.run_summary import site_notes
from evenhand.errors import EvenhandError

if TYPE_CHECKING:
    from evenhand.deploy.operator import Operator

# Even a site that is connected is awaited for a moment, at the start of a run.
_POLLS_BEFORE_NOTE = 3


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


def log_to_terminal() -> None:
    handler = _Terminal()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("evenhand")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def operator_of(kit: Path, **patience: float) -> "Operator":
    from evenhand.deploy.operator import Operator

    opened = open_kit(kit, "operator")
    warn(filter(None, [opened.certificate_warning()]))
    return Operator(opened, **patience)


def follow(operator: "Operator", run: str, newcomer: str | None = None) -> None:
    """Shows a run's progress and then its report. Exits with 1 if a site is left with no model."""
    awaited: list[str] = []
    polls = 0

    def on_progress(now: dict[str, Any]) -> None:
        nonlocal awaited, polls
        awaited, polls = now["awaited"], polls + 1 if now["awaited"] == awaited else 0
        if awaited and polls == _POLLS_BEFORE_NOTE:
            note(f"Waiting for {listed(awaited)}.")
        if now["run"]["rounds"] and now["run"]["state"] == "running":
            advance(now["run"]["rounds_done"], now["run"]["rounds"])

    try:
        with progress_bar("Joining" if newcomer else "Training") as advance:
            report = operator.follow(run, on_progress)
    except KeyboardInterrupt:
        note(f"Run {run} goes on. See `deploy status`, or end it with `deploy stop --run-only`.")
        raise
    if report["error"]:
        can_resume = report["state"] == "stopped" and report["rounds"]
        fix = f" Continue with `deploy train --run {run} --resume`." if can_resume else ""
        raise EvenhandError(report["error"] + fix)
    if newcomer and newcomer not in report["joined"]:
        raise EvenhandError("The coordinator restarted during the join. Ask for it again.")
    _show_run(report)
    say(f"A site's model and full report are in its own kit, under runs/{run}.")
    if not newcomer and set(report["cohort"]) - report["shared"].keys():
        raise typer.Exit(1)


def show_status(status: dict[str, Any]) -> None:
    table = Table("Site", "Connection", box=box.SIMPLE_HEAD)
    for site, version in status["sites"].items():
        table.add_row(visible(site), f"Evenhand {visible(version)}" if version else "not connected")
    out.print(table)
    for progress in status["runs"]:
        _show_run(progress["run"])
        if progress["awaited"]:
            say(f"Waiting for {listed(progress['awaited'])}.")
        if progress["run"]["error"]:
            say(progress["run"]["error"])


def _show_run(report: dict[str, Any]) -> None:
    rounds = f"{report['rounds_done']:,}/{report['rounds']:,}" if report["rounds"] else "0"
    say(
        f"Run {report['name']} is {report['state']}: {report['plan']['method']}, {rounds} rounds, "
        f"quorum {report['patience']['quorum']} of {len(report['cohort'])}."
    )
    sites = report["cohort"] + report["joined"]
    if report["shared"]:
        table = Table("Site", "Model", "Accuracy", "Verdict", box=box.SIMPLE_HEAD)
        for site in sites:
            shared = report["shared"].get(site, {})
            accuracy = shared.get("accuracy")
            table.add_row(
                visible(site),
                "written" if site in report["shared"] else "none",
                "not shared" if accuracy is None else f"{accuracy:.3f}",
                shared.get("verdict", "not shared"),
            )
        out.print(table)
    warn(f"{site}: {text}" for site in sites for text in site_notes(report, site))
