"""evenhand export"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import wrote
from evenhand.cli.options import ForceFile, RunArgument


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    run: RunArgument,
    out: Annotated[
        Path,
        typer.Option(metavar="MODEL.onnx", help="The file to write, or - for standard output."),
    ],
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, in a run of several sites.")
    ] = None,
    warnings: Annotated[
        bool, typer.Option("--warnings", help="Add an output that marks rows unlike training's.")
    ] = False,
    risk: Annotated[
        bool, typer.Option("--risk", help="Add an output with the calibrated chance of `positive`.")
    ] = False,
    force: ForceFile = False,
) -> None:
    """Write a site's model as ONNX, to serve without Evenhand.

    It takes raw columns, since the encoding is a part of it. This needs the extra `onnx`.
    """
    import evenhand

    evenhand.export(run, out, site=site, warnings=warnings, risk=risk, force=force)
    wrote("Model", out)
