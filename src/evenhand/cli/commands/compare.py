"""evenhand compare"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say
from evenhand.cli.options import FederationArgument, ForceFiles, ShownSites
from evenhand.errors import EvenhandError


def register(app: typer.Typer) -> None:
    app.command()(compare)


def compare(
    federation: FederationArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for CSV files and charts.")],
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A method to run; repeat it. Default: all of them."),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds to run.")] = 3,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B",
            help="Values to try for `model` or a [training] key, judged on validation rows.",
        ),
    ] = None,
    site: ShownSites = None,
    force: ForceFiles = False,
) -> None:
    """Show what each method gives each site, against training alone."""
    import evenhand
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.study_tables import show

    with progress_bar("Comparing", unit="runs") as advance:
        comparison = evenhand.compare(
            federation,
            out,
            methods=[name for given in method or () for name in _comma_separated(given)],
            seeds=seeds,
            grid=_parse_grid(grid or []),
            sites=site,
            force=force,
            progress=advance,
        )
    show(comparison.tables())
    say(f"CSV files and charts: {out}")


def _comma_separated(text: str) -> list[str]:
    return [value.strip() for value in text.split(",")]


def _parse_grid(entries: list[str]) -> dict[str, list[str]]:
    from evenhand.config.names import quoted

    grid: dict[str, list[str]] = {}
    for entry in entries:
        key, equals, values = entry.partition("=")
        if not equals:
            raise EvenhandError(
                f"--grid {quoted(entry)} has no values. Write it as learning_rate=0.01,0.1."
            )
        grid.setdefault(key.strip(), []).extend(_comma_separated(values))
    return grid
