"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, get_args

import typer

from evenhand.config.plan import MethodName

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")]
Method = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(get_args(MethodName))}.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same models.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the run that is in --out.")]
