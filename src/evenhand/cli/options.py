"""Arguments and options that several commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from evenhand.errors import EvenhandError

FederationArgument = Annotated[
    Path, typer.Argument(metavar="FEDERATION", help="The federation file.")
]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")]
# Written out, and checked by a test, so that --help does not wait for Pydantic.
_METHODS = (
    "fhn, fhn-paper, local, fedavg, fedavg-finish, fair-fedavg, fairfed, fairfed-exp, "
    "global-reweighing, fedfb"
)
Method = Annotated[str | None, typer.Option(metavar="NAME", help=f"One of {_METHODS}.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same models.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the run that is in --out.")]
ForceFile = Annotated[
    bool, typer.Option("--force", help="Replace --out even if it is no earlier output.")
]
ForceFiles = Annotated[bool, typer.Option("--force", help="Replace the files in --out.")]
ShownSites = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A site to show; repeat it. Default: the first 12."),
]
TableArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, Excel, Parquet, SPSS, Stata, SAS and others.")
]
TextEncoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's text encoding, if not UTF-8.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The Excel sheet to read.")]
ColumnNames = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="Names, for a file with no header.")
]
DecimalMark = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, where 1,234 is ambiguous.")
]
Classes = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B,C", help="The label's three or more values, in order."),
]
Unit = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Rows that share it are one person.")
]
Weight = Annotated[str | None, typer.Option(metavar="COLUMN", help="How much each row counts.")]
Favourable = Annotated[
    str | None, typer.Option(metavar="VALUE", help="The label that is good for the person.")
]
FailOnViolation = Annotated[
    bool, typer.Option("--fail-on-violation", help="Exit with 1 if a verdict is violated.")
]
FailUnlessMet = Annotated[
    bool, typer.Option("--fail-unless-met", help="Exit with 1 unless every verdict is met.")
]
Fairness = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=TOLERANCE",
        help="A constraint, such as demographic_parity=0.05. Repeat it for several.",
    ),
]


@contextmanager
def keys_as_options(*other_keys: str) -> Iterator[None]:
    """Where an error names a key of the federation file, adds the option that stands for it.

    This is for a command with no such file. It covers the keys for reading, and `other_keys`.
    """
    try:
        yield
    except EvenhandError as error:
        keys = "|".join(["encoding", "sheet", "decimal", *other_keys])
        if key := re.search(f"`({keys})`", str(error)):
            raise EvenhandError(f"{error} This command takes it as --{key[1]}.") from error
        raise


def parse_columns(given: str | None) -> list[str] | None:
    return [name.strip() for name in given.split(",")] if given else None


def parse_classes(given: list[str]) -> list[int | str] | None:
    """Repeating the option allows for a name with a comma in it."""
    names = given if len(given) != 1 else parse_columns(given[0]) or []
    return [
        int(name) if re.fullmatch(r"0|-?[1-9][0-9]{0,8}", name) else name for name in names
    ] or None


def parse_fairness(given: list[str]) -> dict[str, float]:
    from evenhand.config.names import quoted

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
