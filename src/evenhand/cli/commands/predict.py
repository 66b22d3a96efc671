"""evenhand predict"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import note, warn
from evenhand.cli.options import (
    ColumnNames,
    DecimalMark,
    ForceFile,
    RunArgument,
    Sheet,
    TableArgument,
    TextEncoding,
    keys_as_options,
    parse_columns,
)

Explain = Annotated[bool, typer.Option("--explain", help="Add each decision's three main reasons.")]
ReasonCount = Annotated[
    int | None, typer.Option(metavar="N", help="Add up to N reasons. It needs no --explain.")
]
Risk = Annotated[
    bool, typer.Option("--risk", help="Add the calibrated chance of `positive`, or of each class.")
]


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    run: RunArgument,
    file: TableArgument,
    out: Annotated[
        Path,
        typer.Option(metavar="OUT.csv", help="One row for each row of FILE. - is standard output."),
    ],
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose model. Default: the row's `site_column`."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column to the output. Repeatable."),
    ] = None,
    explain: Explain = False,
    reasons: ReasonCount = None,
    risk: Risk = False,
    columns: ColumnNames = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    decimal: DecimalMark = None,
    force: ForceFile = False,
) -> None:
    """Decide each row of a table with a site's model."""
    import evenhand
    from evenhand.config.names import counted
    from evenhand.store.files import is_standard_output, unwinding_on_termination

    warnings: list[str] = []
    with keys_as_options("columns"), unwinding_on_termination():
        rows = evenhand.predict(
            run,
            file,
            out,
            site=site,
            keep=keep or (),
            explain=explain,
            reasons=reasons,
            risk=risk,
            columns=parse_columns(columns),
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            on_warning=warnings.append,
            force=force,
        )
    warn(warnings)
    target = "standard output" if is_standard_output(out) else out
    note(f"Wrote {counted(rows, 'row')} to {target}.")
