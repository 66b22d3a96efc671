"""evenhand deploy"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.commands.deploy import keys, members
from evenhand.cli.commands.deploy.members import OperatorKit, SiteKit
from evenhand.cli.console import note, say, visible, warn
from evenhand.cli.options import Method
from evenhand.errors import EvenhandError

group = typer.Typer(
    help="Run a federation across machines. Start with `provision`.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
keys.register(group)

# Longer suits slower sites, and holds up a round for longer when one stalls.
_TIMEOUT_SECONDS = 120.0
# Time for someone to restart a site that the run needs.
_WAIT_SECONDS = 600.0
# About four months. It keeps out infinity, and waits that are too long for the system's timers.
_LONGEST_SECONDS = 1e7

EndWithInput = Annotated[bool, typer.Option("--end-with-input", hidden=True)]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", min=0.1, max=_LONGEST_SECONDS, help="How long a site has for one answer."
    ),
]
Wait = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        min=1,
        max=_LONGEST_SECONDS,
        help="How long to wait for a site that the run cannot do without.",
    ),
]


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="deploy")


@group.command()
def check(kit: SiteKit) -> None:
    """Check a site's settings, data, certificate and ledger, without connecting."""
    from evenhand.cli.deployment import show_budget, show_ledger, show_terms
    from evenhand.deploy.kits.kit import open_kit
    from evenhand.deploy.site import readiness
    from evenhand.evidence.outlook import outlook

    opened = open_kit(kit, "site")
    expiry_warning = opened.certificate_warning()
    holdings = readiness.check(opened)
    (site,) = holdings.sites
    warnings = [*holdings.warnings, *site.warnings]
    if expiry_warning:
        warnings.append(expiry_warning)
    warn(warnings)
    show_ledger(opened)
    show_budget(opened)
    show_terms(opened)
    ahead = outlook([site])
    for line in ahead.lines:
        say(visible(line))
    warn(ahead.warnings)
    constraints = ", ".join(f"{name} = {value}" for name, value in site.settings.fairness.items())
    say(
        f"{site.name} is ready: {len(site.train.source):,} training rows, "
        f"{len(site.test.source):,} held out. Fairness: {constraints or 'no constraint'}."
    )


@group.command()
def coordinator(
    kit: Annotated[Path, typer.Argument(metavar="KIT", help="The coordinator's kit.")],
    end_with_input: EndWithInput = False,
) -> None:
    """Run the coordinator until it is stopped. It resumes an interrupted run."""
    from evenhand.cli.deployment import log_to_terminal
    from evenhand.deploy import services
    from evenhand.deploy.kits.kit import open_kit

    log_to_terminal()
    services.serve_coordinator(open_kit(kit, "coordinator"), end_with_input)


@group.command()
def site(kit: SiteKit, end_with_input: EndWithInput = False) -> None:
    """Check a site, then connect it and take part in runs until it is stopped."""
    from evenhand.cli.deployment import log_to_terminal
    from evenhand.deploy import services
    from evenhand.deploy.kits.kit import open_kit

    log_to_terminal()
    services.serve_site(open_kit(kit, "site"), end_with_input)


@group.command()
def train(
    kit: OperatorKit,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run's name. Default: run-1, run-2, ...")
    ] = None,
    method: Method = None,
    seed: Annotated[int | None, typer.Option(help="The seed. Default: 0.")] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="SITE", help="Leave this site out of the run.")
    ] = None,
    quorum: Annotated[
        int | None,
        typer.Option(min=1, help="The fewest sites that can carry a round. Default: a majority."),
    ] = None,
    timeout: Timeout = _TIMEOUT_SECONDS,
    wait: Wait = _WAIT_SECONDS,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run, by default the latest.")
    ] = False,
    from_run: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="Retrain from it, and change few decisions."),
    ] = None,
) -> None:
    """Train the sites. Each writes its own model and report, in its own kit."""
    from evenhand.cli.deployment import follow, operator_of

    if resume and (method or without or from_run or seed is not None):
        raise EvenhandError(
            "--resume keeps the run's --method, --seed, --from and sites. Leave them out."
        )
    with operator_of(kit, timeout=timeout, wait=wait) as operator:
        if resume:
            name = operator.resume(run, quorum=quorum)
        else:
            name = operator.train(
                run,
                method=method,
                seed=seed or 0,
                without=without or (),
                quorum=quorum,
                from_run=from_run,
            )
        follow(operator, name)


@group.command()
def status(
    kit: OperatorKit,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show which sites are connected, and how each run stands."""
    import json

    from evenhand.cli.deployment import operator_of, show_status

    with operator_of(kit) as operator:
        answer = operator.status()
    if as_json:
        print(json.dumps(answer, indent=1))
    else:
        show_status(answer)


@group.command()
def join(
    kit: OperatorKit,
    site: Annotated[str, typer.Option(metavar="NAME", help="The new site.")],
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="A finished run. Default: the latest.")
    ] = None,
    timeout: Timeout = _TIMEOUT_SECONDS,
    wait: Wait = _WAIT_SECONDS,
) -> None:
    """Give a new site a model. The other sites are not asked, and their models do not change."""
    from evenhand.cli.deployment import follow, operator_of

    with operator_of(kit, timeout=timeout, wait=wait) as operator:
        follow(operator, operator.join(run, site), newcomer=site)


@group.command()
def stop(
    kit: Annotated[Path, typer.Argument(metavar="KIT", help="Any participant's kit.")],
    run_only: Annotated[
        bool, typer.Option("--run-only", help="Stop the current run, and no process.")
    ] = False,
) -> None:
    """Stop the process that runs from a kit. With the operator's kit, stop every process."""
    if run_only:
        _stop_run(kit)
        return

    from evenhand.deploy import services
    from evenhand.deploy.kits.kit import open_kit

    opened = open_kit(kit, "operator", "coordinator", "site")
    if opened.role == "operator":
        _stop_every_process(kit)
    elif services.stop(opened):
        say("Stopped.")
    else:
        say(f"Nothing runs from {kit} on this machine.")


def _stop_run(operator_kit: Path) -> None:
    from evenhand.cli.deployment import operator_of

    with operator_of(operator_kit) as operator:
        run = operator.cancel()
    say(f"Stopping {run}. `deploy train --resume` continues it." if run else "No run is on.")


def _stop_every_process(operator_kit: Path) -> None:
    from evenhand.cli.deployment import operator_of

    with operator_of(operator_kit) as operator:
        unreached = operator.stop_all()
    for name in unreached:
        note(f"Warning: site {name} did not answer, so it may still be running.")
    say("Stopped.")


members.register(group)
