"""evenhand deploy: the commands with which a site approves or leaves, and an operator bars."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.cli.console import say, visible, warn
from evenhand.errors import EvenhandError

if TYPE_CHECKING:
    from evenhand.deploy.site.approvals import Proposal

SiteKit = Annotated[Path, typer.Argument(metavar="KIT", help="The site's kit.")]
OperatorKit = Annotated[Path, typer.Argument(metavar="KIT", help="The operator's kit.")]
SiteName = Annotated[str, typer.Option(metavar="NAME", help="The site.")]


def register(group: typer.Typer) -> None:
    for command in (approve, withdraw, bar, unbar):
        group.command()(command)


def approve(
    kit: SiteKit,
    code: Annotated[
        str | None, typer.Option(help="The code that was shown with the run. It approves that run.")
    ] = None,
    decline: Annotated[
        bool, typer.Option("--decline", help="With --code: refuse the run.")
    ] = False,
) -> None:
    """Show the run that waits for this site's approval, or decide on it."""
    from evenhand.deploy.kits.consent import read_consent
    from evenhand.deploy.kits.kit import open_kit
    from evenhand.deploy.site import approvals

    opened = open_kit(kit, "site")
    if code is not None:
        run = approvals.decide(opened, code, approved=not decline).asked["run"]
        say(f"Run {run} is {'declined' if decline else 'approved'}.")
    elif decline:
        raise EvenhandError("--decline needs the run's --code. Leave both out to see it.")
    elif not read_consent(opened.folder).approve:
        say("This site takes part without approval. Set `approve = true` in its consent.toml.")
    elif (proposal := approvals.latest_proposal(opened)) is None:
        say("No run waits for approval.")
    else:
        _show(proposal)
        if approvals.is_declined(opened, proposal):
            say("It has been declined.")
        say(f"To approve it: evenhand deploy approve {kit} --code {proposal.code}")
        say("To refuse it, add --decline.")


def _show(proposal: "Proposal") -> None:
    from evenhand.config.plan import Plan
    from evenhand.deploy.site.bound_consent import CONSEQUENCE, as_written

    asked = proposal.asked
    plan = Plan.model_validate(asked["plan"])
    epsilon = (
        f"{plan.privacy.epsilon:g}"
        if plan.is_private
        else "none, so it is not differentially private"
    )
    bounds = f"{as_written(plan.federation_fairness)}, among all sites' people. {CONSEQUENCE}"
    facts = {
        "Run": asked["run"]
        + (", finished, which this site is to join" if asked["joining"] else ""),
        "Retrains": asked["from_run"],
        "Method": plan.method,
        "Epsilon": epsilon,
        "Label": asked["label"],
        "Classes": ", ".join(map(repr, plan.classes)) or None,
        "Bound": bounds if plan.federation_fairness else None,
        "Sites": ", ".join(map(repr, asked["cohort"])),
        "Terms": json.dumps(asked["terms"], ensure_ascii=False),
        "Settings": json.dumps(
            plan.model_dump(mode="json", exclude_defaults=True), ensure_ascii=False
        ),
    }
    for name, value in facts.items():
        if value is not None:
            say(f"{name + ':':<10}{visible(value)}")


def withdraw(
    kit: SiteKit,
    release_totals: Annotated[
        bool,
        typer.Option(
            "--release-totals",
            help="Let later runs show the coordinator this site's totals in earlier ones.",
        ),
    ] = False,
) -> None:
    """Take a site out of every run, and sign a statement for the operator. It reads no data."""
    from evenhand.deploy import withdrawal
    from evenhand.deploy.kits.kit import open_kit

    opened = open_kit(kit, "site")
    opened.certificate_warning()  # Nobody would take the word of one that has expired.
    file = kit / withdrawal.withdraw(opened, releases_totals=release_totals).name
    say(f"{opened.site} has withdrawn, and {_of_totals(release_totals)}.")
    say(f"Send {file} to the operator. The site refuses every run while that file is there.")


def bar(
    kit: OperatorKit,
    site: SiteName,
    withdrawal: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The site's statement, from `withdraw`.")
    ] = None,
) -> None:
    """Cut a site's connection, and refuse it from now on."""
    from evenhand.cli.deployment import operator_of
    from evenhand.deploy.withdrawal import read_withdrawal

    statement = read_withdrawal(withdrawal) if withdrawal else None
    with operator_of(kit) as operator:
        before = operator.bar(site, statement)
        is_known = operator.lists(site) or before["was_connected"] or before["was_barred"]
    if not (is_known or statement):
        warn([f"No site {site!r} is listed or connected. If the name is wrong, `unbar` it."])
    say(
        f"{site} is barred"
        + (f", and {_of_totals(statement.releases_totals)}." if statement else ".")
    )


def unbar(
    kit: OperatorKit,
    site: SiteName,
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The site's new certificate. Older ones stay refused."),
    ] = None,
) -> None:
    """Let a barred site back in."""
    from evenhand.cli.deployment import operator_of

    with operator_of(kit) as operator:
        before = operator.unbar(site, certificate)
    if certificate:
        say(f"{site} may connect, with that certificate or a later one.")
    elif before["was_barred"]:
        say(f"{site} may connect again.")
    else:
        raise EvenhandError(f"No site {site!r} is barred. `evenhand deploy status` lists who is.")


def _of_totals(is_released: bool) -> str:
    return "releases its past totals" if is_released else "does not release its past totals"
