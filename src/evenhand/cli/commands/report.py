"""evenhand report"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say
from evenhand.cli.options import RunArgument
from evenhand.errors import EvenhandError


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    run: RunArgument,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Report on this site and name no other.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Default: the run's report.html.")
    ] = None,
) -> None:
    """Write a run's report again, for all sites or for one."""
    from evenhand.api.run import load
    from evenhand.store.files import write_file
    from evenhand.store.folder import REPORT, RunFolder

    if out is not None:
        RunFolder(run).check_spared(out)
    elif site is not None:
        raise EvenhandError("--site needs --out, so that the whole run's report stays as it is.")
    target = out or run / REPORT
    write_file(target, load(run).report(site))
    say(f"Report: {target}")
