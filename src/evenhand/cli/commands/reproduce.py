"""evenhand reproduce"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import note, say


def register(app: typer.Typer) -> None:
    app.command()(reproduce)


def reproduce(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            help="fhn-table2 (four sites), fhn-table4 (10 to 100 sites, with Figure 2), "
            "fhn-figure3 (new sites), fhn (those three), or fairfed (skewed sites).",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for tables and figures.")],
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many seeds to run. Default: 3 or 5, by experiment."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="A short check of the set-up, not a reproduction.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the runs that --out holds, and do the rest.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Start again in --out.")] = False,
) -> None:
    """Rerun a published experiment beside its published figures.

    The data comes from the folder in EVENHAND_DATA, or else is downloaded once.
    """
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.study_tables import show
    from evenhand.experiments import reproduction

    try:
        with progress_bar("Reproducing", unit="trials") as advance:
            tables = reproduction.reproduce(
                experiment,
                out,
                seeds=seeds,
                quick=quick,
                resume=resume,
                force=force,
                progress=advance,
            )
    except KeyboardInterrupt:
        note(f"Stopped. Finished trials are saved in {out}. Continue with --resume.")
        raise
    show(tables)
    say(f"Tables and figures: {out}")
