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
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Whose model.")] = None,
) -> None:
    """Write a site's model as ONNX, with its encoding, to serve without Evenhand."""
    import evenhand

    evenhand.export(run, out, site=site)
    say(f"Model: {out}")
