"""evenhand report"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import wrote
from evenhand.cli.options import ForceFile, RunArgument
from evenhand.errors import EvenhandError


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    run: RunArgument,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Report on this site and name no other.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html", help="- is standard output. Default: the run's report.html."
        ),
    ] = None,
    force: ForceFile = False,
) -> None:
    """Write a run's report again, for all sites or for one."""
    import evenhand
    from evenhand.store.files import write_file
    from evenhand.store.folder import REPORT, RunFolder
    from evenhand.store.outputs import check_replaceable

    if out is not None:
        RunFolder(run).check_spared(out)
        check_replaceable(out, force)
    elif site is not None:
        raise EvenhandError("--site needs --out, so that the whole run's report stays as it is.")
    target = out or run / REPORT
    write_file(target, evenhand.load(run).report(site))
    wrote("Report", target)
