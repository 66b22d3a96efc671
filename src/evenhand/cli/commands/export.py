"""evenhand export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from evenhand.cli.commands.predict import Explain, ReasonCount, Risk
from evenhand.cli.console import wrote
from evenhand.cli.options import ForceFile, RunArgument


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    run: RunArgument,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The file to write, or - for standard output.")
    ],
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, in a run of several sites.")
    ] = None,
    format: Annotated[
        Literal["onnx", "scorecard"] | None,
        typer.Option(help="Default: scorecard for a .csv file, and else onnx."),
    ] = None,
    warnings: Annotated[
        bool, typer.Option("--warnings", help="Add an output that marks rows unlike training's.")
    ] = False,
    explain: Explain = False,
    reasons: ReasonCount = None,
    risk: Risk = False,
    force: ForceFile = False,
) -> None:
    """Write a site's model as ONNX or as a scorecard, to use without Evenhand.

    Both take the site's raw columns. A scorecard is a table of points that a person can add up.
    ONNX needs the extra `onnx`.
    """
    import evenhand

    evenhand.export(
        run,
        out,
        site=site,
        format=format,
        warnings=warnings,
        explain=explain,
        reasons=reasons,
        risk=risk,
        force=force,
    )
    wrote("Model", out)
