"""Shows a deployment on the terminal: its log, its progress and its runs."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich import box
from rich.table import Table

from evenhand.cli.console import note, out, say, visible, warn
from evenhand.cli.progress import progress_bar
from evenhand.config.names import counted, listed, quoted
from evenhand.deploy.kits.kit import Kit, open_kit
from evenhand.deploy.orders import RunProgress, Status
from evenhand.deploy.run_report import RunReport, sites_without_model
from evenhand.deploy.run_summary import warnings_of
from evenhand.deploy.site.ledger import LEDGER, verified_chain
from evenhand.deploy.wire import REFUSALS
from evenhand.errors import EvenhandError
from evenhand.runtime.progress import Progress

if TYPE_CHECKING:
    from evenhand.deploy.operator import Operator

# Even a site that is connected is awaited for a moment, at the start of a run.
_POLLS_BEFORE_NOTE = 3


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


def log_to_terminal() -> None:
    handler = _TerminalHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("evenhand")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def operator_of(kit_folder: Path, **patience: float) -> "Operator":
    from evenhand.deploy.operator import Operator

    kit = open_kit(kit_folder, "operator")
    if warning := kit.certificate_warning():
        warn([warning])
    return Operator(kit, **patience)


def follow(operator: "Operator", run: str, newcomer: str | None = None) -> None:
    """Shows a run's progress and then its report. Exits with 1 if a site is left with no model."""
    try:
        with progress_bar("Joining" if newcomer else "Training") as advance:
            report = operator.follow(run, _ProgressDisplay(advance).show)
    except KeyboardInterrupt:
        note(f"Run {run} goes on. See `deploy status`, or end it with `deploy stop --run-only`.")
        raise
    if report["error"]:
        # Before the first round a new run does as well, unless it would need approval again.
        is_worth_resuming = report["rounds"] or REFUSALS["approval"] in report["error"]
        can_resume = report["state"] == "stopped" and is_worth_resuming
        fix = f" Continue with `deploy train --run {run} --resume`." if can_resume else ""
        raise EvenhandError(report["error"] + fix)
    if newcomer and newcomer not in report["joined"]:
        raise EvenhandError("The coordinator restarted during the join. Ask for it again.")
    _show_run(report)
    say(f"A site's model and full report are in its own kit, under runs/{run}.")
    say(f"What the sites share is in the coordinator's kit, in runs/{run}/report.html.")
    if not newcomer and sites_without_model(report):
        raise typer.Exit(1)


class _ProgressDisplay:
    """Moves the progress bar, and says once whom the run is waiting for."""

    def __init__(self, advance: Progress) -> None:
        self._advance = advance
        self._waiting: list[str] = []
        self._polls_unchanged = 0

    def show(self, progress: RunProgress) -> None:
        if (waiting := _waiting_for(progress)) == self._waiting:
            self._polls_unchanged += 1
        else:
            self._waiting = waiting
            self._polls_unchanged = 0
        if self._polls_unchanged == _POLLS_BEFORE_NOTE:
            for line in waiting:
                note(line)
        report = progress["run"]
        if report["rounds"] and report["state"] == "running":
            self._advance(report["rounds_done"], report["rounds"])


def _waiting_for(progress: RunProgress) -> list[str]:
    reasons = progress["reasons"]
    silent = [site for site in progress["awaited"] if site not in reasons]
    lines = [f"Waiting for {listed(silent)}."] if silent else []
    return lines + [f"Waiting for {quoted(site)}, which {why}." for site, why in reasons.items()]


def show_ledger(kit: Kit) -> None:
    """Raises if its chain of hashes is broken."""
    if not (path := kit.folder / LEDGER).exists():
        return
    chain = verified_chain(path)
    if chain.torn:
        warn([f"{path} has lines that are no entry, as a crash leaves them: {listed(chain.torn)}."])
    if chain.head:
        earlier = f" The first {chain.unchained:,} have no hashes." if chain.unchained else ""
        say(f"The ledger's chain holds over {counted(chain.entries, 'line')}.{earlier}")
        say(f"The SHA-256 of the last is {chain.head}.")


def show_budget(kit: Kit) -> None:
    # Imported only now, since the operator's commands do not need the engine.
    from evenhand.deploy.kits.consent import read_consent
    from evenhand.deploy.site.privacy_budget import spent_in_all

    (spent, _), most = spent_in_all(kit.folder), read_consent(kit.folder).total_epsilon
    if spent or most:
        of_limit = f", of the {most:g} that the site allows" if most else ""
        say(f"Private runs have spent epsilon {spent:g}{of_limit}.")


def show_terms(kit: Kit) -> None:
    """What a site's files commit it to, where that is more than a plain run."""
    from evenhand.deploy.kits.consent import read_consent
    from evenhand.deploy.site.bound_consent import in_words
    from evenhand.deploy.site.readiness import own_federation

    federation = own_federation(kit)
    if federation.classes:
        say(visible(f"Classes: {', '.join(map(str, federation.classes))}."))
    if agreed := in_words(federation.federation_fairness, read_consent(kit.folder)):
        say(agreed)


def show_status(status: Status) -> None:
    connections = {
        site: f"Evenhand {version}" if version else "not connected"
        for site, version in status["sites"].items()
    }
    connections |= dict.fromkeys(status["unlisted"], "connected, but not in the operator's file")
    connections |= dict.fromkeys(status["barred"], "barred")
    table = Table("Site", "Connection", box=box.SIMPLE_HEAD)
    for site, connection in connections.items():
        table.add_row(visible(site), visible(connection))
    out.print(table)
    for progress in status["runs"]:
        _show_run(progress["run"])
        for line in _waiting_for(progress):
            say(line)
        if progress["run"]["error"]:
            say(progress["run"]["error"])


def _show_run(report: RunReport) -> None:
    rounds = f"{report['rounds_done']:,}/{report['rounds']:,}" if report["rounds"] else "0"
    extent = "each site by itself" if report.get("alone") else f"{rounds} rounds"
    say(
        f"Run {report['name']} is {report['state']}: {report['plan']['method']}, {extent}, "
        f"quorum {report['patience']['quorum']} of {len(report['cohort'])}."
    )
    if report["shared"]:
        out.print(_shared_results_table(report))
    for name, bound in report.get("bounds", {}).items():
        say(_bound_in_words(name, bound))
    warn(warnings_of(report))


def _bound_in_words(name: str, bound: dict[str, Any]) -> str:
    """`bound` is a `BoundResults` as it is stored."""
    subject = f"The federation's {name} = {bound['tolerance']:g}"
    if bound["test"] is None:
        return f"{subject} has no verdict."
    on_training = "" if bound["train"] is None else f", and {bound['train']:.3f} on training rows"
    return (
        f"{subject} is {bound['verdict']}: {bound['test']:.3f} ({bound['low']:.3f} to "
        f"{bound['high']:.3f}) on all sites' held-out rows{on_training}."
    )


def _shared_results_table(report: RunReport) -> Table:
    """The consortium's page has the rest."""
    classes = [visible(str(name)) for name in report["plan"].get("classes", ())]
    has_classes = any("by_class" in shared for shared in report["shared"].values())
    headings = ["Accuracy", *(["Class"] if has_classes else []), "AUC", "Recall"]
    table = Table("Site", "Model", *headings, "Verdict", box=box.SIMPLE_HEAD)
    for site in report["cohort"] + report["joined"]:
        shared = report["shared"].get(site, {})
        constraints = (shared.get("fairness") or {}).values()
        verdicts = "\n".join(each["verdict"] for each in constraints if each.get("verdict"))
        table.add_row(
            visible(site),
            "written" if site in report["shared"] else "none",
            _shared_figure(shared, "accuracy"),
            *(["\n".join(classes) if "by_class" in shared else ""] if has_classes else []),
            _shared_figure(shared, "auc"),
            _shared_figure(shared, "recall"),
            verdicts or shared.get("verdict") or "not shared",
        )
    return table


def _shared_figure(shared: dict[str, Any], name: str) -> str:
    """`shared` is a `Disclosure` as it was sent, since that class would have to wait for SciPy."""
    if by_class := [each for each in shared.get("by_class", ()) if name in each]:
        return "\n".join(_shared_figure({"figures": each}, name) for each in by_class)
    figures = shared.get("figures", {})
    value = figures[name]["value"] if figures.get(name) else shared.get(name)
    if value is not None:
        return f"{value:.3f}"
    return "withheld" if name in figures else "not shared"
