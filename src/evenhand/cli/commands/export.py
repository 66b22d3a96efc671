"""evenhand export"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say
from evenhand.cli.options import RunArgument


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    run: RunArgument,
    out: Annotated[Path, typer.Option(metavar="MODEL.onnx", help="The file to write.")],
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, in a run of several sites.")
    ] = None,
) -> None:
    """Write a site's model as ONNX, to serve without Evenhand.

    It takes raw columns, since the encoding is a part of it. This needs the extra `onnx`.
    """
    import evenhand

    evenhand.export(run, out, site=site)
    say(f"Model: {out}")
