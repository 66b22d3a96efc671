"""evenhand predict"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import note, warn
from evenhand.cli.options import (
    ColumnNames,
    DecimalMark,
    RunArgument,
    Sheet,
    TextEncoding,
    keys_as_options,
    parse_columns,
)


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    run: RunArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, Parquet or Excel.")],
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="One row for each row of FILE.")],
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose model. Default: the row's `site_column`."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column to the output. Repeatable."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each decision's main reasons.")
    ] = False,
    columns: ColumnNames = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    decimal: DecimalMark = None,
) -> None:
    """Decide each row of a table with a site's model."""
    import evenhand
    from evenhand.config.names import counted
    from evenhand.store.files import unwinding_on_termination

    warnings: list[str] = []
    with keys_as_options("columns"), unwinding_on_termination():
        rows = evenhand.predict(
            run,
            file,
            out,
            site=site,
            keep=keep or (),
            explain=explain,
            columns=parse_columns(columns),
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            on_warning=warnings.append,
        )
    warn(warnings)
    note(f"Wrote {counted(rows, 'row')} to {out}.")
