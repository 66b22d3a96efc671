"""evenhand validate"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say, warn
from evenhand.cli.options import FederationArgument, ForceFiles, Method, Seed

# A study of many sites may have a few for each.
_WARNINGS_SHOWN = 10


def register(app: typer.Typer) -> None:
    app.command()(validate)


def validate(
    federation: FederationArgument,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for CSV files and forest plots.")
    ],
    method: Method = None,
    seed: Seed = 0,
    force: ForceFiles = False,
) -> None:
    """Leave each site out in turn, and judge the others' model there."""
    import evenhand
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.study_tables import show
    from evenhand.report.validation_files import PAGE

    with progress_bar("Validating", unit="sites") as advance:
        result = evenhand.validate(
            federation, out, method=method, seed=seed, force=force, progress=advance
        )
    show(result.tables())
    warn(result.warnings[:_WARNINGS_SHOWN])
    if more := result.warnings[_WARNINGS_SHOWN:]:
        warn([f"The page has {len(more):,} more."])
    say(f"Page: {out / PAGE}")
    say(f"CSV files and forest plots: {out}")
