"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, get_args

import typer

from evenhand.config.names import quoted
from evenhand.config.plan import MethodName
from evenhand.errors import EvenhandError

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")]
Method = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(get_args(MethodName))}.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same models.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the run that is in --out.")]
TextEncoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's text encoding, if not UTF-8.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The Excel sheet to read.")]
Fairness = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=TOLERANCE",
        help="A constraint, such as demographic_parity=0.05. Repeat it for several.",
    ),
]


def parse_fairness(given: list[str]) -> dict[str, float]:
    constraints: dict[str, float] = {}
    for text in given:
        name, _, tolerance = (part.strip() for part in text.partition("="))
        if name in constraints:
            raise EvenhandError(f"--fairness names {quoted(name)} twice. Give it one tolerance.")
        try:
            constraints[name] = float(tolerance)
        except ValueError:
            raise EvenhandError(
                f"--fairness {quoted(text)} has no number for a tolerance. Write it as "
                "NAME=TOLERANCE, such as demographic_parity=0.05."
            ) from None
    return constraints
