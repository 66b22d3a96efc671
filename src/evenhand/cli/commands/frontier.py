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
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the page, CSV files and charts.")
    ],
    tolerance: Annotated[
        list[float] | None,
        typer.Option(
            metavar="T",
            help="A tolerance to try; repeat it. Default: 0.005 to 0.2. "
            "For selection_ratio the floor is 1 - T.",
        ),
    ] = None,
    epsilon: Annotated[
        list[float] | None,
        typer.Option(
            metavar="E",
            help="An epsilon of differential privacy to try; repeat it. "
            "Default: 0.25 to 4, if the file has `epsilon`.",
        ),
    ] = None,
    drop_each: Annotated[
        bool,
        typer.Option(
            "--drop-each",
            help="Also retrain without each of the features that most stand in for the groups.",
        ),
    ] = False,
    method: Method = None,
    seed: Annotated[
        int,
        typer.Option(metavar="N", help="The seed that you will train with, for the same split."),
    ] = 0,
    repeats: Annotated[int, typer.Option(metavar="N", help="How many validation splits.")] = 3,
    site: ShownSites = None,
    force: ForceFiles = False,
) -> None:
    """Search for a less discriminatory model, and show what each tolerance or epsilon costs.

    With only one of --tolerance and --epsilon, only that is swept.
    """
    import evenhand
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.study_tables import show

    with progress_bar("Sweeping", unit="runs") as advance:
        result = evenhand.frontier(
            federation,
            out,
            tolerances=tolerance,
            epsilons=epsilon,
            drop_each=drop_each,
            method=method,
            seed=seed,
            repeats=repeats,
            sites=site,
            force=force,
            progress=advance,
        )
    show(result.tables())
    say(f"CSV files and charts: {out}")
    if result.held_out.height:
        say(f"Record of the search, on held-out rows: {out / 'frontier.html'}")
