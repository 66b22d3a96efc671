"""evenhand frontier"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say
from evenhand.cli.options import FederationArgument, ForceFiles, Method, ShownSites


def register(app: typer.Typer) -> None:
    app.command()(frontier)


def frontier(
    federation: FederationArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the CSV and chart.")],
    tolerance: Annotated[
        list[float] | None,
        typer.Option(
            metavar="T",
            help="A tolerance to try; repeat it. Default: 0.005 to 0.2. "
            "For selection_ratio the floor is 1 - T.",
        ),
    ] = None,
    method: Method = None,
    seed: Annotated[
        int,
        typer.Option(
            metavar="N", help="The seed that you will train with. Its test rows stay unseen."
        ),
    ] = 0,
    repeats: Annotated[int, typer.Option(metavar="N", help="How many validation splits.")] = 3,
    site: ShownSites = None,
    force: ForceFiles = False,
) -> None:
    """Show what each tolerance costs each site in accuracy."""
    import evenhand
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.study_tables import show

    with progress_bar("Sweeping", unit="runs") as advance:
        result = evenhand.frontier(
            federation,
            out,
            tolerances=tolerance,
            method=method,
            seed=seed,
            repeats=repeats,
            sites=site,
            force=force,
            progress=advance,
        )
    show(result.tables())
    say(f"CSV and chart: {out}")
